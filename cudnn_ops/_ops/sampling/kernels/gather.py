"""Plans the sampler's dx as a sort of the points by cell, then a gather. See cells.cuh."""

from dataclasses import replace

import numpy as np

from ...._core.layout import Layout
from ...._core.program import NULL, Buffer, Launch, Program
from ...._planning.copy import copy_box, written_through
from ...._planning.launches import ceil_div, divisor, kernel, launch, template
from ...._planning.sorting import HOT_BLOCK, HOT_CHANNELS, Sizes, Sorted, add_sort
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

SORTING_WORK = Work(points=2)


def add_gather(
    program: Program, problem: Sampling, dx: Buffer, direction: Buffer | None = None
) -> Buffer:
    """Gives its largest scratch, for later steps to reuse.

    With a dense `direction` for the grid, it sums the rate at which dx changes along that.
    """
    planes = dx.layout.packed() if routes.gathers_into_planes(replace(problem, dx=dx)) else None
    with written_through(program, dx, planes) as sums:
        return _gather(program, problem, sums, direction)


def _gather(program: Program, problem: Sampling, dx: Buffer, direction: Buffer | None) -> Buffer:
    problem = replace(problem, x=Buffer(NULL, dx.layout), dx=dx, dsource=None)
    dy, slab = problem.y, routes.slab(problem)
    if slab:
        problem = replace(problem, y=program.allocate(slab))
    sampler = template("Moving", sampler_type(problem)) if direction else sampler_type(problem)
    index = np.dtype(sampler_index(problem))
    cells = Layout.dense((dx.layout.shape[0], 1, *problem.pixels), index)
    points = _sort(program, problem, sampler, cells, direction)
    for first in range(0, dy.layout.shape[1], problem.channels):
        part = _first_channels(problem.y, dy.layout.shape[1] - first)
        if slab:
            copy_box(program, dy, part, (0, first, *[0] * problem.rank))
        _add_sums(program, replace(problem, y=part), sampler, cells, points, first)
    return points.entries


def _first_channels(image: Buffer, most: int) -> Buffer:
    return image.cropped(1, min(image.layout.shape[1], most))


def _add_sums(
    program: Program, problem: Sampling, sampler: str, cells: Layout, points: Sorted, first: int
) -> None:
    """For the channels of dx from `first` on, as many as dy has."""
    dx, channels = problem.dx, problem.channels
    assert dx
    work, spread = routes.gather(problem)
    images = cells.shape[0] * ceil_div(channels, work.channels(spread.lanes))
    tiling = tile(images, problem.pixels, **spread._asdict(), may_be_flat=True)
    hot_work = Work(unroll=ceil_div(min(channels, HOT_CHANNELS), work.pack), pack=work.pack)
    hot_blocks = points.hot_blocks(program.device, ceil_div(channels, hot_work.channels()))
    image = image_params(problem, first + channels)
    for name, own, lanes, blocks, block in (
        ("gather_points", work, spread.lanes, tiling.blocks, tiling.block),
        ("gather_hot_pixels", hot_work, 1, hot_blocks, HOT_BLOCK),
    ):
        types = (sampler, work_type(problem, own, lanes, packed=dx))
        counts = divisor(ceil_div(channels, own.channels(lanes))), image
        strides = (cells.steps, dx.layout.steps, problem.y.layout.steps[1])
        params = tiling.params(), counts, strides, first, points.hot_params
        buffers = (problem.y, *points, dx)
        step = launch(kernel(f"sampling/{name}.cu", *types), blocks, block, buffers, params)
        program.steps.append(step)


def _sort(
    program: Program, problem: Sampling, sampler: str, cells: Layout, direction: Buffer | None
) -> Sorted:
    outputs = Layout.dense((problem.batch, 1, *problem.points), cells.dtype)
    tiling = tile_points(problem, SORTING_WORK, Block())
    work = work_type(problem, SORTING_WORK)
    sort = kernel("sampling/sort_points.cu", sampler, work)
    unused = (0,) * (problem.rank + 3)
    addressing = grid_addressing(direction.layout, problem.components) if direction else unused
    strides = (cells.steps, outputs.steps, problem.y.layout.steps)

    def launch_pass(scratch: tuple[Buffer, ...], number: int) -> Launch:
        buffers = (problem.source, direction, *scratch)
        return tiling.launch(sort, buffers, sampler_params(problem), strides, addressing, number)

    entry_bytes = routes.entry_bytes(problem, moving=direction is not None)
    sizes = Sizes(cells.size, outputs.size, problem.taps, entry_bytes, cells.dtype)
    return add_sort(program, sizes, launch_pass)
