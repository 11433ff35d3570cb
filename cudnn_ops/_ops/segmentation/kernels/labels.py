"""Plans resize_labels."""

import numpy as np

from ...._core.device import Device
from ...._core.program import Program
from ...._planning.copy import aligned, written_aligned
from ...._planning.launches import ceil_div, even_share, kernel, value_name
from ...._planning.tiling import tile
from ..problem import Labelling
from .axes import add_tables, index_of, pixel_strides, rank_of, three_axes, why_too_long
from .runs import cheapest, single

MAX_STRIP = 8  # outputs
MAX_BAND = 16  # strips, as in the kernel
WAVES = 8  # times the threads that keep the GPU busy, before a thread takes more than one strip
TILE_WIDTH = 128  # so that a block stores whole cache lines of bytes


def plan(problem: Labelling, device: Device) -> Program | str:
    program, axes, batch = Program(device), three_axes(problem.filters), problem.y.layout.shape[0]
    if not problem.y.layout.size:
        return program
    if reason := why_too_long(axes):
        return reason
    rows, slices = cheapest(axes[1], axes[0], MAX_STRIP, batch * axes[2].size, device)
    runs, x = [slices, rows, single(axes[2])], aligned(program, problem.x)
    tables = add_tables(program, axes, np.dtype(np.float32), runs)
    strips = batch * slices.total * rows.total * axes[2].size
    band = even_share(rows.total, min(ceil_div(strips, WAVES * device.busy_threads), MAX_BAND))
    extent = slices.total, ceil_div(rows.total, band), axes[2].size
    tiling = tile(batch, extent, width=TILE_WIDTH, may_be_flat=True)
    with written_aligned(program, problem.y) as y:
        label = value_name(x.layout.dtype)
        types = label, index_of([x.layout, y.layout], tiling.blocks), rank_of(problem.filters)
        own = kernel("segmentation/vote_labels.cu", *types, slices.most, rows.most)
        params = band, rows.total, tables.params, pixel_strides(x.layout), pixel_strides(y.layout)
        program.steps.append(tiling.launch(own, (x, tables.buffer, y), params))
    return program
