"""The operators for JAX arrays: eagerly, and under jit, grad, vmap, scan and shard_map."""

from packaging.version import Version

_OLDEST = "0.10.2"
_REMEDY = f"To fix it, install this package's extra 'jax', or: pip install 'jax>={_OLDEST}'"

try:
    import jax as _jax
except ImportError as error:
    raise ImportError(f"cudnn_ops.jax needs JAX ({error}). {_REMEDY}") from error

if Version(_jax.__version__).release < Version(_OLDEST).release:
    raise ImportError(f"cudnn_ops.jax needs a newer JAX than {_jax.__version__}. {_REMEDY}")

from ._functions import *  # noqa: E402, F403
from ._functions import __all__ as __all__  # noqa: E402
