"""Chooses between filter_direct.cu and filter_staged.cu, and each thread's share of the work.

The names in brackets are rows of the benchmark.
"""

from bisect import bisect_right
from math import gcd
from typing import Any, NamedTuple

from ...._planning.launches import MAX_THREADS, ceil_div, even_share, template
from .geometry import Geometry
from .passes import Pass, values_per_pack
from .tables import Table

SINGLE_STORES = 4  # of a row, per thread, where the direct kernel cannot store a pack [257x257]
# A thread takes several values that make no pack only in rows at least this wide, or when it
# loads them from an array at least this large [27x27].
MIN_SPREAD_WIDTH, MIN_SPREAD_SIZE = 128, 2**22
MAX_HELD_TAPS = 16  # whose weights a thread keeps in registers
MAX_KNOWN_STEP = 4  # between pixels, that is compiled in [uint8]
MIN_PIXEL_BYTES = 64  # from which neighbouring threads read enough of one pixel
DEEP_PIXEL_TAPS = 4  # that such pixels keep in registers [x2 channels-last: backward]
MIN_DIRECT_CHANNELS = 16  # below which the direct kernel wastes most of what it loads
VOLUME_LANES = 64  # so that a block has several slices, which share their sources
STAGED_ROWS = 4  # as in filter_staged.cu
STAGED_LOADS = 4  # in flight per thread, or half as many where registers are short
PREFETCH_ROWS = 2


class Schedule(NamedTuple):
    file: str
    variant: tuple[Any, ...]  # the template arguments that are the kernel's own
    columns: Table
    lanes: int  # threads along a row
    tile_width: int
    values: int  # of a row, per thread
    slices: int  # that are loaded at once
    rows: int  # that are loaded at once
    prefetch_rows: int
    serial_taps: int  # that a thread reads for each row of the target
    held_taps: int = 0  # whose weights or offsets it finds before its first row
    row_multiple: int = 1


def choose(work: Pass, geometry: Geometry) -> Schedule | None:
    """None if a pixel has too many taps for either kernel."""
    source, target, support = geometry.source, geometry.target, work.weighting.support
    itemsize, values = max(source.itemsize, target.itemsize), work.widest_pack
    run = gcd(source.channel_pack, target.channel_pack, values)
    is_deep = run == values and source.channels * itemsize >= MIN_PIXEL_BYTES
    for taps in (support, DEEP_PIXEL_TAPS * is_deep):
        if geometry.pixels.direction.taps <= taps:
            return _few_taps(work, geometry, taps, values, in_runs=run == values)
    staged = None if is_deep else _staged(work, geometry)
    if staged or (source.channels < MIN_DIRECT_CHANNELS and not is_deep):
        return staged
    columns = Table(geometry.pixels.direction)
    return _direct(work, geometry, "ManyTaps", columns, pack=run, items=1)._replace(slices=1)


def _share(values: int, row_pack: int, singles: int) -> tuple[int, int]:
    """A thread's pack, and how many of those it takes. Two kinds keep the kernels few."""
    return (values, 1) if row_pack % values == 0 else (1, singles)


def _few_taps(work: Pass, geometry: Geometry, taps: int, values: int, in_runs: bool) -> Schedule:
    pixels = geometry.pixels
    if not in_runs:
        values = min(values, 1 << (MAX_HELD_TAPS // taps).bit_length() - 1)
    singles = min(values, SINGLE_STORES) if geometry.width >= MIN_SPREAD_WIDTH else 1
    pack, items = _share(values, geometry.target.row_pack, singles)
    run = pack if in_runs else 1
    is_known = 0 < pixels.source_step <= MAX_KNOWN_STEP and pixels.direction.sources >= taps
    reader = template("FewTaps", taps, run, pixels.source_step if is_known else 0)
    columns = Table(pixels.direction, taps, interleave=pack // run)
    direct = _direct(work, geometry, reader, columns, pack, items)
    return direct._replace(held_taps=pack * items // run * taps)


def _direct(
    work: Pass, geometry: Geometry, reader: str, columns: Table, pack: int, items: int
) -> Schedule:
    most_lanes = VOLUME_LANES if geometry.slices.is_filtered else MAX_THREADS
    lanes = even_share(ceil_div(geometry.width, pack * items), most_lanes)
    return Schedule(
        file="resize/filter_direct.cu",
        variant=(reader, pack, items),
        columns=columns,
        lanes=lanes,
        tile_width=lanes * pack * items,
        values=pack * items,
        slices=2,
        rows=1,
        # One that scatters has several taps in flight anyway, and more would crowd the L2 cache.
        prefetch_rows=0 if geometry.scatters else PREFETCH_ROWS,
        serial_taps=work.taps,
    )


def _staged(work: Pass, geometry: Geometry) -> Schedule | None:
    """None if a block's row is too short for the taps of a few pixels."""
    source, pixels, support = geometry.source, geometry.pixels.direction, work.weighting.support
    width, values = source.pixels * source.channels, values_per_pack(source.layout.dtype)
    is_spread = width >= MIN_SPREAD_WIDTH or source.layout.size >= MIN_SPREAD_SIZE
    pack, items = _share(values, source.row_pack, singles=values if is_spread else 1)

    def lanes_for(tile_pixels: int) -> int:
        elements = pixels.sources_of(tile_pixels) * source.channels + pack - 1
        return ceil_div(min(elements, width), pack * items)

    widest = bisect_right(range(1, pixels.targets + 1), MAX_THREADS, key=lanes_for)
    if widest < min(pixels.targets, support):
        return None
    tile_pixels = even_share(pixels.targets, widest)
    return Schedule(
        file="resize/filter_staged.cu",
        variant=(pack, items),
        columns=Table(pixels),
        lanes=lanes_for(tile_pixels),
        tile_width=tile_pixels * source.channels,
        values=pack * items,
        slices=STAGED_LOADS if items == 1 else STAGED_LOADS // 2,
        rows=STAGED_LOADS if items == 1 and support == 2 else STAGED_LOADS // 2,
        prefetch_rows=PREFETCH_ROWS,
        serial_taps=work.taps // pixels.taps,
        held_taps=items,
        row_multiple=STAGED_ROWS,
    )
