"""The terms in which the sampler's schedules are stated, and the tests that they share.

Template arguments follow from types, options, layout and channel count, so that a new image size
compiles nothing, unless it crosses one of the few sizes from which another method pays.
"""

from math import prod
from typing import NamedTuple

from ...._core.layout import (
    MAX_ALIGNMENT,
    Layout,
    Shape,
    channels_last_order,
    has_channels_innermost,
)
from ...._planning.launches import MAX_THREADS, WARP, ceil_div, index_type, next_power_of_two
from ..problem import Sampling

FEW_CHANNELS = 4  # one thread takes them all
MAX_PACK = 8
MAX_ATOMIC_PACK = 4  # float32 values in the widest atomic
LINE_LANES = 8  # 128 bytes of 16-byte packs: one cache line per tap
SECTOR_BYTES = 32  # the least that the GPU reads from memory
LOADS_IN_FLIGHT = 32  # per thread; more cost more in occupancy than they gain
SMALL_BLOCK = 128  # threads
MIN_REPACKED_CHANNELS = 8  # [deformable attention; tri-plane]
MIN_REPACKED_VALUES = 2**22  # [deformable attention]
MAX_LIST_WIDTH = 8  # points [deformable attention]


class Work(NamedTuple):
    """What one thread does. See Work in sampler.cuh."""

    points: int = 1
    unroll: int = 1  # packs of channels in flight per point
    pack: int = 1  # channels per access
    min_blocks: int = 0  # that must fit a multiprocessor, which caps the registers; 0 is no cap
    reads_ahead: bool = False

    def channels(self, lanes: int = 1) -> int:
        """Those that a point's threads take in one round."""
        return self.unroll * self.pack * lanes


class Block(NamedTuple):
    lanes: int = 1  # threads per point
    width: int = WARP  # of its tile, in points
    threads: int = MAX_THREADS


def is_list(problem: Sampling) -> bool:
    """Whether the points come as a list and not as an image, and so are probably scattered."""
    return min(problem.points) <= MAX_LIST_WIDTH and not problem.is_matrix


def fills_tiles(problem: Sampling, tile: Shape, share: float) -> bool:
    """Whether the points take at least that share of the tiles that cover them."""
    tiles = prod(map(ceil_div, problem.points, tile))
    return prod(problem.points) >= share * tiles * prod(tile)


def repacks(problem: Sampling) -> bool:
    """Whether to work on a dense channels-last copy of the image.

    Forward, the copy pays where each pixel is read several times, or where the result is
    channels-last anyway. Backward it pays sooner, by way of vector atomics.
    """
    x, y = problem.x.layout, problem.y.layout
    if has_channels_innermost(x):
        # Packs set the order of the sum over channels, which must not follow x's alignment.
        dense = x.packed(channels_last_order(x.ndim))
        is_narrower = channel_pack([x]) < channel_pack([dense])
        return problem.backward and problem.deterministic and is_narrower
    if problem.channels < MIN_REPACKED_CHANNELS:
        return False
    if problem.dx and problem.channels % MAX_ATOMIC_PACK == 0 and x.dtype.itemsize <= 4:
        # Each tap of a scattered point costs a whole sector, and an atomic.
        reach = problem.taps * SECTOR_BYTES // 4 if is_list(problem) else 1
        # With one tap and no conversion to do anyway, the copy costs about what it can save.
        is_plain = problem.taps == 1 and x.dtype.itemsize == 4 and not is_list(problem)
        return reach * y.size >= x.size and y.size >= MIN_REPACKED_VALUES // (1 if is_plain else 8)
    reads = 1 if has_channels_innermost(y) and not problem.backward else 2
    return y.size >= max(reads * x.size, MIN_REPACKED_VALUES)


def has_narrow_positions(problem: Sampling) -> bool:
    """Whether positions and offsets take one register each."""
    arrays, x = [problem.source.layout, problem.y.layout], problem.x.layout
    return problem.position_type.itemsize == 4 and index_type(arrays, [x]) == "int32"


def fits_register_cap(problem: Sampling) -> bool:
    """Whether positions and offsets are narrow, and there is no perspective division."""
    return not problem.is_perspective and has_narrow_positions(problem)


def fits_tight_register_cap(problem: Sampling) -> bool:
    """Whether it fits the register cap, and a point's taps are always neighbours."""
    return fits_register_cap(problem) and set(problem.padding) <= {"zeros", "border"}


def channel_unroll(problem: Sampling, limit: int = MAX_PACK) -> int:
    most = min(max(LOADS_IN_FLIGHT // problem.taps, 1), limit)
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
