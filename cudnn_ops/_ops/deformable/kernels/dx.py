"""Plans how the columns' gradient is added to dx: by atomics, or else by a sort."""

from math import gcd, prod

from ...._core.device import Device
from ...._core.layout import MAX_ALIGNMENT
from ...._core.program import Buffer, Launch, Program
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    ceil_div,
    divisor,
    even_share,
    kernel,
    launch,
    next_power_of_two,
    round_up,
)
from ...._planning.sorting import HOT_BLOCK, HOT_CHANNELS, Sizes, add_sort
from .layer import Layer, Part

GATHER = "deformable/gather_columns.cu"
TILE_SIDE, BINS = 16, 1024  # as in scatter_columns.cu
MAX_ELEMENTS = 5  # of the kernel, that a block sorts at once; more would crowd out the L1 cache
MAX_SORTED_BYTES = 63 * 1024  # of its shared memory, which a T4 has too
MAX_LANES, MIN_CHUNK = 16, 16  # packs of the channels
WAVES = 2  # times the threads that keep the GPU busy, so that the last blocks do not run alone
LIST_POINTS = 12  # for each cell of a list, so that two cells seldom hold more than MAX_SORTED
MAX_LISTS = 32


def scattering(layer: Layer, part: Part, dcolumns: Buffer, sums: Buffer, device: Device) -> Launch:
    problem, width = layer.problem, layer.problem.axes[-1].coarse
    fixed, per_element = _sorted_bytes(layer)
    most = min(MAX_ELEMENTS, (MAX_SORTED_BYTES - fixed) // per_element)
    elements, skipped = even_share(problem.elements, most), part.first % width
    parts, across = ceil_div(problem.elements, elements), ceil_div(width, TILE_SIDE)
    tiles = (
        problem.offset_groups * parts * across * ceil_div(skipped + part.rows, width * TILE_SIDE)
    )
    pack = gcd(layer.pack, MAX_ALIGNMENT // layer.real.itemsize)
    chunk = _chunk(problem.group_channels // pack, tiles, device)
    chunks = ceil_div(problem.group_channels, chunk * pack)
    work = elements, min(next_power_of_two(chunk), MAX_LANES), pack
    own = kernel("deformable/scatter_columns.cu", layer.types, *work)
    tiling = tiles * chunks, -skipped, chunk * pack, map(divisor, (chunks, parts, across))
    buffers = *layer.inputs, dcolumns, sums
    step = launch(own, tiles * chunks, ROW_BLOCK, buffers, layer.params(part), tiling)
    return step._replace(shared=fixed + elements * per_element)


def _chunk(packs: int, tiles: int, device: Device) -> int:
    """The packs of a block. Each block sorts anew, so they are split only to fill the GPU."""
    chunks = ceil_div(WAVES * device.busy_threads, tiles * MAX_THREADS)
    return min(round_up(ceil_div(packs, chunks), MIN_CHUNK), packs)


def _sorted_bytes(layer: Layer) -> tuple[int, int]:
    """Of SortedPoints: what it has in any case, and what each element adds."""
    index, real = layer.index_type.itemsize, layer.real.itemsize
    point = round_up(round_up(index + 4, real) + (1 + layer.rank) * real, index)
    return 6 * BINS + 8 + MAX_THREADS * index, MAX_THREADS * (point + 2)


def _lists(layer: Layer) -> int:
    problem = layer.problem
    points = problem.elements * prod(problem.y.layout.shape[2:])
    return min(
        ceil_div(points, LIST_POINTS * prod(problem.x.layout.shape[2:])),
        problem.elements,
        MAX_LISTS,
    )


def sort_sizes(layer: Layer, part: Part) -> Sizes:
    problem, index = layer.problem, layer.index_type
    cells = part.images * problem.offset_groups * _lists(layer) * prod(problem.x.layout.shape[2:])
    fields = (
        round_up((1 + layer.rank) * layer.real.itemsize, index.itemsize)
        + (1 + layer.rank) * index.itemsize
    )
    points = part.rows * problem.offset_groups * problem.elements
    return Sizes(cells, points, 2**layer.rank, round_up(fields, MAX_ALIGNMENT), index)


def add_gather(program: Program, layer: Layer, part: Part, dcolumns: Buffer, sums: Buffer) -> None:
    problem, lists, sizes = layer.problem, _lists(layer), sort_sizes(layer, part)
    common = layer.params(part), part.first // prod(problem.y.layout.shape[2:])
    sort = kernel(GATHER, layer.types, lists, name="sort_offsets")

    def launch_pass(scratch: tuple[Buffer, ...], number: int) -> Launch:
        params = common, sizes.points, divisor(part.rows), number
        blocks = ceil_div(sizes.points, MAX_THREADS)
        return launch(sort, blocks, ROW_BLOCK, (*layer.inputs, *scratch), params)

    points, channels = add_sort(program, sizes, launch_pass), problem.group_channels
    shares, hot_pack = sizes.cells // lists * channels // layer.pack, gcd(layer.pack, HOT_CHANNELS)
    hot_blocks = points.hot_blocks(program.device, channels // hot_pack)
    for name, pack, blocks, block in (
        ("gather_columns", layer.pack, ceil_div(shares, MAX_THREADS), ROW_BLOCK),
        ("gather_hot_columns", hot_pack, hot_blocks, HOT_BLOCK),
    ):
        own = kernel(GATHER, layer.types, lists, pack, name=name)
        divisors = [*map(divisor, (channels // pack, *problem.x.layout.shape[2:]))]
        params = common, shares, divisors, points.hot_params
        program.steps.append(launch(own, blocks, block, (dcolumns, *points, sums), params))
