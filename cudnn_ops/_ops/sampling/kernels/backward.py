"""Plans the sampler's gradients, by the route that routes.py chooses."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import prod
from typing import Any

from ...._core.layout import Layout
from ...._core.program import NULL, Buffer, Kernel, Program
from ...._planning.channels import sum_channels
from ...._planning.launches import (
    MAX_THREADS,
    WARP,
    ceil_div,
    divisor,
    kernel,
    launch,
    template,
)
from ...._planning.matrices import partial_sums
from ...._planning.tiling import Tiling
from ..problem import Sampling
from . import routes
from .gather import add_gather
from .routes import Route
from .sampler import (
    grid_addressing,
    ready_image,
    ready_points,
    ready_source,
    sampler_params,
    sampler_type,
    tile_points,
    work_type,
)
from .sums import scattered_image, summed, summed_image
from .work import Work, repacks


def add_backward(program: Program, problem: Sampling) -> None:
    source, dy = ready_source(program, problem), ready_points(program, problem.y, 2, problem.rank)
    problem = replace(problem, source=source, y=dy)
    route, spent = routes.route(problem), None
    if problem.dx and route == Route.GATHER:
        spent = add_gather(program, problem, problem.dx)
        problem = replace(problem, dx=None)
    elif problem.dx and route == Route.SERIAL:
        _add_serial(program, problem, problem.dx)
        problem = replace(problem, dx=None)
    if problem.dx or problem.dsource:
        _add_pass_over_points(program, problem, route == Route.WINDOW, spent)


def _add_pass_over_points(
    program: Program, problem: Sampling, windowed: bool, spent: Buffer | None
) -> None:
    """One launch for the source's gradient and for a dx that atomics sum."""
    repack = repacks(problem)
    reads_x = problem.dsource is not None and problem.mode != "nearest"
    x = ready_image(program, problem, repack) if reads_x else problem.x._replace(slot=NULL)
    with ExitStack() as finish:
        dx, copies = finish.enter_context(scattered_image(program, problem, repack))
        problem = replace(problem, x=x, dx=dx)
        schedule = routes.window(problem) if windowed else routes.backward(problem, program.device)
        tiling = _tiling(problem, schedule)
        dsource, gradient = finish.enter_context(_source_gradient(program, problem, tiling, spent))
        problem = replace(problem, dsource=dsource)
        buffers = (problem.y, problem.x, problem.source, dx, dsource)
        steps = problem.y.layout.steps, (dx or x).layout.steps
        params = sampler_params(problem), steps, copies, gradient
        step = tiling.launch(_kernel(problem, schedule), buffers, params)
        shared = schedule.shared if isinstance(schedule, routes.Window) else 0
        program.steps.append(step._replace(shared=shared))


def _kernel(problem: Sampling, schedule: routes.Spread | routes.Window) -> Kernel:
    sampler, dsource = sampler_type(problem), bool(problem.dsource)
    if isinstance(schedule, routes.Spread):
        work = work_type(problem, schedule.work, schedule.block.lanes)
        return kernel("sampling/sample_backward.cu", sampler, work, bool(problem.dx), dsource)
    interleaved = problem.dx is not None and not problem.dx.layout.is_dense()
    shape = (schedule.width, schedule.height, schedule.shared)
    window = template("WindowShape", problem.channels, interleaved, *shape)
    work = work_type(problem, schedule.work)
    return kernel("sampling/sample_windowed.cu", sampler, work, window, dsource)


def _tiling(problem: Sampling, schedule: routes.Spread | routes.Window) -> Tiling:
    if isinstance(schedule, routes.Spread):
        return tile_points(problem, schedule.work, schedule.block)
    tiles = tuple(map(ceil_div, problem.points, schedule.tile(problem.rank)))
    blocks = problem.batch * prod(tiles)
    return Tiling(problem.batch, problem.points, (1, MAX_THREADS, 1), tiles, 1, blocks)


@contextmanager
def _source_gradient(
    program: Program, problem: Sampling, tiling: Tiling, spent: Buffer | None
) -> Iterator[tuple[Buffer | None, Any]]:
    """Gives where the kernel is to put the source's gradient, and the GradientParams."""
    target, position = problem.dsource, problem.position_type

    def of_grid(dgrid: Buffer, shared: bool) -> tuple[Buffer, Any]:
        dgrid = ready_points(program, dgrid, 1, problem.rank)
        return dgrid, (grid_addressing(dgrid.layout, problem.components), shared)

    if target is None:
        yield None, tiling.blocks if problem.is_matrix else of_grid(problem.source, False)[1]
    elif problem.is_matrix:
        with partial_sums(program, target, problem.components, position, tiling.blocks) as sums:
            yield sums, tiling.blocks
    elif target.layout.shape[0] == problem.batch:
        yield of_grid(target, False)
    elif not problem.deterministic:
        with summed(program, target, position, None) as sums:
            yield of_grid(sums, True)
    else:
        layout = Layout.dense((problem.batch, *target.layout.shape[1:]), position)
        each = program.reuse(spent, layout) if spent else program.allocate(layout)
        program.zero([each])
        yield of_grid(each, True)  # every sum has one term
        rows = Layout.dense((problem.batch, target.layout.size), position)
        sum_channels(program, Buffer(each.slot, rows), target)


def _add_serial(program: Program, problem: Sampling, dx: Buffer) -> None:
    planes, warps = problem.batch * problem.channels, MAX_THREADS // WARP // 2
    own = kernel("sampling/scatter_serial.cu", sampler_type(problem), work_type(problem, Work()))
    counts = planes, prod(problem.points), map(divisor, (problem.channels, *problem.points))
    with summed_image(program, dx, repack=False) as sums:
        params = counts, sampler_params(problem), problem.y.layout.steps, sums.layout.steps
        blocks, buffers = ceil_div(planes, warps), (problem.y, problem.source, sums)
        program.steps.append(launch(own, blocks, (WARP, warps, 1), buffers, params))
