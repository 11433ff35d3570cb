"""Plans the kernels that need no tables: filter_elements.cu and filter_pixels.cu."""

from collections.abc import Iterable
from math import gcd, prod
from typing import NamedTuple

from ...._core import headroom
from ...._core.layout import Layout
from ...._core.program import Kernel, Program
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    WARP,
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    widest_pack,
)
from .passes import Pass
from .tables import MAX_OWN_TAPS, add_maps

ARRAY_AXES = 5
CHANNELS = 1  # the axis
MIN_PIXEL_PACKS = WARP // 2
PIXEL_ITEMS = 3  # the most packs per lane [27x27 channels-last]


class _Axis(NamedTuple):
    size: int = 1
    source_step: int = 0
    target_step: int = 0
    filter: int = -1


def add_elements(program: Program, work: Pass, lanes: int) -> None:
    own = _kernel("resize/filter_elements.cu", work, lanes)
    axes = _axes(work, reversed(work.target.layout.order))
    _add_launch(program, work, own, axes, lanes, own_taps=0)


def add_pixels(program: Program, work: Pass) -> bool:
    """Whether the image is small, with pixels deep enough for a warp. If not, it adds nothing."""
    source, target = work.source.layout, work.target.layout
    pack, channels = work.widest_pack, target.shape[CHANNELS]
    if channels < MIN_PIXEL_PACKS * pack or not all(_has_packs(a, pack) for a in (source, target)):
        return False
    items = PIXEL_ITEMS if channels >= PIXEL_ITEMS * WARP * pack else 1
    axes = _axes(work, [a for a in reversed(target.order) if a != CHANNELS])
    axes[-1] = _Axis(size=ceil_div(channels, items * WARP * pack))
    if prod(axis.size for axis in axes) * WARP > program.device.busy_threads:
        return False  # tables then cost less than each warp's finding its own taps
    own = _kernel("resize/filter_pixels.cu", work, pack, items)
    _add_launch(program, work, own, axes, WARP, MAX_OWN_TAPS)
    return True


def _has_packs(array: Layout, pack: int) -> bool:
    images, channel, *spatial = array.steps
    run = gcd(array.shape[CHANNELS], images, *spatial)
    return channel == 1 and widest_pack(array, run) % pack == 0


def _axes(work: Pass, order: Iterable[int]) -> list[_Axis]:
    source, target, filtered = work.source.layout, work.target.layout, list(work.filtered)
    axes = [
        _Axis(target.shape[a], 0, target.steps[a], filtered.index(a))
        if a in filtered
        else _Axis(target.shape[a], source.steps[a], target.steps[a])
        for a in order
    ]
    return axes + [_Axis()] * (ARRAY_AXES - len(axes))


def _kernel(file: str, work: Pass, *variant: int) -> Kernel:
    types = work.weighting.name, *work.types, index_type([work.source.layout, work.target.layout])
    transposed = any(direction.transposed for direction in work.filtered.values())
    return kernel(file, *types, len(work.filtered), transposed, *variant)


def _add_launch(
    program: Program, work: Pass, own: Kernel, axes: list[_Axis], lanes: int, own_taps: int
) -> None:
    maps = add_maps(program, work, list(work.filtered.values()), own_taps)
    source, count = work.source.layout, prod(axis.size for axis in axes)
    blocks = ceil_div(count * lanes, MAX_THREADS)
    params = (
        (blocks, count, source.shape[CHANNELS]),
        headroom.params(work.headroom, work.sum_type),
        [(divisor(size), *steps) for size, *steps in axes],
        [(source.steps[a], maps.params[axis.filter]) for a, axis in work.filtered.items()],
    )
    program.steps.append(
        launch(own, blocks, ROW_BLOCK, (work.source, work.target, maps.totals), params)
    )
