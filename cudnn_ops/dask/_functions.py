"""The public functions."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from .._core.layout import Array
from ..ndimage import _arguments, _geometry
from ..ndimage._calls import Interpolation, Settings
from . import _graph


def _settings(input: Array, output: Any, *given: Any) -> Settings:
    if not all(hasattr(input, name) for name in ("shape", "ndim", "dtype", "__getitem__")):
        raise TypeError(f"input must be a Dask or Zarr array, got {type(input).__name__}")
    if not all(isinstance(size, Integral) for size in input.shape):
        raise ValueError(
            f"input must have a known shape, got {input.shape}; see compute_chunk_sizes"
        )
    if _arguments.is_array(output):
        raise TypeError("output must be a type. To write the result to an array, use its `store`")
    return Settings.of(input, *given)


def affine_transform(
    input: Array,
    matrix: Array,
    offset: float | Sequence[float] = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    chunks: Any = None,
) -> Array:
    """`ndimage.affine_transform`, as a lazy Dask array.

    Args:
        input: ``(*shape)``, a Dask array of NumPy or CuPy chunks, or a Zarr array.
        output: The result's type.
        chunks: The result's, in any form that Dask takes. The default follows the input's.

    >>> import dask.array as da
    >>> affine_transform(da.arange(4, chunks=2), [-1], 3, order=0).compute().tolist()
    [3, 2, 1, 0]
    """
    settings = _settings(input, output, order, mode, cval, prefilter)
    shape = input.shape if output_shape is None else output_shape
    geometry = _geometry.affine(input.shape, matrix, offset, shape)
    job = Interpolation.of(input, output, geometry, settings)
    return _graph.lazily("affine_transform", input, job, chunks)


def rotate(
    input: Array,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    chunks: Any = None,
) -> Array:
    """`ndimage.rotate`, lazily. ``input`` is ``(*shape)``; see `affine_transform`.

    >>> import dask.array as da
    >>> rotate(da.ones((4, 6), chunks=3), 90).chunks
    ((3, 3), (3, 1))
    """
    settings = _settings(input, output, order, mode, cval, prefilter)
    geometry = _geometry.rotated(input.shape, angle, axes, reshape)
    job = Interpolation.of(input, output, geometry, settings)
    return _graph.lazily("rotate", input, job, chunks)


def shift(
    input: Array,
    shift: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    chunks: Any = None,
) -> Array:
    """`ndimage.shift`, lazily. ``input`` is ``(*shape)``; see `affine_transform`.

    >>> import dask.array as da
    >>> shift(da.arange(4, chunks=2), 1, mode="grid-wrap").compute().tolist()
    [3, 0, 1, 2]
    """
    settings = _settings(input, output, order, mode, cval, prefilter)
    job = Interpolation.of(input, output, _geometry.shifted(input.shape, shift), settings)
    return _graph.lazily("shift", input, job, chunks)


def zoom(
    input: Array,
    zoom: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
    chunks: Any = None,
) -> Array:
    """`ndimage.zoom`, lazily. ``input`` is ``(*shape)``; see `affine_transform`.

    >>> import dask.array as da
    >>> zoom(da.arange(2.0, chunks=1), 2.5, order=1, chunks=3).compute().tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    settings = _settings(input, output, order, mode, cval, prefilter)
    factors = _arguments.zoom_factors(zoom, input.ndim)
    geometry = _geometry.zoomed(input.shape, factors, grid_mode)
    job = Interpolation.of(input, output, geometry, settings)
    if settings.only_copies(factors):
        copy = Interpolation.of(input, None, geometry, settings._replace(order=0))
        return _graph.lazily("zoom", input, copy, chunks).astype(job.dtype)
    settings.check_grid_mode(grid_mode)
    return _graph.lazily("zoom", input, job, chunks)
