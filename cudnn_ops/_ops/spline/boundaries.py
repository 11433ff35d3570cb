"""SciPy's modes: where a position outside an axis goes, and which pixel a tap outside repeats.

native/spline/spline.cuh has the same for the kernels.
"""

from enum import IntEnum

import numpy as np

from ..._core.layout import Array

MARGIN = 12  # pixels that SciPy adds on each side, where its prefilter has no rule for the mode


class Mode(IntEnum):
    CONSTANT = 0
    GRID_CONSTANT = 1
    NEAREST = 2
    MIRROR = 3
    REFLECT = 4
    WRAP = 5
    GRID_WRAP = 6

    @property
    def fills(self) -> bool:
        return self in (Mode.CONSTANT, Mode.GRID_CONSTANT)

    @property
    def margin(self) -> int:
        return MARGIN if self in (Mode.GRID_CONSTANT, Mode.NEAREST) else 0

    @property
    def of_prefilter(self) -> "Mode":
        """How the prefilter extends a line."""
        if self in (Mode.NEAREST, Mode.REFLECT):
            return Mode.REFLECT
        return self if self is Mode.GRID_WRAP else Mode.MIRROR

    def period(self, size: int) -> int:
        """Of the taps. Those of "constant" and "wrap" are mirrored."""
        if self is Mode.GRID_WRAP:
            return size
        return 2 * size if self is Mode.REFLECT else max(2 * size - 2, 1)

    def turn(self, size: int) -> int:
        """The sum of two indices that mirror each other at the far end."""
        return self.period(size) - (self is Mode.REFLECT)

    def pixels(self, indices: Array, size: int) -> Array:
        """Under "grid-constant", only those count that are inside."""
        if self in (Mode.GRID_CONSTANT, Mode.NEAREST):
            return np.clip(indices, 0, size - 1)
        phases = indices % self.period(size)
        return np.where(phases < size, phases, self.turn(size) - phases)

    def moved(self, positions: Array, size: int, taps: int) -> Array:
        """In or near the axis, or else NaN. At order 0, each mirroring's direction decides ties."""
        last = size - 1
        if self in (Mode.GRID_CONSTANT, Mode.NEAREST):
            return np.clip(positions, -taps, last + taps)
        if self is Mode.CONSTANT:
            outer = np.nan
        elif size == 1:
            outer = positions * 0
        elif self in (Mode.WRAP, Mode.GRID_WRAP):
            period = last if self is Mode.WRAP else size
            outer = np.fmod(positions, period) + period * (positions < 0)
        else:
            period, shift = self.period(size), int(self is Mode.REFLECT)
            phases = np.fmod(positions, period)
            has_turned = phases < -size if shift else phases <= -last
            before = np.where(has_turned, phases + period, -phases - shift)
            after = np.where(phases >= size, period - phases - shift, phases)
            outer = np.where(positions > 0, after, before)
        return np.where((positions >= 0) & (positions <= last), positions, outer)


MODES = {mode.name.lower().replace("_", "-"): mode for mode in Mode} | {"grid-mirror": Mode.REFLECT}
