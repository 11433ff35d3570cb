"""Plans grid_sample, spatial_transformer and their gradients."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .._layout import DType, Layout, channels_last_order
from .._problems.checks import is_float
from .._problems.sampling import Sampling
from .._program import NULL, Buffer, Kernel, Launch, Program
from . import sampling_schedule
from .coordinates import grid_addressing, partial_sums, source_type, source_words
from .copy import aligned, staged, written_through
from .launches import ceil_div, index_type, launch, template
from .sampling_schedule import Schedule, holds_packs
from .tiling import Tiling, tile


def plan(problem: Sampling) -> Program | str:
    shares_grid = not problem.is_matrix and problem.source.layout.shape[0] != problem.batch
    if problem.deterministic and (problem.dx or (problem.dsource and shares_grid)):
        return (
            "deterministic=True is not available for dx, or for the gradient of a broadcast grid: "
            "they are summed with atomics"
        )
    program = Program(problem.operands)
    if problem.y.layout.size == 0:
        return program.zero([problem.dx, problem.dsource])
    if not problem.backward:
        _add_forward(program, problem)
    elif problem.dx or problem.dsource:
        _add_backward(program, problem, shares_grid)
    return program


def _add_forward(program: Program, problem: Sampling) -> None:
    x, source = _image(program, problem), _source(program, problem)
    y = problem.y.layout
    scratch = None if _flattened(problem.y, 2, problem.rank) else Layout.dense(y.shape, y.dtype)
    with written_through(program, problem.y, scratch) as target:
        ready = replace(problem, x=x, source=source, y=_points(program, target, 2, problem.rank))
        program.steps.append(_forward_launch(ready))


def _add_backward(program: Program, problem: Sampling, shares_grid: bool) -> None:
    reads_x = problem.dsource is not None and problem.mode != "nearest"
    ready = replace(
        problem,
        x=_image(program, problem) if reads_x else problem.x._replace(slot=NULL),
        source=_source(program, problem),
        y=_points(program, problem.y, 2, problem.rank),
    )
    with ExitStack() as finish:
        if problem.dx:
            sums = np.promote_types(problem.dx.layout.dtype, np.float32)
            repacks = sampling_schedule.repacks(problem)
            order = channels_last_order(problem.rank + 2) if repacks else problem.dx.layout.order
            ready = replace(
                ready, dx=finish.enter_context(_summed(program, problem.dx, sums, order))
            )
        schedule = sampling_schedule.backward(ready)
        tiling = _tiling(ready, schedule, chunks=1)
        dsource, position = problem.dsource, problem.position_type
        gradient: Any = tiling.blocks
        if problem.is_matrix and dsource:
            sums_of_blocks = partial_sums(
                program, dsource, problem.components, position, tiling.blocks
            )
            dsource = finish.enter_context(sums_of_blocks)
        elif not problem.is_matrix:
            if dsource and shares_grid:
                dsource = finish.enter_context(_summed(program, dsource, position, None))
            dsource = dsource and _points(program, dsource, 1, problem.rank)
            gradient = (
                grid_addressing((dsource or ready.source).layout, problem.components),
                shares_grid,
            )
        ready = replace(ready, dsource=dsource)
        program.steps.append(_backward_launch(ready, schedule, tiling, gradient))


@contextmanager
def _summed(
    program: Program, result: Buffer, dtype: DType, order: tuple[int, ...] | None
) -> Iterator[Buffer]:
    """Gives a zeroed array of `dtype` for atomic sums, which end up in `result`."""
    layout = Layout.dense(result.layout.shape, dtype, order)
    fits = dtype == result.layout.dtype and result.layout.is_dense(order)
    with written_through(program, result, None if fits else layout) as sums:
        program.zero([sums])
        yield sums


def _image(program: Program, problem: Sampling) -> Buffer:
    if not sampling_schedule.repacks(problem):
        return aligned(program, problem.x)
    x = problem.x.layout
    return staged(program, problem.x, Layout.dense(x.shape, x.dtype, channels_last_order(x.ndim)))


def _source(program: Program, problem: Sampling) -> Buffer:
    if problem.is_matrix:
        return aligned(program, problem.source)
    return _points(program, problem.source, 1, problem.rank)


def _flattened(buffer: Buffer, first: int, rank: int) -> Buffer | None:
    """The buffer with exactly `rank` point axes from axis `first`, if a kernel can address it."""
    layout = buffer.layout
    while layout.ndim < rank + 2:
        layout = layout.insert_axis(first)
    merged = layout.merge(first, first + layout.ndim - rank - 1)
    return Buffer(buffer.slot, merged) if merged and layout.is_aligned else None


def _points(program: Program, buffer: Buffer, first: int, rank: int) -> Buffer:
    """As _flattened, through a copy where that fails."""
    if flat := _flattened(buffer, first, rank):
        return flat
    dense = Layout.dense(buffer.layout.shape, buffer.layout.dtype)
    return _points(program, staged(program, buffer, dense), first, rank)


def _tiling(problem: Sampling, schedule: Schedule, chunks: int) -> Tiling:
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


def _template_arguments(problem: Sampling, schedule: Schedule) -> tuple[str, str]:
    """The Sampler and the Work of a launch."""
    x = problem.x.layout
    images = [x, problem.dx.layout] if problem.dx else [x]
    others = [b.layout for b in (problem.source, problem.y, problem.dsource) if b]
    index = index_type(others, images, largest=2 * max(problem.pixels))  # a period of reflection
    # Nearest sampling moves bits, so one kernel serves all types of a size.
    moves_bits = problem.mode == "nearest" and not problem.backward
    value = f"uint{8 * x.dtype.itemsize}" if moves_bits else x.dtype.name
    paddings = (f"Padding::{padding}" for padding in problem.padding)
    sampler = template(
        "Sampler", value, source_type(problem, index), f"Mode::{problem.mode}", *paddings
    )
    unit_step = all(image.strides[-1] == image.dtype.itemsize for image in images)
    packed_y = holds_packs(problem.y.layout, schedule.pack)
    one_round = schedule.rounds == 1 and problem.channels % schedule.round == 0
    work = template(
        "Work",
        schedule.points,
        schedule.unroll,
        schedule.pack,
        packed_y,
        unit_step,
        one_round,
        schedule.blocks,
    )
    return sampler, work


def _image_words(problem: Sampling) -> tuple[Any, ...]:
    axes = []
    for size, padding in zip(problem.pixels, problem.padding, strict=True):
        period = size if padding == "wrap" else max(2 * (size - problem.align_corners), 1)
        edges = [size - 1, 0 if problem.align_corners else -0.5]
        axes.append((size, period, np.array(edges, problem.position_type)))
    return (axes, problem.x.layout.steps, problem.channels, problem.fill)


def _forward_launch(problem: Sampling) -> Launch:
    schedule = sampling_schedule.forward(problem)
    chunk = schedule.rounds * schedule.round
    tiling = _tiling(problem, schedule, chunks=ceil_div(problem.channels, chunk))
    dtype = problem.x.layout.dtype
    return launch(
        Kernel(
            "sample_forward.cu", template("sample_forward", *_template_arguments(problem, schedule))
        ),
        tiling.blocks,
        tiling.block,
        (problem.x, problem.source, problem.y),
        tiling.words(),
        source_words(problem),
        _image_words(problem),
        problem.y.layout.steps,
        chunk,
        dtype.type(np.nan) if is_float(dtype) else problem.fill,
    )


def _backward_launch(
    problem: Sampling, schedule: Schedule, tiling: Tiling, gradient: Any
) -> Launch:
    wanted = (problem.dx is not None, problem.dsource is not None)
    name = template("sample_backward", *_template_arguments(problem, schedule), *wanted)
    return launch(
        Kernel("sample_backward.cu", name),
        tiling.blocks,
        tiling.block,
        (problem.y, problem.x, problem.source, problem.dx, problem.dsource),
        tiling.words(),
        source_words(problem),
        _image_words(problem),
        problem.y.layout.steps,
        (problem.dx or problem.x).layout.steps,
        gradient,
    )
