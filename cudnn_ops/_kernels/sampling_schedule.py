"""Chooses how the sampler's threads share the work.

Template arguments follow from types, options, layout and channel count, so that a new image size
compiles nothing. The one exception is `repacks`, which only large calls reach.
"""

from dataclasses import dataclass
from enum import Enum, auto
from math import prod

from .._layout import MAX_ALIGNMENT, Layout, Shape, has_channels_innermost
from .._problems.sampling import Sampling
from .launches import BUSY_THREADS, MAX_THREADS, WARP, ceil_div, index_type, next_power_of_two

FEW_CHANNELS = 4  # one thread takes them all
MAX_PACK = 8
MAX_ATOMIC_PACK = 4  # float32 values in the widest atomic
MAX_FORWARD_LANES = 8  # 128 bytes of 16-byte packs: one cache line per tap
LOADS_IN_FLIGHT = 32  # per thread; more cost more in occupancy than they gain
MIN_REPACKED_CHANNELS = 8
MIN_REPACKED_VALUES = 2**22
MIN_TRANSPOSED_PACKS = 2
MAX_POINTS_IN_TURNS = 512  # per image
MIN_WINDOWED_POINTS = 2**17
MAX_WINDOWED_AXIS = 2**24
MIN_BRICK_OCCUPANCY = 0.5
MIN_GATHERED_VALUES = 2**23  # fewer do not repay the sort's launches
SORT_BYTES = 24  # per point


class Route(Enum):
    """How dx is summed."""

    ATOMICS = auto()  # sample_backward.cu
    WINDOW = auto()  # sample_windowed.cu
    GATHER = auto()  # gather_points.cu
    TURNS = auto()  # splat_in_turns.cu


@dataclass(frozen=True)
class Schedule:
    points: int  # per thread
    unroll: int  # packs of channels in flight per point
    pack: int = 1  # channels per access
    lanes: int = 1  # threads per point
    width: int = WARP  # of a block's tile, in points
    threads: int = MAX_THREADS
    rounds: int = 1  # of `unroll` packs per thread, forward; then another block takes over
    blocks: int = 0  # Work::BLOCKS
    transposes: bool = False  # forward, through shared memory; `unroll` then counts points
    height: int = 1  # of a brick in 3-D
    shared: int = 0  # bytes of a brick's window

    @property
    def round(self) -> int:
        """The channels that a point's threads take at a time."""
        return self.unroll * self.lanes * self.pack

    def brick(self, rank: int) -> Shape:
        first = MAX_THREADS // (self.width * self.height) * self.points
        return (first, self.width) if rank == 2 else (first, self.height, self.width)


