"""Lays blocks over the output points. The host side of tiling.cuh."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

from .._core.layout import Layout, Shape
from .._core.program import Buffer, Dim3, Kernel, Launch
from .launches import MAX_THREADS, WARP, ceil_div, divisor, launch, next_power_of_two

MAX_BLOCK_DEPTH = 64  # CUDA's limit on blockDim.z
MIN_BOX_OCCUPANCY = 0.7  # of live points; below it, consecutive runs are faster [tri-plane]


@dataclass(frozen=True)
class Tiling:
    batch: int
    extent: Shape
    block: Dim3
    tiles: Shape  # per axis; empty when the tiling is flat
    chunks: int
    blocks: int

    def params(self) -> tuple[Any, ...]:
        tiles = self.tiles or (1,) * len(self.extent)
        divisors = map(divisor, (self.chunks, *tiles, *self.extent))
        return (divisors, self.blocks, self.batch * prod(self.extent), not self.tiles)

    def launch(self, kernel: Kernel, buffers: Iterable[Buffer | None], *params: Any) -> Launch:
        """Of a kernel whose parameters start with its Tiling."""
        return launch(kernel, self.blocks, self.block, buffers, self.params(), params)


def tile(
    batch: int,
    extent: Shape,
    *,
    points: int = 1,
    lanes: int = 1,
    width: int = WARP,
    threads: int = MAX_THREADS,
    chunks: int = 1,
    may_be_flat: bool = False,
    min_occupancy: float = MIN_BOX_OCCUPANCY,
) -> Tiling:
    """Blocks of whole warps, `width` points wide where the extent allows. All are powers of 2."""
    needed = [ceil_div(extent[0], points), *extent[1:]]  # threads along each axis
    outputs = threads // lanes
    width = min(width, outputs, next_power_of_two(needed[-1]))
    height = min(outputs // width, next_power_of_two(needed[-2]), MAX_BLOCK_DEPTH)
    width = min(outputs // height, next_power_of_two(needed[-1]))
    width = max(width, ceil_div(WARP, lanes * height))
    tiles = (*needed[:-2], ceil_div(needed[-2], height), ceil_div(needed[-1], width))

    occupancy = prod(extent) / (prod(tiles) * width * height * points)
    if may_be_flat and (occupancy < min_occupancy or width * height < outputs):
        blocks = ceil_div(batch * prod(extent), outputs * points) * chunks
        return Tiling(batch, extent, (lanes, outputs, 1), (), chunks, blocks)
    blocks = batch * prod(tiles) * chunks
    return Tiling(batch, extent, (lanes, width, height), tiles, chunks, blocks)


def grid_strides(grid: Layout) -> Shape:
    """The params of Strides for (N, *points, d). Those of an image are simply its steps."""
    steps = grid.steps
    return (steps[0], steps[-1], *steps[1:-1])
