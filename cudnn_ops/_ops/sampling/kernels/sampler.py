"""What the sampler's launches share. The host side of sampler.cuh."""

from typing import Any

import numpy as np

from ...._core.layout import Layout, channels_last_order
from ...._core.program import Buffer, Program
from ...._planning.copy import aligned, staged
from ...._planning.launches import index_type, template
from ...._planning.tiling import Tiling, tile
from ..problem import Sampling
from .coordinates import source_type
from .schedules import Schedule, holds_packs


def ready_image(program: Program, problem: Sampling, repack: bool) -> Buffer:
    if not repack:
        return aligned(program, problem.x)
    x = problem.x.layout
    return staged(program, problem.x, Layout.dense(x.shape, x.dtype, channels_last_order(x.ndim)))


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
    dense = Layout.dense(buffer.layout.shape, buffer.layout.dtype)
    return ready_points(program, staged(program, buffer, dense), first, rank)


def tile_points(problem: Sampling, schedule: Schedule, chunks: int = 1) -> Tiling:
    return tile(
        problem.batch,
        problem.points,
        points=schedule.points,
        lanes=schedule.lanes,
        width=schedule.width,
        threads=schedule.threads,
        chunks=chunks,
        may_be_flat=not problem.is_matrix,
    )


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
    value = f"uint{8 * dtype.itemsize}" if moves_bits else dtype.name
    source = source_type(problem, sampler_index(problem, *more))
    paddings = (f"Padding::{padding}" for padding in problem.padding)
    return template("Sampler", value, source, f"Mode::{problem.mode}", *paddings)


def work_type(problem: Sampling, schedule: Schedule, packed: Buffer | None = None) -> str:
    """`packed` is the array that Work::PACKED_Y speaks of, if that is not y."""
    unit_step = all(image.strides[-1] == image.dtype.itemsize for image in _images(problem))
    packed_y = holds_packs((packed or problem.y).layout, schedule.pack)
    one_round = schedule.rounds == 1 and problem.channels % schedule.round == 0
    counts = (schedule.points, schedule.unroll, schedule.pack)
    return template(
        "Work", *counts, packed_y, unit_step, one_round, schedule.blocks, schedule.ahead
    )


def image_words(problem: Sampling) -> tuple[Any, ...]:
    axes = []
    for size, padding in zip(problem.pixels, problem.padding, strict=True):
        period = size if padding == "wrap" else max(2 * (size - problem.align_corners), 1)
        edges = [size - 1, 0 if problem.align_corners else -0.5]
        axes.append((size, period, np.array(edges, problem.position_type)))
    return (axes, problem.x.layout.steps, problem.channels, problem.fill)