def route(problem: Sampling) -> Route:
    """Atomics on dx cost a visit to the L2 cache for each tap, so the others avoid them."""
    if not problem.dx:
        return Route.ATOMICS
    dx, dy, points = problem.dx.layout, problem.y.layout, prod(problem.points)
    if problem.deterministic:
        # A sort costs time for every pixel, which a few points per image do not repay.
        few = points <= MAX_POINTS_IN_TURNS and dx.shape[0] == problem.batch
        return Route.TURNS if few else Route.GATHER
    sites = problem.batch * points
    # Points that are laid out like an image probably land near their neighbours.
    bricks = map(ceil_div, problem.points, brick := window(problem).brick(problem.rank))
    is_warp = points >= MIN_BRICK_OCCUPANCY * prod(bricks) * prod(brick)
    if problem.channels <= FEW_CHANNELS:
        fits = dx.dtype.itemsize <= 4 and max(problem.pixels) < MAX_WINDOWED_AXIS
        pays = is_warp and sites >= MIN_WINDOWED_POINTS and 1 < taps(problem) <= 16
        return Route.WINDOW if fits and pays else Route.ATOMICS
    # A gather reads dy in the order of the pixels, so it needs whole cache lines there.
    coalesces = has_channels_innermost(dy) or (is_warp and dy.size < 2 * dx.size)
    fits = SORT_BYTES * sites + 8 * dx.size // problem.channels <= 4 * dx.size + dx.nbytes
    pays = dy.size >= max(MIN_GATHERED_VALUES, dx.size // 4)
    return Route.GATHER if coalesces and fits and pays else Route.ATOMICS


def repacks(problem: Sampling) -> bool:
    """Whether to work on a channels-last copy of a channels-first image.

    Forward, the copy pays where each pixel is read several times, or where the result is
    channels-last anyway. Backward it pays sooner, by way of vector atomics.
    """
    x, y = problem.x.layout, problem.y.layout
    if (
        has_channels_innermost(x)
        or problem.channels < MIN_REPACKED_CHANNELS
        or y.size < MIN_REPACKED_VALUES
    ):
        return False
    vector_atomics = (
        problem.dx and problem.channels % MAX_ATOMIC_PACK == 0 and x.dtype.itemsize <= 4
    )
    return y.size >= x.size * (1 if vector_atomics or has_channels_innermost(y) else 2)


def holds_packs(image: Layout, pack: int) -> bool:
    if pack == 1:
        return True
    aligned = image.is_aligned_to(pack * image.dtype.itemsize, except_axis=1)
    return image.steps[1] == 1 and image.shape[1] % pack == 0 and aligned


def forward(problem: Sampling) -> Schedule:
    x, count = problem.x.layout, taps(problem)
    if has_channels_innermost(x):
        pack = _widest_pack([x], MAX_PACK)
        if pack > 1 or problem.channels > FEW_CHANNELS:
            return _forward_over_lanes(problem, pack)
    unroll = _unroll(problem, problem.channels)
    if unroll < problem.channels:
        # In 2-D, blocks of one round do best. Where finding the taps costs more, it is shared.
        rounds = 1 if count <= 4 and unroll >= FEW_CHANNELS else 8
        return Schedule(2 if 2 * unroll * count <= LOADS_IN_FLIGHT else 1, unroll, rounds=rounds)
    if count > 8 or unroll > FEW_CHANNELS or (has_channels_innermost(x) and not problem.is_matrix):
        return Schedule(1, unroll)
    if not _is_lean(problem):
        return Schedule(2, unroll, blocks=1 if x.dtype.itemsize == 8 else 0)  # or doubles spill
    if problem.is_matrix:  # nothing to wait for but the pixels, and a matrix to load per thread
        points = 8 if unroll == 1 else 4 if count <= 4 else 2
        return Schedule(
            points, unroll, width=WARP if problem.rank == 2 else 16, threads=128, blocks=4
        )
    return Schedule(2, unroll, threads=128, blocks=0 if count <= 4 else 4)


def _forward_over_lanes(problem: Sampling, pack: int) -> Schedule:
    packs, light = problem.channels // pack, taps(problem) <= 4
    if pack > 1 and packs >= MIN_TRANSPOSED_PACKS and not has_channels_innermost(problem.y.layout):
        lanes = _lanes(packs, MAX_FORWARD_LANES)
        unroll = min(2 if light else 1, lanes)
        return Schedule(1, unroll, pack, lanes, threads=128, transposes=True)
    lanes, unroll, points = _lanes(packs, MAX_FORWARD_LANES), 1, 2 if light else 1
    rounds = 1 if light and packs % lanes == 0 and lanes >= min(packs, 4) else 4
    return Schedule(
        points, unroll, pack, lanes, width=max(WARP // lanes, 8), threads=128, rounds=rounds
    )


def backward(problem: Sampling) -> Schedule:
    images = [problem.dx.layout] if problem.dx else []
    if problem.dsource and problem.mode != "nearest":
        images.append(problem.x.layout)
    pack = lanes = 1
    # Packs and lanes set the order of the sum over channels, which must not follow the layout.
    if images and has_channels_innermost(images[0]) and not problem.deterministic:
        pack = _widest_pack(images, MAX_ATOMIC_PACK)
        packs = problem.channels // pack  # all at once if few, so that their atomics share sectors
        lanes = next_power_of_two(packs) if packs <= FEW_CHANNELS else _lanes(packs, WARP)
    # With few points, the channels have to keep the GPU busy.
    sites = problem.batch * prod(problem.points)
    while sites * lanes < BUSY_THREADS and lanes < min(problem.channels // pack // 2, WARP):
        lanes *= 2
    points = 2 if problem.is_matrix and taps(problem) <= 8 else 1
    blocks = 1 if taps(problem) > 16 else 0  # 64 taps spill unless they get every register
    unroll = 1
    if not problem.dx and pack == 1 and problem.channels % lanes == 0:
        unroll = _unroll(problem, problem.channels // lanes)
    return Schedule(points, unroll, pack, lanes, width=max(WARP // lanes, 4), blocks=blocks)


def window(problem: Sampling) -> Schedule:
    if problem.rank == 2:
        cell_bytes = 4 * (problem.channels + 1)
        return Schedule(4, 1, shared=2304 * cell_bytes + 8192)
    return Schedule(4, 1, width=16, height=8, shared=63 * 1024)


def sort(problem: Sampling) -> Schedule:
    return Schedule(2, 1)


def gather(problem: Sampling) -> Schedule:
    dy = problem.y.layout
    if has_channels_innermost(dy) and problem.channels > FEW_CHANNELS:
        pack = _widest_pack([dy], MAX_PACK)
        packs = problem.channels // pack
        lanes = _lanes(ceil_div(packs, 2), MAX_FORWARD_LANES)
        unroll = min(ceil_div(packs, lanes), 16 // pack)
        return Schedule(1, unroll, pack, lanes, width=max(WARP // lanes, 8), threads=128)
    most = 16 if dy.size < 2 * problem.x.layout.size else 8
    unroll = ceil_div(problem.channels, ceil_div(problem.channels, most))
    return Schedule(1, unroll, threads=128)


def _unroll(problem: Sampling, channels: int) -> int:
    most = min(max(LOADS_IN_FLIGHT // taps(problem), 1), MAX_PACK)
    return max(u for u in range(1, most + 1) if channels % u == 0)


def taps(problem: Sampling) -> int:
    return int({"nearest": 1, "linear": 2, "cubic": 4}[problem.mode] ** problem.rank)


def _is_lean(problem: Sampling) -> bool:
    """Whether a kernel with many points per thread fits 64 registers."""
    arrays = [problem.source.layout, problem.y.layout]
    return (
        problem.position_type.itemsize == 4
        and index_type(arrays, [problem.x.layout]) == "int32"
        and problem.channels <= 3
        and not problem.is_perspective
    )


def _widest_pack(images: list[Layout], limit: int) -> int:
    pack = min(limit, *(MAX_ALIGNMENT // image.dtype.itemsize for image in images))
    while not all(holds_packs(image, pack) for image in images):
        pack //= 2
    return pack


def _lanes(packs: int, limit: int) -> int:
    """Threads to spread a pixel's packs over: a power of two that leaves few idle."""
    even = packs & -packs
    return min(even if packs <= FEW_CHANNELS or even >= 4 else next_power_of_two(packs), limit)
