"""The interpolation and the separable filters of ``scipy.ndimage``, with its signatures and values.

They run on the image's GPU. A large NumPy array is copied to a GPU and back, and a small one is
computed on the CPU. `enable` makes SciPy's and CuPy's own functions run here.
"""

from typing import TYPE_CHECKING

from .._lazy import exports

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    __getattr__, __dir__ = exports(__name__)
