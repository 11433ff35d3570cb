"""Chooses the forward kernel, and how its threads share the work."""

from math import prod
from typing import NamedTuple

from ...._core.device import AMPERE, Device
from ...._core.layout import MAX_ALIGNMENT, Shape, has_channels_innermost
from ...._planning.launches import WARP, ceil_div, even_share
from ..problem import Sampling
from .sampler import sampler_index
from .work import (
    FEW_CHANNELS,
    LINE_LANES,
    LOADS_IN_FLIGHT,
    SMALL_BLOCK,
    Block,
    Work,
    channel_pack,
    channel_unroll,
    fills_tiles,
    fits_register_cap,
    fits_tight_register_cap,
    has_narrow_positions,
    is_list,
    lanes_for,
)

SPARSE_PIXELS = 4  # per point, above which much of a cache line goes unread [RAFT lookup]
MAX_IDLE_FACTOR = 4  # by which threads may be too few, if each has many loads in flight
MIN_STAGED_CHANNELS = 8  # [feature warp, bfloat16]
# In channels. Longer blocks leave the GPU half idle at the end. [feature warp, bfloat16]
MAX_STAGED_CHUNK = 20
MIN_STAGED_VALUES = 2**24  # [bfloat16 features]
# Of the tiles that is live, and of an axis's pixels that have points. [feature warp, bfloat16]
MIN_STAGED_SHARE = 0.8
STAGED_BLOCKS = 4  # per multiprocessor, without which the copies are not hidden
STAGED_BYTES = 38 * 1024  # of shared memory per block, with the driver's own share
MIN_BOXED_VALUES = 2**21  # [cubic volume rotation]
BOXED_TILE = (8, 16, 16)  # points
BOXED_BLOCKS = 3  # per multiprocessor
BOXED_BYTES = 74 * 1024  # for the box, which holds that tile's taps at a turn of about 30 degrees


class Direct(NamedTuple):
    """sample_forward.cu reads x where it is."""

    work: Work
    block: Block = Block()
    rounds: int = 1  # of `unroll` packs per thread; then another block takes over


class Staged(NamedTuple):
    """sample_staged.cu copies a box of x to shared memory."""

    work: Work
    rounds: int


class Boxed(NamedTuple):
    """sample_boxed.cu copies a box of a volume to shared memory."""

    work: Work
    block: Block
    shared: int  # bytes


class Transposed(NamedTuple):
    """sample_transposed.cu reads channels-last pixels and writes planes."""

    work: Work  # whose `unroll` is the points per lane
    lanes: int


