"""What the sampler's launches share. The host side of sampler.cuh and its sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._core.coordinates import scaling_limit
from ...._core.layout import Layout, channels_last_order
from ...._core.program import Buffer, Program
from ...._planning.copy import aligned, copied
from ...._planning.launches import index_type, template, word_type
from ...._planning.matrices import matrix_params
from ...._planning.tiling import Tiling, grid_strides, tile
from ..problem import Sampling
from .work import Block, Work, holds_packs

FILTER_TYPES = {"nearest": "Nearest", "linear": "Linear", "cubic": "Cubic", "bspline": "BSpline<3>"}


def ready_image(program: Program, problem: Sampling, repack: bool) -> Buffer:
    if not repack:
        return aligned(program, problem.x)
    x = problem.x.layout
    return copied(program, problem.x, x.packed(channels_last_order(x.ndim)))


def ready_source(program: Program, problem: Sampling) -> Buffer:
    if problem.is_matrix:
        return aligned(program, problem.source)
    return ready_points(program, problem.source, 1, problem.rank)


def flattened(buffer: Buffer, first: int, rank: int) -> Buffer | None:
    """The buffer with exactly `rank` point axes from axis `first`, if a kernel can address it."""
    layout = buffer.layout
    while layout.ndim < rank + 2:
        layout = layout.insert_axis(first)
    merged = layout.merge(first, first + layout.ndim - rank - 1)
    return Buffer(buffer.slot, merged) if merged and layout.is_aligned else None


def ready_points(program: Program, buffer: Buffer, first: int, rank: int) -> Buffer:
    """As `flattened`, through a copy where that fails."""
    if flat := flattened(buffer, first, rank):
        return flat
    dense = buffer.layout.packed()
    return ready_points(program, copied(program, buffer, dense), first, rank)


def tile_points(problem: Sampling, work: Work, block: Block, chunks: int = 1) -> Tiling:
    layout = {"points": work.points, **block._asdict(), "chunks": chunks}
    return tile(problem.batch, problem.points, **layout, may_be_flat=not problem.is_matrix)


def _images(problem: Sampling) -> list[Layout]:
    return [image.layout for image in (problem.x, problem.dx) if image]


def sampler_index(problem: Sampling, *more: Buffer | None) -> str:
    others = [b.layout for b in (problem.source, problem.y, problem.dsource, *more) if b]
    period = 2 * max(problem.pixels)  # of reflection
    return index_type(others, _images(problem), largest=period)


def sampler_type(problem: Sampling, *more: Buffer | None) -> str:
    """`more` are further arrays that the kernel indexes."""
    # Nearest sampling moves bits, so one kernel serves all types of a size.
    moves_bits, dtype = problem.mode == "nearest" and not problem.backward, problem.x.layout.dtype
    value = word_type(dtype.itemsize) if moves_bits else dtype
    source = _source_type(problem, sampler_index(problem, *more))
    paddings = (f"Padding::{padding}" for padding in problem.padding)
    return template("Sampler", value, source, FILTER_TYPES[problem.mode], *paddings)


def work_type(
    problem: Sampling, work: Work, lanes: int = 1, rounds: int = 1, packed: Buffer | None = None
) -> str:
    """`packed` is the array that Work::PACKED_Y speaks of, if that is not y."""
    unit_step = all(image.strides[-1] == image.dtype.itemsize for image in _images(problem))
    packed_y = holds_packs((packed or problem.y).layout, work.pack)
    one_round = rounds == 1 and problem.channels % work.channels(lanes) == 0
    counts, promises = (work.points, work.unroll, work.pack), (packed_y, unit_step, one_round)
    return template("Work", *counts, *promises, work.min_blocks, work.reads_ahead)


def image_params(problem: Sampling, channels: int) -> tuple[Any, ...]:
    axes = []
    for size, padding in zip(problem.pixels, problem.padding, strict=True):
        period = size if padding == "wrap" else max(2 * (size - problem.align_corners), 1)
        edges = [size - 1, 0 if problem.align_corners else -0.5]
        axes.append((size, period, np.array(edges, problem.position_type)))
    return (axes, problem.x.layout.steps, channels, problem.fill)


def _source_type(problem: Sampling, index: str) -> str:
    source = problem.source.layout
    common = (problem.rank, source.dtype, problem.position_type, index)
    if problem.is_matrix:
        return template("Matrix", *common, problem.is_perspective)
    paired = (
        problem.components == [1, 0]
        and source.steps[-1] == 1
        and source.is_aligned_to(2 * source.dtype.itemsize, except_axis=source.ndim - 1)
    )
    direction = "backward" if problem.backward else "forward"
    rules = [f"Rules::pytorch_{direction}"] if problem.like_pytorch else []
    return template("Grid", *common, problem.coords == "flow", paired, *rules)


def _source_params(problem: Sampling) -> tuple[Any, ...]:
    position = problem.position_type
    if problem.is_matrix:
        scaling = problem.matrix_scaling()
        return matrix_params(problem.source.layout, problem.components, position, *scaling)
    shift, scales, origin = problem.grid_scaling()
    limits = [scaling_limit(scale, position) for scale in scales]
    reflects_position = "reflection" in problem.padding and not problem.has_wide_filter
    mirror = origin if problem.like_pytorch and reflects_position else 0
    numbers = np.array([shift, *scales, origin, *limits, mirror], position)
    return (grid_addressing(problem.source.layout, problem.components), numbers)


def grid_addressing(grid: Layout, components: Sequence[int]) -> tuple[int, ...]:
    """Strides whose `inner` walks the components in array order, and the first one's offset."""
    image, inner, *axes = grid_strides(grid)
    return (image, inner * (components[1] - components[0]), *axes, inner * components[0])


def sampler_params(problem: Sampling) -> tuple[Any, ...]:
    return _source_params(problem), image_params(problem, problem.channels)
