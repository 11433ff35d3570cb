"""Plans resize_labels."""

from math import ceil, gcd

import numpy as np

from ...._core.device import Device
from ...._core.layout import MAX_ALIGNMENT, Layout, Shape
from ...._core.program import Program
from ...._planning.copy import aligned, written_aligned
from ...._planning.launches import ceil_div, index_type, kernel
from ...._planning.tiling import tile
from ...resize.weights import AxisFilter
from ..problem import Labelling
from .axes import add_tables, pixel_strides, rank_of, three_axes, why_too_long

SOURCE = "segmentation/vote.cu"
# Of outputs, by the rank and the bytes of a label. Smaller ones are uniform more often.
BOXES = {
    2: {1: (1, 4, 8), 2: (1, 4, 8), 4: (1, 8, 4), 8: (1, 8, 4)},
    3: {1: (2, 2, 8), 2: (2, 2, 8), 4: (2, 4, 4), 8: (2, 4, 4)},
}
MAX_BOXED_STEP = 1.5  # of an axis that shrinks, past which a box would read far more than its taps


def plan(problem: Labelling, device: Device) -> Program | str:
    program, filters = Program(device), problem.filters
    if not problem.y.layout.size:
        return program
    if reason := why_too_long(filters):
        return reason
    x, tables = aligned(program, problem.x), add_tables(program, filters, np.dtype(np.float32))
    with written_aligned(program, problem.y) as y:
        label = "uint8" if x.layout.type_name == "bool" else x.layout.type_name
        types, box = (label, index_type([x.layout, y.layout])), _box(filters, x.layout)
        if box:
            own = kernel(
                SOURCE,
                *types,
                *box,
                _span(filters[-1], box[-1]),
                _pack(y.layout, box[-1]),
                name="vote_boxes",
            )
        else:
            own = kernel(SOURCE, *types, rank_of(filters), name="vote_outputs")
        sizes = [axis.size for axis in three_axes(filters)]
        tiling = tile(
            y.layout.shape[0], tuple(map(ceil_div, sizes, box or (1, 1, 1))), may_be_flat=True
        )
        params = tables.params, pixel_strides(x.layout), pixel_strides(y.layout)
        program.steps.append(tiling.launch(own, (x, tables.buffer, y), params))
    return program


def _box(filters: list[AxisFilter], labels: Layout) -> Shape | None:
    has_dense_rows = len(filters) > 1 and labels.steps[-1] == 1
    if not has_dense_rows or max(own.step for own in filters) > MAX_BOXED_STEP:
        return None
    return BOXES[len(filters)][labels.dtype.itemsize]


def _span(columns: AxisFilter, width: int) -> int:
    """The inputs that so many outputs read."""
    return min(ceil((width - 1) * columns.step) + 2, columns.inputs)


def _pack(y: Layout, width: int) -> int:
    """The labels in one store."""
    size = y.dtype.itemsize
    pack = gcd(width, y.shape[-1], MAX_ALIGNMENT // size) if y.steps[-1] == 1 else 1
    while not y.is_aligned_to(pack * size, except_axis=y.ndim - 1):
        pack //= 2
    return pack
