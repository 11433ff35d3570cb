"""From each function's arguments to its result's shape, and to where the outputs lie in the input.

The arithmetic rounds as SciPy's does, since at order 0 the last bit of a position decides a tie.
"""

import math
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from .._core import checks
from .._core.layout import Array, Shape
from .._ops.spline.problem import USUAL_POINT_RANK
from . import _arguments
from ._adopting import library_of

SERIES_TERMS = 10  # of the sine and the cosine, up to 45 degrees


class Kind(Enum):
    """Which of the operators takes the positions."""

    LISTED = auto()
    BY_MATRIX = auto()
    BY_AXIS = auto()


class Geometry(NamedTuple):
    kind: Kind
    shape: Shape
    positions: Array  # in the form that the operator takes
    unmoved: Shape = ()  # the axes that map to themselves
    stacked: Shape = ()  # those along which the image is a stack of separate ones


def by_axis(
    source: Shape, shape: Shape, before: Any = 0, step: Any = 1, after: Any = 0, most: Any = np.inf
) -> Geometry:
    """Output i lies at min((i + before) * step + after, most), on each axis."""
    maps = np.empty((len(shape), 4))
    maps[:, 0], maps[:, 1], maps[:, 2], maps[:, 3] = before, step, after, most
    rows = enumerate(maps.tolist())
    unmoved = (a for a, (b, s, t, _) in rows if s == 1 and b == -t and source[a] == shape[a])
    return Geometry(Kind.BY_AXIS, shape, maps, tuple(unmoved))


def shifted(source: Shape, shift: Any) -> Geometry:
    given = _arguments.finite_reals("shift", shift)
    is_column = given.shape[:1] == (given.size,)
    distances = _arguments.per_axis("shift", given.ravel() if is_column else given, len(source))
    return by_axis(source, source, before=-distances)


def _scaled(size: int, factor: Any) -> Any:
    """In the factor's type, unless that cannot hold it."""
    if type(factor) is float:
        return size * factor
    with np.errstate(over="ignore", invalid="ignore"):
        own = size * factor
    return own if math.isfinite(own) else size * float(factor)


def zoomed(source: Shape, factors: list[Any], grid_mode: bool) -> Geometry:
    sizes = [_scaled(size, factor) for size, factor in zip(source, factors, strict=True)]
    if math.inf in sizes:
        raise OverflowError(f"zoom asks for an array that no memory can hold, got {factors}")
    shape, ends = tuple(map(round, sizes)), 0 if grid_mode else 1
    pairs = zip(source, shape, strict=True)
    steps = [(old - ends) / (new - ends) if new != ends else 1 for old, new in pairs]
    if grid_mode:
        return by_axis(source, shape, before=0.5, step=steps, after=-0.5)
    return by_axis(source, shape, step=steps, most=np.subtract(source, 1))


def affine(source: Shape, matrix: Any, offset: Any, output_shape: Any) -> Geometry:
    shape = checks.as_shape("output_shape", _arguments.on_host("output_shape", output_shape))
    if not shape:
        raise RuntimeError("output_shape must have at least one axis")
    rank, matrix = len(source), _arguments.finite_reals("matrix", matrix)
    if matrix.ndim not in (1, 2) or not len(matrix):
        raise RuntimeError(f"matrix must have 1 or 2 axes and a row, got shape {matrix.shape}")
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(matrix) > rank and matrix[rank].tolist() != [0] * rank + [1]:
            raise ValueError(
                f"a homogeneous matrix must end in the row {[0] * rank + [1]}, got {matrix[rank]}"
            )
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if matrix.shape != (rank, len(shape)) and not matrix.shape == (rank,) == (len(shape),):
        raise RuntimeError(
            f"matrix must have a row for each of input's {rank} axes, and a column for each of the "
            f"result's {len(shape)}; got shape {matrix.shape}"
        )
    offset = _arguments.per_axis("offset", _arguments.finite_reals("offset", offset), rank)
    if matrix.ndim == 1:
        with np.errstate(all="ignore"):
            before = offset / matrix
        divides = np.isfinite(before)
        return by_axis(source, shape, np.where(divides, before, 0), matrix, offset * ~divides)
    if rank == len(shape) and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
        return by_axis(source, shape, step=matrix.diagonal(), after=offset)
    unmoved = _unmoved_by(matrix, offset, source, shape) if rank == len(shape) else ()
    return Geometry(Kind.BY_MATRIX, shape, np.column_stack([matrix, offset]), unmoved)


