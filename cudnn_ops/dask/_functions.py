"""The public functions."""

from collections.abc import Sequence
from typing import Any

from .._core.layout import Array
from ..ndimage import _arguments, _geometry, _passes
from ..ndimage._calls import Interpolation, Settings
from ..ndimage._filtering import Filtering
from . import _graph
from ._sources import Source


def _source(input: Array, output: Any) -> Source:
    source = Source.of(input)
    if _arguments.is_array(output):
        raise TypeError("output must be a type. To write the result to an array, use its `store`")
    return source


def _checked(input: Array, output: Any, *given: Any) -> tuple[Source, Array, Settings]:
    """The second has the input's shape, and the type of its values."""
    source = _source(input, output)
    return source, source.blocks, Settings.of(source.blocks, *given)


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
    """Resamples a chunked volume through a matrix, as `ndimage.affine_transform` does.

    Args:
        input: ``(*shape)``, a Dask array of NumPy or CuPy chunks, or a Zarr or xarray array.
        output: The result's type.
        chunks: The result's, in any form that Dask takes. The default follows the input's.

    >>> import dask.array as da
    >>> affine_transform(da.arange(4, chunks=2), [-1], 3, order=0).compute().tolist()
    [3, 2, 1, 0]
    """
    source, image, settings = _checked(input, output, order, mode, cval, prefilter)
    shape = image.shape if output_shape is None else output_shape
    geometry = _geometry.affine(image.shape, matrix, offset, shape)
    job = Interpolation.of(image, output, geometry, settings)
    return _graph.lazily("affine_transform", source, job, chunks)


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
    """Turns a chunked volume about its centre, as `ndimage.rotate` does.

    ``input`` is ``(*shape)``, and the result is lazy. See `affine_transform`.

    >>> import dask.array as da
    >>> rotate(da.ones((4, 6), chunks=3), 90).chunks
    ((3, 3), (3, 1))
    """
    source, image, settings = _checked(input, output, order, mode, cval, prefilter)
    geometry = _geometry.rotated(image.shape, angle, axes, reshape)
    job = Interpolation.of(image, output, geometry, settings)
    return _graph.lazily("rotate", source, job, chunks)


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
    """Moves a chunked volume, as `ndimage.shift` does.

    ``input`` is ``(*shape)``, and the result is lazy. See `affine_transform`.

    >>> import dask.array as da
    >>> shift(da.arange(4, chunks=2), 1, mode="grid-wrap").compute().tolist()
    [3, 0, 1, 2]
    """
    source, image, settings = _checked(input, output, order, mode, cval, prefilter)
    job = Interpolation.of(image, output, _geometry.shifted(image.shape, shift), settings)
    return _graph.lazily("shift", source, job, chunks)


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
    """Resizes a chunked volume by a factor, as `ndimage.zoom` does.

    ``input`` is ``(*shape)``, and the result is lazy. See `affine_transform`.

    >>> import dask.array as da
    >>> zoom(da.arange(2.0, chunks=1), 2.5, order=1, chunks=3).compute().tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    source, image, settings = _checked(input, output, order, mode, cval, prefilter)
    factors, grid_mode = _arguments.zoom_of(zoom, grid_mode, image.ndim)
    geometry = _geometry.zoomed(image.shape, factors, grid_mode)
    job = Interpolation.of(image, output, geometry, settings)
    if settings.only_copies(factors):
        copy = Interpolation.of(image, None, geometry, settings._replace(order=0))
        return _graph.lazily("zoom", source, copy, chunks, job.dtype)
    settings.check_grid_mode(grid_mode)
    return _graph.lazily("zoom", source, job, chunks)


def gaussian_filter(
    input: Array,
    sigma: float | Sequence[float],
    order: int | Sequence[int] = 0,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: Sequence[int] | None = None,
    chunks: Any = None,
) -> Array:
    """Smooths a chunked volume with a Gaussian, as `ndimage.gaussian_filter` does.

    ``input`` is ``(*shape)``, and the result is lazy. See `affine_transform`.

    >>> import dask.array as da
    >>> gaussian_filter(da.arange(4.0, chunks=1), 1, mode="nearest").compute().round(2).tolist()
    [0.36, 1.06, 1.94, 2.64]
    """
    source = _source(input, output)
    passes = _passes.gaussian(source.blocks.ndim, sigma, order, mode, truncate, radius, axes)
    job = Filtering.of(source.blocks, output, passes, cval)
    return _graph.lazily("gaussian_filter", source, job, chunks)
