"""Plans resize_argmax."""

from ...._core.device import Device
from ...._core.program import Program
from ...._planning.copy import aligned, written_aligned
from ...._planning.launches import kernel, sum_type, word_type
from ..problem import Labelling
from .axes import add_tables, pixel_strides, why_too_long
from .strips import strips


def plan(problem: Labelling, device: Device) -> Program | str:
    program = Program(device)
    if not problem.y.layout.size:
        return program
    if reason := why_too_long(problem.filters, problem.x.layout.shape[1]):
        return reason
    scores = aligned(program, problem.x)
    x, work = scores.layout, strips(scores.layout, problem.filters, device)
    tables = add_tables(program, problem.filters, sum_type(x.dtype), work.with_cells)
    with written_aligned(program, problem.y) as y:
        types = x.dtype, word_type(y.layout.dtype.itemsize), work.index_type([x, y.layout])
        own = kernel("segmentation/best_classes.cu", *types, work.rank, work.rows, work.lanes)
        params = work.params(x, tables.params), pixel_strides(y.layout)
        program.steps.append(work.tiling.launch(own, (scores, tables.buffer, y), params))
    return program
