"""Plans the interpolation at a matrix's or an array's positions, point by point.

The names in brackets are rows of the benchmark.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...._core.checks import is_float
from ...._core.coordinates import position_type
from ...._core.device import AMPERE, Device
from ...._core.program import Program
from ...._planning.launches import (
    MAX_THREADS,
    WARP,
    ceil_div,
    kernel,
    next_power_of_two,
    template,
    value_name,
)
from ..problem import USUAL_POINT_RANK, Spline
from .spline import (
    MAX_TILED_AXES,
    OutputAxis,
    image_params,
    output_axes,
    outputs_params,
    spline_index,
    spline_type,
    tile_outputs,
    work_type,
)

LOADS_IN_FLIGHT = 64  # per thread, of 32 bits [affine_transform, order 1]
MAX_POINTS, MAX_STORED_POINTS = 8, 4  # per thread, for a matrix and for an array
MIN_LONG_AXIS = 32 * MAX_POINTS  # few of its runs reach an edge, where they are slow
SPARSE_PIXELS = 4  # per point, above which much of a cache line goes unread
SMALL_BLOCK = 128  # threads
MIN_BLOCKS = 3  # of the largest size, per multiprocessor
MIN_BOXED_VALUES = 2**21
MAX_BOXED_AXIS = 2**24  # as in box.cuh
MIN_BOXED_SHARE = 0.7  # of the tiles that is live, and of an axis's pixels that have points
REGION_EXCESS = 4  # by which the box around a turned region may exceed the pixels that it reads
BOXED_TILE = (8, 16, 16)  # points
# Blocks per multiprocessor, and the bytes of each one's box.
BOXES = {2: (3, 74 * 1024), 3: (3, 74 * 1024), 4: (2, 112 * 1024), 5: (2, 112 * 1024)}


class Schedule(NamedTuple):
    points: int  # per thread
    width: int = WARP  # of a block's tile
    threads: int = MAX_THREADS
    min_blocks: int = MIN_BLOCKS
    together: bool = True  # see interpolate_points.cu
    reads_ahead: bool = False
    box_bytes: int = 0


def _axes(problem: Spline) -> list[OutputAxis]:
    axes = output_axes(problem.x.layout, problem.y.layout, problem.axes)
    axes = [axis for axis in axes if axis.size > 1 or problem.is_region]
    return [OutputAxis(None)] * (2 - len(axes)) + axes


def add_at_coordinates(program: Program, problem: Spline) -> None:
    assert problem.positions
    coordinates, axes = problem.positions.layout, _axes(problem)
    component, *steps = coordinates.steps
    position = position_type((coordinates.dtype, problem.sum_type), problem.x.layout.shape)
    if problem.order == 0 or not is_float(coordinates.dtype):
        position = np.dtype(np.float64)
    source = template("Coordinates", len(axes), value_name(coordinates.dtype), position)
    params = [a * component for a in problem.axes], _of_each(axes, steps)
    _add_launch(program, problem, axes, source, params, is_stored=True)


def add_by_matrix(program: Program, problem: Spline) -> None:
    assert problem.positions
    (row, column), axes = problem.positions.layout.steps, _axes(problem)
    *columns, offset = (a * column for a in range(problem.y.layout.ndim + 1))
    rows, origin = [a * row for a in problem.axes], _of_each(axes, list(problem.region.origin))
    ends = [first + axis.size for first, axis in zip(origin, axes, strict=True)]
    reach = np.array([end if end < 2**32 else np.finfo(float).max for end in (*ends, 1)], float)
    params = rows, _of_each(axes, columns), offset, origin, reach
    _add_launch(program, problem, axes, template("AffineMap", len(axes)), params, is_stored=False)


def _of_each(axes: list[OutputAxis], values: list[int]) -> list[int]:
    return [0 if axis.number is None else values[axis.number] for axis in axes]


def _add_launch(
    program: Program,
    problem: Spline,
    axes: list[OutputAxis],
    source: str,
    source_params: Any,
    is_stored: bool,
) -> None:
    """`is_stored` says that the positions are read from an array."""
    assert problem.positions
    x, y = problem.x.layout, problem.y.layout
    index = spline_index(problem, x, y, problem.positions.layout)
    if _can_box(problem, axes, index, program.device) and _boxing_pays(problem, axes):
        blocks, nbytes = BOXES[problem.order]
        own = Schedule(BOXED_TILE[0], BOXED_TILE[-1], min_blocks=blocks, box_bytes=nbytes)
    else:
        own = _direct(problem, axes, index, is_stored)
    work = work_type(own.points, x.steps[problem.axes[-1]] == 1, own.min_blocks, own.reads_ahead)
    types = spline_type(problem, x, y, index, len(problem.axes)), source, work
    if own.box_bytes:
        chosen = kernel("spline/interpolate_boxed.cu", *types, own.box_bytes // x.dtype.itemsize)
    else:
        chosen = kernel("spline/interpolate_points.cu", *types, own.together)
    tiling = tile_outputs(axes, points=own.points, width=own.width, threads=own.threads)
    params = outputs_params(axes), source_params, image_params(problem, x, problem.axes, y.dtype)
    launch = tiling.launch(chosen, (problem.x, problem.positions, problem.y), params)
    program.steps.append(launch._replace(shared=own.box_bytes))


def _direct(problem: Spline, axes: list[OutputAxis], index: str, is_stored: bool) -> Schedule:
    rank, is_wide = len(problem.axes), index == "int64" or problem.sum_type.itemsize == 8
    taps = (problem.order + 1) ** rank
    loads = taps * (2 if is_wide else 1)
    width = WARP // 2 if rank == 3 else WARP  # a compact tile shares its taps
    if rank > USUAL_POINT_RANK:
        return Schedule(1, width, min_blocks=1, together=False)
    if 2 * loads > LOADS_IN_FLIGHT:
        return Schedule(2, width, min_blocks=1 if is_wide else 2, together=False)
    points = min(MAX_POINTS, 1 << (LOADS_IN_FLIGHT // loads).bit_length() - 1)
    if is_stored:  # then a thread waits twice, and more threads must cover that [map_coordinates]
        points = min(points, MAX_STORED_POINTS)
    walked = axes[-MAX_TILED_AXES:][0].size
    is_cubic = problem.order == 3 and problem.x.layout.type_name == "float32" and not is_wide
    if is_cubic and not is_stored and walked >= MIN_LONG_AXIS:
        points = MAX_POINTS  # which share the matrix's products [rotate, order 3]
    if walked < points:  # whose runs would never be full
        points = 1
    # With so few taps, waiting for memory costs more than the taps' cache lines do.
    is_light = not is_wide and problem.order <= 1 and (is_stored or problem.order == 1)
    x = problem.x.layout
    has_room = is_stored or x.steps[problem.axes[-1]] == 1  # for another block, without a spill
    reads_most = x.size <= SPARSE_PIXELS * problem.y.layout.size
    return Schedule(
        points,
        width=WARP if is_stored or is_light else width,
        threads=SMALL_BLOCK,
        min_blocks=2 if is_wide else MIN_BLOCKS + (is_light and has_room),
        reads_ahead=is_light and reads_most and not is_stored,
    )


def _can_box(problem: Spline, axes: list[OutputAxis], index: str, device: Device) -> bool:
    x, tiled = problem.x.layout, axes[-MAX_TILED_AXES:]
    return (
        len(problem.axes) == len(tiled) == 3
        and problem.order in BOXES
        and x.type_name == problem.sum_type.name == "float32"
        and index == "int32"
        and max(map(problem.size, problem.axes)) <= MAX_BOXED_AXIS
        and prod(next_power_of_two(axis.size) for axis in tiled[1:]) >= MAX_THREADS  # a full block
        and not any(axis.x_step for axis in tiled)
        and device.capability >= AMPERE
        and device.shared_per_multiprocessor > prod(BOXES[problem.order])
    )


def _boxing_pays(problem: Spline, axes: list[OutputAxis]) -> bool:
    """Where the points fill the tiles, and are so many that a tile's taps probably lie close."""
    points = [axis.size for axis in axes[-MAX_TILED_AXES:]]
    tiled = prod(map(ceil_div, points, BOXED_TILE)) * prod(BOXED_TILE)
    pixels = prod(problem.x.layout.shape[axis] - 2 * problem.margin for axis in problem.axes)
    pixels //= REGION_EXCESS if problem.is_region else 1
    is_dense = prod(points) >= MIN_BOXED_SHARE * max(tiled, MIN_BOXED_SHARE * pixels)
    return is_dense and problem.y.layout.size >= MIN_BOXED_VALUES
