"""Which inputs each output of one axis reads, and with what weights.

native/resize/weights.cuh has the same for the kernels.
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..._core.filters import CATMULL_ROM, FILTERS, LANCZOS_LOBES, lanczos
from ..._core.layout import Array

# Of an axis's length: more than float64 can misplace an output, and too little to change a sum.
POSITION_GUARD = 2.0**-48
FLOAT32_POSITION_ERROR = 2.0**-22  # of an axis's length, after two roundings


class Family(Enum):
    INTERPOLATING = "Interpolating"  # taps beyond an edge read the edge
    ANTIALIASED = "Antialiased"  # the filter widens as the axis shrinks, and ends at the edges
    AREA = "Area"  # the mean over an output's footprint
    WHOLE_PIXELS = "WholePixels"  # the mean of the pixels that the footprint touches


class Weighting(NamedTuple):
    family: Family
    support: int = 2  # no index of the longer side meets more indices of the shorter
    filter: str = ""  # its name in filters.cuh
    profile: Callable[[Array], Array] = np.ones_like

    @property
    def name(self) -> str:
        return self.family.value + (f"<{self.filter}>" if self.filter else "")


LINEAR = Weighting(Family.INTERPOLATING, 2, "Linear", FILTERS["linear"].profile)
CUBIC = Weighting(Family.INTERPOLATING, 4, "Cubic", FILTERS["cubic"].profile)
ANTIALIASED_LINEAR = LINEAR._replace(family=Family.ANTIALIASED)
ANTIALIASED_CUBIC = Weighting(Family.ANTIALIASED, 4, "CatmullRom", CATMULL_ROM.profile)
LANCZOS = Weighting(Family.ANTIALIASED, 2 * LANCZOS_LOBES, "Lanczos", lanczos)
AREA = Weighting(Family.AREA)
WHOLE_PIXELS = Weighting(Family.WHOLE_PIXELS)


class AxisFilter(NamedTuple):
    """Output i lies at (i + half) * step - half among the inputs."""

    argument: str  # that set the size
    size: int
    inputs: int
    weighting: Weighting
    step: float = 1.0
    half: float = 0.5  # or 0, where the corners align
    in_float32: bool = False  # whether positions round as PyTorch's do

    @property
    def is_identity(self) -> bool:
        return self.size == self.inputs and (self.step == 1 or (self.size, self.half) == (1, 0))

    @property
    def narrowing(self) -> float:
        return 1 / max(self.step, 1)

    @property
    def radius(self) -> float:
        """An output reads the inputs that are nearer than this."""
        if self.weighting.family is Family.INTERPOLATING:
            return self.weighting.support / 2
        if self.weighting.family is Family.ANTIALIASED:
            return self.weighting.support / 2 * max(self.step, 1)
        return (self.step + 1) / 2

    @property
    def reach(self) -> float:
        """A little less than the radius, so that rounding adds no tap at the filter's very end."""
        return self.radius - POSITION_GUARD * (self.inputs + self.radius)

    @property
    def position_error(self) -> float:
        """A step with few bits, as that of a factor of 2 or 4, leaves float32 nothing to round."""
        rounds = self.in_float32 and 2 * self.size * self.step.as_integer_ratio()[0] > 2**24
        return (FLOAT32_POSITION_ERROR if rounds else POSITION_GUARD / 2) * self.inputs

    @property
    def most_taps(self) -> int:
        """Of one output."""
        return min(math.ceil(2 * self.radius), self.inputs)

    @property
    def most_readers(self) -> int:
        """Of one input."""
        width = 2 * (self.reach + self.position_error)
        return self.size if width >= self.size * self.step else math.ceil(width / self.step)

    def positions(self) -> Array:
        real = np.dtype("float32" if self.in_float32 else "float64")
        centres = np.arange(self.size).astype(real) + self.half
        return (centres.astype(np.float64) * self.step - self.half).astype(real).astype(np.float64)

    def entries(self) -> tuple[Array, Array, Array]:
        """The output, input and weight of every tap, by output. Zero weights are left out."""
        family, positions = self.weighting.family, self.positions()[:, None]
        first, last = np.floor(positions - self.reach) + 1, np.ceil(positions + self.reach) - 1
        if family is not Family.INTERPOLATING:
            first, last = (np.clip(end, 0, self.inputs - 1) for end in (first, last))
        taps = first + np.arange(int((last - first).max()) + 1)
        if family is Family.AREA:
            weights = np.minimum((self.radius - abs(taps - positions)) / self.step, self.narrowing)
        else:
            narrowing = 1 if family is Family.INTERPOLATING else self.narrowing
            weights = self.weighting.profile((taps - positions) * narrowing)
        weights = np.where(taps <= last, weights, 0)
        if family in (Family.ANTIALIASED, Family.WHOLE_PIXELS):
            weights /= weights.sum(1, keepdims=True)
        outputs, used = np.nonzero(weights)
        inputs = np.clip(taps[outputs, used], 0, self.inputs - 1).astype(np.int64)
        # Several taps of one output may have come to read the edge.
        starts = np.flatnonzero(np.diff(outputs, prepend=-1) | np.diff(inputs, prepend=-1))
        return outputs[starts], inputs[starts], np.add.reduceat(weights[outputs, used], starts)
