"""Plans sample_columns.cu."""

from ...._core.program import Buffer, Launch
from ...._planning.launches import (
    ROW_BLOCK,
    WARP,
    ceil_div,
    divisor,
    even_share,
    kernel,
    launch,
    next_power_of_two,
)
from .layer import Layer, Part

TILE_ROWS, MAX_SLOTS = WARP, 18  # as in the kernel
MAX_LANES, MAX_LANES_WITH_GRADIENTS = 16, 8  # which must add up their dot products


def sampling(
    layer: Layer,
    part: Part,
    x: Buffer,
    columns: Buffer,
    writes_columns: bool = True,
    doffset: Buffer | None = None,
    dmask: Buffer | None = None,
) -> Launch:
    """`x` is as `by_pixels` lays it out."""
    problem = layer.problem
    all_slots = problem.elements * problem.offset_groups
    slots = even_share(all_slots, MAX_SLOTS)
    blocks = ceil_div(part.rows, TILE_ROWS) * ceil_div(all_slots, slots)
    has_gradients = bool(doffset or dmask)
    most = MAX_LANES_WITH_GRADIENTS if has_gradients else MAX_LANES
    lanes = min(next_power_of_two(problem.group_channels // layer.pack), most)
    work = lanes, layer.pack, writes_columns, has_gradients
    own = kernel("deformable/sample_columns.cu", layer.types, *work)
    tiles = blocks, divisor(ceil_div(all_slots, slots)), slots
    params = layer.params(part), tiles, layer.strides(doffset), layer.strides(dmask)
    return launch(own, blocks, ROW_BLOCK, (*layer.inputs, x, columns, doffset, dmask), params)
