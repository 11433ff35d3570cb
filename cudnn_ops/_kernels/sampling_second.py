"""Plans the sampler's second derivative."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from .._layout import Layout, channels_last_order
from .._problems.sampling import Sampling
from .._problems.sampling_second import SecondDerivative
from .._program import Buffer, Kernel, Launch, Program
from .coordinates import grid_addressing, source_type, source_words
from .copy import aligned, read_as, written_as
from .launches import WARP, index_type, launch, template
from .sampler import image_words, ready_points
from .tiling import tile

LANES = 8  # threads per point, from that many channels on: a 32-byte sector of float32 per tap


def plan(problem: SecondDerivative) -> Program | str:
    first, program = problem.first, Program(problem.operands)
    if first.y.layout.size == 0 or first.mode == "nearest" or not any(problem.results):
        return program.zero([problem.ddy, first.dx, first.dsource])
    if first.deterministic and first.dx:
        return (
            "deterministic=True is not available for the second derivative by x: it is summed "
            "with atomics"
        )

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
        packed = Layout.dense(x.shape, x.dtype, order)
        image = read_as(program, first.x, packed) if repacks else aligned(program, first.x)
        ready = replace(ready, x=image)
    direction = ready_points(program, problem.direction, 1, first.rank)
    with ExitStack() as finish:
        if first.dx:
            dtype = np.promote_types(x.dtype, np.float32)
            sums = Layout.dense(x.shape, dtype, order or first.dx.layout.order)
            ready = replace(ready, dx=finish.enter_context(written_as(program, first.dx, sums)))
            program.zero([ready.dx])
        program.steps.append(_launch(ready, direction, points(problem.ddy, 2)))
    return program


def _lanes(problem: Sampling) -> int:
    """They set the order of the sum over channels, which must not follow the layout."""
    return LANES if problem.channels >= LANES else 1


def _launch(problem: Sampling, direction: Buffer, ddy: Buffer | None) -> Launch:
    grids, lanes = problem.source.layout.shape[0], _lanes(problem)
    tiling = tile(
        grids, problem.points, points=1, lanes=lanes, width=WARP // lanes, may_be_flat=True
    )
    images = [b.layout for b in (problem.x, problem.dx) if b]
    others = [b.layout for b in (problem.source, direction, problem.y, ddy, problem.dsource) if b]
    index = index_type(others, images, largest=2 * max(problem.pixels))  # a period of reflection
    sampler = template(
        "Sampler",
        problem.x.layout.dtype.name,
        source_type(problem, index),
        f"Mode::{problem.mode}",
        *(f"Padding::{padding}" for padding in problem.padding),
    )
    results = (ddy, problem.dx, problem.dsource)
    name = template("sample_second", sampler, *(result is not None for result in results))
    return launch(
        Kernel("sample_second.cu", name),
        tiling.blocks,
        tiling.block,
        (problem.y, problem.x, problem.source, direction, *results),
        tiling.words(),
        source_words(problem),
        image_words(problem),
        [image.layout.steps for image in (problem.y, ddy or problem.y, problem.dx or problem.x)],
        grid_addressing(direction.layout, problem.components),
        grid_addressing((problem.dsource or direction).layout, problem.components),
        np.array(problem.grid_scaling()[1], problem.position_type),
        problem.batch // grids,
    )
