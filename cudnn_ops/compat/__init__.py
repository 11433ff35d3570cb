"""Other frameworks' conventions, as thin functions over the operators."""

from . import mxnet, paddle

__all__ = ["mxnet", "paddle"]
