"""What a call has to do, from a glance at its arguments, which nothing has checked.

A glance takes a microsecond or two, and changes no argument. It may raise on an unusual one. Times
are SciPy's, at about 60% of what a recent server's core takes.
"""

from collections.abc import Callable
from math import prod
from typing import Any

from numpy import ndarray

Arguments = dict[str, Any]
Work = tuple[float, float]  # nanoseconds, and the elements of the other arrays than the image

# In nanoseconds for each output.
SPLINE_TAP = 1.7
SCALED_AXIS, MAPPED_AXIS = 1, 3  # for a position by zoom or shift, and by the others
PREFILTERED_AXIS = 3.5  # this one is for each pixel of the image
FILTERED_AXIS, FILTER_TAP = 1, 0.2
STRIDED_AXIS, MAX_CACHED_SIZE = 4, 2**22  # more for a filter's further axes, in a larger image

_SEVERAL = tuple, list, ndarray, range


def _product(value: Any, count: int) -> float:
    return prod(map(float, value)) if isinstance(value, _SEVERAL) else float(value) ** count


def _total(value: Any, count: int) -> float:
    return sum(map(float, value)) if isinstance(value, _SEVERAL) else float(value) * count


def _interpolation(a: Arguments, size: int, rank: int, outputs: float, per_axis: int) -> float:
    order = int(a["order"])
    prefilter = size * rank * PREFILTERED_AXIS if order > 1 and a["prefilter"] else 0
    return float(outputs * (SPLINE_TAP * (order + 1.0) ** rank + per_axis * rank) + prefilter)


def map_coordinates(a: Arguments, size: int, rank: int) -> Work:
    first = a["coordinates"][0]
    outputs = prod(first.shape) if hasattr(first, "shape") else len(first)
    return _interpolation(a, size, rank, outputs, MAPPED_AXIS), outputs * (1 + rank)


def affine_transform(a: Arguments, size: int, rank: int) -> Work:
    shape = a["output_shape"]
    if shape is None:
        outputs: float = a["output"].size if isinstance(a["output"], ndarray) else size
    else:
        outputs = _product(shape, 1)
    return _interpolation(a, size, rank, outputs, MAPPED_AXIS), outputs


def shift(a: Arguments, size: int, rank: int) -> Work:
    return _interpolation(a, size, rank, size, SCALED_AXIS), size


def zoom(a: Arguments, size: int, rank: int) -> Work:
    factor = _product(a["zoom"], rank)
    if factor == 1 and a["prefilter"] and _total(a["zoom"], rank) == rank:  # it only copies
        return 0, size
    return _interpolation(a, size, rank, size * factor, SCALED_AXIS), size * factor


def rotate(a: Arguments, size: int, rank: int) -> Work:
    return _interpolation(a, size, 2, size, MAPPED_AXIS), size


def spline_filter(a: Arguments, size: int, rank: int) -> Work:
    return size * rank * PREFILTERED_AXIS * (int(a["order"]) > 1), 2 * size


def _filter(size: int, passes: int, taps: float) -> Work:
    strided = STRIDED_AXIS * (passes - 1) if size > MAX_CACHED_SIZE else 0
    return size * (FILTERED_AXIS * passes + strided + FILTER_TAP * taps) if passes else 0, size


def _count_above(least: int, value: Any, count: int) -> int:
    if isinstance(value, _SEVERAL):
        return sum([float(own) > least for own in value])
    return count * (float(value) > least)


def _gaussian(a: Arguments, size: int, axes: int) -> Work:
    sigma, radius = a["sigma"], a.get("radius")
    reach = _total(sigma, axes) * float(a["truncate"]) if radius is None else _total(radius, axes)
    return _filter(size, _count_above(0, sigma, axes), 2 * reach)


def _count_axes(a: Arguments, rank: int) -> int:
    axes = a.get("axes")
    return rank if axes is None else len(axes) if isinstance(axes, _SEVERAL) else 1


def uniform_filter(a: Arguments, size: int, rank: int) -> Work:
    return _filter(size, _count_above(1, a["size"], _count_axes(a, rank)), 0)


def _weighted(a: Arguments, size: int, rank: int) -> Work:
    return _filter(size, 1, len(a["weights"]))


# Each takes the arguments, and the image's size and rank.
OF_FUNCTION: dict[str, Callable[[Arguments, int, int], Work]] = {
    "map_coordinates": map_coordinates,
    "affine_transform": affine_transform,
    "shift": shift,
    "zoom": zoom,
    "rotate": rotate,
    "spline_filter": spline_filter,
    "spline_filter1d": lambda a, size, rank: spline_filter(a, size, 1),
    "gaussian_filter": lambda a, size, rank: _gaussian(a, size, _count_axes(a, rank)),
    "gaussian_filter1d": lambda a, size, rank: _gaussian(a, size, 1),
    "uniform_filter": uniform_filter,
    "uniform_filter1d": lambda a, size, rank: _filter(size, 1, 0),
    "correlate1d": _weighted,
    "convolve1d": _weighted,
}
