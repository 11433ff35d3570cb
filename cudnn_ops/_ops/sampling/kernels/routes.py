"""Chooses how the sampler's dx is summed, and the schedule of each route's kernels."""

from dataclasses import replace
from enum import Enum, auto
from math import prod
from typing import NamedTuple

import numpy as np

from ...._core.device import Device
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
    next_power_of_two,
    round_up,
)
from ..problem import Sampling
from .sampler import sampler_index
from .work import (
    FEW_CHANNELS,
    LINE_LANES,
    MAX_ATOMIC_PACK,
    MAX_PACK,
    MIN_REPACKED_CHANNELS,
    SMALL_BLOCK,
    Block,
    Work,
    channel_pack,
    channel_unroll,
    fills_tiles,
    fits_tight_register_cap,
    is_list,
    lanes_for,
    repacks,
)

MAX_SERIAL_POINTS = 512  # per image [RAFT lookup, deterministic]
MIN_WINDOWED_POINTS = 2**17  # [image, scattered]
MAX_WINDOWED_AXIS = 2**24  # a precondition of window.cuh
MIN_TILE_OCCUPANCY = 0.5  # [image warp above; RAFT lookup below]
MIN_GATHERED_VALUES = 2**23  # fewer do not repay the sort's launches [features, scattered]
MIN_TRANSPOSED_VALUES = 2**20  # fewer do not repay a further launch
# Lanes across planes keep a warp's atomics from sharing sectors, so fewer threads do better.
PLANAR_IDLE_FACTOR = 8
KIB = 1024
SLAB_BYTES = 2**27
MIN_SLAB_BYTES = 64  # for each point [tri-plane, deterministic]
MIN_SPARED_VALUES = 3 * 2**22  # of dx and of taps together, from where the sort pays
MAX_SPARSE_SHARE = 1 / 4  # of the values of dx, that taps reach


class Route(Enum):
    ATOMICS = auto()  # sample_backward.cu
    WINDOW = auto()  # sample_windowed.cu
    GATHER = auto()  # gather_points.cu
    SERIAL = auto()  # scatter_serial.cu


class Spread(NamedTuple):
    """For sample_backward.cu and gather_points.cu, whose blocks lie over points or pixels."""

    work: Work
    block: Block


class Window(NamedTuple):
    """For sample_windowed.cu."""

    work: Work
    shared: int  # bytes
    width: int = WARP  # of the block's threads
    height: int = 1  # in 3-D

    def tile(self, rank: int) -> Shape:
        """The points that a block takes."""
        first = MAX_THREADS // (self.width * self.height) * self.work.points
        return (first, self.width) if rank == 2 else (first, self.height, self.width)


