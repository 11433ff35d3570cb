"""A filter along one axis. Sums are float64, and weighted ones are added in SciPy's order."""

import numpy as np

from ..._core import checks
from ..._core.chunks import output_chunks
from ..._core.layout import Array, DType
from ..spline.results import saturated
from .problem import Correlation, Kind


def correlate(problem: Correlation, x: Array, weights: Array | None, y: Array) -> None:
    size, (taps, kind, _) = problem.size, problem.profile
    if not x.size:
        return
    positions = np.arange(size + taps - 1) - problem.before
    pixels = problem.mode.pixels(positions, size)
    is_filled = (pixels != positions) & problem.mode.fills
    source, target = (np.moveaxis(own, problem.axis, -1)[None] for own in (x, y))
    for lines in output_chunks(source.shape[:-1], len(positions)):
        samples = source[lines].astype(np.float64)[:, pixels]
        samples[:, is_filled] = problem.cval
        if weights is None:
            sums = _box_sums(samples, taps, size) / taps
        else:
            sums = _weighted_sums(samples, weights[0], kind, size)
        target[lines] = _cast(sums, y.dtype)


def _weighted_sums(samples: Array, weights: Array, kind: Kind, size: int) -> Array:
    def read_by(tap: int) -> Array:
        return samples[:, tap : tap + size]

    last = len(weights) - 1
    lead = last if kind is Kind.GENERAL else last // 2
    sums = read_by(lead) * weights[lead]
    pair = np.add if kind is Kind.SYMMETRIC else np.subtract
    for tap in range(lead):
        values = read_by(tap) if kind is Kind.GENERAL else pair(read_by(tap), read_by(last - tap))
        sums += values * weights[tap]
    return sums


def _box_sums(samples: Array, taps: int, size: int) -> Array:
    """From windows whose lengths are powers of two. Subtracting would spread a NaN."""
    sums, done = np.zeros((len(samples), size)), 0
    for length in (1 << bit for bit in range(taps.bit_length())):
        if taps & length:
            sums += samples[:, done : done + size]
            done += length
        samples = samples[:, :-length] + samples[:, length:]
    return sums


def _cast(sums: Array, dtype: DType) -> Array:
    """As C converts a float64: an integer type loses the fraction, and wraps around."""
    if checks.is_float(dtype):
        return sums.astype(dtype)
    wrapped = saturated(sums, np.dtype(np.int64)).astype(dtype)
    return np.where(sums < 0, wrapped, saturated(sums, dtype)) if dtype == np.uint64 else wrapped
