"""Chooses how the sampler's threads share the work. sampling_routes does so for the gradients.

Template arguments follow from types, options, layout and channel count, so that a new image size
compiles nothing, unless it crosses one of the few sizes from which another method pays.
"""

from dataclasses import dataclass, replace
from math import prod

from ...._core.layout import (
    MAX_ALIGNMENT,
    Layout,
    Shape,
    channels_last_order,
    has_channels_innermost,
)
from ...._planning.launches import (
    MAX_THREADS,
    WARP,
    ceil_div,
    even_share,
    index_type,
    next_power_of_two,
)
from ...._runtime import stack as _stack
from ..problem import Sampling

FEW_CHANNELS = 4  # one thread takes them all
MAX_PACK = 8
MAX_ATOMIC_PACK = 4  # float32 values in the widest atomic
LINE_LANES = 8  # 128 bytes of 16-byte packs: one cache line per tap
LOADS_IN_FLIGHT = 32  # per thread; more cost more in occupancy than they gain
MIN_REPACKED_CHANNELS = 8
MIN_REPACKED_VALUES = 2**22
CACHED_VALUES = 2**22  # an image that the L2 cache is sure to hold
SPARSE_PIXELS = 4  # per point, above which much of a cache line goes unread
MIN_STAGED_CHANNELS = 8
MAX_STAGED_CHUNK = 20  # channels; longer blocks leave the GPU half idle at the end
MIN_STAGED_VALUES = 2**24
MIN_STAGED_SHARE = 0.8  # of the tiles that is live, and of an axis's pixels that it has points for
STAGING_GPUS = (80, 90, 100)  # the capabilities that have shared memory for four blocks


@dataclass(frozen=True)
class Schedule:
    points: int  # per thread
    unroll: int  # packs of channels in flight per point; points per lane in sample_transposed
    pack: int = 1  # channels per access
    lanes: int = 1  # threads per point
    width: int = WARP  # of a block's tile, in points
    threads: int = MAX_THREADS
    rounds: int = 1  # of `unroll` packs per thread, forward; then another block takes over
    blocks: int = 0  # Work::BLOCKS
    ahead: bool = False  # Work::AHEAD
    transposes: bool = False  # forward, through shared memory
    staged: bool = False  # forward, from a box of x in shared memory
    height: int = 1  # of a brick in 3-D
    shared: int = 0  # bytes of a brick's window

    @property
    def round(self) -> int:
        """The channels that a point's threads take at a time."""
        return self.unroll * self.lanes * self.pack

    def brick(self, rank: int) -> Shape:
        first = MAX_THREADS // (self.width * self.height) * self.points
        return (first, self.width) if rank == 2 else (first, self.height, self.width)


