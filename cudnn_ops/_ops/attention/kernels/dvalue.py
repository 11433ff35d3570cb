"""Plans dvalue, by atomics or by a sort. The names in brackets are rows of the benchmark."""

from math import gcd, prod

from ...._core.layout import MAX_ALIGNMENT, Layout
from ...._core.program import Buffer, Launch, Program
from ...._planning.copy import written_as
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    ceil_div,
    divisor,
    kernel,
    launch,
    next_power_of_two,
    round_up,
    sum_type,
    widest_pack,
)
from ...._planning.sorting import HOT_BLOCK, HOT_CHANNELS, Sizes, Sorted, add_sort
from .call import TAPS, PreparedCall, pack_of

GATHER = "attention/gather_value.cu"
SCATTER_LANES = 8
SCATTER_BLOCKS = 3  # resident ones; with more, it spills registers [encoder: backward]


def add_dvalue(program: Program, call: PreparedCall, dy: Buffer, dvalue: Buffer) -> None:
    """With few points for its pixels, a sort is faster than clearing and adding, and takes no more
    memory than float32 sums [decoder]. Its many launches do not pay on a small value."""
    sums = Layout.dense(dvalue.layout.shape, sum_type(dvalue.layout.dtype))
    sizes = _sort_sizes(call, sums.dtype.itemsize)
    is_sparse = sizes.nbytes <= sums.nbytes and sums.size >= program.device.cached_values
    if call.problem.deterministic or is_sparse:
        _add_gather(program, call, _add_sort(program, call, sizes), dy, dvalue)
        return
    with written_as(program, dvalue, sums) as written:
        _add_scatter(program.zero([written]), call, dy, written)


def _add_scatter(program: Program, call: PreparedCall, dy: Buffer, sums: Buffer) -> None:
    channels = sums.layout.shape[3]
    pack = widest_pack(sums.layout, channels)
    lanes = min(next_power_of_two(channels // pack), SCATTER_LANES)
    resident = SCATTER_BLOCKS - call.is_wide
    own = kernel("attention/scatter_tiles.cu", call.types, lanes, pack, resident)
    blocks, params = call.query_blocks(MAX_THREADS, heads=1)
    program.steps.append(launch(own, blocks, ROW_BLOCK, (*call.inputs, dy, sums), params))


def _sort_sizes(call: PreparedCall, real: int) -> Sizes:
    problem, index = call.problem, call.index_type
    position = max(real, problem.locations.layout.dtype.itemsize)
    entry_bytes = round_up(2 * position + real + index.itemsize, MAX_ALIGNMENT)
    cells = prod(problem.value.layout.shape[:3])
    return Sizes(cells, problem.weights.layout.size, TAPS, entry_bytes, index)


def _add_sort(program: Program, call: PreparedCall, sizes: Sizes) -> Sorted:
    own = kernel(GATHER, call.types, name="sort_samples")
    blocks = ceil_div(sizes.points, MAX_THREADS)
    params = call.sizes(blocks), divisor(call.problem.y.layout.shape[1]), sizes.points

    def launch_pass(scratch: tuple[Buffer, ...], number: int) -> Launch:
        return launch(own, blocks, ROW_BLOCK, (*call.inputs, *scratch), params, number)

    return add_sort(program, sizes, launch_pass, in_order=call.problem.deterministic)


def _add_gather(
    program: Program, call: PreparedCall, points: Sorted, dy: Buffer, dvalue: Buffer
) -> None:
    channels, buffers = dvalue.layout.shape[3], (call.inputs[-1], dy, *points, dvalue)
    (pack, items), cells = pack_of(dvalue.layout), prod(dvalue.layout.shape[:3])
    hot_pack = gcd(pack, HOT_CHANNELS)
    shares = cells * channels // (pack * items)
    hot_blocks = points.hot_blocks(program.device, channels // hot_pack)
    for name, share, blocks, block in (
        ("gather_value", (pack, items), ceil_div(shares, MAX_THREADS), ROW_BLOCK),
        ("gather_hot_value", (hot_pack, 1), hot_blocks, HOT_BLOCK),
    ):
        own = kernel(GATHER, call.types, *share, name=name)
        params = call.sizes(blocks), divisor(channels // prod(share)), shares, points.hot_params
        program.steps.append(launch(own, blocks, block, buffers, params))
