"""Filtered resize and its gradient. Sums are float64."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._core.headroom import without_overflow
from ..._core.layout import Array, DType
from ..nearest.reference import AxisResize, axis_by_axis, sum_ranges
from .problem import Problem
from .weights import AxisFilter

TIE_DECIMALS = 9  # weights such as 1/6 are inexact, and must not move a sum off a tie


def compute(problem: Problem, source: Array, *others: Array) -> None:
    target = others[-1]
    along = partial(_along, problem.backward)
    axis_by_axis(problem, source, target, along, _finished)


def _finished(resized: Callable[[Array], Array], planes: Array) -> Array:
    def summed(scale: float) -> Array:
        return resized(planes if scale == 1 else planes * scale)

    return rounded(planes.dtype, without_overflow(summed, planes.dtype))


def _along(backward: bool, own: AxisFilter, inputs: int) -> AxisResize:
    if own.is_identity:
        return lambda values, axis: values
    targets, sources, weights = own.entries()
    if backward:
        by_input = np.argsort(sources, kind="stable")
        targets, sources, weights = sources[by_input], targets[by_input], weights[by_input]
    bounds = np.searchsorted(targets, np.arange((inputs if backward else own.size) + 1))
    return partial(weighted_sums, sources, weights, bounds)


def weighted_sums(sources: Array, weights: Array, bounds: Array, values: Array, axis: int) -> Array:
    """Index i of the result sums the taps from bounds[i] up to bounds[i + 1]."""
    taps = values.take(sources, axis).astype(np.float64, copy=False)
    taps *= weights.reshape(-1, *[1] * (values.ndim - 1 - axis))
    return sum_ranges(taps, bounds, axis)


def rounded(dtype: DType, sums: Array) -> Array:
    """For an integer type: to even, and saturated."""
    if dtype.kind not in "iu":
        return sums
    return np.clip(np.rint(sums.round(TIE_DECIMALS)), np.iinfo(dtype).min, np.iinfo(dtype).max)
