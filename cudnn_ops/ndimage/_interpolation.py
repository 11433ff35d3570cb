"""The public functions that interpolate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.layout import Array
from . import _arguments, _calls, _geometry, _placing
from ._adopting import adopted, returned
from ._calls import Interpolation, Prefilter, Settings


def spline_filter1d(
    input: Array, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients of the spline that goes through the samples along one axis.

    ``input`` is ``(*shape)``, and so is the result. The other arguments are `spline_filter`'s, but
    orders 0 and 1 are taken too, and give a copy.

    >>> spline_filter1d([[0, 3], [6, 6]], axis=1).round(9).tolist()
    [[-3.0, 6.0], [6.0, 6.0]]
    """
    order = _arguments.order_of(order)
    with adopted(output, input=input) as (image, target):
        if order < 2:
            return returned(output, _calls.copy(image, target))
        job = Prefilter.of(image, target, (_arguments.axis_of(axis, image.ndim),), order, mode)
        return returned(output, _placing.run(job, image, target))


def spline_filter(
    input: Array, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients of the spline that goes through the samples, for ``prefilter=False``.

    Args:
        input: ``(*shape)``, of any rank. The result has that shape too.
        order: From 2 to 5.
        output, mode: As for `map_coordinates`. On a GPU, ``output=numpy.float32`` is faster.

    >>> spline_filter([0, 3]).round(9).tolist()
    [-3.0, 6.0]
    """
    order = _arguments.order_of(order, least=2)
    with adopted(output, input=input) as (image, target):
        if not image.ndim:
            return returned(output, _calls.copy(image, target))
        job = Prefilter.of(image, target, tuple(range(image.ndim)), order, mode)
        return returned(output, _placing.run(job, image, target))


def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Interpolates an image at the given coordinates.

    Args:
        input: ``(*shape)``, of a bool, integer, float or complex type. It has up to 8 axes, and any
            number of further ones that map to themselves.
        coordinates: ``(input.ndim, *points)``, in pixels.
        output: The result's type, or an array to write it into. The default is the input's type.
        order: Of the spline, from 0 to 5.
        mode: How the image goes on past its edges: ``"constant"``, ``"grid-constant"``,
            ``"nearest"``, ``"mirror"``, ``"reflect"`` (or ``"grid-mirror"``), ``"wrap"`` or
            ``"grid-wrap"``.
        cval: The value outside, in the first two modes.
        prefilter: False says that ``input`` has been through `spline_filter` already.

    Returns:
        ``(*points)``, on the input's device.

    >>> map_coordinates([[0.0, 10.0], [20.0, 30.0]], [[0.5, 2], [0.5, 0]], order=1).tolist()
    [15.0, 0.0]
    """
    with adopted(output, input=input, coordinates=coordinates) as (image, points, target):
        settings = Settings.of(image, order, mode, cval, prefilter)
        geometry = _geometry.listed(image.shape, points)
        job = Interpolation.of(image, target, geometry, settings)
        return returned(output, _placing.run(job, image, target))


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
) -> Array:
    """Interpolates an image at ``matrix @ index + offset``, for each index of the result.

    Args:
        input: ``(*shape)``, as for `map_coordinates`.
        matrix: ``(ndim, ndim)``; or its diagonal, ``(ndim,)``; or with the offset as a last column,
            ``(ndim, ndim + 1)`` or ``(ndim + 1, ndim + 1)``. It may be on the host or the GPU.
        offset: One number, or one for each axis.
        output_shape: The default is that of ``output`` if it is an array, and else the input's.
        output, order, mode, cval, prefilter: As for `map_coordinates`.

    >>> affine_transform([[1, 2], [3, 4]], [[0, 1], [1, 0]]).tolist()
    [[1, 3], [2, 4]]
    """
    with adopted(output, input=input) as (image, target):
        settings = Settings.of(image, order, mode, cval, prefilter)
        if output_shape is None:
            output_shape = (target if isinstance(target, type(image)) else image).shape
        geometry = _geometry.affine(image.shape, matrix, offset, output_shape)
        job = Interpolation.of(image, target, geometry, settings)
        return returned(output, _placing.run(job, image, target))


def shift(
    input: Array,
    shift: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Moves an image towards higher indices, by one distance or by one for each axis.

    ``input`` is ``(*shape)``, of any rank. The other arguments are `map_coordinates`'s.

    >>> shift([8.0, 8.0, 8.0], 0.25, order=1, mode="grid-constant").tolist()
    [6.0, 8.0, 8.0]
    """
    with adopted(output, input=input) as (image, target):
        settings = Settings.of(image, order, mode, cval, prefilter)
        geometry = _geometry.shifted(image.shape, shift)
        job = Interpolation.of(image, target, geometry, settings)
        return returned(output, _placing.run(job, image, target))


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
) -> Array:
    """Resizes an image by one factor, or by one for each axis.

    Args:
        input: ``(*shape)``, of any rank.
        zoom: An axis gets ``round(size * zoom)`` pixels.
        output, order, mode, cval, prefilter: As for `map_coordinates`.
        grid_mode: Whether the outer edges of the first and last pixels stay in place, and not
            their centres.

    >>> zoom([0.0, 6.0], 2, order=1).tolist()
    [0.0, 2.0, 4.0, 6.0]
    """
    with adopted(output, input=input) as (image, target):
        settings = Settings.of(image, order, mode, cval, prefilter)
        factors, grid_mode = _arguments.zoom_of(zoom, grid_mode, image.ndim)
        if settings.only_copies(factors):
            return returned(output, _calls.copy(image, target))
        settings.check_grid_mode(grid_mode)
        geometry = _geometry.zoomed(image.shape, factors, grid_mode)
        job = Interpolation.of(image, target, geometry, settings)
        return returned(output, _placing.run(job, image, target))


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
) -> Array:
    """Turns an image about its centre.

    Args:
        input: ``(*shape)``, with at least two axes.
        angle: In degrees.
        axes: The two that span the plane of the turn.
        reshape: Whether the result grows to hold the whole image.
        output, order, mode, cval, prefilter: As for `map_coordinates`.

    >>> rotate([[1, 2, 3], [4, 5, 6]], 90).tolist()
    [[3, 6], [2, 5], [1, 4]]
    """
    with adopted(output, input=input) as (image, target):
        geometry = _geometry.rotated(image.shape, angle, axes, reshape)
        settings = Settings.of(image, order, mode, cval, prefilter)
        job = Interpolation.of(image, target, geometry, settings)
        return returned(output, _placing.run(job, image, target))
