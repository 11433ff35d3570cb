"""Plans resize_argmax."""

from ...._core.device import Device
from ...._core.program import Program
from ...._planning.copy import aligned, written_aligned
from ...._planning.launches import kernel, sum_type, word_type
from ..problem import Labelling
from .axes import add_tables, index_of, pixel_strides, rank_of, three_axes, why_too_long
from .runs import patches


def plan(problem: Labelling, device: Device) -> Program | str:
    program = Program(device)
    if not problem.y.layout.size:
        return program
    if reason := why_too_long(problem.filters, problem.x.layout.shape[1]):
        return reason
    scores, axes = aligned(program, problem.x), three_axes(problem.filters)
    x, (runs, tiling) = scores.layout, patches(scores.layout, axes, device)
    tables = add_tables(program, axes, sum_type(x.dtype), runs)
    with written_aligned(program, problem.y) as y:
        types = x.dtype, word_type(y.layout.dtype.itemsize), index_of([x, y.layout], tiling.blocks)
        patch = rank_of(problem.filters), runs[1].most, runs[2].most
        own = kernel("segmentation/best_classes.cu", *types, *patch)
        params = tables.score_layout(x), pixel_strides(y.layout)
        program.steps.append(tiling.launch(own, (scores, tables.buffer, y), params))
    return program
