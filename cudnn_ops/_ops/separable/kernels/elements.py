"""Plans filter_elements.cu."""

from ...._core.program import Program
from ...._planning.launches import MAX_THREADS, ceil_div, divisor, index_type, kernel, launch
from .passes import Pass
from .tables import BLOCK, add_maps

ARRAY_AXES = 5


def add_elements(program: Program, work: Pass, lanes: int) -> None:
    source, target, filtered = work.source.layout, work.target.layout, list(work.filtered)
    directions = list(work.filtered.values())
    maps, steps, target_steps = add_maps(program, work, directions, 0), source.steps, target.steps
    axes = [
        (divisor(target.shape[a]), 0, target_steps[a], filtered.index(a))
        if a in filtered
        else (divisor(target.shape[a]), steps[a], target_steps[a], -1)
        for a in reversed(target.order)
    ]
    axes += [(divisor(1), 0, 0, -1)] * (ARRAY_AXES - len(axes))
    filters = [(steps[a], maps.params[own.filter]) for a, own in work.filtered.items()]

    types = work.weighting.name, *work.types, index_type([source, target])
    shape = len(filtered), directions[0].transposed, lanes
    own = kernel("separable/filter_elements.cu", *types, *shape)
    blocks, buffers = ceil_div(target.size * lanes, MAX_THREADS), (*work[:2], maps.totals)
    program.steps.append(launch(own, blocks, BLOCK, buffers, blocks, target.size, axes, filters))
