"""Per-channel passes over a dense image: adding a bias, and summing."""

from math import gcd, prod

from .._core.layout import Layout
from .._core.program import Buffer, Program
from .launches import (
    MAX_THREADS,
    ROW_BLOCK,
    WARP,
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    next_power_of_two,
    sum_type,
    widest_pack,
)

BIAS_PACKS = 4  # as in bias.cu
MIN_TERMS = 16  # per thread; with fewer, a further stage does not pay [U-Net, dw]
MAX_TERMS = 256  # per thread; with more, a float32 sum starts to lose digits


def _plane(image: Layout) -> int:
    """The elements in a row that share a channel."""
    return prod(image.shape[2:]) if image.is_dense() else 1


def add_bias(program: Program, image: Buffer, bias: Buffer) -> None:
    """`bias` is dense."""
    layout, plane, channels = image.layout, _plane(image.layout), image.layout.shape[1]
    pack = widest_pack(layout, layout.size)
    run = "anything"
    if plane % pack == 0:
        run = "one_channel"
    elif plane == 1 and widest_pack(bias.layout, channels) >= pack:
        run = "consecutive_channels"
    blocks = ceil_div(layout.size // pack, MAX_THREADS * BIAS_PACKS)
    params = (blocks, layout.size // pack, divisor(plane), divisor(channels))
    types = layout.dtype, index_type([layout])
    own = kernel("common/bias.cu", *types, pack, f"Run::{run}", name="add_bias")
    program.steps.append(launch(own, blocks, ROW_BLOCK, (image, bias), params))


def sum_channels(program: Program, image: Buffer, target: Buffer) -> None:
    """Sums all other axes, in a fixed order, into the dense `target`."""
    layout, plane, channels = image.layout, _plane(image.layout), image.layout.shape[1]
    busy = program.device.busy_threads
    if plane > 1:
        name, pack, width, across = "sum_planes", widest_pack(layout, plane), channels, channels
        count = layout.size // channels // pack
        block = (min(max(next_power_of_two(ceil_div(count, MIN_TERMS)), WARP), MAX_THREADS), 1, 1)
        rows_at_once = block[0]
    else:
        # Several pixels count as one row where that makes whole packs of an odd number of channels.
        is_long = layout.size >= max(busy, MAX_TERMS * channels)
        pack = widest_pack(layout, layout.size if is_long else channels)
        name, width = "sum_columns", channels * pack // gcd(channels, pack)
        count = layout.size // width
        lanes = min(width // pack, WARP if layout.size > 2 * busy else 2)
        most_rows = next_power_of_two(MAX_THREADS // lanes + 1) // 2
        rows_at_once = min(most_rows, next_power_of_two(count))
        block, across = (lanes, rows_at_once, 1), ceil_div(width // pack, lanes)
    busy_parts = min(ceil_div(2 * busy, across * prod(block)), count // (rows_at_once * MIN_TERMS))
    parts = max(busy_parts, ceil_div(count, rows_at_once * MAX_TERMS))

    rows = parts * width // channels
    partial = Layout.dense((rows, channels), sum_type(layout.dtype))
    sums = target if rows == 1 else program.allocate(partial)
    types = layout.dtype, sums.layout.dtype, index_type([layout])
    params = (parts * across, parts, count, width, divisor(across), divisor(ceil_div(plane, pack)))
    own = kernel("common/sums.cu", *types, pack, name=name)
    program.steps.append(launch(own, parts * across, block, (image, sums), params))
    if rows > 1:
        sum_channels(program, sums, target)


def sum_folds(program: Program, sums: Buffer, target: Buffer, fold: int) -> None:
    """Adds up every `fold` consecutive rows of (rows, channels), into a dense `target`."""
    types = (sums.layout.dtype, target.layout.dtype, index_type([sums.layout]))
    own = kernel("common/sums.cu", *types, fold, name="sum_folds")
    count = target.layout.size
    params = (count, divisor(sums.layout.shape[1]))
    blocks = ceil_div(count, MAX_THREADS)
    program.steps.append(launch(own, blocks, ROW_BLOCK, (sums, target), params))
