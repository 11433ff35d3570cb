"""The box of the input that a box of the result reads."""

import math
from typing import NamedTuple

import numpy as np

from .._core.layout import Array, DType, Shape
from .._ops.spline import prefilter
from .._ops.spline.boundaries import Mode
from .._ops.spline.results import sum_type
from ..ndimage._calls import Interpolation
from ..ndimage._filtering import Filtering
from ..ndimage._geometry import Kind

Job = Interpolation | Filtering

ROUNDING = 2.0**-48  # more than float64 can lose of a position, as a share of its largest term


class Span(NamedTuple):
    """Pixels of one axis. From its end, they go on at its start."""

    start: int
    length: int


class FilterBoxes:
    """A box ends where its axis does, so the filter's own mode extends it rightly."""

    def __init__(self, job: Filtering) -> None:
        self._shape, self._passes = job.shape, {own.axis: own for own in job.passes}

    def widths(self, chunk: Shape) -> list[int]:
        halos = {axis: 2 * own.reach for axis, own in self._passes.items()}
        return [min(n + halos.get(axis, 0), self._shape[axis]) for axis, n in enumerate(chunk)]

    def read_by(self, origin: Shape, shape: Shape) -> list[Span]:
        return [self._span(axis, *own) for axis, own in enumerate(zip(origin, shape, strict=True))]

    def _span(self, axis: int, first: int, count: int) -> Span:
        size, own = self._shape[axis], self._passes.get(axis)
        reach = own.reach if own else 0
        start, end = first - reach, first + count + reach
        if own and own.mode is Mode.GRID_WRAP:
            return Span(start % size, end - start) if end - start < size else Span(0, size)
        return Span(max(start, 0), min(end, size) - max(start, 0))


class SplineBoxes:
    def __init__(self, job: Interpolation, shape: Shape, dtype: DType) -> None:
        self._shape, self._mode = shape, job.settings.mode
        self._interpolated = {*job.axes, *job.smoothed}
        self._matrix, self._offset = _as_affine(job)
        largest = abs(self._matrix) @ job.geometry.shape + abs(self._offset)
        self._slack = ROUNDING * largest
        order = job.settings.order
        self._taps = order // 2 + 1  # on each side of a position
        self._margin, self._reach = 0, self._taps
        if job.settings.prefilters:
            sums = sum_type(dtype, job.dtype)
            self._margin = self._mode.margin
            self._reach += prefilter.horizon(order, sums)

    def widths(self, chunk: Shape) -> list[int]:
        """About the most pixels of each axis that a box of this shape reads."""
        widths = abs(self._matrix) @ np.subtract(chunk, 1) + 1
        halos = [2 * self._reach * (axis in self._interpolated) for axis in range(len(widths))]
        return list(map(int, np.minimum(widths + halos, self._shape)))

    def read_by(self, origin: Shape, shape: Shape) -> list[Span] | None:
        """None if the result is `cval` throughout."""
        first = self._matrix @ origin + self._offset
        steps = self._matrix * np.subtract(shape, 1)
        lows = first + np.minimum(steps, 0).sum(1) - self._slack
        highs = first + np.maximum(steps, 0).sum(1) + self._slack
        spans = []
        for axis, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            if axis not in self._interpolated:
                spans.append(Span(origin[axis], shape[axis]))
            elif span := self._span(low, high, self._shape[axis]):
                spans.append(span)
            else:
                return None
        return spans

    def _span(self, low: float, high: float, size: int) -> Span | None:
        """The pixels that the positions from `low` to `high` read."""
        mode, last = self._mode, size - 1
        beyond = self._margin + self._taps if mode is Mode.GRID_CONSTANT else 0
        if mode.fills and (high < -beyond or low > last + beyond or not size):
            return None
        period = max(last, 1) if mode is Mode.WRAP else mode.period(size)
        if mode in (Mode.WRAP, Mode.GRID_WRAP):
            if not high - low + 2 * self._reach + 4 < size:
                return Span(0, size)
            start = math.floor(low) - self._reach
            return Span(start % period, math.ceil(high) + self._reach + 2 - start)
        if mode in (Mode.MIRROR, Mode.REFLECT):
            low, high = _mirrored(low, high, period, -0.5 * (mode is Mode.REFLECT))
        start = max(math.floor(min(max(0, low), last)) - self._reach, 0)
        return Span(start, min(math.ceil(max(min(last, high), 0)) + self._reach, last) + 1 - start)


Boxes = FilterBoxes | SplineBoxes


def boxes_of(job: Job, image: Array) -> Boxes:
    if isinstance(job, Filtering):
        return FilterBoxes(job)
    return SplineBoxes(job, image.shape, image.dtype)


def _as_affine(job: Interpolation) -> tuple[Array, Array]:
    """The matrix and the offset. They give the positions up to rounding."""
    positions = job.geometry.positions
    if job.geometry.kind is Kind.BY_MATRIX:
        return positions[:, :-1], positions[:, -1]
    before, step, after, _ = positions.T
    return np.diag(step), before * step + after


def _mirrored(low: float, high: float, period: int, mirror: float) -> tuple[float, float]:
    """The range that positions have once they are mirrored into an axis."""
    half = period / 2
    if not high - low < period:
        return mirror, mirror + half
    first = (low - mirror) % period
    last = first + (high - low)
    turns = [n * half for n in (1, 2, 3) if first < n * half < last]
    folded = [half - abs(half - phase % period) + mirror for phase in (first, last, *turns)]
    return min(folded), max(folded)
