"""Fast, exact spatial operators for CuPy and NumPy arrays, with their gradients."""

from ._lazy import exports

__version__ = "0.3.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    __getattr__, __dir__ = exports(__name__)
