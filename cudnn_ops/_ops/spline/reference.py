"""The prefilter and the interpolation. Sums are float64."""

import itertools
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..._core.chunks import OutputPoints, output_chunks
from ..._core.filters import bspline
from ..._core.headroom import restored, without_overflow
from ..._core.layout import Array
from . import prefilter
from .boundaries import Mode
from .problem import Spline
from .results import rounded, truncated

SLAB_VALUES = 2**16


class Tap(NamedTuple):
    pixels: Array
    inside: Array
    weights: Array


def spline_filter(problem: Spline, x: Array, y: Array) -> None:
    """As in SciPy, the coefficients are held in the result's type between the axes."""
    halo = 2 * prefilter.horizon(problem.order, np.dtype(np.float64))
    for axis in problem.axes if y.size else ():
        source, target = (np.moveaxis(array[..., None], axis, 0) for array in (x, y))
        length, (divisor, factor) = len(source), problem.headroom_of_pass(axis)
        for others in output_chunks(source.shape[1:], length + halo * (length > 1)):
            lines = source[:, *others].astype(np.float64) / divisor
            filtered = prefilter.filtered(lines, problem.order, problem.mode)
            filtered = filtered if factor == 1 else restored(filtered, factor)
            target[:, *others] = truncated(filtered, y.dtype)
        x = y


def _coefficients(problem: Spline, x: Array) -> Array:
    if not problem.prefilters:
        return x
    padded = np.pad(x.astype(np.float64), [(margin, margin) for margin in problem.margins], "edge")
    for axis in problem.axes if problem.margin else ():
        sides = slice(problem.margin), slice(-problem.margin, None)
        for side in itertools.compress(sides, problem.filled_sides[axis]):
            np.moveaxis(padded, axis, 0)[side] = problem.padding
    spline_filter(problem, padded, padded)
    return padded


def _taps(problem: Spline, positions: Array, axis: int, x: Array) -> tuple[list[Tap], Array]:
    """On one axis, and whether each position reads it at all."""
    spline, mode, size = bspline(problem.order), problem.mode, problem.size(axis)
    positions = mode.moved(positions + problem.margin, size, spline.support)
    is_placed = ~np.isnan(positions)
    positions = np.where(is_placed, positions, 0)
    whole = spline.whole_part(positions)
    taps = []
    for k, (weights, _, _) in enumerate(spline.weights(positions - whole)):
        indices = whole.astype(np.intp) + (k - spline.before)
        pixels = mode.pixels(indices, size)
        stored = np.minimum((pixels - problem.region.start[axis]) % size, x.shape[axis] - 1)
        taps.append(Tap(stored, (pixels == indices) | (mode is not Mode.GRID_CONSTANT), weights))
    return taps, is_placed & np.any([tap.inside for tap in taps], axis=0)


def _at_points(
    problem: Spline, x: Array, y: Array, locate: Callable[[OutputPoints, int], Array]
) -> None:
    if not y.size:
        return
    x, beyond = _coefficients(problem, x), problem.beyond(y.dtype)
    for outputs in output_chunks(y.shape):
        found = [_taps(problem, locate(outputs, axis), axis, x) for axis in problem.axes]
        summed = partial(_over_corners, problem, x, outputs, [taps for taps, _ in found])
        values = _results(problem, x, summed)
        y[outputs] = np.where(np.all([reads for _, reads in found], axis=0), values, beyond)


def _over_corners(
    problem: Spline, x: Array, outputs: OutputPoints, taps: list[list[Tap]], scale: float
) -> Array:
    total: Array = 0
    for corner in itertools.product(*taps):
        read = dict(zip(problem.axes, corner, strict=True))
        pixels = x[tuple(read[a].pixels if a in read else outputs[a] for a in range(x.ndim))]
        if problem.keeps_bits:
            return pixels
        inside = reduce(np.logical_and, (tap.inside for tap in corner))
        weights = reduce(np.multiply, (tap.weights for tap in corner), scale)
        total += weights * np.where(inside, pixels.astype(np.float64), problem.fill)
    return total


def _results(problem: Spline, x: Array, summed: Callable[[float], Array]) -> Array:
    """`summed` gives the sums of the pixels of x times a number."""
    if problem.keeps_bits:
        return summed(1)
    return rounded(without_overflow(summed, x.dtype, problem.headroom), problem.y.layout.dtype)


def at_coordinates(problem: Spline, x: Array, coordinates: Array, y: Array) -> None:
    _at_points(problem, x, y, lambda outputs, axis: coordinates[axis][outputs].astype(np.float64))


def by_matrix(problem: Spline, x: Array, matrix: Array, y: Array) -> None:
    def locate(outputs: OutputPoints, axis: int) -> Array:
        """Each product and each sum is rounded, in this order."""
        *row, offset = matrix[axis]
        indices = map(np.add, outputs, problem.region.origin)
        return reduce(np.add, map(np.multiply, indices, row), offset)

    _at_points(problem, x, y, locate)


def by_axis(problem: Spline, x: Array, maps: Array, y: Array) -> None:
    """A slab of the longest axis at a time, so that the sums take little memory."""
    if not y.size:
        return
    x = _coefficients(problem, x)

    def taps_of(axis: int, outputs: range) -> tuple[list[Tap], Array]:
        before, step, after, most = maps[axis]
        indices = np.arange(outputs.start, outputs.stop) + problem.region.origin[axis]
        positions = (indices + before) * step + after
        return _taps(problem, np.minimum(positions, most), axis, x)

    longest, *others = sorted(problem.axes, key=lambda axis: -y.shape[axis])
    across = {axis: taps_of(axis, range(y.shape[axis])) for axis in others}
    layer = max(x.size // x.shape[longest], y.size // y.shape[longest])
    outputs, rows = range(y.shape[longest]), max(SLAB_VALUES // layer, 1)
    for start in outputs[::rows]:
        slab = y[(slice(None),) * longest + (slice(start, start + rows),)]
        found = {longest: taps_of(longest, outputs[start : start + rows])} | across
        slab[...] = _results(problem, x, partial(_over_axes, problem, x, found))
        for axis, (_, reads) in found.items():
            np.moveaxis(slab, axis, 0)[~reads] = problem.beyond(y.dtype)


def _over_axes(
    problem: Spline, values: Array, found: dict[int, tuple[list[Tap], Array]], scale: float
) -> Array:
    fill = problem.fill
    for axis, (taps, _) in found.items():
        values = _along(problem, values, axis, taps, fill, scale)
        fill, scale = fill * scale, 1
    return values


def _along(
    problem: Spline, values: Array, axis: int, taps: list[Tap], fill: float, scale: float
) -> Array:
    if problem.keeps_bits:
        return values[(slice(None),) * axis + (taps[0].pixels,)]
    total: Array = 0
    for tap in taps:
        pixels = np.moveaxis(values, axis, -1)[..., tap.pixels].astype(np.float64, copy=False)
        pixels[..., ~tap.inside] = fill
        total += scale * tap.weights * pixels
    return np.moveaxis(total, -1, axis)
