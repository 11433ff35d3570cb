"""From sums to the result's type, as SciPy converts them. results.cuh has the same for kernels."""

import numpy as np

from ..._core.checks import is_float
from ..._core.layout import Array, DType

# A sum that is a whole number but for its rounding errors must not be cut down to the next one.
TRUNCATION_GUARD = 1e-9
_NARROW_BYTES = {"f": 4, "c": 8}  # that float32 sums can serve; 2 for the other kinds


def sum_type(image: DType, result: DType, is_wide: bool = False) -> DType:
    """float32 where it holds both types exactly. A bool, which is truncated, needs the guard."""
    is_narrow = all(t.itemsize <= _NARROW_BYTES.get(t.kind, 2) for t in (image, result))
    return np.dtype(np.float32 if is_narrow and result.kind != "b" and not is_wide else np.float64)


def saturated(values: Array, dtype: DType) -> Array:
    """Towards zero, and into the range of the integer type. NaN gives 0."""
    limits = np.iinfo(dtype)
    is_high = values >= limits.max
    others = np.maximum(np.where(is_high | np.isnan(values), 0, values), limits.min)
    return np.where(is_high, dtype.type(limits.max), others.astype(dtype))


def truncated(sums: Array, dtype: DType) -> Array:
    """For coefficients. An integer type loses the fraction, and wraps around."""
    if not is_float(dtype):
        sums = saturated(sums + np.copysign(TRUNCATION_GUARD, sums), np.dtype(np.int64))
    return sums.astype(dtype)


def rounded(sums: Array, dtype: DType) -> Array:
    """For interpolated values. An integer is rounded, with halves away from zero."""
    if dtype.kind not in "iu":
        return truncated(sums, dtype)
    return saturated(sums + np.copysign(0.5, sums), dtype)
