"""Nearest resize and its gradient, and the walk over planes that any resize's reference takes."""

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._core.complex_numbers import PARTS, is_complex, part_of
from ..._core.layout import Array
from .problem import Resize
from .rules import AxisRule

CHUNK_VALUES = 2**20  # of whole planes at a time, one at least

AxisResize = Callable[..., Array]  # takes the values, and `axis` by keyword


def compute(problem: Resize[AxisRule], source: Array, *others: Array) -> None:
    def along(rule: AxisRule, inputs: int) -> AxisResize:
        sources = np.minimum(rule.sources(np.arange(rule.size)), inputs - 1).astype(np.int64)
        if problem.backward:
            return partial(sum_ranges, bounds=np.searchsorted(sources, np.arange(inputs + 1)))
        return partial(np.take, indices=sources)

    axis_by_axis(problem, source, others[-1], along)


def axis_by_axis(
    problem: Resize[Any],
    source: Array,
    target: Array,
    along: Callable[[Any, int], AxisResize],
    finish: Callable[[Callable[[Array], Array], Array], Array] = operator.call,
) -> None:
    """`along` takes an axis's rule and its size in x. The axes that shrink most go first.

    `finish` gives the results for some planes. It takes the function that resizes them, and them.
    """
    if source.size == 0 or target.size == 0:
        target[...] = np.zeros((), target.dtype)
        return
    if is_complex(source.dtype):
        for part in range(PARTS):
            axis_by_axis(problem, part_of(source, part), part_of(target, part), along, finish)
        return
    if problem.channels_last:
        source, target = np.moveaxis(source, -1, 1), np.moveaxis(target, -1, 1)
    resizes = list(map(along, problem.rules, problem.x.layout.shape[2:]))
    order = sorted(range(2, source.ndim), key=lambda a: target.shape[a] / source.shape[a])
    planes = max(1, CHUNK_VALUES // max(prod(source.shape[2:]), prod(target.shape[2:])))
    images = max(1, planes // source.shape[1])

    def resized(values: Array) -> Array:
        for axis in order:
            values = resizes[axis - 2](values, axis=axis)
        return values

    for n in range(0, len(source), images):
        for c in range(0, source.shape[1], planes):
            chunk = np.s_[n : n + images, c : c + planes]
            target[chunk] = finish(resized, source[chunk])


def sum_ranges(values: Array, bounds: Array, axis: int) -> Array:
    """Index i of the result is the float64 sum from bounds[i] up to bounds[i + 1]."""
    read = np.flatnonzero(np.diff(bounds))
    sums = np.zeros((*values.shape[:axis], len(bounds) - 1, *values.shape[axis + 1 :]))
    own = np.add.reduceat(values.astype(np.float64, copy=False), bounds[read], axis)
    sums.swapaxes(0, axis)[read] = own.swapaxes(0, axis)
    return sums
