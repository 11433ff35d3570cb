"""Plans the sampler's dx as a sort of the points by cell, then a gather. See cells.cuh."""

from dataclasses import replace
from math import prod

import numpy as np

from ...._core.layout import MAX_ALIGNMENT, Layout
from ...._core.program import NULL, Buffer, Program
from ...._planning.launches import (
    MAX_THREADS,
    WARP,
    ceil_div,
    divisor,
    kernel,
    launch,
    round_up,
    template,
)
from ...._planning.tiling import tile
from ..problem import Sampling
from . import routes
from .sampler import (
    grid_addressing,
    image_params,
    sampler_index,
    sampler_params,
    sampler_type,
    tile_points,
    work_type,
)
from .work import Block, Work

MAX_SORTED = 64  # as in cells.cuh
PASSES = ("count", "list", "enter")  # as in sort_points.cu
MAX_PREFIX_BLOCKS = 1024  # each adds up the totals of those before it
HOT_CHANNELS = 4  # that a warp sums at a time


def add_gather(
    program: Program, problem: Sampling, dx: Buffer, direction: Buffer | None = None
) -> Buffer:
    """Gives its largest scratch, for later steps to reuse.

    With a dense `direction` for the grid, it sums the rate at which dx changes along that.
    """
    problem = replace(problem, x=Buffer(NULL, dx.layout), dx=dx, dsource=None)
    sampler = template("Moving", sampler_type(problem)) if direction else sampler_type(problem)
    index = np.dtype(sampler_index(problem))
    cells = Layout.dense((dx.layout.shape[0], 1, *problem.pixels), index)
    starts, entries, spent = _sort(program, problem, sampler, cells, direction)
    terms = problem.batch * prod(problem.points) * problem.taps
    most_hot = min(ceil_div(terms, MAX_SORTED), cells.size)
    hot = program.reuse(spent, Layout.dense((most_hot,), index))

    work, spread = routes.gather(problem)
    images = cells.shape[0] * ceil_div(problem.channels, work.channels(spread.lanes))
    tiling = tile(images, problem.pixels, **spread._asdict(), may_be_flat=True)
    hot_work = Work(unroll=ceil_div(min(problem.channels, HOT_CHANNELS), work.pack), pack=work.pack)
    warps = most_hot * ceil_div(problem.channels, hot_work.channels())
    hot_blocks = ceil_div(min(warps * WARP, 2 * program.device.busy_threads), MAX_THREADS)
    for name, own, lanes, blocks, block in (
        ("gather_points", work, spread.lanes, tiling.blocks, tiling.block),
        ("gather_hot_pixels", hot_work, 1, hot_blocks, (WARP, MAX_THREADS // WARP, 1)),
    ):
        types = (sampler, work_type(problem, own, lanes, packed=dx))
        counts = divisor(ceil_div(problem.channels, own.channels(lanes))), image_params(problem)
        strides = (cells.steps, dx.layout.steps, problem.y.layout.steps[1])
        params = tiling.params(), counts, strides, (starts.layout.size - 2, most_hot)
        buffers = (problem.y, starts, entries, hot, dx)
        step = launch(kernel(f"sampling/{name}.cu", *types), blocks, block, buffers, params)
        program.steps.append(step)
    return entries


def _sort(
    program: Program, problem: Sampling, sampler: str, cells: Layout, direction: Buffer | None
) -> tuple[Buffer, Buffer, Buffer]:
    """Gives the cells' starts, the entries, and scratch that is spent."""
    index, pack = cells.dtype, MAX_ALIGNMENT // cells.dtype.itemsize
    outputs = Layout.dense((problem.batch, 1, *problem.points), index)
    # The cells' starts and the last one's end, in whole packs, then two counts of hot pixels.
    starts = program.allocate(Layout.dense((round_up(cells.size + 1, pack) + 2,), index))
    arrivals, listed = program.allocate(outputs), program.allocate(outputs)
    size = routes.entry_bytes(problem, moving=direction is not None)
    entries = program.allocate(Layout.dense((outputs.size, size), np.dtype(np.uint8)))

    tiling = tile_points(problem, Work(points=2), Block())
    work = work_type(problem, Work(points=2))
    sort = kernel("sampling/sort_points.cu", sampler, work)
    unused = (0,) * (problem.rank + 3)
    addressing = grid_addressing(direction.layout, problem.components) if direction else unused
    program.zero([starts])
    for number, name in enumerate(PASSES):
        buffers = (problem.source, direction, starts, arrivals, listed, entries)
        strides = (cells.steps, outputs.steps, problem.y.layout.steps)
        step = tiling.launch(sort, buffers, sampler_params(problem), strides, addressing, number)
        program.steps.append(step)
        if name == "count":
            _add_prefix_sums(program, starts, cells.size + 1)
    return starts, entries, listed


def _add_prefix_sums(program: Program, counts: Buffer, length: int) -> None:
    index = counts.layout.dtype
    packs = ceil_div(length * index.itemsize, MAX_ALIGNMENT)
    span = ceil_div(packs, MAX_THREADS * MAX_PREFIX_BLOCKS) * MAX_THREADS
    blocks = ceil_div(packs, span)
    totals = program.allocate(Layout.dense((blocks,), index))
    own = kernel("sampling/prefix_sums.cu", index.name)
    for totals_only in (True, False) if blocks > 1 else (False,):
        params = (packs, span, totals_only)
        program.steps.append(launch(own, blocks, (MAX_THREADS, 1, 1), (counts, totals), params))
