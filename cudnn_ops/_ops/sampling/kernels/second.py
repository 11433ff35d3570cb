"""Plans the sampler's second derivative."""

from dataclasses import replace

import numpy as np

from ...._core.device import Device
from ...._core.layout import Shape, channels_last_order
from ...._core.program import Buffer, Launch, Program
from ...._planning.copy import aligned, read_as
from ...._planning.launches import WARP, kernel
from ...._planning.tiling import tile
from ..problem import Sampling
from ..second_problem import SecondDerivative
from .complex_calls import real_calls
from .gather import add_gather
from .sampler import grid_addressing, ready_points, sampler_params, sampler_type
from .sums import scattered_image

LANES = 8  # threads per point, from that many channels on: a 32-byte sector of float32 per tap


def plan(problem: SecondDerivative, device: Device) -> Program:
    first, program = problem.first, Program(device)
    if first.y.layout.size == 0 or first.mode == "nearest" or not any(problem.results):
        return program.zero([problem.ddy, first.dx, first.dsource])
    for real, ddy in real_calls(program, first, problem.ddy):
        _add_steps(program, replace(problem, first=real, ddy=ddy))
    return program


def _add_steps(program: Program, problem: SecondDerivative) -> None:
    first = problem.first

    def points(buffer: Buffer | None, axis: int) -> Buffer | None:
        return buffer and ready_points(program, buffer, axis, first.rank)

    x = first.x.layout
    # Lanes want a pixel's channels side by side. A copy pays once each pixel is likely to be read.
    repacks = _lanes(first) > 1 and first.y.layout.size >= x.size
    order = channels_last_order(x.ndim) if repacks else None
    ready = replace(
        first,
        source=ready_points(program, first.source, 1, first.rank),
        y=ready_points(program, first.y, 2, first.rank),
        dsource=points(first.dsource, 1),
    )
    if problem.ddy or first.dsource:
        packed = x.packed(order)
        image = read_as(program, first.x, packed) if repacks else aligned(program, first.x)
        ready = replace(ready, x=image)
    direction = ready_points(program, problem.direction, 1, first.rank)
    if first.dx and first.deterministic:
        dense = direction.layout.packed()
        add_gather(program, ready, first.dx, read_as(program, direction, dense))
        ready = replace(ready, dx=None)
    if problem.ddy or ready.dx or ready.dsource:
        with scattered_image(program, ready, repacks) as (sums, copies):
            step = _launch(replace(ready, dx=sums), direction, points(problem.ddy, 2), copies)
            program.steps.append(step)


def _lanes(problem: Sampling) -> int:
    """They set the order of the sum over channels, which must not follow the layout."""
    return LANES if problem.channels >= LANES else 1


def _launch(problem: Sampling, direction: Buffer, ddy: Buffer | None, copies: Shape) -> Launch:
    grids, lanes = problem.source.layout.shape[0], _lanes(problem)
    tiling = tile(grids, problem.points, lanes=lanes, width=WARP // lanes, may_be_flat=True)
    sampler = sampler_type(problem, direction, ddy)
    results = (ddy, problem.dx, problem.dsource)
    return tiling.launch(
        kernel("sampling/sample_second.cu", sampler, *(result is not None for result in results)),
        (problem.y, problem.x, problem.source, direction, *results),
        sampler_params(problem),
        [image.layout.steps for image in (problem.y, ddy or problem.y, problem.dx or problem.x)],
        copies,
        grid_addressing(direction.layout, problem.components),
        grid_addressing((problem.dsource or direction).layout, problem.components),
        np.array(problem.grid_scaling()[1], problem.position_type),
        problem.batch // grids,
    )
