"""Chooses how the sampler's threads share the work.

Template arguments follow from types, options, layout and channel count, so that a new image size
compiles nothing. The one exception is `repacks`, which only large calls reach.
"""

from dataclasses import dataclass
from math import prod

from .._layout import MAX_ALIGNMENT, Layout, has_channels_innermost
from .._problems.sampling import Sampling
from .launches import MAX_THREADS, WARP, next_power_of_two

FEW_CHANNELS = 4  # one thread takes them all
MAX_ATOMIC_PACK = 4  # float32 values in the widest atomic
BUSY_THREADS = 2**17  # enough to fill a large GPU

MIN_REPACKED_CHANNELS = 8
MIN_REPACKED_VALUES = 2**22
MIN_POINTS_PER_PIXEL = 2


@dataclass(frozen=True)
class Schedule:
    points: int  # per thread
    unroll: int  # packs of channels in flight per point
    pack: int = 1  # channels per access
    lanes: int = 1  # threads per point
    width: int = WARP  # of a block's tile, in points
    threads: int = MAX_THREADS
    blocks: int = 1
    rounds: int = 4  # of `unroll` packs per thread, forward; then another block takes over

    @property
    def round(self) -> int:
        """The channels that a point's threads take at a time."""
        return self.unroll * self.lanes * self.pack


def repacks(problem: Sampling) -> bool:
    """Whether to work on a channels-last copy of a channels-first image.

    The copy pays where each pixel is read many times, or where the result is channels-last anyway.
    """
    if (
        has_channels_innermost(problem.x.layout)
        or problem.channels < MIN_REPACKED_CHANNELS
        or problem.y.layout.size < MIN_REPACKED_VALUES
    ):
        return False
    points_per_pixel = problem.y.layout.size / problem.x.layout.size
    return points_per_pixel >= (1 if has_channels_innermost(problem.y.layout) else MIN_POINTS_PER_PIXEL)


def holds_packs(image: Layout, pack: int) -> bool:
    if pack == 1:
        return True
    aligned = image.is_aligned_to(min(pack * image.dtype.itemsize, MAX_ALIGNMENT), except_axis=1)
    return image.steps[1] == 1 and image.shape[1] % pack == 0 and aligned


def _widest_pack(images: list[Layout], limit: int) -> int:
    pack = limit
    while not all(holds_packs(image, pack) for image in images):
        pack //= 2
    return pack


def _lanes(packs: int, limit: int) -> int:
    """Threads to spread a pixel's packs over: a power of two that leaves few idle."""
    even = packs & -packs
    return min(even if packs <= FEW_CHANNELS or even >= 4 else next_power_of_two(packs), limit)


def _taps(problem: Sampling) -> int:
    return int({"nearest": 1, "linear": 2, "cubic": 4}[problem.mode] ** problem.rank)


def forward(problem: Sampling) -> Schedule:
    x, channels = problem.x.layout, problem.channels
    pack = lanes = 1
    if has_channels_innermost(x):
        pack = _widest_pack([x], min(MAX_ALIGNMENT // x.dtype.itemsize, 8))
        lanes = _lanes(channels // pack, 8)
    unroll = next(u for u in ((4, 3, 2, 1) if pack == 1 else (1,)) if u == 1 or channels % (u * pack * lanes) == 0)
    taps = _taps(problem)
    if taps > 8:
        return Schedule(1, 1, pack, lanes, width=WARP // lanes, rounds=8)
    points = 2 if pack > 1 or unroll > 2 else 4
    if taps == 8:
        points //= 2
    return Schedule(points, unroll, pack, lanes, width=WARP // lanes * min(lanes, 2))


def backward(problem: Sampling) -> Schedule:
    images = [problem.dx.layout] if problem.dx else []
    if problem.dsource and problem.mode != "nearest":
        images.append(problem.x.layout)
    pack = lanes = 1
    if images and has_channels_innermost(images[0]):
        pack = _widest_pack(images, min(MAX_ALIGNMENT // problem.x.layout.dtype.itemsize, MAX_ATOMIC_PACK))
        lanes = _lanes(problem.channels // pack, WARP)
    # With few points, the channels have to keep the GPU busy.
    sites = problem.batch * prod(problem.points)
    while sites * lanes < BUSY_THREADS and lanes < min(problem.channels // pack // 2, WARP):
        lanes *= 2
    points = 2 if problem.is_matrix and _taps(problem) <= 8 else 1
    return Schedule(points, 1, pack, lanes, width=max(WARP // lanes, 4))
