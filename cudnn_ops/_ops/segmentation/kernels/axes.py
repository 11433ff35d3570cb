"""Plans tabulate_taps.cu, and the parameters of axes.cuh."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...._core.layout import MAX_ALIGNMENT, DType, Layout, Shape
from ...._core.program import Buffer, Program
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    round_up,
)
from ...resize.kernels.tables import map_params
from ...resize.weights import LINEAR, AxisFilter
from .runs import Runs

AXES = 3
ONE_PIXEL = AxisFilter("", 1, 1, LINEAR)
START_BYTES = 4
MAX_COUNT = 2**31 - 2**16  # of an axis's pixels, or of the classes


class Tables(NamedTuple):
    buffer: Buffer
    params: list[tuple[Any, ...]]  # of each Axis

    def score_layout(self, scores: Layout) -> tuple[Any, ...]:
        """The params of a ScoreLayout."""
        return self.params, score_strides(scores), scores.shape[1]


def why_too_long(filters: list[AxisFilter], classes: int = 1) -> str | None:
    counts = [classes, *[max(own.inputs, own.size) for own in filters]]
    return f"an axis has more than {MAX_COUNT} elements" if max(counts) > MAX_COUNT else None


def index_of(arrays: list[Layout], blocks: int) -> str:
    return index_type(arrays, largest=blocks * MAX_THREADS)


def three_axes(filters: list[AxisFilter]) -> list[AxisFilter]:
    return [*[ONE_PIXEL] * (AXES - len(filters)), *filters]


def rank_of(filters: list[AxisFilter]) -> int:
    """The kernels take a signal for an image of one row."""
    return max(len(filters), 2)


def score_strides(scores: Layout) -> Shape:
    """The params of Strides."""
    image, inner, *spatial = scores.steps
    return image, inner, *[0] * (AXES - len(spatial)), *spatial


def pixel_strides(pixels: Layout) -> Shape:
    """The params of Strides for (N, *spatial)."""
    return score_strides(pixels.insert_axis(1))


def add_tables(
    program: Program,
    axes: list[AxisFilter],
    real: DType,
    runs: Sequence[Runs],
    has_all_cells: bool = False,
) -> Tables:
    """By default, only the axes whose runs need them get the starts of their cells."""
    taps_bytes = round_up(2 * (real.itemsize + START_BYTES), MAX_ALIGNMENT)
    params, jobs, nbytes, threads = [], [], 0, 0
    for own, cut in zip(axes, runs, strict=True):
        starts = own.inputs + 2 if has_all_cells or cut.most > 1 else 0
        params.append(
            (own.inputs, own.size, nbytes, nbytes + own.size * taps_bytes, divisor(cut.parts))
        )
        jobs.append((threads, starts, params[-1], map_params(own)))
        nbytes += own.size * taps_bytes + round_up(starts * START_BYTES, MAX_ALIGNMENT)
        threads += max(own.size, starts)
    tables = program.allocate_bytes(nbytes)
    tabulate, blocks = kernel("segmentation/tabulate_taps.cu", real), ceil_div(threads, MAX_THREADS)
    program.steps.append(launch(tabulate, blocks, ROW_BLOCK, [tables], jobs))
    return Tables(tables, params)
