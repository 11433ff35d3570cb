"""Shares a forward pass's outputs and classes among threads. The host side of scores.cuh."""

import math
from typing import Any, NamedTuple

from ...._core.device import Device
from ...._core.layout import Layout, has_channels_innermost
from ...._planning.launches import WARP, ceil_div, divisor, even_share, index_type
from ...._planning.tiling import Tiling, tile
from ...resize.weights import AxisFilter
from .axes import X, Y, Z, rank_of, score_strides, three_axes

MAX_ROWS = {4: 8, 8: 4}  # of a strip, by the bytes of a sum
MAX_LANES = 8
MIN_LANE_CLASSES = 4  # with fewer, joining the lanes costs more than they save
LINES_PER_LOAD = 4  # of the cache, that a warp may touch in channels-last scores
RATIO_ROUNDING, RATIO_SLACK = 2.0**-51, 2.0**-16


class Strips(NamedTuple):
    tiling: Tiling
    rank: int
    rows: int
    parts: int  # strips for each cell
    lanes: int

    @property
    def with_cells(self) -> list[int]:
        return [Y] if self.rows > 1 else []

    def index_type(self, arrays: list[Layout]) -> str:
        return index_type(arrays, largest=self.tiling.blocks * math.prod(self.tiling.block))

    def params(self, scores: Layout, axes: Any) -> tuple[Any, ...]:
        """Of a StripLayout."""
        return axes, divisor(self.parts), score_strides(scores), scores.shape[1]


def most_in_a_cell(own: AxisFilter) -> int:
    """Only at a whole ratio can no position round across a cell's edge."""
    if own.step * own.size <= 1:
        return own.size
    ratio = 1 / own.step
    is_whole = math.isclose(ratio, round(ratio), rel_tol=RATIO_ROUNDING)
    return round(ratio) if is_whole else math.floor(ratio * (1 + RATIO_SLACK)) + 1


def strips(scores: Layout, filters: list[AxisFilter], device: Device) -> Strips:
    axes, batch = three_axes(filters), scores.shape[0]
    most = most_in_a_cell(axes[Y]) if axes[Y].size > axes[Y].inputs else 1
    rows = even_share(most, MAX_ROWS[max(scores.dtype.itemsize, 4)])
    parts = ceil_div(most, rows)
    extent = axes[Z].size, (axes[Y].inputs + 1) * parts if rows > 1 else axes[Y].size, axes[X].size
    lanes = _lanes(scores, axes[X], batch * math.prod(extent), device)
    tiling = tile(batch, extent, lanes=lanes, may_be_flat=True)
    return Strips(tiling, rank_of(filters), rows, parts, lanes)


def _lanes(scores: Layout, columns: AxisFilter, count: int, device: Device) -> int:
    """Enough to fill the GPU, and to keep a warp's loads within a few pixels if those are apart."""
    wanted = device.busy_threads / count
    if has_channels_innermost(scores):
        wanted = max(wanted, WARP * min(columns.step, 1) / LINES_PER_LOAD)
    lanes = 1
    while lanes < min(wanted, MAX_LANES) and 2 * lanes * MIN_LANE_CLASSES <= scores.shape[1]:
        lanes *= 2
    return lanes
