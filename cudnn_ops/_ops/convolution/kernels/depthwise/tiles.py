"""Chooses the tile of a block of the tiled depthwise kernels."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from ....._core.device import Device
from ....._planning.launches import MAX_THREADS, WARP, ceil_div, even_share, round_up, sum_type
from .patches import Patch

RESIDENT_THREADS = 2 * MAX_THREADS  # TILED_BLOCKS in depthwise_tiled.cu
# Small blocks wait less at their barriers. A kernel of many groups needs a large one for its halo.
SMALL_BLOCK, MAX_SMALL_GROUPS = 128, 8
DRIVERS_SHARED_BYTES = 1024  # per block
MIN_ASYNC_BYTES = 4  # of a pack
MIN_WAVES = 2  # of blocks, below which a smaller tile is better
# In multiply-adds: what a thread spends beside those, and what moving one chunk costs.
THREAD_COST, CHUNK_COST = 200, 60
ROW_COST = 2  # chunks that the ends of a row waste


class Box(NamedTuple):
    """Its extent, and its pitches in shared memory, in elements."""

    channels: int
    layers: int
    rows: int
    columns: int
    channel_pitch: int
    layer_pitch: int
    row_pitch: int
    size: int

    @classmethod
    def of(cls, patch: Patch, channels: int, layers: int, rows: int, columns: int) -> "Box":
        """Planar pitches are odd numbers of chunks, which spreads a warp's reads over the banks."""
        if patch.interleaved:
            row = columns * WARP
            return cls(channels, layers, rows, columns, 1, rows * row, row, layers * rows * row)
        chunk = patch.chunk
        row = (ceil_div(columns, chunk) | 1) * chunk
        layer = (rows | 1) * row
        plane = (layers * layer // chunk | 1) * chunk
        return cls(channels, layers, rows, columns, plane, layer, row, channels * plane)


class Tile(NamedTuple):
    patches: tuple[int, int, int]  # on each axis
    source: Box
    target: Box
    slots: int  # threads for one channel and one group of taps; in a convolution, for all groups
    threads: int
    shared: int  # bytes
    cost: int  # of all tiles


def choose(patch: Patch, device: Device) -> Tile | None:
    """The cheapest. None if not even one patch fits in a block."""
    return min(_Search(patch, device).candidates(), key=lambda tile: tile.cost, default=None)


def fits(patch: Patch, device: Device) -> bool:
    return any(_Search(patch, device).candidates())


def _shares(count: int, most: int) -> list[int]:
    """The sizes of even shares of `count`, limited by `most` and by each power of two up to it."""
    limits = most, *[1 << power for power in range(most.bit_length())]
    return sorted({even_share(count, limit) for limit in limits})


class _Search:
    def __init__(self, patch: Patch, device: Device) -> None:
        self.patch, groups = patch, prod(patch.groups)
        self.counts, self.window, self.step = patch.counts, patch.window, patch.source_step
        self.groups = groups if patch.correlates else 1  # that have threads of their own
        self.patch_cost = patch.products * groups // self.groups + THREAD_COST
        self.channels, self.itemsize = patch.target.shape[1], patch.target.dtype.itemsize

        depth, height, _ = patch.axes
        work = prod((*patch.target.shape[:2], *self.counts, depth.phases, height.phases))
        spread = work // (MIN_WAVES * device.multiprocessors)
        is_small = groups <= MAX_SMALL_GROUPS and self.groups * patch.lanes <= WARP
        self.most_threads = SMALL_BLOCK if is_small else MAX_THREADS
        self.most_patches = max(min(spread, self.most_threads), WARP) // patch.lanes  # of a tile
        share = device.shared_per_multiprocessor * self.most_threads // RESIDENT_THREADS
        self.most_shared = min(share - DRIVERS_SHARED_BYTES, device.shared_per_block)

    def candidates(self) -> Iterator[Tile]:
        """For each shape of a layer, as many layers and then planes as fit."""
        if self.groups * self.patch.lanes > self.most_threads:
            return
        for strips in _shares(self.counts[2], self._most_strips()):
            for runs in _shares(self.counts[1], self.most_patches // strips):
                if tile := self._deepest(runs, strips):
                    yield tile

    def _most_strips(self) -> int:
        """Narrow loads are awaited one chunk after another, so threads are kept for the halo's."""
        patch = self.patch
        if patch.interleaved or patch.packs[0] * self.itemsize >= MIN_ASYNC_BYTES:
            return self.most_patches
        halo = ceil_div(self.window[2] - self.step, patch.chunk)
        return max(self.most_patches - max(halo, 0), self.most_patches // 2)

    def _deepest(self, runs: int, strips: int) -> Tile | None:
        room = self.most_patches // (runs * strips)
        layers = even_share(self.counts[0], room)
        planes = 1
        if not self.patch.interleaved:
            most = min(room // layers, self.most_threads // self.groups)
            planes = even_share(self.channels, most)
        while (tile := self._tile(planes, layers, runs, strips)).shared > self.most_shared:
            if planes == layers == 1:
                return None
            planes, layers = (planes // 2, layers) if planes > 1 else (1, layers // 2)
        return tile

    def _tile(self, planes: int, layers: int, runs: int, strips: int) -> Tile:
        patch, channels, window = self.patch, planes * self.patch.lanes, self.window
        rows, columns = (runs - 1) * patch.rows + window[1], (strips - 1) * self.step + window[2]
        source = Box.of(patch, channels, layers - 1 + window[0], rows, columns)
        target = Box.of(patch, channels, layers, runs * patch.rows, strips * patch.size)
        patches = layers * runs * strips
        slots = even_share(patches, self.most_threads // (channels * self.groups))
        threads = round_up(channels * self.groups * slots, WARP)
        shared = max(source.size, target.size) * self.itemsize
        if patch.correlates:
            sums = (threads + 1) * patch.height_taps * patch.width_taps
            boxes = (source.size + target.size) * self.itemsize
            shared = max(boxes, sums * sum_type(patch.target.dtype).itemsize)

        chunks = sum(self._chunks(box) for box in (source, target))
        cost = threads * ceil_div(patches, slots) * self.patch_cost + chunks * CHUNK_COST
        counts = map(ceil_div, (self.channels, *self.counts), (channels, layers, runs, strips))
        return Tile(
            (layers, runs, strips), source, target, slots, threads, shared, cost * prod(counts)
        )

    def _chunks(self, box: Box) -> int:
        row = box.row_pitch // self.patch.chunk + ROW_COST
        return box.channels // self.patch.lanes * box.layers * box.rows * row
