"""Plans tabulate.cu, which prepares a launch's weights, and the parameters of weights.cuh."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...._core.layout import DType, Layout
from ...._core.program import Buffer, Program
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    WARP,
    ceil_div,
    divisor,
    kernel,
    launch,
    round_up,
)
from ..weights import AxisFilter, Family
from .passes import Direction, Pass

SOURCE = "resize/tabulate.cu"
MAX_AXES, MAX_TABLES = 3, 4
GROUP_BYTES, SPAN_BYTES = 16, 8
MAX_OWN_TAPS = 24  # that a thread adds up faster than a further launch would [antialiased cubic]

Item = TypeVar("Item")


class Maps(NamedTuple):
    totals: Buffer | None
    params: dict[AxisFilter, tuple[Any, ...]]  # of an AxisMap


def add_maps(program: Program, work: Pass, directions: Sequence[Direction], own_taps: int) -> Maps:
    """Antialiased weights are divided by their totals. Past `own_taps`, a launch finds those."""
    filters = list(dict.fromkeys(direction.filter for direction in directions))
    *starts, count = accumulate((own.size for own in filters), initial=0)
    pairs = zip(filters, starts, strict=True)
    params = {own: map_params(own, work.axis_headroom, start) for own, start in pairs}
    is_wide = any(own.most_taps > own_taps for own in filters)
    if work.weighting.family is not Family.ANTIALIASED or not is_wide:
        return Maps(None, params)
    totals = program.allocate(Layout.dense((count,), work.sum_type))
    own = kernel(SOURCE, work.weighting.name, work.sum_type, name="total_weights")
    blocks, maps = ceil_div(count * WARP, MAX_THREADS), _filled([*params.values()], MAX_AXES)
    program.steps.append(launch(own, blocks, ROW_BLOCK, [totals], count, maps))
    return Maps(totals, params)


def map_params(own: AxisFilter, headroom: int = 1, totals: int = 0) -> tuple[Any, ...]:
    scale = 1 / own.step if own.step else 0
    reals = own.half, own.step, -own.half, scale, own.radius, own.reach, own.narrowing
    scale_down = np.float32(1 if own.is_identity else 1 / headroom)
    return own.inputs, own.size, *map(np.float64, reals), scale_down, own.in_float32, totals


def _filled(items: list[Item], count: int) -> list[Item]:
    return items + items[-1:] * (count - len(items))


class Table(NamedTuple):
    direction: Direction
    taps: int = 1  # that a kernel reads at once, past a target's last too
    interleave: int = 1

    @property
    def slots(self) -> int:
        return round_up(self.direction.targets, self.interleave)

    def weights(self, sum_type: DType) -> int:
        group = GROUP_BYTES // sum_type.itemsize
        return self.slots * round_up(round_up(self.direction.taps, self.taps), group)


def add_tables(
    program: Program, work: Pass, tables: Sequence[Table | None]
) -> tuple[Buffer, list[tuple[int, ...]]]:
    """Gives the scratch that holds them, and the params of each one's TablePlace."""
    distinct = list(dict.fromkeys(filter(None, tables)))
    maps = add_maps(program, work, [table.direction for table in distinct], MAX_OWN_TAPS)
    places, jobs, nbytes, blocks = {}, [], 0, 0
    for table in distinct:
        direction, weights = table.direction, table.weights(work.sum_type)
        span_bytes = round_up(table.slots * SPAN_BYTES, GROUP_BYTES)
        places[table] = (nbytes, nbytes + span_bytes, table.slots)
        job = blocks, weights, direction.targets, table.interleave, direction.transposed
        jobs.append((job, divisor(table.slots), places[table], maps.params[direction.filter]))
        nbytes += span_bytes + weights * work.sum_type.itemsize
        blocks += ceil_div(weights, MAX_THREADS)
    scratch = program.allocate_bytes(nbytes)
    own = kernel(SOURCE, work.weighting.name, work.sum_type, name="tabulate_weights")
    buffers = scratch, maps.totals
    program.steps.append(launch(own, blocks, ROW_BLOCK, buffers, _filled(jobs, MAX_TABLES)))
    return scratch, [places[table] if table else (0, 0, 0) for table in tables]