def repacks(problem: Sampling) -> bool:
    """Whether to work on a dense channels-last copy of the image.

    Forward, the copy pays where each pixel is read several times, or where the result is
    channels-last anyway. Backward it pays sooner, by way of vector atomics.
    """
    x, y = problem.x.layout, problem.y.layout
    if has_channels_innermost(x):
        # Packs set the order of the sum over channels, which must not follow x's alignment.
        dense = Layout.dense(x.shape, x.dtype, channels_last_order(x.ndim))
        is_narrower = channel_pack([x]) < channel_pack([dense])
        return problem.backward and problem.deterministic and is_narrower
    if problem.channels < MIN_REPACKED_CHANNELS:
        return False
    if problem.dx and problem.channels % MAX_ATOMIC_PACK == 0 and x.dtype.itemsize <= 4:
        return y.size >= max(x.size, MIN_REPACKED_VALUES // 8)
    reads = 1 if has_channels_innermost(y) and not problem.backward else 2
    return y.size >= max(reads * x.size, MIN_REPACKED_VALUES)


def forward(problem: Sampling) -> Schedule:
    if has_channels_innermost(problem.x.layout):
        pack = channel_pack([problem.x.layout])
        if pack > 1 or problem.channels > FEW_CHANNELS:
            return _over_lanes(problem, pack)
    if _stages(problem):
        unroll = channel_unroll(problem, limit=4)  # for blocks that read directly
        rounds = ceil_div(even_share(problem.channels, MAX_STAGED_CHUNK), unroll)
        return Schedule(4, unroll, rounds=rounds, blocks=4, ahead=True, staged=True)
    return replace(_over_planes(problem), ahead=_reads_ahead(problem))


def _stages(problem: Sampling) -> bool:
    """16-bit planes are bound by their taps' loads, not by memory, so a large warp stages them."""
    x, points = problem.x.layout, problem.points
    pack, tiles = MAX_ALIGNMENT // 2, prod(ceil_div(size, WARP) for size in points)
    applies = (
        (x.dtype.itemsize, problem.rank, problem.mode) == (2, 2, "linear")
        and "wrap" not in problem.padding
        and is_light(problem)
        and (x.steps[-1], x.shape[-1] % pack) == (1, 0)
        and x.is_aligned_to(MAX_ALIGNMENT, except_axis=x.ndim - 1)
    )
    pays = (
        problem.channels >= MIN_STAGED_CHANNELS
        and problem.y.layout.size >= MIN_STAGED_VALUES
        and prod(points) >= MIN_STAGED_SHARE * tiles * WARP**2
        and all(
            n >= MIN_STAGED_SHARE * size for n, size in zip(points, problem.pixels, strict=True)
        )
    )
    return applies and pays and _stack.capability() in STAGING_GPUS


def _reads_ahead(problem: Sampling) -> bool:
    """Not where few of the pixels are read, nor for cubic taps, which measure slower with it."""
    is_sparse = problem.x.layout.size > max(SPARSE_PIXELS * problem.y.layout.size, CACHED_VALUES)
    return not is_sparse and problem.mode != "cubic"


def _over_planes(problem: Sampling) -> Schedule:
    x, count = problem.x.layout, taps(problem)
    unroll = channel_unroll(problem)
    if unroll < problem.channels:
        if count == 8 and unroll % 2 == 0 and is_lightest(problem):  # two slices share a slice of x
            return Schedule(2, 2, rounds=4, blocks=5)
        # In 2-D, blocks of one round do best. Where finding the taps costs more, it is shared.
        rounds = 1 if count <= 4 and unroll >= FEW_CHANNELS else 8
        points = 2 if 2 * unroll * count <= LOADS_IN_FLIGHT else 1
        needs_room = (unroll, count, x.dtype.itemsize) == (1, 4, 4) and is_lightest(
            problem
        )  # or it spills
        return Schedule(points, unroll, rounds=rounds, blocks=6 if needs_room else 0)
    is_interleaved_image = has_channels_innermost(x) and count <= 4 and not problem.is_matrix
    if count > 8 or unroll > FEW_CHANNELS or is_interleaved_image:
        return Schedule(1, unroll)
    if not is_light(problem) or problem.channels > 3:
        return Schedule(2, unroll, blocks=1 if x.dtype.itemsize == 8 else 0)  # or doubles spill
    if problem.is_matrix:  # nothing to wait for but the pixels, and a matrix to load per thread
        points = 8 if unroll == 1 else 4 if count <= 4 else 2
        return Schedule(
            points, unroll, width=WARP if problem.rank == 2 else 16, threads=128, blocks=4
        )
    is_tight = is_lightest(problem) and not has_channels_innermost(x)
    return Schedule(2, unroll, threads=128, blocks=4 if not is_tight else 6 if count <= 4 else 5)


def _over_lanes(problem: Sampling, pack: int) -> Schedule:
    packs, few_taps = problem.channels // pack, taps(problem) <= 4
    lanes = lanes_for(packs, LINE_LANES)
    if pack > 1 and lanes > 1 and not has_channels_innermost(problem.y.layout):
        unroll, blocks = (2, 4) if few_taps and is_light(problem) else (1, 0)
        return Schedule(1, unroll, pack, lanes, WARP, 128, 1, blocks, transposes=True)
    rounds = 1 if few_taps and packs % lanes == 0 and lanes >= min(packs, 4) else 4
    return Schedule(2 if few_taps else 1, 1, pack, lanes, max(WARP // lanes, 8), 128, rounds)


def taps(problem: Sampling) -> int:
    return int({"nearest": 1, "linear": 2, "cubic": 4}[problem.mode] ** problem.rank)


def is_light(problem: Sampling) -> bool:
    """Whether positions and offsets take one register each, so that a cap on registers is safe."""
    arrays = [problem.source.layout, problem.y.layout]
    return (
        problem.position_type.itemsize == 4
        and index_type(arrays, [problem.x.layout]) == "int32"
        and not problem.is_perspective
    )


def is_lightest(problem: Sampling) -> bool:
    """The same, where a point's taps are always neighbours."""
    return is_light(problem) and set(problem.padding) <= {"zeros", "border"}


def channel_unroll(problem: Sampling, limit: int = MAX_PACK) -> int:
    most = min(max(LOADS_IN_FLIGHT // taps(problem), 1), limit)
    return max(u for u in range(1, most + 1) if problem.channels % u == 0)


def holds_packs(image: Layout, pack: int) -> bool:
    if pack == 1:
        return True
    aligned = image.is_aligned_to(pack * image.dtype.itemsize, except_axis=1)
    return image.steps[1] == 1 and image.shape[1] % pack == 0 and aligned


def channel_pack(images: list[Layout], limit: int = MAX_PACK) -> int:
    pack = min(limit, *(MAX_ALIGNMENT // image.dtype.itemsize for image in images))
    while not all(holds_packs(image, pack) for image in images):
        pack //= 2
    return pack


def lanes_for(packs: int, limit: int) -> int:
    """Threads to spread a pixel's packs over: a power of two that leaves few idle."""
    even = packs & -packs
    return min(even if packs <= FEW_CHANNELS or even >= 4 else next_power_of_two(packs), limit)
