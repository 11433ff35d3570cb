"""Plans grid_sample and spatial_transformer. Their gradients go on to sampling_backward."""

from dataclasses import replace

import numpy as np

from ...._core.checks import is_float
from ...._core.layout import Layout
from ...._core.program import Kernel, Launch, Program
from ...._planning.copy import written_through
from ...._planning.launches import ceil_div, launch, template
from ..problem import Sampling
from . import schedules as sampling_schedule
from .backward import add_backward
from .coordinates import source_words
from .sampler import (
    flattened,
    image_words,
    ready_image,
    ready_points,
    ready_source,
    sampler_type,
    tile_points,
    work_type,
)


def plan(problem: Sampling) -> Program:
    program = Program(problem.operands)
    if problem.y.layout.size == 0:
        return program.zero([problem.dx, problem.dsource])
    if not problem.backward:
        _add_forward(program, problem)
    elif problem.dx or problem.dsource:
        add_backward(program, problem)
    return program


def _add_forward(program: Program, problem: Sampling) -> None:
    x = ready_image(program, problem, sampling_schedule.repacks(problem))
    source, y = ready_source(program, problem), problem.y.layout
    scratch = None if flattened(problem.y, 2, problem.rank) else Layout.dense(y.shape, y.dtype)
    with written_through(program, problem.y, scratch) as target:
        target = ready_points(program, target, 2, problem.rank)
        program.steps.append(_forward_launch(replace(problem, x=x, source=source, y=target)))


def _forward_launch(problem: Sampling) -> Launch:
    schedule = sampling_schedule.forward(problem)
    types = [sampler_type(problem), work_type(problem, schedule)]
    name = "sample_staged" if schedule.staged else "sample_forward"
    chunk = schedule.rounds * schedule.round
    if schedule.transposes:  # its lanes are not in the block's layout
        name = "sample_transposed"
        types += [str(schedule.lanes), str(schedule.threads)]
        schedule, chunk = replace(schedule, lanes=1), schedule.lanes * schedule.pack
    tiling = tile_points(problem, schedule, chunks=ceil_div(problem.channels, chunk))
    dtype = problem.x.layout.dtype
    return launch(
        Kernel(f"sampling/{name}.cu", template(name, *types)),
        tiling.blocks,
        tiling.block,
        (problem.x, problem.source, problem.y),
        tiling.words(),
        source_words(problem),
        image_words(problem),
        problem.y.layout.steps,
        chunk,
        dtype.type(np.nan) if is_float(dtype) else problem.fill,
    )
