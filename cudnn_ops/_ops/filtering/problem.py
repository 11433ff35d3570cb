"""The record of a filter along one axis. `ndimage` has checked its arguments."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from ..._core import checks
from ..._core.layout import Array, DType, Layout
from ..._core.operator import Call
from ..._core.program import Buffer
from ..spline.boundaries import Mode
from ..spline.results import sum_type

# float32 sums need weights whose magnitudes are at least the first, and add up to less than the
# second. Otherwise weights or samples would come too near to underflow.
NARROW_WEIGHTS = 2.0**-100, 2.0**24
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Kind(StrEnum):
    GENERAL = auto()
    SYMMETRIC = auto()
    ANTISYMMETRIC = auto()
    BOX = auto()  # whose weights are all 1 / taps


class Profile(NamedTuple):
    """All that a plan knows of the weights, so that a new sigma seldom needs a new plan."""

    taps: int
    kind: Kind
    headroom: int | None  # that float32 sums need, or None if they cannot serve

    @classmethod
    def of_box(cls, taps: int) -> "Profile":
        return cls(taps, Kind.BOX, 2 << taps.bit_length())

    @classmethod
    def of(cls, weights: Array) -> "Profile":
        magnitudes, kind = abs(weights), Kind.GENERAL
        least, total = magnitudes.min(where=weights != 0, initial=1), magnitudes.sum()
        half, fits = len(weights) // 2, least >= NARROW_WEIGHTS[0] and total < NARROW_WEIGHTS[1]
        if len(weights) % 2:
            left, right = weights[:half], weights[:half:-1]
            kind = Kind.ANTISYMMETRIC if np.array_equal(left, -right) else kind
            kind = Kind.SYMMETRIC if np.array_equal(left, right) else kind
        return cls(len(weights), kind, 2 << int(total + 0.5).bit_length() if fits else None)


class Options(NamedTuple):
    dtype: DType  # the result's
    axis: int
    profile: Profile
    before: int  # of the taps, that read pixels before the output's own
    mode: Mode  # "constant" and "wrap" are the modes on the grid here
    cval: str  # in hexadecimal, which is safe as a cache key
    is_wide: bool = False  # whether sums are float64, whatever the types


@dataclass(frozen=True)
class Correlation:
    x: Buffer
    weights: Buffer | None
    y: Buffer
    axis: int
    profile: Profile
    before: int
    mode: Mode
    cval: float
    is_wide: bool

    @property
    def results(self) -> tuple[Layout]:
        return (self.y.layout,)

    @property
    def size(self) -> int:
        return self.x.layout.shape[self.axis]

    @property
    def sum_type(self) -> DType:
        """An integer result is truncated, so it needs SciPy's very bits."""
        result = self.y.layout.dtype
        is_huge = self.mode.fills and LARGEST_FLOAT32 < abs(self.cval) < np.inf
        may_be_narrow = checks.is_float(result) and self.profile.headroom and not is_huge
        return sum_type(self.x.layout.dtype, result, self.is_wide or not may_be_narrow)


def describe(call: Call, x: Layout, weights: Layout | None, out: Layout | None) -> Correlation:
    slots, (dtype, axis, profile, before, mode, cval, is_wide) = call.slots, call.options
    return Correlation(
        x=Buffer(slots["x"], x),
        weights=weights and Buffer(slots["weights"], weights),
        y=Buffer(slots["y"], checks.result_layout(Layout.dense(x.shape, dtype), out)),
        axis=axis,
        profile=profile,
        before=before,
        mode=mode,
        cval=float.fromhex(cval),
        is_wide=is_wide,
    )
