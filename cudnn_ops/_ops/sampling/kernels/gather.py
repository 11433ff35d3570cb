"""Plans the sampler's dx as a sort of the points by cell, then a gather. See cells.cuh."""

from dataclasses import replace
from math import prod

import numpy as np

from ...._core.layout import MAX_ALIGNMENT, Layout
from ...._core.program import NULL, Buffer, Kernel, Program
from ...._planning.launches import (
    BUSY_THREADS,
    MAX_THREADS,
    WARP,
    ceil_div,
    divisor,
    launch,
    template,
)
from ...._planning.tiling import tile
from ..problem import Sampling
from . import routes as sampling_routes
from .coordinates import grid_addressing, source_words
from .sampler import image_words, sampler_index, sampler_type, tile_points, work_type
from .schedules import Schedule, taps

MAX_SORTED = 64  # as in cells.cuh
PASSES = ("count", "list", "enter")  # as in sort_points.cu
MAX_PREFIX_BLOCKS = 1024  # each adds up the totals of those before it
CROWD_CHANNELS = 4  # that a warp sums at a time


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
    terms = problem.batch * prod(problem.points) * taps(problem)
    most_crowded = min(ceil_div(terms, MAX_SORTED), cells.size)
    crowded = program.reuse(spent, Layout.dense((most_crowded,), index))

    schedule = sampling_routes.gather(problem)
    tiling = tile(
        cells.shape[0] * ceil_div(problem.channels, schedule.round),
        problem.pixels,
        points=1,
        lanes=schedule.lanes,
        width=schedule.width,
        threads=schedule.threads,
        may_be_flat=True,
    )
    unroll = ceil_div(min(problem.channels, CROWD_CHANNELS), schedule.pack)
    crowds = Schedule(1, unroll, schedule.pack)
    threads = min(most_crowded * ceil_div(problem.channels, crowds.round) * WARP, 2 * BUSY_THREADS)
    for name, own, blocks, block in (
        ("gather_points", schedule, tiling.blocks, tiling.block),
        ("gather_crowds", crowds, ceil_div(threads, MAX_THREADS), (WARP, MAX_THREADS // WARP, 1)),
    ):
        types = (sampler, work_type(problem, own, packed=dx))
        step = launch(
            Kernel(f"sampling/{name}.cu", template(name, *types)),
            blocks,
            block,
            (problem.y, starts, entries, crowded, dx),
            tiling.words(),
            divisor(ceil_div(problem.channels, own.round)),
            image_words(problem),
            (cells.steps, dx.layout.steps, problem.y.layout.steps[1]),
            (starts.layout.size - 2, most_crowded),
        )
        program.steps.append(step)
    return entries


def _sort(
    program: Program, problem: Sampling, sampler: str, cells: Layout, direction: Buffer | None
) -> tuple[Buffer, Buffer, Buffer]:
    """Gives the cells' starts, the entries, and scratch that is spent."""
    index, pack = cells.dtype, MAX_ALIGNMENT // cells.dtype.itemsize
    sites = Layout.dense((problem.batch, 1, *problem.points), index)
    # The cells' starts and the last one's end, in whole packs, then two counts of crowded pixels.
    starts = program.allocate(Layout.dense((ceil_div(cells.size + 1, pack) * pack + 2,), index))
    arrivals, listed = program.allocate(sites), program.allocate(sites)
    size = sampling_routes.entry_bytes(problem, moving=direction is not None)
    entries = program.allocate(Layout.dense((sites.size, size), np.dtype(np.uint8)))

    schedule = Schedule(points=2, unroll=1)
    tiling = tile_points(problem, schedule)
    work = work_type(problem, schedule)
    kernel = Kernel("sampling/sort_points.cu", template("sort_points", sampler, work))
    unused = (0,) * (problem.rank + 3)
    addressing = grid_addressing(direction.layout, problem.components) if direction else unused
    program.zero([starts])
    for number, name in enumerate(PASSES):
        step = launch(
            kernel,
            tiling.blocks,
            tiling.block,
            (problem.source, direction, starts, arrivals, listed, entries),
            tiling.words(),
            source_words(problem),
            image_words(problem),
            (cells.steps, sites.steps, problem.y.layout.steps),
            addressing,
            number,
        )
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
    kernel = Kernel("sampling/prefix_sums.cu", template("prefix_sums", index.name))
    for totals_only in (True, False) if blocks > 1 else (False,):
        words = (packs, span, totals_only)
        program.steps.append(launch(kernel, blocks, (MAX_THREADS, 1, 1), (counts, totals), words))
