"""Deformable convolution and its gradients, a few outputs at a time. Sums are float64.

`forward` and `backward` view every image as (N, *spatial, C), and the helpers take those views.
"""

import itertools
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from ..._core.chunks import OutputPoints, add_rows, output_chunks
from ..._core.images import channels_last_view
from ..._core.layout import Array
from .problem import Deformation

OUTSIDE = -3  # a position with no tap


class Tap(NamedTuple):
    """One tap of each point. The arrays start with the axes (outputs, groups, elements)."""

    inside: Array
    rows: Array  # of x as (pixels * groups, channels of a group)
    weight: Array
    slopes: Array  # of the weight, by each axis

    def where_inside(self, values: Array) -> Array:
        return np.where(self.inside[..., None], values, 0)


class Points(NamedTuple):
    outputs: OutputPoints
    taps: list[Tap]
    masks: Array


def _points(problem: Deformation, offset: Array, mask: Array) -> Iterator[Points]:
    (batch, channels, *size), axes = problem.x.layout.shape, problem.axes
    groups, real = problem.offset_groups, problem.position_type
    elements = np.indices([axis.kernel for axis in axes]).reshape(len(axes), -1).T
    reach = elements * [axis.dilation for axis in axes] - [axis.low for axis in axes]
    for outputs in output_chunks(offset.shape[:-1], problem.elements * channels):
        plain = (np.stack(outputs[1:], -1) * [axis.stride for axis in axes])[:, None, None] + reach
        moves = offset[outputs].reshape(-1, groups, *reach.shape)
        positions = (plain.astype(real) + moves.astype(real)).astype(np.float64)
        positions = np.where((positions > OUTSIDE) & (positions < size), positions, OUTSIDE)
        sides = itertools.product((0, 1), repeat=len(axes))
        taps = [_tap(positions, outputs[0], (batch, *size, groups), np.array(own)) for own in sides]
        masks = 1.0 if mask is None else mask[outputs].reshape(moves.shape[:-1]).astype(np.float64)
        yield Points(outputs, taps, np.where(sum(tap.inside for tap in taps), masks, 0))


def _tap(positions: Array, images: Array, shape: tuple[int, ...], sides: Array) -> Tap:
    whole = np.floor(positions)
    at, fractions = whole.astype(int) + sides, positions - whole
    weights = np.where(sides, fractions, 1 - fractions)
    inside = ((at >= 0) & (at < shape[1:-1])).all(-1)
    index = images[:, None, None], *np.moveaxis(at, -1, 0), np.arange(shape[-1])[:, None]
    others = np.where(np.eye(len(sides)), 2 * sides - 1, weights[..., None, :])
    rows = np.ravel_multi_index(index, shape, mode="clip")
    return Tap(inside, rows, weights.prod(-1), others.prod(-1))


def _by_weight_groups(problem: Deformation, columns: Array) -> Array:
    """From (outputs, offset groups, elements, channels of one) to (groups, outputs, the rest)."""
    return columns.swapaxes(2, 3).reshape(len(columns), problem.weight_groups, -1).swapaxes(0, 1)


def _matrices(problem: Deformation, w: Array) -> Array:
    """As (groups, output channels of one, the rest)."""
    return w.astype(np.float64).reshape(problem.weight_groups, -1, prod(w.shape[1:]))


def _read(rows: Array, points: Points) -> list[Array]:
    return [tap.where_inside(rows[tap.rows].astype(np.float64)) for tap in points.taps]


def _columns(problem: Deformation, points: Points, values: list[Array]) -> Array:
    samples = sum(tap.weight[..., None] * own for tap, own in zip(points.taps, values, strict=True))
    return _by_weight_groups(problem, samples * points.masks[..., None])


def forward(
    problem: Deformation, x: Array, offset: Array, w: Array, bias: Array, mask: Array, y: Array
) -> None:
    images = x, offset, mask, y
    x, offset, mask, y = (channels_last_view(own, problem.channels_last) for own in images)
    added = 0 if bias is None else bias.astype(np.float64)
    if not (x.size and y.size):
        y[...] = added
        return
    rows, matrices = x.reshape(-1, problem.group_channels), _matrices(problem, w).swapaxes(1, 2)
    for points in _points(problem, offset, mask):
        products = _columns(problem, points, _read(rows, points)) @ matrices
        y[points.outputs] = products.swapaxes(0, 1).reshape(-1, len(w)) + added


def backward(problem: Deformation, dy: Array, *arrays: Array) -> None:
    (x, offset, w, _, mask), (dx, doffset, dw, dbias, dmask) = arrays[:5], arrays[5:]
    dy, x, offset, mask, dx, doffset, dmask = (
        channels_last_view(image, problem.channels_last)
        for image in (dy, x, offset, mask, dx, doffset, dmask)
    )
    others = [own for own in (dx, doffset, dw, dmask) if own is not None]
    if dbias is not None:
        dbias[...] = dy.astype(np.float64).sum(tuple(range(dy.ndim - 1)))
    for gradient in others:
        gradient[...] = 0
    if not (others and dy.size and problem.x.layout.size):
        return
    sums = _Sums(problem, x, w, doffset, dmask)
    for points in _points(problem, offset, mask):
        sums.add(points, dy[points.outputs].astype(np.float64))
    if dx is not None:
        dx[...] = sums.dx.reshape(dx.shape)
    if dw is not None:
        dw[...] = sums.dw.reshape(dw.shape)


class _Sums:
    """An argument is None if no gradient that is wanted reads it."""

    def __init__(
        self, problem: Deformation, x: Array, w: Array, doffset: Array, dmask: Array
    ) -> None:
        self._problem, self._doffset, self._dmask = problem, doffset, dmask
        self._rows = None if x is None else x.reshape(-1, problem.group_channels)
        self._matrices = None if w is None else _matrices(problem, w)
        self.dx = np.zeros(problem.x.layout.size).reshape(-1, problem.group_channels)
        self.dw = _matrices(problem, np.zeros(problem.w.layout.shape))

    def add(self, points: Points, dy: Array) -> None:
        problem, shape = self._problem, points.masks.shape
        upstream = dy.reshape(len(dy), problem.weight_groups, -1).swapaxes(0, 1)
        values = [] if self._rows is None else _read(self._rows, points)
        if values:
            self.dw += upstream.swapaxes(1, 2) @ _columns(problem, points, values)
        if self._matrices is None:
            return
        products = (upstream @ self._matrices).swapaxes(0, 1)
        dcolumns = products.reshape(*shape[:2], -1, shape[2]).swapaxes(2, 3)
        for tap in points.taps:
            terms = tap.where_inside((points.masks * tap.weight)[..., None] * dcolumns)
            add_rows(self.dx, tap.rows.ravel(), terms)
        if values:
            self._store_point_gradients(points, [(dcolumns * own).sum(-1) for own in values])

    def _store_point_gradients(self, points: Points, dots: list[Array]) -> None:
        pairs = [
            (tap, np.where(tap.inside, dot, 0)) for tap, dot in zip(points.taps, dots, strict=True)
        ]
        count = len(points.masks)
        if self._dmask is not None:
            samples: Array = sum(tap.weight * dot for tap, dot in pairs)
            self._dmask[points.outputs] = samples.reshape(count, -1)
        if self._doffset is not None:
            slopes: Array = sum(tap.slopes * (dot * points.masks)[..., None] for tap, dot in pairs)
            self._doffset[points.outputs] = slopes.reshape(count, -1)
