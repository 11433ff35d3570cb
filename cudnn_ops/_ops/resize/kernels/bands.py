"""Plans the launch of a kernel that walks down bands of rows, as bands.cuh describes.

The names in brackets are rows of the benchmark.
"""

import numpy as np

from ...._core import headroom
from ...._core.program import Kernel, Program
from ...._planning.launches import (
    MAX_THREADS,
    WARP,
    ceil_div,
    divisor,
    even_share,
    index_type,
    kernel,
    launch,
    template,
)
from . import schedules
from .geometry import Geometry
from .passes import Pass
from .schedules import Schedule
from .tables import Table, add_tables

# A tall band repeats less of its start. These are the most rows that it has, in that start's rows.
START_SHARE = 16  # [linear x2, float32: forward]
HALO_SHARE = 32  # where the start is source rows that the band before reads too [x2: backward]
TAPS_PER_ROW = 8  # that a thread finds in the time that it takes for a row [cubic x4]
MIN_SCATTER_ROWS = 4  # [area]
# Resident blocks, by the most registers that a thread's sums and taps may take with that many.
RESIDENT_BLOCKS = {20: 4, 33: 3}
MIN_RESIDENT_BLOCKS = 2
MAX_SHARED_SUMS = 64  # with more sums and totals to a thread, a block needs all the registers
MAX_VOLUME_TAPS = 8  # that leave room for more, where each is loaded from several slices at once
IDLE_FILL = 1 / 8  # below which a launch with long sums is better split, axis by axis
MAX_SERIAL_TAPS = 256  # in a long sum
MAX_TABLE_LENGTH = 2**26
TABLE_SHARE = 2  # the least elements of the larger array for each weight in the tables


def add_bands(program: Program, work: Pass) -> bool:
    """Whether these kernels suit the pass. If not, it adds nothing."""
    geometry = Geometry.of(work)
    rows, schedule = geometry.rows.direction, schedules.choose(work, geometry)
    # Positions that round in float32 can give both directions a tap too many.
    if not schedule or min(rows.taps, rows.opposite.taps) > work.weighting.support:
        return False
    tiles = geometry.layers * rows.targets * ceil_div(geometry.width, schedule.tile_width)
    is_idle = tiles * schedule.lanes < IDLE_FILL * program.device.busy_threads
    if is_idle and schedule.serial_taps > MAX_SERIAL_TAPS:
        return False
    tables = [
        Table(geometry.slices.direction, schedule.slices) if geometry.slices.is_filtered else None,
        Table(rows, work.weighting.support),
        schedule.columns,
        Table(rows.opposite, work.weighting.support) if geometry.scatters else None,
    ]
    if not _tables_pay(work, [table for table in tables if table]):
        return False
    _add_launch(program, work, geometry, schedule, tables)
    return True


def _tables_pay(work: Pass, tables: list[Table]) -> bool:
    weights = sum(table.weights(work.sum_type) for table in tables)
    longest = max(weights, *(table.direction.sources for table in tables))
    elements = max(work.source.layout.size, work.target.layout.size)
    return longest <= MAX_TABLE_LENGTH and weights * TABLE_SHARE <= elements


def _tallest_band(geometry: Geometry, schedule: Schedule) -> tuple[int, float]:
    """Its rows, and what its start costs, in rows."""
    rows = geometry.rows.direction
    if not geometry.scatters:
        start = max(schedule.held_taps / TAPS_PER_ROW, 1)
        return int(START_SHARE * start), start
    halo = min(round(rows.taps * rows.targets / rows.sources) - 1, rows.opposite.taps - 1)
    most = max(HALO_SHARE * halo, MIN_SCATTER_ROWS)
    return most, most / HALO_SHARE


def _band_rows(geometry: Geometry, schedule: Schedule, band_blocks: int, wave_blocks: int) -> int:
    """Blocks run in waves, and the last wave takes as long as a full one."""
    targets, multiple = geometry.rows.size, schedule.row_multiple
    most, start = _tallest_band(geometry, schedule)

    def duration(rows: int) -> float:
        return ceil_div(band_blocks * ceil_div(targets, rows), wave_blocks) * (rows + start)

    heights: list[int] = [*range(1, multiple), *range(multiple, most + 1, multiple)]
    return min(heights, key=duration)


def _resident_blocks(work: Pass, schedule: Schedule, index: str, has_slices: bool) -> int:
    """As many, of the largest size, as leave a thread the registers that it needs."""
    sums = work.weighting.support * schedule.values * (2 if work.has_long_sums else 1)
    if sums > MAX_SHARED_SUMS:
        return 1
    if index == "int64" or work.sum_type == np.float64:
        return MIN_RESIDENT_BLOCKS
    held = sums + schedule.held_taps
    if has_slices and schedule.held_taps > MAX_VOLUME_TAPS:
        return MIN_RESIDENT_BLOCKS
    return next((n for most, n in RESIDENT_BLOCKS.items() if held <= most), MIN_RESIDENT_BLOCKS)


def _kernel(work: Pass, geometry: Geometry, schedule: Schedule) -> tuple[Kernel, int]:
    """The kernel, and how many of its blocks fit a multiprocessor."""
    support, has_slices = work.weighting.support, geometry.slices.is_filtered
    if geometry.scatters:
        rows = template("RowScatter", support, 1 if has_slices else schedule.rows)
    else:
        rows = template("RowGather", support)
    index = index_type([work.source.layout, work.target.layout])
    sums = template("Sums", work.headroom > 1, work.has_long_sums)
    common = *work.types, index, sums, schedule.slices * has_slices, rows
    resident = _resident_blocks(work, schedule, index, has_slices)
    return kernel(schedule.file, *common, *schedule.variant, resident), resident


def _add_launch(
    program: Program, work: Pass, geometry: Geometry, schedule: Schedule, tables: list[Table | None]
) -> None:
    rows, (own, resident) = geometry.rows.direction, _kernel(work, geometry, schedule)
    layers = even_share(geometry.layers, MAX_THREADS // schedule.lanes)
    tiles = ceil_div(geometry.width, schedule.tile_width)
    band_blocks = tiles * ceil_div(geometry.layers, layers)
    resident = resident * (MAX_THREADS // WARP) // ceil_div(schedule.lanes * layers, WARP)
    wave_blocks = resident * program.device.multiprocessors
    band_rows = _band_rows(geometry, schedule, band_blocks, wave_blocks)
    bands = ceil_div(rows.targets, band_rows)
    blocks = bands * band_blocks
    skips_rows = rows.taps * rows.targets < rows.sources
    scratch, places = add_tables(program, work, tables)

    counts = tiles, bands, geometry.slices.size, geometry.planes.size, geometry.channels.size
    params = (
        (blocks, geometry.layers, map(divisor, counts), schedule.tile_width, geometry.width),
        (band_rows, rows.targets, rows.sources, geometry.source.pixels),
        0 if skips_rows else schedule.prefetch_rows,
        headroom.params(work.headroom, work.sum_type),
        (geometry.source.steps, geometry.target.steps, places),
    )
    block = schedule.lanes, layers, 1
    program.steps.append(launch(own, blocks, block, (work.source, work.target, scratch), params))
