"""Shares the loss's gradient among threads. The host side of walk_slopes.cu."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ...._core.device import Device
from ...._core.layout import DType, Layout
from ...._core.program import Dim3
from ...._planning.launches import (
    MAX_AMPLE_SUM,
    MAX_THREADS,
    ceil_div,
    divisor,
    even_share,
    next_power_of_two,
    sum_type,
)
from ...resize.weights import AxisFilter
from .axes import rank_of, three_axes

MAX_CLASSES = {4: 7, 8: 2}  # of a thread, by the bytes of its sums
MAX_LANES = 4  # which share their loads of labels and statistics
MAX_BAND_ROWS, MIN_BAND_ROWS = 16, 2
MAX_IDLE_FACTOR = 4  # by which threads may be too few, if each has several classes
WAVES = 2  # times the threads that keep the GPU busy, so that the last blocks do not run alone


@dataclass(frozen=True)
class Walks:
    """Each takes a band of one input column, in a chunk of the classes."""

    counts: tuple[int, ...]  # of columns, chunks, bands, slices and images
    band_rows: int
    classes: int  # of a thread
    lanes: int
    total_type: DType
    rank: int

    file = "segmentation/walk_slopes.cu"

    @property
    def template_arguments(self) -> tuple[Any, ...]:
        return self.total_type, self.rank, self.classes

    @property
    def total(self) -> int:
        return prod(self.counts)

    @property
    def block(self) -> Dim3:
        return self.lanes, MAX_THREADS // self.lanes, 1

    @property
    def blocks(self) -> int:
        return ceil_div(self.total, self.block[1] - 1)

    def params(self) -> tuple[Any, ...]:
        return self.blocks, self.total, map(divisor, self.counts[:-1]), self.band_rows


def walks(logits: Layout, filters: list[AxisFilter], device: Device) -> Walks:
    """Long bands and many classes to a thread repeat the least, as far as the GPU stays busy."""
    batch, count = logits.shape[:2]
    slices, rows, columns = [own.inputs for own in three_axes(filters)]
    is_long = max(own.most_readers for own in filters) > MAX_AMPLE_SUM
    total_type = np.dtype(np.float64) if is_long else sum_type(logits.dtype)
    cells = batch * slices * rows * columns
    affordable = cells * count * MAX_IDLE_FACTOR // (MIN_BAND_ROWS * device.busy_threads)
    most = max(min(MAX_CLASSES[total_type.itemsize], affordable), 1)
    lanes = min(next_power_of_two(ceil_div(count, most)), MAX_LANES)
    classes = even_share(ceil_div(count, lanes), most)
    chunks = ceil_div(count, lanes * classes)
    longest = cells * chunks * lanes // (WAVES * device.busy_threads)
    band_rows = even_share(rows, min(max(longest, MIN_BAND_ROWS), MAX_BAND_ROWS))
    counts = columns, chunks, ceil_div(rows, band_rows), slices, batch
    return Walks(counts, band_rows, classes, lanes, total_type, rank_of(filters))
