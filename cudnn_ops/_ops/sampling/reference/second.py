"""The sampler's second derivative. Sums are float64."""

import itertools
from dataclasses import replace
from math import prod

import numpy as np

from ...._core.chunks import own_batch
from ...._core.complex_numbers import is_complex
from ...._core.images import channels_last_view
from ...._core.layout import Array
from ..second_problem import SecondDerivative
from . import Points, each_part, point_chunks
from .coordinates import Grid
from .taps import AxisTaps


def compute(
    problem: SecondDerivative,
    dy: Array,
    x: Array,
    grid: Array,
    direction: Array,
    ddy: Array | None,
    dx: Array | None,
    dgrid: Array | None,
) -> None:
    first = problem.first
    if is_complex(dy.dtype):
        for real, images, share in each_part(first, (dy, x, ddy, dx), dgrid):
            own_dy, own_x, own_ddy, own_dx = images
            own = replace(problem, first=real)
            compute(own, own_dy, own_x, grid, direction, own_ddy, own_dx, share)
        return
    if dy.size == 0 or first.mode == "nearest":
        for gradient in (ddy, dx, dgrid):
            if gradient is not None:
                gradient[...] = 0
        return
    dy, x, ddy, dx = (channels_last_view(image, first.channels_last) for image in (dy, x, ddy, dx))
    source = Grid(first, grid, dgrid)
    sums = None if dx is None else np.zeros(dx.shape)
    for points in point_chunks(first, source):
        outputs = points.outputs
        stored = direction[(own_batch(direction, outputs[0]), *outputs[1:])][:, first.components]
        motion = stored.astype(np.float64) * source.scale
        tangent, dposition = _visit(points, motion, dy[outputs].astype(np.float64), x, sums)
        if ddy is not None:
            ddy[outputs] = tangent
        if dgrid is not None:
            source.add_gradient(outputs, dposition)
    source.finish_gradient()
    if dx is not None:
        dx[...] = sums


def _visit(
    points: Points, motion: Array, dy: Array, x: Array, dx: Array | None
) -> tuple[Array, Array]:
    """The samples' rate of change as the positions move, and the gradient of its product with dy.

    Adds that product's gradient by x to `dx`.
    """
    rank = len(points.axes)
    still = np.stack([axis.clamped | points.outside for axis in points.axes], axis=1)
    motion = np.where(still, 0, motion)
    tangent, dposition = np.zeros(dy.shape), np.zeros(motion.shape)
    all_factors = itertools.product(*map(_derivatives, points.axes))
    for factors, corner in zip(all_factors, points.corners(), strict=True):
        pixels = points.read(x, corner).astype(np.float64)
        rate: Array = sum(motion[:, a] * _mixed(factors, a) for a in range(rank))
        rate = rate[:, None]
        tangent += rate * pixels
        dots = (pixels * dy).sum(axis=1)
        for a, b in itertools.product(range(rank), repeat=2):
            dposition[:, b] += motion[:, a] * _mixed(factors, a, b) * dots
        if dx is not None:
            points.add(dx, corner, rate * dy)
    tangent[points.outside] = dposition[still] = 0
    tangent[points.undefined] = dposition[points.undefined] = np.nan
    return tangent, dposition


def _derivatives(axis: AxisTaps) -> list[tuple[Array, ...]]:
    """Each tap's weight, and its first and second derivatives by the position."""
    return [(tap.weight, tap.slope, tap.curvature) for tap in axis.taps]


def _mixed(factors: tuple[tuple[Array, ...], ...], *axes: int) -> Array:
    """A corner's weight, differentiated once along each of `axes`."""
    return prod(factor[axes.count(a)] for a, factor in enumerate(factors))
