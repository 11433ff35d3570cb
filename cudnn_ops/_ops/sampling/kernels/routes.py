"""Chooses how the sampler's dx is summed, and the schedule of each route's kernels."""

from dataclasses import replace
from enum import Enum, auto
from math import prod

import numpy as np

from ...._core.layout import MAX_ALIGNMENT, has_channels_innermost
from ...._planning.launches import BUSY_THREADS, WARP, ceil_div, even_share, next_power_of_two
from ..problem import Sampling
from .sampler import sampler_index
from .schedules import (
    FEW_CHANNELS,
    LINE_LANES,
    MAX_ATOMIC_PACK,
    MAX_PACK,
    Schedule,
    channel_pack,
    channel_unroll,
    is_lightest,
    lanes_for,
    repacks,
    taps,
)

MAX_POINTS_IN_TURNS = 512  # per image
MIN_WINDOWED_POINTS = 2**17
MAX_WINDOWED_AXIS = 2**24
MIN_BRICK_OCCUPANCY = 0.5
MIN_GATHERED_VALUES = 2**23  # fewer do not repay the sort's launches
KIB = 1024


class Route(Enum):
    ATOMICS = auto()  # sample_backward.cu
    WINDOW = auto()  # sample_windowed.cu
    GATHER = auto()  # gather_points.cu
    TURNS = auto()  # splat_in_turns.cu


def route(problem: Sampling) -> Route:
    """Each atomic on dx is a visit to the L2 cache, so a large call avoids them where it can."""
    if not problem.dx:
        return Route.ATOMICS
    dx, dy, points = problem.dx.layout, problem.y.layout, prod(problem.points)
    if problem.deterministic:
        # A sort takes time for every pixel, which a few points per image do not repay.
        few = points <= MAX_POINTS_IN_TURNS and dx.shape[0] == problem.batch
        return Route.TURNS if few else Route.GATHER
    if problem.channels <= FEW_CHANNELS:
        # A window holds few channels. With one tap there is nothing to merge.
        fits = dx.dtype.itemsize <= 4 and max(problem.pixels) < MAX_WINDOWED_AXIS
        pays = problem.batch * points >= MIN_WINDOWED_POINTS and 1 < taps(problem) <= 16
        return Route.WINDOW if fits and pays and _is_warp(problem) else Route.ATOMICS
    # Many channels share one sort. Its gather needs whole cache lines of dy, in the pixels' order.
    coalesces = has_channels_innermost(dy) or (_is_warp(problem) and dy.size < 2 * dx.size)
    pays = dy.size >= max(MIN_GATHERED_VALUES, dx.size // 4)
    return Route.GATHER if coalesces and pays and _sort_fits(problem) else Route.ATOMICS


def _is_warp(problem: Sampling) -> bool:
    """Whether the points are laid out like an image, and so probably land near their neighbours."""
    brick = window(problem).brick(problem.rank)
    bricks = prod(map(ceil_div, problem.points, brick))
    return prod(problem.points) >= MIN_BRICK_OCCUPANCY * bricks * prod(brick)


def entry_bytes(problem: Sampling, moving: bool = False) -> int:
    """The size of an Entry."""
    positions = (1 + moving) * problem.rank * problem.position_type.itemsize
    used = positions + np.dtype(sampler_index(problem)).itemsize
    return ceil_div(used, MAX_ALIGNMENT) * MAX_ALIGNMENT


def _sort_fits(problem: Sampling) -> bool:
    """A call may take a float32 dx's and an input's worth of memory."""
    x, y = problem.x.layout, problem.y.layout
    index = np.dtype(sampler_index(problem)).itemsize
    needed = ((entry_bytes(problem) + 2 * index) * y.size + index * x.size) // problem.channels
    return needed <= 4 * x.size + (0 if repacks(replace(problem, dx=None)) else x.nbytes)


def backward(problem: Sampling) -> Schedule:
    """For sample_backward, which without dx serves the other routes too."""
    images = [problem.dx.layout] if problem.dx else []
    if problem.dsource and problem.mode != "nearest":
        images.append(problem.x.layout)
    pack = lanes = 1
    if images and has_channels_innermost(images[0]):
        pack = channel_pack(images, MAX_ATOMIC_PACK if problem.dx else MAX_PACK)
        packs = problem.channels // pack
        lanes = lanes_for(packs, WARP if problem.dx else 4)
        if problem.dx and packs <= FEW_CHANNELS:  # all at once, so that their atomics share sectors
            lanes = next_power_of_two(packs)
    spread = bool(problem.dx) and lanes > 1 and taps(problem) <= 4
    # With few points, the channels have to keep the GPU busy.
    sites = problem.batch * prod(problem.points)
    while sites * lanes < BUSY_THREADS and lanes < min(problem.channels // pack // 2, WARP):
        lanes *= 2
    points = 2 if spread or (problem.is_matrix and taps(problem) <= 8) else 1
    blocks = {16: 2, 64: 1}.get(taps(problem), 0)  # cubic taps spill unless given registers
    unrolls = not problem.dx and pack == 1 and lanes == 1
    unroll = channel_unroll(problem) if unrolls else 1
    return Schedule(points, unroll, pack, lanes, width=max(WARP // lanes, 4), blocks=blocks)


def window(problem: Sampling) -> Schedule:
    """A window has about 3 cells for each of a brick's points, or 4 to 5 in 3-D."""
    full = problem.channels == FEW_CHANNELS
    capped = is_lightest(problem) and problem.mode == "linear" and not full
    if problem.rank == 2:
        blocks = 0 if not capped else 5 if problem.is_matrix else 6
        return Schedule(2, 1, shared=(32 if full else 26) * KIB, blocks=blocks)
    blocks = 4 if capped and not problem.is_matrix else 0
    return Schedule(2, 1, width=16, height=8, shared=(52 if full else 44) * KIB, blocks=blocks)


def gather(problem: Sampling) -> Schedule:
    dy = problem.y.layout
    if has_channels_innermost(dy) and problem.channels > FEW_CHANNELS:
        pack = channel_pack([dy])
        packs = problem.channels // pack
        lanes = lanes_for(ceil_div(packs, 2), LINE_LANES)
        unroll = min(ceil_div(packs, lanes), 2 * MAX_PACK // pack)
        return Schedule(1, unroll, pack, lanes, width=max(WARP // lanes, 8), threads=128)
    # Many points per pixel are probably scattered, and then few planes of dy must fit the cache.
    most = 4 if dy.size >= 2 * problem.x.layout.size else 16 if taps(problem) <= 4 else 32
    return Schedule(1, even_share(problem.channels, most))