def _unmoved_by(matrix: Array, offset: Array, source: Shape, shape: Shape) -> Shape:
    is_kept = (matrix == np.eye(len(shape))).all(1) & (offset == 0) & np.equal(source, shape)
    return tuple(np.flatnonzero(is_kept).tolist())


def rotated(source: Shape, angle: Any, axes: Any, reshape: bool) -> Geometry:
    plane = _arguments.plane_of(axes, len(source))
    degrees = _arguments.finite_reals("angle", _arguments.number("angle", angle, False).real)
    cosine, sine = _cosine_and_sine(degrees.item())
    is_narrow = np.asarray(_arguments.on_host("angle", angle)).dtype == np.float32
    turn = np.array([[cosine, sine], [-sine, cosine]], np.float32 if is_narrow else np.float64)
    old = new = np.array([source[axis] for axis in plane])
    if _arguments.converted("reshape", bool, reshape):
        corners = turn @ [[0, 0, old[0], old[0]], [0, old[1], 0, old[1]]]
        new = (np.ptp(corners, axis=1) + 0.5).astype(int)
    sizes = dict(zip(plane, new.tolist(), strict=True))
    matrix = np.eye(len(source), len(source) + 1)
    matrix[np.ix_(plane, plane)] = turn
    matrix[plane, -1] = (old - 1) / 2 - turn @ ((new - 1) / 2)
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(source))
    others = tuple(axis for axis in range(len(source)) if axis not in plane)
    return Geometry(Kind.BY_MATRIX, shape, matrix, stacked=others)


def _cosine_and_sine(degrees: float) -> tuple[float, float]:
    """By their series, which for whole degrees gives SciPy's bits where `math` does not."""
    magnitude = math.fmod(abs(degrees), 360)
    quarters = (int(magnitude // 45) + 1) // 2
    rest = math.radians(magnitude - 90 * quarters)
    square, odd, even = rest * rest, 0.0, 0.0
    for k in range(SERIES_TERMS, 0, -1):
        odd = odd * square + (-1) ** k / math.factorial(2 * k + 1)
        even = even * square + (-1) ** k / math.factorial(2 * k)
    cosine, sine = 1 + square * even, rest + rest * (square * odd)
    for _ in range(quarters):
        cosine, sine = -sine, cosine
    return cosine, sine if degrees >= 0 else -sine


def listed(source: Shape, coordinates: Array) -> Geometry:
    """Past the usual rank, it looks for axes that map to themselves, which waits for the GPU."""
    if coordinates.dtype.kind == "c":
        raise TypeError(f"coordinates must be real, got {coordinates.dtype}")
    _arguments.require_numbers("coordinates", coordinates.dtype)
    shape, unmoved = tuple(coordinates.shape[1:]), []
    if not shape or len(coordinates) != len(source):
        raise RuntimeError(
            f"coordinates must have shape ({len(source)}, *points) for a {len(source)}-D input, "
            f"got {coordinates.shape}"
        )
    xp = library_of(coordinates)
    for axis, size in enumerate(source) if len(source) > USUAL_POINT_RANK else ():
        if shape[axis : axis + 1] == (size,):
            own = xp.arange(size).reshape(-1, *[1] * (len(shape) - 1 - axis))
            unmoved += [axis] * bool((coordinates[axis] == own).all())
    return Geometry(Kind.LISTED, shape, coordinates, tuple(unmoved))
