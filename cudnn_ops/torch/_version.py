"""Importing this checks that PyTorch is installed, and recent enough."""

from packaging.version import Version

MIN_TORCH = "2.9"
_REMEDY = (
    "To fix it, install this package's extra 'torch', "
    f"or: pip install --upgrade 'torch>={MIN_TORCH}'"
)

try:
    import torch
except ImportError as error:
    raise ImportError(f"cudnn_ops.torch needs PyTorch ({error}). {_REMEDY}") from error

if Version(torch.__version__).release < Version(MIN_TORCH).release:
    raise ImportError(f"PyTorch {torch.__version__} is too old for cudnn_ops.torch. {_REMEDY}")
