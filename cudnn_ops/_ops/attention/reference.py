"""deformable_attention and its gradients. Positions and sums are float64."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ..._core.chunks import OutputPoints, add_rows, output_chunks
from ..._core.layout import Array
from .problem import Attention, check_sizes


class _Tap(NamedTuple):
    """One of the four taps, of those points of a chunk of queries that have it inside."""

    queries: OutputPoints  # the image, query and head of each
    points: Array  # its number among its query's
    rows: Array  # of value as (N * S * heads, D)
    weights: Array
    slopes: Array  # of the weights, by the location's x and y


def forward(
    problem: Attention, value: Array, shapes: Array, locations: Array, weights: Array, y: Array
) -> None:
    table, weights = _as_rows(value), _by_point(problem, weights)
    sums = np.zeros((*weights.shape[:3], value.shape[3]))
    for tap in _taps(problem, shapes, locations):
        terms = (tap.weights * weights[(*tap.queries, tap.points)])[:, None] * table[tap.rows]
        add_rows(_as_rows(sums), np.ravel_multi_index(tap.queries, sums.shape[:3]), terms)
    y[...] = sums.reshape(y.shape)


def backward(
    problem: Attention,
    dy: Array,
    value: Array,
    shapes: Array,
    locations: Array,
    weights: Array,
    *gradients: Array,
) -> None:
    shape, points = problem.value.layout.shape, _by_point(problem, locations).shape[:4]
    table = None if value is None else _as_rows(value)
    weights = np.zeros(points) if weights is None else _by_point(problem, weights)
    dy = dy.reshape(*points[:3], shape[3])
    dvalue, dlocations, dweights = np.zeros(shape), np.zeros((*points, 2)), np.zeros(points)
    for tap in _taps(problem, shapes, locations):
        point, upstream = (*tap.queries, tap.points), dy[tap.queries].astype(np.float64)
        if gradients[0] is not None:
            add_rows(_as_rows(dvalue), tap.rows, (tap.weights * weights[point])[:, None] * upstream)
        if table is not None:
            dots = (upstream * table[tap.rows]).sum(1)
            dlocations[point] += (dots * weights[point])[:, None] * tap.slopes
            dweights[point] += dots * tap.weights
    for target, sums in zip(gradients, (dvalue, dlocations, dweights), strict=True):
        if target is not None:
            target[...] = sums.reshape(target.shape)


def _as_rows(array: Array) -> Array:
    return array.reshape(prod(array.shape[:3]), array.shape[3])


def _by_point(problem: Attention, array: Array) -> Array:
    """Locations or weights, with one axis for a query's points."""
    components = array.shape[problem.weights.layout.ndim :]
    return array.astype(np.float64).reshape(*array.shape[:3], sum(problem.points), *components)


def _taps(problem: Attention, shapes: Array, locations: Array) -> Iterator[_Tap]:
    _, pixels, heads, channels = problem.value.layout.shape
    levels = problem.sizes if shapes is None else tuple(map(tuple, shapes.tolist()))
    check_sizes(levels, pixels)
    sizes = np.array([size if prod(size) else (0, 0) for size in levels or ()], int).reshape(-1, 2)
    starts = np.repeat(np.cumsum(sizes.prod(1)) - sizes.prod(1), problem.points)
    extents = np.repeat(sizes[:, ::-1], problem.points, axis=0)  # x first, for each point
    locations = _by_point(problem, locations)
    for chunk in output_chunks(locations.shape[:3], max(len(starts) * channels, 1)):
        positions = locations[chunk] * extents - 0.5
        firsts = np.floor(positions)
        for column, row in product(range(2), repeat=2):
            taps = firsts + np.array([column, row])
            own, points = np.nonzero(((taps >= 0) & (taps < extents)).all(-1))
            x, y = taps[own, points].astype(np.int64).T
            image, _, head = queries = tuple(index[own] for index in chunk)
            rows = (image * pixels + starts[points] + y * extents[points, 0] + x) * heads + head
            across, down = (positions - firsts)[own, points].T
            across, down = (across if column else 1 - across), (down if row else 1 - down)
            slopes = np.stack([(2 * column - 1) * down, (2 * row - 1) * across], 1)
            yield _Tap(queries, points, rows, across * down, slopes * extents[points])
