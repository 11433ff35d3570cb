"""Cuts each axis's cells into runs, so that one thread takes several outputs with the same taps."""

import itertools
import math
from typing import NamedTuple

from ...._core.device import Device
from ...._core.layout import Layout, Shape
from ...._planning.launches import ceil_div, even_share, sum_type
from ...._planning.tiling import Tiling, tile
from ...resize.weights import AxisFilter

RATIO_ROUNDING, RATIO_SLACK = 2.0**-51, 2.0**-16
MAX_CUT_SIZE = 2**29  # of an axis, so that its runs can be counted in 32 bits
THREADS = 128  # small blocks leave less of the GPU idle at the end
MIN_OCCUPANCY = 0.97  # of a tile, since idle lanes cost more here than a cache miss does
MAX_PATCH = {4: 9, 8: 4}  # outputs, by the bytes of a sum
# What a thread's outputs share, in units of one output's own work: for a patch, and for a column.
PATCH_COST, COLUMN_COST = 3, 0.4


class Runs(NamedTuple):
    """Of one axis."""

    most: int  # outputs in one
    parts: int  # for each cell
    total: int


def most_in_a_cell(own: AxisFilter) -> int:
    """Only at a whole ratio can no position round across a cell's edge."""
    if own.step * own.size <= 1:
        return own.size
    ratio = 1 / own.step
    is_whole = math.isclose(ratio, round(ratio), rel_tol=RATIO_ROUNDING)
    return round(ratio) if is_whole else math.floor(ratio * (1 + RATIO_SLACK)) + 1


def single(own: AxisFilter) -> Runs:
    return Runs(1, 1, own.size)


def _choices(own: AxisFilter, limit: int) -> list[Runs]:
    cell = most_in_a_cell(own) if own.size <= MAX_CUT_SIZE else 1
    lengths = sorted({even_share(cell, most) for most in range(1, limit + 1)} - {1})
    cuts = [(most, ceil_div(cell, most)) for most in lengths]
    return [single(own), *[Runs(most, parts, (own.inputs + 1) * parts) for most, parts in cuts]]


def cheapest(
    first: AxisFilter, second: AxisFilter, limit: int, planes: int, device: Device
) -> tuple[Runs, Runs]:
    """For up to `limit` outputs to a thread, in so many planes of these two axes."""

    def cost(pair: tuple[Runs, Runs]) -> float:
        threads = max(planes * pair[0].total * pair[1].total, device.busy_threads // 2)
        return threads * (PATCH_COST + pair[1].most * (COLUMN_COST + pair[0].most))

    pairs = itertools.product(_choices(first, limit), _choices(second, limit))
    return min([pair for pair in pairs if pair[0].most * pair[1].most <= limit], key=cost)


def patches(scores: Layout, axes: list[AxisFilter], device: Device) -> tuple[list[Runs], Tiling]:
    """For a forward pass on the patches of scores.cuh."""
    (slices, *others), batch = axes, scores.shape[0]
    limit = MAX_PATCH[sum_type(scores.dtype).itemsize]
    runs = [single(slices), *cheapest(others[0], others[1], limit, batch * slices.size, device)]
    extent: Shape = tuple([own.total for own in runs])
    return runs, tile(batch, extent, threads=THREADS, may_be_flat=True, min_occupancy=MIN_OCCUPANCY)
