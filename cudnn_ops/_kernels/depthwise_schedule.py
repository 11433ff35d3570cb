"""Chooses the strips and rows of the register-tiled depthwise kernels, or that they do not apply."""

from dataclasses import dataclass, replace
from math import gcd, lcm, prod

from .._layout import Layout
from .._problems.conv_geometry import Axis
from .launches import BUSY_THREADS, ceil_div, widest_pack

MAX_LIVE_VALUES = 128  # float32 weights, window and sums in a thread's registers
MAX_STRIDE = 16
MIN_STRIP = 4  # pixels of a plane; fewer share too little of their window


@dataclass(frozen=True)
class Schedule:
    size: int  # elements in a thread's strip: coarse ones when contracting, else fine ones
    pack: int  # fine elements per access in a plane; channels per access when interleaved
    rows: int  # per job
    coarse_pack: int = 1
    unroll: int = 4  # rows in flight
    blocks: int = 1  # that must fit a multiprocessor
    oversubscription: int = 1

    @property
    def busy_threads(self) -> int:
        return BUSY_THREADS * self.oversubscription


def choose(
    kind: str, axes: tuple[Axis, ...], coarse: Layout, fine: Layout, interleaved: bool
) -> Schedule | None:
    """For dense (N, C, D, H, W) images. Each helper gives a schedule and its live values."""
    if coarse.shape[1] != fine.shape[1] or any(
        (a.dilation > 1 and a.kernel > 1) or a.stride > MAX_STRIDE or a.low > a.kernel + MAX_STRIDE
        for a in axes
    ):
        return None
    helper = {
        (False, False): _planar_sweep,
        (False, True): _interleaved_sweep,
        (True, False): _planar_contraction,
        (True, True): _interleaved_contraction,
    }[kind == "contract", interleaved]
    pack = widest_pack(fine, axes[-1].fine * (fine.shape[1] if interleaved else 1))
    while pack:
        schedule, live = helper(axes, coarse, pack)
        if kind == "expand" and not interleaved and _shares_a_stride(axes[-1], pack):
            schedule = replace(schedule, size=pack)
        if live * max(fine.dtype.itemsize // 4, 1) <= MAX_LIVE_VALUES:
            return schedule
        pack //= 2
    return None


def _shares_a_stride(width: Axis, pack: int) -> bool:
    """Whether a strip can be one pack of a longer stride, which keeps a warp's stores together."""
    return pack >= MIN_STRIP and not (
        width.stride % pack or width.low % pack or width.kernel % width.stride
    )


def _taps(axis: Axis) -> int:
    return ceil_div(axis.kernel, axis.stride)


def _planar_size(width: Axis, pack: int) -> int:
    """Whole strides and whole packs."""
    size = lcm(pack, width.stride)
    return size * ceil_div(MIN_STRIP, size) if pack > 1 or width.stride == 1 else size


def _planar_sweep(axes: tuple[Axis, ...], coarse: Layout, pack: int) -> tuple[Schedule, int]:
    depth, height, width = axes
    size = _planar_size(width, pack)
    row = width.kernel + size // width.stride + _taps(width)
    return Schedule(size, pack, rows=16), _taps(depth) * _taps(height) * row + size


def _interleaved_sweep(axes: tuple[Axis, ...], coarse: Layout, pack: int) -> tuple[Schedule, int]:
    group = min(pack, widest_pack(coarse, coarse.shape[1]))
    live = pack * (2 * prod(map(_taps, axes)) + 1) + 2 * pack // group
    return Schedule(pack, group, rows=16), live


def _planar_contraction(axes: tuple[Axis, ...], coarse: Layout, pack: int) -> tuple[Schedule, int]:
    _, height, width = axes
    span, rows = _planar_size(width, pack), 4
    size = span // width.stride
    coarse_pack = widest_pack(coarse, gcd(size, width.coarse))
    live = rows * size + (_taps(height) + 1) * width.kernel + span
    return Schedule(size, pack, rows, coarse_pack), live


def _interleaved_contraction(
    axes: tuple[Axis, ...], coarse: Layout, pack: int
) -> tuple[Schedule, int]:
    size = min(pack, widest_pack(coarse, coarse.shape[1]))
    rows = 4 if size > 2 else 8
    return Schedule(size, size, rows, unroll=1), size * (rows + _taps(axes[1]) + 1)
