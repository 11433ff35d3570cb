"""Plans grid_sample and spatial_transformer. Their gradients go on to backward.py."""

from dataclasses import replace

import numpy as np

from ...._core.checks import is_float
from ...._core.device import Device
from ...._core.program import Launch, Program
from ...._planning.copy import written_through
from ...._planning.launches import ceil_div, kernel
from ..problem import Sampling
from . import schedules
from .backward import add_backward
from .complex_calls import real_calls
from .sampler import (
    flattened,
    ready_image,
    ready_points,
    ready_source,
    sampler_params,
    sampler_type,
    tile_points,
    work_type,
)
from .work import SMALL_BLOCK, Block, repacks


def plan(problem: Sampling, device: Device) -> Program:
    program = Program(device)
    if problem.y.layout.size == 0:
        return program.zero([problem.dx, problem.dsource])
    if not problem.backward or problem.dx or problem.dsource:
        for real, _ in real_calls(program, problem):
            (add_backward if problem.backward else _add_forward)(program, real)
    return program


def _add_forward(program: Program, problem: Sampling) -> None:
    x = ready_image(program, problem, repacks(problem))
    source, y = ready_source(program, problem), problem.y.layout
    scratch = None if flattened(problem.y, 2, problem.rank) else y.packed()
    with written_through(program, problem.y, scratch) as target:
        target = ready_points(program, target, 2, problem.rank)
        ready = replace(problem, x=x, source=source, y=target)
        program.steps.append(_forward_launch(ready, program.device))


def _forward_launch(problem: Sampling, device: Device) -> Launch:
    shared = 0
    match schedules.forward(problem, device):
        case schedules.Direct(work, block, rounds):
            name, chunk = "sample_forward", rounds * work.channels(block.lanes)
            types: list[object] = [work_type(problem, work, block.lanes, rounds)]
        case schedules.Staged(work, rounds):
            name, chunk, block = "sample_staged", rounds * work.channels(), Block()
            types = [work_type(problem, work, rounds=rounds)]
        case schedules.Boxed(work, block, shared):
            name, chunk = "sample_boxed", 1
            types = [work_type(problem, work), shared // np.float32().itemsize]
        case schedules.Transposed(work, lanes):  # whose lanes are not in the block's layout
            name, chunk, block = "sample_transposed", lanes * work.pack, Block(threads=SMALL_BLOCK)
            types = [work_type(problem, work, lanes), lanes, block.threads]
    tiling = tile_points(problem, work, block, chunks=ceil_div(problem.channels, chunk))
    dtype = problem.x.layout.dtype
    undefined = dtype.type(np.nan) if is_float(dtype) else problem.fill
    params = sampler_params(problem), problem.y.layout.steps, chunk, undefined
    own = kernel(f"sampling/{name}.cu", sampler_type(problem), *types)
    step = tiling.launch(own, (problem.x, problem.source, problem.y), params)
    return step._replace(shared=shared)
