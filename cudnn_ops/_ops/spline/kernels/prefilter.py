"""Plans the prefilter: a pass for each axis, all but the first in place.

The names in brackets are rows of the benchmark.
"""

import functools
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...._core import headroom
from ...._core.layout import DType, Layout, Shape
from ...._core.program import Buffer, Program
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    WARP,
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    next_power_of_two,
    template,
    value_name,
)
from ...._planning.walk import Axis, merged
from .. import prefilter
from ..boundaries import Mode
from ..problem import Spline

SOURCE = "spline/prefilter.cu"
SHORT_LINES = (4, 16)  # the lengths that prefilter_short.cu is compiled for
SEGMENT = 16  # samples per thread, as in prefilter.cu
MIN_LINES_ACROSS = 16  # that lie side by side in memory, and can be read without a transposition


class Schedule(NamedTuple):
    threads: int
    min_blocks: int


# By whether sums or offsets take two registers, and by whether the lines lie along the memory.
# [spline_filter]
SCHEDULES = {
    (False, False): Schedule(threads=256, min_blocks=4),
    (False, True): Schedule(threads=128, min_blocks=6),
    (True, False): Schedule(threads=256, min_blocks=2),
    (True, True): Schedule(threads=128, min_blocks=4),
}


class Margins(NamedTuple):
    """The `map` of an axis on which the target goes past the source."""

    size: int = 0
    fills: tuple[bool, bool] = (False, False)  # for each side


class Pass(NamedTuple):
    problem: Spline
    source: Buffer
    target: Buffer
    along: Axis
    across: list[Axis]  # the fastest first
    sum_type: DType
    divisor: int  # of the samples, for headroom
    factor: int  # of the sums, which takes that back

    @property
    def lines(self) -> int:
        return prod(axis.size for axis in self.across)

    @property
    def pads(self) -> bool:
        return any(axis.map for axis in (self.along, *self.across))

    @property
    def index_name(self) -> str:
        two_periods = 4 * self.along.size
        return index_type([self.source.layout, self.target.layout], largest=two_periods)

    @property
    def lines_type(self) -> str:
        source, target = self.source.layout, self.target.layout
        types = value_name(source.dtype), target.dtype, self.sum_type, self.index_name
        return template("Lines", *types, len(self.across), self.pads)

    def params(self, blocks: int) -> tuple[Any, ...]:
        with np.errstate(over="ignore"):
            fill = self.sum_type.type(self.problem.padding)
        axes = [(divisor(a.size), a.steps, a.map or Margins()) for a in (self.along, *self.across)]
        room = self.sum_type.type(1 / self.divisor), headroom.params(self.factor, self.sum_type)
        return blocks, self.lines, axes, fill, room


def add_prefilter(program: Program, problem: Spline, target: Buffer) -> None:
    """The first pass also converts x, and writes the margins of every axis."""
    source, sides = problem.x, zip(problem.margins, problem.filled_sides, strict=True)
    margins = [Margins(size, fills) if size else None for size, fills in sides]
    # Truncation to an integer needs more digits than float32 has.
    sum_type = np.dtype(np.float64) if target.layout.dtype.kind in "iu" else problem.sum_type
    for number in problem.axes:
        steps = source.layout.steps, target.layout.steps
        axes = list(map(Axis, target.layout.shape, *steps, margins))
        along = axes.pop(number)
        room = problem.headroom_of_pass(number)
        work = Pass(problem, source, target, along, _across(axes), sum_type, *room)
        (_add_short if along.size <= SHORT_LINES[-1] else _add_long)(program, work)
        source, margins = target, [None] * len(margins)


def _across(axes: list[Axis]) -> list[Axis]:
    """The fewest that walk the same way, but at least two, so that fewer kernels are compiled."""
    fewest = merged(sorted(axes, key=lambda axis: abs(axis.target)))
    return fewest + [Axis(1, 0, 0)] * (2 - len(fewest))


@functools.cache
def _matrix(length: int, compiled_length: int, order: int, mode: Mode) -> Any:
    return np.pad(prefilter.filtered(np.eye(length), order, mode), (0, compiled_length - length))


def _add_short(program: Program, work: Pass) -> None:
    problem, length = work.problem, next(n for n in SHORT_LINES if n >= work.along.size)
    matrix = _matrix(work.along.size, length, problem.order, problem.mode).astype(work.sum_type)
    own = kernel("spline/prefilter_short.cu", work.lines_type, length)
    blocks, buffers = ceil_div(work.lines, MAX_THREADS), (work.source, work.target)
    program.steps.append(launch(own, blocks, ROW_BLOCK, buffers, work.params(blocks), matrix))


def _stage_offsets(block: Shape, sum_type: DType) -> list[int]:
    """A row of the stage holds one thread's segment, and a gap."""
    lanes, segments, _ = block
    places = (divmod(j * segments, SEGMENT) for j in range(SEGMENT))
    return [(row * lanes * (SEGMENT + 1) + column) * sum_type.itemsize for row, column in places]


def _add_long(program: Program, work: Pass) -> None:
    problem, length = work.problem, work.along.size
    step = abs(work.along.target)
    side_by_side = prod(axis.size for axis in work.across if abs(axis.target) < step)
    transposes = side_by_side < MIN_LINES_ACROSS
    schedule = SCHEDULES[work.sum_type.itemsize == 8 or work.index_name == "int64", transposes]
    if work.pads:  # which takes more registers
        schedule = schedule._replace(min_blocks=schedule.min_blocks - 1)
    lanes = min(next_power_of_two(side_by_side), WARP)
    segments = min(next_power_of_two(ceil_div(length, SEGMENT)), schedule.threads // lanes)
    block = lanes, segments, schedule.threads // (lanes * segments)
    tile_length = segments * SEGMENT
    tiles, groups = ceil_div(length, tile_length), ceil_div(work.lines, lanes * block[2])

    poles, mode = prefilter.poles(problem.order), problem.mode.of_prefilter
    horizon = prefilter.horizon(problem.order, work.sum_type)
    recursions = template("Recursions", work.lines_type, len(poles), horizon)
    z, gains = np.array(poles).T
    numbers = np.array([z, gains, z**SEGMENT], work.sum_type)
    shared: tuple[Any, ...] = tile_length, mode.period(length), mode.turn(length), numbers
    shared += (_stage_offsets(block, work.sum_type),)

    arrays, inflows = (work.source, work.target), None
    if tiles > 1 and work.source.slot == work.target.slot:
        count = tiles * 2 * work.lines
        inflows = program.allocate(Layout.dense((count, len(poles)), work.sum_type))
        own, blocks = kernel(SOURCE, recursions, name="find_inflows"), ceil_div(count, MAX_THREADS)
        params = work.params(blocks), divisor(work.lines), shared
        program.steps.append(launch(own, blocks, ROW_BLOCK, (*arrays, inflows), params))
    own = kernel(SOURCE, recursions, *schedule, transposes, inflows is not None)
    params = work.params(tiles * groups), divisor(groups), shared
    program.steps.append(launch(own, tiles * groups, block, (*arrays, inflows), params))
