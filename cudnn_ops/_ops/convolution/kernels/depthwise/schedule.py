"""Chooses the strips and rows of the depthwise kernels in `strips`, where those apply."""

from collections.abc import Callable
from dataclasses import dataclass
from math import gcd, lcm, prod

from ....._planning.launches import ceil_div, widest_pack
from ...geometry import Axis
from .volume import Volume

MAX_LIVE_VALUES = 136  # float32 weights, window and sums in a thread's registers [3-D]
SPARE_REGISTERS = 120  # of 128, after indices and addresses
MAX_STRIDE = 16  # [k16]
MIN_STRIP = 4  # pixels of a plane; fewer share too little of their window [k4; k8]
MAX_INTERLEAVED_STRIP = 4  # wider ones leave room for too few threads [k4; k8, channels-last]
MIN_SWEPT_ROWS = 4  # [3-D]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    size: int  # elements in a thread's strip: coarse ones when contracting, else fine ones
    pack: int  # fine elements per access in a plane; channels per access when interleaved
    live: int  # values in registers
    rows: int  # per job
    unroll: int  # rows in flight in a sweep; taps in flight in a contraction
    coarse_pack: int = 1
    blocks: int = 1  # that must fit a multiprocessor


def choose(volume: Volume) -> Schedule | None:
    channels = volume.fine.shape[1]
    if channels != volume.coarse.shape[1] or not all(map(_is_plain, volume.axes)):
        return None
    helper: Callable[[Volume, int], Schedule]
    if volume.task.kind == "contract":
        helper = _interleaved_contraction if volume.interleaved else _planar_contraction
    else:
        helper = _interleaved_sweep if volume.interleaved else _planar_sweep
    pack = widest_pack(volume.fine, volume.aligned_width * (channels if volume.interleaved else 1))
    while pack:
        schedule = helper(volume, pack)
        if schedule.live * max(volume.fine.dtype.itemsize // 4, 1) <= MAX_LIVE_VALUES:
            return schedule
        pack //= 2
    return None


def _is_plain(axis: Axis) -> bool:
    undilated = axis.dilation == 1 or axis.kernel == 1
    return undilated and axis.stride <= MAX_STRIDE and axis.low <= axis.kernel + MAX_STRIDE


def _swept_rows(volume: Volume, size: int, most: int) -> int:
    """Long runs share the loading of the weights, but must leave enough threads."""
    return min(max(volume.fine.size // (size * volume.device.busy_threads), MIN_SWEPT_ROWS), most)


def _planar_size(width: Axis, pack: int) -> int:
    """Whole strides and whole packs."""
    size = lcm(pack, width.stride)
    return size * ceil_div(MIN_STRIP, size) if pack > 1 or width.stride == 1 else size


def _planar_sweep(volume: Volume, pack: int) -> Schedule:
    (depth, height, width), expands = volume.axes, volume.task.kind == "expand"
    size = _planar_size(width, pack)
    row = width.kernel + size // width.stride + width.phase_taps
    live = depth.phase_taps * height.phase_taps * row + size
    # One pack of a longer stride keeps a warp's stores together.
    divides = not (width.stride % pack or width.low % pack or width.kernel % width.stride)
    if expands and pack >= MIN_STRIP and divides:
        size = pack
    rows = _swept_rows(volume, size, 16 if expands else 64)
    unroll = 2 if expands and size >= 4 * width.stride and depth.phase_taps == 1 else 4
    return Schedule(size=size, pack=pack, live=live, rows=rows, unroll=unroll)


def _interleaved_sweep(volume: Volume, pack: int) -> Schedule:
    size = min(pack, MAX_INTERLEAVED_STRIP)
    group = min(size, widest_pack(volume.coarse, volume.coarse.shape[1]))
    live = size * (2 * prod(axis.phase_taps for axis in volume.axes) + 1) + 2 * size // group
    rows = _swept_rows(volume, size, 64)
    if group < size or volume.fine.dtype.itemsize == 8:
        return Schedule(size=size, pack=group, live=live, rows=rows, unroll=2)
    # As many rows in flight as leave room for two blocks of the most threads on a multiprocessor.
    depth, _, width = volume.axes
    row_taps = depth.phase_taps * width.phase_taps
    row_registers = ceil_div(row_taps * size * volume.fine.dtype.itemsize, 4)
    unroll = min((SPARE_REGISTERS - live) // row_registers // 2 * 2, 8)  # see IS_SAFE_UNROLL
    fits = unroll > 2 and volume.task.kind == "expand" and volume.index_name == "int32"
    # A lighter thread needs no limit on its registers, and is slower with one.
    fits = fits and live > MAX_LIVE_VALUES // 2
    unroll, blocks = max(unroll, 2), 2 if fits else 1
    return Schedule(size=size, pack=group, live=live, rows=rows, unroll=unroll, blocks=blocks)


def _planar_contraction(volume: Volume, pack: int) -> Schedule:
    _, height, width = volume.axes
    span, rows = _planar_size(width, pack), 4
    size = span // width.stride
    live = rows * size + (height.phase_taps + 1) * width.kernel + span
    coarse_pack = widest_pack(volume.coarse, gcd(size, width.coarse))
    return Schedule(size=size, pack=pack, live=live, rows=rows, unroll=1, coarse_pack=coarse_pack)


def _interleaved_contraction(volume: Volume, pack: int) -> Schedule:
    size = min(pack, widest_pack(volume.coarse, volume.coarse.shape[1]))
    rows, unroll = (4, 2) if size > 2 else (8, 4)
    live = size * (rows + volume.axes[1].phase_taps + 1)
    return Schedule(size=size, pack=size, live=live, rows=rows, unroll=unroll)
