"""Plans resize_cross_entropy and its gradient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...._core.device import Device
from ...._core.layout import DType, Layout
from ...._core.program import Buffer, Program
from ...._planning.copy import aligned, read_as, written_aligned
from ...._planning.launches import ROW_BLOCK, kernel, launch, sum_type
from ..problem import PER_PIXEL, Loss, loss_results
from .axes import (
    Tables,
    add_tables,
    index_of,
    pixel_strides,
    rank_of,
    score_strides,
    three_axes,
    why_too_long,
)
from .runs import patches, single
from .tiles import cell_tiles
from .walks import walks

FORWARD = "segmentation/pixel_losses.cu"
PARTIAL_SUMS = 2  # of a block: its loss, and its labels' weight

Optionals = Sequence[Buffer | None]


def plan(problem: Loss, device: Device) -> Program | str:
    program = Program(device)
    if reason := why_too_long(problem.filters, problem.logits.layout.shape[1]):
        return reason
    if not problem.target.layout.size:
        return _without_pixels(program, problem)
    problem = replace(
        problem,
        logits=aligned(program, problem.logits),
        target=aligned(program, problem.target),
        weight=problem.weight and _dense_reals(program, problem, problem.weight),
    )
    if problem.dlogits:
        _add_backward(program, problem, problem.dlogits)
    else:
        with written_aligned(program, problem.y) as y:
            _add_forward(program, problem, y, problem.saved or (None, None))
    return program


def _without_pixels(program: Program, problem: Loss) -> Program:
    if problem.dlogits or problem.options.reduction == "none":
        return program.zero([problem.dlogits] if problem.dlogits else problem.saved)
    with written_aligned(program, problem.y) as y:
        _add_total(program.zero(problem.saved), problem, (None, y, None), 0)
    return program


def _real(problem: Loss) -> DType:
    return sum_type(problem.logits.layout.dtype)


def _dense_reals(program: Program, problem: Loss, given: Buffer, run: int = 1) -> Buffer:
    """A kernel reads `run` of them at once."""
    real = _real(problem)
    dense = Layout.dense(given.layout.shape, real)._replace(alignment=run * real.itemsize)
    return read_as(program, given, dense)


def _target_params(problem: Loss) -> tuple[Any, ...]:
    options, label, real = problem.options, problem.target.layout.dtype, _real(problem).type
    has_ignored = np.iinfo(label).min <= options.ignore_index <= np.iinfo(label).max
    smoothing, classes = options.label_smoothing, problem.logits.layout.shape[1]
    ignored = label.type(options.ignore_index if has_ignored else 0)
    return ignored, has_ignored, real(1 - smoothing), real(smoothing / classes)


def _add_forward(
    program: Program, problem: Loss, y: Buffer | None, saved: Optionals, with_cells: bool = False
) -> Tables:
    """Writes the loss and the saved results, where those are given."""
    logits, target, real = problem.logits.layout, problem.target.layout, _real(problem)
    (statistics, total), is_reduced = saved, problem.options.reduction != "none"
    axes = three_axes(problem.filters)
    runs, tiling = patches(logits, axes, program.device)
    tables = add_tables(program, axes, real, runs, with_cells)
    losses, blocks, dense = None if is_reduced else y, tiling.blocks, target.packed()
    partials = program.allocate(Layout.dense((blocks, PARTIAL_SUMS), real)) if is_reduced else None
    pixels = [target, losses.layout if losses else dense, dense]
    types = logits.dtype, target.dtype, index_of([logits, *pixels], blocks)
    patch = rank_of(problem.filters), runs[1].most, runs[2].most
    own = kernel(FORWARD, *types, *patch, _is_smoothed(problem))
    inputs = problem.logits, tables.buffer, problem.target, problem.weight
    params = tables.score_layout(logits), _target_params(problem), map(pixel_strides, pixels)
    program.steps.append(tiling.launch(own, (*inputs, losses, statistics, partials), params))
    if is_reduced:
        _add_total(program, problem, (partials, y, total), blocks)
    else:
        program.zero([total])
    return tables


def _is_smoothed(problem: Loss) -> bool:
    return problem.options.label_smoothing > 0


def _add_total(program: Program, problem: Loss, buffers: Optionals, blocks: int) -> None:
    own, images = kernel(FORWARD, _real(problem), name="total_loss"), problem.target.layout.shape[0]
    is_mean = problem.options.reduction == "mean"
    program.steps.append(launch(own, 1, ROW_BLOCK, buffers, blocks, images, is_mean))


def _saved(program: Program, problem: Loss) -> tuple[Tables, Buffer, Buffer]:
    """The tables, and what the forward pass saved or else the same from another one."""
    if problem.saved:
        (statistics, total), axes = problem.saved, three_axes(problem.filters)
        tables = add_tables(program, axes, _real(problem), [*map(single, axes)], has_all_cells=True)
        statistics = _dense_reals(program, problem, statistics, PER_PIXEL)
        return tables, statistics, aligned(program, total)
    _, *specs = loss_results(problem.options, problem.logits.layout, problem.target.layout, None)
    statistics, total = [program.allocate(Layout.dense(*own)) for own in specs]
    tables = _add_forward(program, problem, None, (statistics, total), with_cells=True)
    return tables, statistics, total


def _add_backward(program: Program, problem: Loss, dlogits: Buffer) -> None:
    logits, target, real = problem.logits.layout, problem.target.layout, _real(problem)
    (tables, statistics, total), dy = _saved(program, problem), problem.y
    dy = aligned(program, dy) if dy.layout.dtype == real else _dense_reals(program, problem, dy)
    upstream = dy.layout if dy.layout.ndim else Layout(target.shape, (0,) * target.ndim, real)
    pixels = [target, target.packed(), upstream]
    geometry = logits, problem.filters, program.device
    work = cell_tiles(*geometry) or walks(*geometry)
    types = logits.dtype, target.dtype, index_of([logits, dlogits.layout, *pixels], work.blocks)
    own = kernel(work.file, *types, *work.template_arguments, _is_smoothed(problem))
    divisor = total if problem.options.reduction == "mean" else None
    inputs = problem.logits, tables.buffer, problem.target, problem.weight, statistics, dy, divisor
    strides = map(pixel_strides, pixels), score_strides(dlogits.layout)
    params = tables.score_layout(logits), _target_params(problem), strides, work.params()
    program.steps.append(launch(own, work.blocks, work.block, (*inputs, dlogits), params))
