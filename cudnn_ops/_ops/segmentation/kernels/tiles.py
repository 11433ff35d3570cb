"""Lays tiles of cells over the loss's gradient. The host side of patch_slopes.cu."""

from dataclasses import dataclass
from math import prod
from typing import Any

from ...._core.device import Device
from ...._core.layout import Layout, has_channels_innermost
from ...._planning.launches import MAX_THREADS, ROW_BLOCK, ceil_div, divisor, even_share, round_up
from ...resize.weights import AxisFilter
from .runs import most_in_a_cell

MAX_CELL = 16  # outputs, which a thread keeps in registers
ROUND = 4  # as in the kernel
WIDTHS = range(64, 11, -1)  # of a tile, in cells. Narrower ones would waste most of a cache line.
MIN_CHUNK = 24  # classes, which repay reading a cell's labels and statistics again
WAVES = 2  # times the threads that keep the GPU busy, so that the last blocks do not run alone


@dataclass(frozen=True)
class CellTiles:
    cell: tuple[int, ...]  # the most rows and columns
    counts: tuple[int, int, int]  # of chunks, of tiles across, and of tiles down the batch
    details: tuple[Any, ...]

    file, block = "segmentation/patch_slopes.cu", ROW_BLOCK

    @property
    def blocks(self) -> int:
        return prod(self.counts)

    @property
    def template_arguments(self) -> tuple[Any, ...]:
        return self.cell

    def params(self) -> tuple[Any, ...]:
        return self.blocks, self.details


def cell_tiles(logits: Layout, filters: list[AxisFilter], device: Device) -> CellTiles | None:
    """None unless these are images with small cells."""
    cell = tuple(map(most_in_a_cell, filters))
    if (
        len(filters) != 2
        or prod(cell) > MAX_CELL
        or max(cell) > MAX_CELL // 2
        or logits.type_name == "float64"
    ):
        return None
    batch, classes, rows, columns = logits.shape
    all_rows = batch * (rows + 1)

    def tiles(width: int) -> tuple[int, int]:
        return ceil_div(columns, width - 1), ceil_div(all_rows - 1, MAX_THREADS // width - 1)

    width = min(WIDTHS, key=lambda width: prod(tiles(width)))
    wanted = ceil_div(WAVES * device.busy_threads, prod(tiles(width)) * MAX_THREADS)
    chunk = round_up(even_share(classes, max(ceil_div(classes, wanted), MIN_CHUNK)), ROUND)
    counts = ceil_div(classes, chunk), *tiles(width)
    divisors = [*map(divisor, (*counts[:2], rows + 1, width))]
    details = all_rows, divisors, MAX_THREADS // width, chunk, has_channels_innermost(logits)
    return CellTiles(cell, counts, details)