def route(problem: Sampling) -> Route:
    """Each atomic on dx is a visit to the L2 cache, so a large call avoids them where it can."""
    if not problem.dx:
        return Route.ATOMICS
    dx, dy, points = problem.dx.layout, problem.y.layout, prod(problem.points)
    if problem.deterministic:
        # A sort takes time for every pixel, which a few points per image do not repay.
        few = points <= MAX_SERIAL_POINTS and dx.shape[0] == problem.batch
        return Route.SERIAL if few else Route.GATHER
    if problem.channels <= FEW_CHANNELS:
        # A window holds few channels. With one tap there is nothing to merge.
        fits = dx.dtype.itemsize <= 4 and max(problem.pixels) < MAX_WINDOWED_AXIS
        pays = problem.batch * points >= MIN_WINDOWED_POINTS and 1 < problem.taps <= 16
        overlaps = points * problem.taps >= prod(problem.pixels)
        return Route.WINDOW if fits and pays and overlaps and _is_warp(problem) else Route.ATOMICS
    # Many channels share one sort. Its gather needs whole cache lines of dy, in the pixels' order.
    coalesces = has_channels_innermost(dy) or (_is_warp(problem) and dy.size < 2 * dx.size)
    pays = dy.size >= max(MIN_GATHERED_VALUES, dx.size // 4)
    # With one tap, an atomic costs less than a store that changes the order of the channels.
    transposes = has_channels_innermost(dx) and not has_channels_innermost(dy)
    pays = pays and not (transposes and problem.taps == 1)
    gathers = (coalesces and pays) or _spares_dx(problem)
    return Route.GATHER if gathers and _sort_fits(problem) else Route.ATOMICS


def _spares_dx(problem: Sampling) -> bool:
    """Whether to gather fewer points than there are pixels, which writes each plane only once."""
    x, y = problem.x.layout, problem.y.layout
    if problem.channels < MIN_REPACKED_CHANNELS or y.size >= x.size or has_channels_innermost(x):
        return False
    taps = problem.taps * y.size
    if taps <= MAX_SPARSE_SHARE * x.size:  # to clear and convert a float32 dx is most of the work
        return x.dtype.itemsize == 2 and x.size >= MIN_GATHERED_VALUES
    return not is_list(problem) and taps + x.size >= MIN_SPARED_VALUES


def _is_warp(problem: Sampling) -> bool:
    """Whether the points are laid out like an image, and so probably land near their neighbours."""
    return fills_tiles(problem, window(problem).tile(problem.rank), MIN_TILE_OCCUPANCY)


def entry_bytes(problem: Sampling, moving: bool = False) -> int:
    """The size of an Entry."""
    positions = (1 + moving) * problem.rank * problem.position_type.itemsize
    used = positions + np.dtype(sampler_index(problem)).itemsize
    return round_up(used, MAX_ALIGNMENT)


def _sort_fits(problem: Sampling) -> bool:
    """A call may take a float32 dx's and an input's worth of memory."""
    x, y = problem.x.layout, problem.y.layout
    index = np.dtype(sampler_index(problem)).itemsize
    needed = ((entry_bytes(problem) + 2 * index) * y.size + index * x.size) // problem.channels
    needed += x.nbytes * gathers_into_planes(problem)
    return needed <= 4 * x.size + (0 if repacks(replace(problem, dx=None)) else x.nbytes)


def backward(problem: Sampling, device: Device) -> Spread:
    """For sample_backward, which without dx serves the other routes too."""
    images = [problem.dx.layout] if problem.dx else []
    if problem.dsource and problem.mode != "nearest":
        images.append(problem.x.layout)
    pack = lanes = 1
    if images and has_channels_innermost(images[0]):
        pack = channel_pack(images, MAX_ATOMIC_PACK if problem.dx else MAX_PACK)
        packs = problem.channels // pack
        for_atomics = WARP if pack > 1 else LINE_LANES
        lanes = lanes_for(packs, for_atomics if problem.dx else 4)
        if problem.dx and packs <= FEW_CHANNELS:  # all at once, so that their atomics share sectors
            lanes = next_power_of_two(packs)
    shares_atomics = bool(problem.dx) and lanes > 1 and problem.taps <= 4
    # With few points, the channels have to keep the GPU busy.
    outputs = problem.batch * prod(problem.points)
    shares_sectors = problem.dx and not has_channels_innermost(images[0]) and not is_list(problem)
    enough = device.busy_threads // (PLANAR_IDLE_FACTOR if shares_sectors else 1)
    while outputs * lanes < enough and lanes < min(problem.channels // pack // 2, WARP):
        lanes *= 2
    points = 2 if shares_atomics or (problem.is_matrix and problem.taps <= 8) else 1
    min_blocks = {16: 2, 64: 1}.get(problem.taps, 0)  # a wide filter needs the registers
    unroll = channel_unroll(problem) if not problem.dx and pack == lanes == 1 else 1
    return Spread(
        Work(points=points, unroll=unroll, pack=pack, min_blocks=min_blocks),
        Block(lanes=lanes, width=max(WARP // lanes, 4)),
    )


def window(problem: Sampling) -> Window:
    """A window has about 3 cells for each of a tile's points, or 4 to 5 in 3-D."""
    is_full = problem.channels == FEW_CHANNELS
    is_capped = fits_tight_register_cap(problem) and problem.mode == "linear" and not is_full
    if problem.rank == 2:
        work = Work(points=2, min_blocks=(5 if problem.is_matrix else 6) if is_capped else 0)
        return Window(work, shared=(32 if is_full else 26) * KIB)
    work = Work(points=2, min_blocks=4 if is_capped and not problem.is_matrix else 0)
    return Window(work, shared=(52 if is_full else 44) * KIB, width=16, height=8)


def gathers_into_planes(problem: Sampling) -> bool:
    """Whether a channels-last dx is gathered in planar scratch, and then copied.

    With a planar dy, each value would otherwise be stored to a sector of its own.
    """
    if not problem.dx or problem.channels < MIN_REPACKED_CHANNELS or slab(problem):
        return False
    dx, dy = problem.dx.layout, problem.y.layout
    is_large = dx.size >= MIN_TRANSPOSED_VALUES
    return is_large and has_channels_innermost(dx) and not has_channels_innermost(dy)


def slab(problem: Sampling) -> Layout | None:
    """Scratch for some of dy's channels at a time, with those innermost, if the gather needs it.

    Scattered points would otherwise read a sector of each plane for every value.
    """
    dy = problem.y.layout
    is_scattered = is_list(problem) or dy.size >= 2 * problem.x.layout.size
    is_planar = problem.channels >= MIN_REPACKED_CHANNELS and not has_channels_innermost(dy)
    if not (problem.deterministic and is_scattered and is_planar):
        return None
    least = MIN_SLAB_BYTES // dy.dtype.itemsize
    most = max(SLAB_BYTES * problem.channels // dy.nbytes // least, 1) * least
    channels = min(round_up(even_share(problem.channels, most), least), problem.channels)
    shape = (problem.batch, channels, *problem.points)
    return Layout.dense(shape, dy.dtype, channels_last_order(dy.ndim))


def gather(problem: Sampling) -> Spread:
    dy = problem.y.layout
    if has_channels_innermost(dy) and problem.channels > FEW_CHANNELS:
        pack = channel_pack([dy])
        packs = problem.channels // pack
        lanes = lanes_for(ceil_div(packs, 2), LINE_LANES)
        return Spread(
            Work(unroll=min(ceil_div(packs, lanes), 2 * MAX_PACK // pack), pack=pack),
            Block(lanes=lanes, width=max(WARP // lanes, 8), threads=SMALL_BLOCK),
        )
    # Many points per pixel are probably scattered, and then few planes of dy must fit the cache.
    is_scattered = dy.size >= 2 * problem.x.layout.size
    most_planes = 4 if is_scattered else 16 if problem.taps <= 4 else 32
    return Spread(Work(unroll=even_share(problem.channels, most_planes)), Block())
