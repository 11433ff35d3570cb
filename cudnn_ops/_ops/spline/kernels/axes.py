"""Plans interpolate_axes.cu, with up to three axes to a launch."""

from math import prod

from ...._core.layout import Layout, Shape
from ...._core.program import Buffer, Program
from ...._planning.launches import WARP, ceil_div, even_share, kernel
from ..problem import Spline
from .spline import (
    OutputAxis,
    axis_params,
    image_params,
    origin_params,
    output_axes,
    outputs_params,
    spline_index,
    spline_type,
    tile_outputs,
    work_type,
)

AXES_PER_LAUNCH = 3
MAX_BAND, MIN_BAND = 64, 4  # rows. The first is as in interpolate_axes.cu.
WAVES = 4  # of threads, below which the bands get shorter
BLOCK_WIDTH = 2 * WARP
MIN_BLOCKS = 3  # per multiprocessor
MAX_HELD_TAPS = 16  # across a row, whose offsets leave room for that many blocks


def add_by_axis(program: Program, problem: Spline) -> None:
    """The axes that shrink most go first. Sums between launches are not rounded."""
    source, y = problem.x, problem.y.layout
    order = sorted(problem.axes, key=lambda axis: y.shape[axis] / source.layout.shape[axis])
    spent = None
    for start in range(0, len(order), AXES_PER_LAUNCH):
        own, target = order[start : start + AXES_PER_LAUNCH], problem.y
        if start + AXES_PER_LAUNCH < len(order):
            sizes = enumerate(zip(source.layout.shape, y.shape, strict=True))
            shape = tuple(new if axis in own else old for axis, (old, new) in sizes)
            between = Layout.dense(shape, y.dtype if problem.keeps_bits else problem.sum_type)
            target = program.reuse(spent, between) if spent else program.allocate(between)
        _add_launch(program, problem, source, target, tuple(sorted(own)), tuple(order[:start]))
        source, spent = target, source if start or problem.prefilters else None


def _arranged(axes: list[OutputAxis], own: Shape) -> tuple[list[OutputAxis], int]:
    """In the kernel's order, and the place of the one that threads walk along.

    That is the first to be interpolated, unless the later axes are too short to fill a warp.
    """
    *outer, last = axes
    candidates = [axis for axis in outer if axis.number in own] or outer[-1:]
    walked = candidates[0] if candidates else OutputAxis(None)
    others = [OutputAxis(None)] * 2 + [axis for axis in axes if axis is not walked]
    if others[-2].size * last.size < WARP and len(own) < AXES_PER_LAUNCH:
        walked, others = OutputAxis(None), [OutputAxis(None), *axes]
    leading = [axis for axis in others[:-2] if axis.number is not None]
    return [*leading, walked, *others[-2:]], len(leading)


def _add_launch(
    program: Program, problem: Spline, source: Buffer, target: Buffer, own: Shape, done: Shape
) -> None:
    x, y = source.layout, target.layout
    axes = [a for a in output_axes(x, y, own) if a.size > 1 or a.number in problem.axes]
    axes, place = _arranged(axes, own)
    walked = axes[place]
    threads = prod(axis.size for axis in axes) // (WAVES * program.device.busy_threads)
    band = even_share(walked.size, min(max(threads, MIN_BAND), MAX_BAND))
    axes[place] = OutputAxis(walked.number, ceil_div(walked.size, band))

    numbers = [axis.number for axis in axes]
    gathered = [number for number in own if number != walked.number]
    sampled = [walked.number, *gathered]
    index = spline_index(problem, x, y)
    is_wide = index == "int64" or problem.sum_type.itemsize == 8
    is_light = not is_wide and (problem.order + 1) ** len(gathered) <= MAX_HELD_TAPS
    unit_step = bool(gathered) and x.steps[gathered[-1]] == 1
    work = work_type(1, unit_step, MIN_BLOCKS if is_light else 1)
    masks = (sum(1 << a for a, n in enumerate(numbers) if n in some) for some in (gathered, done))
    types = spline_type(problem, x, y, index, len(sampled)), work, len(axes), walked.number in own
    params = (
        outputs_params(axes),
        (walked.size, walked.y_step, band, [number or 0 for number in numbers]),
        origin_params(problem, axes),
        [axis_params(problem.mode, problem.size(number or 0)) for number in numbers],
        image_params(problem, x, sampled, y.dtype, is_last=target is problem.y),
    )
    chosen = kernel("spline/interpolate_axes.cu", *types, *masks)
    tiling = tile_outputs(axes, width=BLOCK_WIDTH)
    program.steps.append(tiling.launch(chosen, (source, problem.positions, target), params))
