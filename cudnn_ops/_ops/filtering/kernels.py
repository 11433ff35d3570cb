"""Plans a filter along one axis. The host side of segments.cuh and filter_lines.cu.

The names in brackets are rows of the benchmark.
"""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from ..._core import headroom
from ..._core.device import AMPERE, Device
from ..._core.layout import Layout
from ..._core.program import Launch, Program
from ..._planning import launches, walk
from ..._planning.copy import aligned, written_aligned
from ..._planning.launches import (
    MAX_SHORT_SUM,
    WARP,
    ceil_div,
    divisor,
    even_share,
    template,
    value_name,
)
from ..spline.boundaries import Mode
from .problem import Correlation, Kind

PITCH = WARP + 1  # as in segments.cuh
RUN_BYTES = 64  # of a thread's sums
WARPS, MAX_WARPS = 8, 16  # of a block, for a short filter and for a long one
MAX_SHORT_HALO = 128  # taps [uniform_filter, size 101]
MAX_BUNDLE = 1024  # lines
MIN_LINES_ACROSS = 8  # side by side in memory. Fewer fill no sector, so a warp walks along them.
USUAL_AXES = 2  # beside the filtered one, so that most arrays share their kernels


class Tile(NamedTuple):
    """The block's shape and its shared memory. Sizes count sums."""

    warps: int
    run: int
    chunk: int  # taps that a place holds
    start: int  # of the tile within its place
    places: int

    @property
    def length(self) -> int:
        """Of a segment."""
        return self.warps * self.run

    @property
    def place_size(self) -> int:
        return self.start + (self.length + self.chunk - 1) * PITCH


def plan(problem: Correlation, device: Device) -> Program:
    program = Program(device)
    if problem.y.layout.size:
        x = aligned(program, problem.x)
        with written_aligned(program, problem.y) as y:
            program.steps.append(_launch(replace(problem, x=x, y=y), device))
    return program


def _kind(problem: Correlation) -> Kind:
    kind = problem.profile.kind
    return kind if kind is Kind.BOX or problem.sum_type == np.float64 else Kind.GENERAL


def _is_async(problem: Correlation, device: Device) -> bool:
    is_plain = problem.x.layout.dtype == problem.sum_type == np.float32
    return is_plain and device.capability >= AMPERE


def _tile(problem: Correlation, device: Device) -> Tile:
    taps, kind, itemsize = problem.profile.taps, _kind(problem), problem.sum_type.itemsize
    # Asynchronous copies leave room for longer runs, in fewer warps [gaussian_filter, sigma 8].
    stretch = 2 if _is_async(problem, device) else 1
    run, room = stretch * RUN_BYTES // itemsize, device.shared_per_block // itemsize
    is_paired = kind in (Kind.SYMMETRIC, Kind.ANTISYMMETRIC)

    def holding(warps: int, chunk: int) -> Tile:
        warps = even_share(ceil_div(problem.size, run), warps)
        start = (warps + chunk // run) * WARP if kind is Kind.BOX else chunk
        return Tile(warps, run, chunk, start, 2 if is_paired and chunk < taps else 1)

    # A box gains from few chunks. Other filters are bound by their sums, which carry after each.
    chunk = taps if kind is Kind.BOX else min(taps, MAX_SHORT_SUM)
    tile = holding((WARPS if taps - 1 <= MAX_SHORT_HALO else MAX_WARPS) // stretch, chunk)
    while tile.places * tile.place_size > room:
        if tile.chunk > tile.length:
            tile = holding(tile.warps, tile.chunk // 2)
        else:
            tile = holding(tile.warps // 2, tile.chunk)
    return tile


def _is_along(array: Layout, axis: int) -> bool:
    """Whether a warp should walk along the lines."""
    steps = list(map(abs, array.steps))
    within = [n for n, step in zip(array.shape, steps, strict=True) if 0 < step < steps[axis]]
    return array.shape[axis] > 1 and prod(within) < MIN_LINES_ACROSS


def _other_axes(problem: Correlation, leader: Layout) -> list[walk.Axis]:
    """The fastest in `leader` first."""
    x, y = problem.x.layout, problem.y.layout
    order = [a for a in reversed(leader.order) if a != problem.axis]
    axes = walk.merged(walk.Axis(x.shape[a], x.steps[a], y.steps[a]) for a in order)
    return axes + [walk.Axis(1, 0, 0)] * (USUAL_AXES - len(axes))


def _edges(mode: Mode, size: int) -> tuple[int, ...]:
    """The params of Edges."""
    period = mode.period(size)
    if mode in (Mode.REFLECT, Mode.MIRROR):
        return -1, mode.turn(size) - period, mode.turn(size), period
    lines = {Mode.GRID_WRAP: (1, size, -size), Mode.NEAREST: (0, 0, size - 1)}
    return *lines.get(mode, (1, 0, 0)), period


def _numbers(problem: Correlation) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's last params."""
    sums, taps = problem.sum_type, problem.profile.taps
    room = (sums == np.float32 and problem.profile.headroom) or 1
    fill = problem.cval if problem.mode.fills else 0
    return np.array([fill, 1 / room, taps, 1 / taps], sums), headroom.params(room, sums)


def _launch(problem: Correlation, device: Device) -> Launch:
    x, y, axis, size = problem.x.layout, problem.y.layout, problem.axis, problem.size
    taps, tile, sums = problem.profile.taps, _tile(problem, device), problem.sum_type
    reads_along, writes_along = _is_along(x, axis), _is_along(y, axis)
    others = _other_axes(problem, x if writes_along and not reads_along else y)
    sizes, x_strides, y_strides, _ = zip(*others, strict=True)
    count, segments = prod(sizes), ceil_div(size, tile.length)
    bundle = sizes[0] if reads_along and writes_along and sizes[0] < MIN_LINES_ACROSS else 1
    if not (reads_along and writes_along):
        bundle = min(count, launches.round_up(even_share(count, MAX_BUNDLE), WARP))
    blocks = ceil_div(launches.round_up(count, bundle) * segments, WARP)
    index = launches.index_type([x, y], largest=max(blocks * WARP, 4 * (size + taps)))

    reach = max(problem.before, taps - 1 - problem.before)
    is_far = reach >= size and problem.mode not in (Mode.GRID_CONSTANT, Mode.NEAREST)
    is_long = tile.chunk < taps and sums == np.float32
    types = value_name(x.dtype), y.dtype, sums, index, len(others), f"Kind::{_kind(problem)}"
    flags = reads_along, writes_along, is_far, is_long
    own = template("Filter", *types, *flags, _is_async(problem, device), tile.run)
    lines = (
        blocks,
        count,
        size,
        x.steps[axis],
        y.steps[axis],
        map(divisor, (bundle, segments, *sizes)),
    )
    launch = launches.launch(
        launches.kernel("filtering/filter_lines.cu", own),
        blocks,
        (WARP, tile.warps, 1),
        (problem.x, problem.weights, problem.y),
        (lines, x_strides, y_strides),
        _edges(problem.mode, size),
        (taps, problem.before, tile.chunk, tile.start, tile.place_size),
        _numbers(problem),
    )
    return launch._replace(shared=tile.places * tile.place_size * sums.itemsize)
