"""Plans what sorting.cuh, gathering.cuh and hot_pixels.cuh need, whatever the points are."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._core.device import Device
from .._core.layout import MAX_ALIGNMENT, DType, Layout
from .._core.program import Buffer, Launch, Program
from .launches import MAX_THREADS, ROW_BLOCK, WARP, ceil_div, kernel, launch, round_up

MAX_SORTED = 64  # as in sorting.cuh
MAX_PREFIX_BLOCKS = 1024  # each adds up the totals of those before it
HOT_CHANNELS = 4  # that a warp sums at a time
HOT_BLOCK = (WARP, MAX_THREADS // WARP, 1)


class _Pass(IntEnum):
    """As in sorting.cuh."""

    COUNT, LIST, ENTER, ENTER_UNORDERED = range(4)


class Sizes(NamedTuple):
    cells: int
    points: int
    taps: int  # of a point
    entry_bytes: int
    index_type: DType

    @property
    def nbytes(self) -> int:
        """Of the sort's scratch."""
        indices = self.cells + 2 * self.points
        return indices * self.index_type.itemsize + self.points * self.entry_bytes


class Sorted(NamedTuple):
    starts: Buffer
    entries: Buffer
    hot: Buffer

    @property
    def hot_params(self) -> tuple[int, int]:
        """`counters` and `most_hot`."""
        return self.starts.layout.size - 2, self.hot.layout.size

    def hot_blocks(self, device: Device, chunks: int) -> int:
        threads = min(self.hot.layout.size * chunks * WARP, 2 * device.busy_threads)
        return ceil_div(threads, MAX_THREADS)


def add_sort(
    program: Program,
    sizes: Sizes,
    launch_pass: Callable[[tuple[Buffer, ...], int], Launch],
    in_order: bool = True,
) -> Sorted:
    """`launch_pass` takes starts, arrivals, listed and entries, and the pass's number.

    Without `in_order`, it saves a pass, and the gathered bits may differ from run to run.
    """
    cells, points, taps, entry_bytes, index = sizes
    # The cells' starts and the last one's end, in whole packs, then two counts of hot pixels.
    length = round_up(cells + 1, MAX_ALIGNMENT // index.itemsize) + 2
    starts, arrivals, listed = (
        program.allocate(Layout.dense((count,), index)) for count in (length, points, points)
    )
    entries = program.allocate(Layout.dense((points, entry_bytes), np.dtype(np.uint8)))
    program.zero([starts])
    scratch = starts, arrivals, listed, entries
    program.steps.append(launch_pass(scratch, _Pass.COUNT))
    _add_prefix_sums(program, starts, cells + 1)
    passes = (_Pass.LIST, _Pass.ENTER) if in_order else (_Pass.ENTER_UNORDERED,)
    program.steps += [launch_pass(scratch, number) for number in passes]
    most_hot = min(ceil_div(points * taps, MAX_SORTED), cells)
    return Sorted(starts, entries, program.reuse(listed, Layout.dense((most_hot,), index)))


def _add_prefix_sums(program: Program, counts: Buffer, length: int) -> None:
    index = counts.layout.dtype
    packs = ceil_div(length * index.itemsize, MAX_ALIGNMENT)
    span = ceil_div(packs, MAX_THREADS * MAX_PREFIX_BLOCKS) * MAX_THREADS
    blocks = ceil_div(packs, span)
    totals = program.allocate(Layout.dense((blocks,), index))
    own = kernel("common/prefix_sums.cu", index)
    for totals_only in (True, False) if blocks > 1 else (False,):
        params = (packs, span, totals_only)
        program.steps.append(launch(own, blocks, ROW_BLOCK, (counts, totals), params))
