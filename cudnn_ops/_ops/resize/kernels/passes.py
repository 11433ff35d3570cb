"""One launch's part of a filtered resize, axis by axis."""

from math import ceil, prod
from typing import NamedTuple

import numpy as np

from ...._core.layout import MAX_ALIGNMENT, DType
from ...._core.program import Buffer
from ...._planning.launches import is_long_sum
from ..weights import AxisFilter, Weighting

MAX_VALUES = 8  # of a row, per thread


def values_per_pack(dtype: DType) -> int:
    return min(MAX_ALIGNMENT // dtype.itemsize, MAX_VALUES)


class Direction(NamedTuple):
    """An axis's weights, from the launch's source to its target."""

    filter: AxisFilter
    transposed: bool

    @property
    def opposite(self) -> "Direction":
        return Direction(self.filter, not self.transposed)

    @property
    def sources(self) -> int:
        return self.filter.size if self.transposed else self.filter.inputs

    @property
    def targets(self) -> int:
        return self.filter.inputs if self.transposed else self.filter.size

    @property
    def taps(self) -> int:
        """The most that one target sums."""
        return self.filter.most_readers if self.transposed else self.filter.most_taps

    def sources_of(self, targets: int) -> int:
        """The most sources from the first tap of that many neighbouring targets to their last."""
        own = self.filter
        width = 2 * (own.radius + own.position_error)
        if not self.transposed:
            return min(ceil((targets - 1) * own.step + width), self.sources)
        width += targets - 1
        return self.sources if width >= self.sources * own.step else ceil(width / own.step)


class Pass(NamedTuple):
    source: Buffer
    target: Buffer
    weighting: Weighting
    filtered: dict[int, Direction]  # by axis of (N, C, *spatial), in order; the others are copied
    axis_headroom: int  # by which the weights of each filtered axis are divided
    headroom: int  # by which the sums are multiplied: that of all the passes, in the last one

    @property
    def types(self) -> tuple[str, str]:
        return self.source.layout.type_name, self.target.layout.type_name

    @property
    def sum_type(self) -> DType:
        return np.dtype(np.float64 if "float64" in self.types else np.float32)

    @property
    def widest_pack(self) -> int:
        """The most values per access that suit the types of both arrays."""
        return min(map(values_per_pack, (self.source.layout.dtype, self.target.layout.dtype)))

    @property
    def taps(self) -> int:
        return prod(direction.taps for direction in self.filtered.values())

    @property
    def has_long_sums(self) -> bool:
        taps = max(direction.taps for direction in self.filtered.values())
        return is_long_sum(taps, self.target.layout.dtype)
