"""What the interpolating launches share. The host side of spline.cuh and outputs.cuh."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...._core import headroom
from ...._core.layout import DType, Layout
from ...._planning.launches import (
    TAP_OVERHANG,
    divisor,
    index_type,
    template,
    value_name,
    word_type,
)
from ...._planning.tiling import Tiling, tile
from ..boundaries import Mode
from ..problem import Spline

MAX_TILED_AXES = 3
POINT_HEADROOM = 4  # as in sampler.cuh


class OutputAxis(NamedTuple):
    number: int | None  # among the result's axes, or None for one that only fills a place
    size: int = 1
    y_step: int = 0
    x_step: int = 0


def output_axes(x: Layout, y: Layout, interpolated: Sequence[int]) -> list[OutputAxis]:
    kept = [axis for axis in range(x.ndim) if axis not in interpolated]
    return [
        OutputAxis(axis, size, y.steps[axis], x.steps[axis] if axis in kept else 0)
        for axis, size in enumerate(y.shape)
    ]


def tile_outputs(axes: Sequence[OutputAxis], **block: Any) -> Tiling:
    sizes = tuple(axis.size for axis in axes)
    return tile(prod(sizes[:-MAX_TILED_AXES]), sizes[-MAX_TILED_AXES:], **block)


def outputs_params(axes: Sequence[OutputAxis]) -> tuple[Any, ...]:
    """Those of Outputs, after its Tiling."""
    _, sizes, y_steps, x_steps = zip(*axes, strict=True)
    return map(divisor, sizes), y_steps, x_steps


def spline_index(problem: Spline, x: Layout, *others: Layout) -> str:
    period = 2 * max(map(problem.size, problem.axes))
    overhang = TAP_OVERHANG * sum(map(abs, x.steps))
    return index_type([x, *others], largest=max(period, overhang))


def spline_type(problem: Spline, x: Layout, y: Layout, index: str, rank: int) -> str:
    types: tuple[object, ...] = value_name(x.dtype), y.dtype, problem.sum_type
    if problem.order == 0 and x.dtype == y.dtype:  # then one kernel serves all types of a size
        types = (*[word_type(x.dtype.itemsize)] * 2, "float32")
    return template("Spline", *types, index, rank, problem.order, problem.is_region)


def work_type(points: int, unit_step: bool, min_blocks: int, reads_ahead: bool = False) -> str:
    """The sampler's Work, for one channel."""
    return template("Work", points, 1, 1, False, unit_step, True, min_blocks, reads_ahead)


def axis_params(mode: Mode, size: int) -> tuple[Any, ...]:
    """Those of the sampler's Axis."""
    return size, mode.period(size), np.array([size - 1, -0.5 * (mode is Mode.REFLECT)])


def origin_params(problem: Spline, axes: Sequence[OutputAxis]) -> Any:
    return np.array(
        [0 if a.number is None else problem.region.origin[a.number] for a in axes], float
    )


def image_params(
    problem: Spline, x: Layout, axes: Sequence[int | None], result: DType, is_last: bool = True
) -> tuple[Any, ...]:
    """Those of a SplineImage with these axes of x. It has one image of one channel.

    The sums of a launch that is not the last keep the headroom that x has.
    """
    sizes, steps, starts, counts = zip(
        *(
            (1, 0, 0, 1)
            if a is None
            else (problem.size(a), x.steps[a], problem.region.start[a], x.shape[a])
            for a in axes
        ),
        strict=True,
    )
    with np.errstate(over="ignore"):
        fill = problem.sum_type.type(problem.fill)
    image = [axis_params(problem.mode, size) for size in sizes], (0, 0, steps), 1, fill
    room = headroom.params(POINT_HEADROOM * (problem.headroom if is_last else 1), problem.sum_type)
    return image, problem.mode, problem.margin, problem.beyond(result), starts, counts, room
