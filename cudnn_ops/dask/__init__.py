"""`cudnn_ops.ndimage` for Dask and Zarr arrays: lazy, chunk by chunk, and with no seams."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    _REMEDY = "To fix it, install this package's extra 'dask', or: pip install 'dask[array]'"
    raise ImportError(f"cudnn_ops.dask needs Dask ({error}). {_REMEDY}") from error

from ._functions import affine_transform, gaussian_filter, rotate, shift, zoom

__all__ = ["affine_transform", "gaussian_filter", "rotate", "shift", "zoom"]