def forward(problem: Sampling, device: Device) -> Direct | Staged | Boxed | Transposed:
    if has_channels_innermost(problem.x.layout):
        pack = channel_pack([problem.x.layout])
        if pack > 1 or (problem.channels > FEW_CHANNELS and not _magnifies_to_planes(problem)):
            return _over_lanes(problem, pack)
    if _can_box(problem, device) and _boxing_pays(problem):
        work = Work(points=BOXED_TILE[0], min_blocks=BOXED_BLOCKS)
        return Boxed(work, Block(width=BOXED_TILE[-1]), BOXED_BYTES)
    if _can_stage(problem, device) and _staging_pays(problem):
        unroll = channel_unroll(problem, limit=4)  # for blocks that read directly
        work = Work(points=4, unroll=unroll, min_blocks=STAGED_BLOCKS, reads_ahead=True)
        return Staged(work, rounds=ceil_div(even_share(problem.channels, MAX_STAGED_CHUNK), unroll))
    unroll = channel_unroll(problem)
    direct = (_all_channels if unroll == problem.channels else _some_channels)(problem, unroll)
    if _walks_planes(problem, device):
        direct = direct._replace(rounds=problem.channels // direct.work.unroll)
    elif _leaves_gpu_idle(problem, direct, device):
        direct = direct._replace(rounds=1)
    return direct._replace(work=direct.work._replace(reads_ahead=_reads_ahead(problem, device)))


def _magnifies_to_planes(problem: Sampling) -> bool:
    """Neighbouring points then share their taps, so lanes that read no packs gain nothing."""
    x, y = problem.x.layout, problem.y.layout
    is_image = problem.taps <= 4 and not is_list(problem)
    return is_image and y.size >= 2 * x.size and not has_channels_innermost(y)


def _can_stage(problem: Sampling, device: Device) -> bool:
    x = problem.x.layout
    return (
        device.capability >= AMPERE
        and device.shared_per_multiprocessor >= STAGED_BLOCKS * STAGED_BYTES
        and (x.dtype.itemsize, problem.rank, problem.mode) == (2, 2, "linear")
        and "wrap" not in problem.padding
        and fits_register_cap(problem)
        and x.steps[-1] == 1
        and x.shape[-1] * x.dtype.itemsize % MAX_ALIGNMENT == 0
        and x.is_aligned_to(MAX_ALIGNMENT, except_axis=x.ndim - 1)
    )


def _staging_pays(problem: Sampling) -> bool:
    """16-bit planes are bound by their taps' loads, not by memory, so a large warp stages them."""
    is_large = problem.y.layout.size >= MIN_STAGED_VALUES
    return problem.channels >= MIN_STAGED_CHANNELS and is_large and _fills(problem, (WARP, WARP))


def _can_box(problem: Sampling, device: Device) -> bool:
    return (
        problem.rank == 3
        and problem.has_wide_filter
        and problem.x.layout.type_name == "float32"
        and device.shared_per_multiprocessor > BOXED_BLOCKS * BOXED_BYTES
        and sampler_index(problem) == "int32"
    )


def _boxing_pays(problem: Sampling) -> bool:
    return problem.y.layout.size >= MIN_BOXED_VALUES and _fills(problem, BOXED_TILE)


def _fills(problem: Sampling, tile: Shape) -> bool:
    """Whether the points fill such tiles, and are so many that a tile's taps probably lie close."""
    sizes = zip(problem.points, problem.pixels, strict=True)
    return fills_tiles(problem, tile, MIN_STAGED_SHARE) and all(
        points >= MIN_STAGED_SHARE * pixels for points, pixels in sizes
    )


def _walks_planes(problem: Sampling, device: Device) -> bool:
    """Whether all of an image's points should take its planes in step, to find them in cache."""
    fills_gpu = problem.batch * prod(problem.points) * MAX_IDLE_FACTOR >= device.busy_threads
    overflows = problem.channels * prod(problem.pixels) > device.cached_values
    return is_list(problem) and fills_gpu and overflows


def _leaves_gpu_idle(problem: Sampling, direct: Direct, device: Device) -> bool:
    """Then a thread's rounds only wait for each other, and are better done by other threads."""
    chunks = ceil_div(problem.channels, direct.rounds * direct.work.unroll)
    threads = problem.batch * prod(problem.points) * chunks // direct.work.points
    return threads * direct.rounds <= device.busy_threads


def _reads_ahead(problem: Sampling, device: Device) -> bool:
    """Not where few of the pixels are read, nor for wide filters, which measure slower with it."""
    mostly_read = max(SPARSE_PIXELS * problem.y.layout.size, device.cached_values)
    return problem.x.layout.size <= mostly_read and not problem.has_wide_filter


def _some_channels(problem: Sampling, unroll: int) -> Direct:
    """Planes, where a thread cannot have all of a point's channels in flight."""
    taps, is_tight = problem.taps, fits_tight_register_cap(problem)
    if taps == 8 and unroll % 2 == 0 and is_tight:  # two slices of y share a slice of x
        return Direct(Work(points=2, unroll=2, min_blocks=5), rounds=4)
    points = 2 if 2 * unroll * taps <= LOADS_IN_FLIGHT else 1
    would_spill = is_tight and unroll == 1 and taps == 4 and problem.x.layout.dtype.itemsize == 4
    # Left to itself, the compiler gives this one too many registers [features, cubic].
    is_cubic_image = is_tight and taps == 16 and problem.x.layout.dtype.itemsize == 4
    min_blocks = 6 if would_spill else 4 if is_cubic_image else 0
    work = Work(points=points, unroll=unroll, min_blocks=min_blocks)
    # In 2-D, blocks of one round do best. Where finding the taps costs more, it is shared.
    return Direct(work, rounds=1 if taps <= 4 and unroll >= FEW_CHANNELS else 8)


def _all_channels(problem: Sampling, channels: int) -> Direct:
    x, taps = problem.x.layout, problem.taps
    is_interleaved = has_channels_innermost(x)
    is_interleaved_image = is_interleaved and taps <= 4 and not problem.is_matrix
    if problem.is_matrix and taps > 16 and fits_register_cap(problem):
        return Direct(Work(points=2), Block(width=WARP // 2))  # a compact tile shares its taps
    if problem.is_perspective and taps <= 4 and channels <= 3 and has_narrow_positions(problem):
        return Direct(Work(points=8, unroll=channels, min_blocks=4), Block(threads=SMALL_BLOCK))
    if taps > 8 or channels > FEW_CHANNELS or is_interleaved_image:
        return Direct(Work(unroll=channels))
    if channels > 3 or not fits_register_cap(problem):
        is_double = x.dtype.itemsize == 8  # which spills unless it may take all the registers
        return Direct(Work(points=2, unroll=channels, min_blocks=1 if is_double else 0))
    if problem.is_matrix:  # nothing to wait for but the pixels, and a matrix to load per thread
        points = 8 if channels == 1 else 4 if taps <= 4 else 2
        block = Block(width=WARP if problem.rank == 2 else WARP // 2, threads=SMALL_BLOCK)
        return Direct(Work(points=points, unroll=channels, min_blocks=4), block)
    min_blocks = 4
    if fits_tight_register_cap(problem) and not is_interleaved:
        min_blocks = 6 if taps <= 4 else 5
    work = Work(points=2, unroll=channels, min_blocks=min_blocks)
    return Direct(work, Block(threads=SMALL_BLOCK))


def _over_lanes(problem: Sampling, pack: int) -> Direct | Transposed:
    """Channels-last, where several threads share a point."""
    packs, has_few_taps = problem.channels // pack, problem.taps <= 4
    lanes = lanes_for(packs, LINE_LANES)
    has_runs = (pack > 1 and lanes > 1) or (has_few_taps and packs > LINE_LANES)
    if has_runs and not has_channels_innermost(problem.y.layout):
        if has_few_taps and fits_register_cap(problem):
            return Transposed(Work(unroll=2, pack=pack, min_blocks=4), lanes=lanes)
        return Transposed(Work(pack=pack), lanes=lanes)
    lanes_are_full = packs % lanes == 0 and lanes >= min(packs, 4)
    return Direct(
        Work(points=2 if has_few_taps else 1, pack=pack),
        Block(lanes=lanes, width=max(WARP // lanes, 8), threads=SMALL_BLOCK),
        rounds=1 if has_few_taps and lanes_are_full else 4,
    )
