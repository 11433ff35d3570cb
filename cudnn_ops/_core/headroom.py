"""Keeps a weighted sum of huge pixels finite. native/common/headroom.cuh explains how."""

from collections.abc import Callable

import numpy as np

from .layout import Array, DType

MAY_OVERFLOW = ("bfloat16", "float32", "float64")  # these have their sums' range
# A result that is out of range by less than this share is so only by its rounding errors.
OVERFLOW_GUARDS = {4: 2.0**-14, 8: 2.0**-40}  # by the bytes of a sum
AMPLE = 8  # more than the sum of the magnitudes of any filter's weights, over three axes


def _limit(factor: float, sums: DType) -> float:
    """Past which a sum gives an infinite result."""
    largest = float(np.finfo(sums).max)
    return min(largest / factor * (1 + OVERFLOW_GUARDS[sums.itemsize]), largest)


def params(factor: float, sums: DType) -> Array:
    """Those of a kernel's Headroom."""
    return np.array([factor, _limit(factor, sums)], sums)


def restored(sums: Array, factor: float) -> Array:
    """The results, from sums of pixels that were divided by `factor`."""
    largest, results = np.finfo(sums.dtype).max, sums * factor
    fits = abs(sums) <= _limit(factor, sums.dtype)
    return np.where(fits, np.clip(results, -largest, largest), results)


def without_overflow(summed: Callable[[float], Array], pixels: DType, factor: float = 1) -> Array:
    """For a reference, whose `summed` gives float64 sums of its pixels times a number.

    Those pixels have been divided by `factor` already.
    """
    sums = summed(1)
    results = sums if factor == 1 else restored(sums, factor)
    if pixels != np.float64 or np.isfinite(sums).all():
        return results
    return np.where(np.isfinite(sums), results, restored(summed(1 / AMPLE), AMPLE * factor))
