"""Launches the tiled depthwise kernels."""

from math import prod
from operator import mul
from typing import Any

from ....._core.device import AMPERE, Device
from ....._core.layout import Layout, Shape
from ....._core.program import Kernel, Program
from ....._planning.channels import sum_channels
from ....._planning.launches import (
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    sum_type,
    template,
)
from .patches import Patch, Relation
from .tiles import DRIVERS_SHARED_BYTES, MIN_ASYNC_BYTES, RESIDENT_THREADS, Box, Tile
from .volume import Volume

FILE = "convolution/depthwise_tiled.cu"
MAX_WAVES = 8  # of a correlation's blocks
ENDING = 1.5  # what such a block spends on its partial sums, in the times of one patch
# The threads that a multiprocessor's registers hold, for groups of up to that many taps.
LIGHT_GROUPS = {12: 1024, 32: 768}
MAX_SERIAL_PRODUCTS = 4096  # that a thread adds to one weight's sum
ROWS_AHEAD = 4  # BATCH in boxes.cuh


def add(patch: Patch, tile: Tile, program: Program, volume: Volume) -> None:
    task, weight, (depth, height, width) = volume.task, volume.weight, patch.axes
    (batch, channels), passes = patch.target.shape[:2], depth.passes * height.passes
    chunks = ceil_div(channels, tile.target.channels)
    tiles = tuple(map(ceil_div, patch.counts, tile.patches))
    count = batch * prod(tiles) * depth.phases * height.phases
    blocks, splits, sums = chunks * count, 0, None
    if patch.correlates:
        splits = _splits(program.device, patch, tile, count, chunks * passes)
        blocks = chunks * passes * splits
        sums = program.allocate(Layout.dense((splits, weight.size), sum_type(weight.dtype)))
    params = (
        (_boxes(patch, tile), tile.source.size),
        (map(_phased, (depth, height)), patch.lead, width.kernel),
        (_weight_steps(volume), blocks, count, splits),
        map(divisor, (chunks, passes, *tiles, depth.phases, height.phases, height.passes)),
        _workers(patch, tile),
    )
    index = index_type([weight], largest=max(_reach(patch, tile), splits * weight.size))
    images = (task.coarse, task.fine) if task.kind == "expand" else (task.fine, task.coarse)
    own, buffers = _kernel(program.device, patch, index), (*images, task.weight, task.bias, sums)
    step = launch(own, blocks, (tile.threads, 1, 1), buffers, params)
    program.steps.append(step._replace(shared=tile.shared))
    if sums:
        sum_channels(program, sums, task.weight)


def _splits(device: Device, patch: Patch, tile: Tile, count: int, others: int) -> int:
    """The blocks that share the `count` tiles of some channels and a pass."""
    taps = patch.height_taps * patch.width_taps
    by_registers = max([RESIDENT_THREADS, *(n for most, n in LIGHT_GROUPS.items() if taps <= most)])
    by_shared = device.shared_per_multiprocessor // (tile.shared + DRIVERS_SHARED_BYTES)
    wave = min(by_registers // tile.threads, by_shared) * device.multiprocessors
    rounds = ceil_div(prod(tile.patches), tile.slots)
    most_tiles = max(MAX_SERIAL_PRODUCTS // (rounds * patch.rows * patch.size), 1)

    def duration(splits: int) -> float:
        return ceil_div(splits * others, wave) * (ceil_div(count, splits) * rounds + ENDING)

    least = ceil_div(count, most_tiles)
    choices = [min(max(waves * wave // others, least), count) for waves in range(1, MAX_WAVES + 1)]
    return min(choices, key=duration)


def _kernel(device: Device, patch: Patch, index: str) -> Kernel:
    def access(pack: int, is_loaded: bool) -> str:
        is_wide = pack * patch.source.dtype.itemsize >= MIN_ASYNC_BYTES
        is_async = is_loaded and is_wide and device.capability >= AMPERE
        return template("Access", patch.interleaved, pack, is_async)

    accesses = map(access, patch.packs, (True, patch.correlates))
    name = "correlate_tiles" if patch.correlates else "convolve_tiles"
    return kernel(FILE, patch.type_name(index), *accesses, name=name)


def _workers(patch: Patch, tile: Tile) -> tuple[Any, ...]:
    """The params that share a tile among the threads."""
    (layers, runs, strips), box = tile.patches, tile.target
    groups = patch.groups if patch.correlates else (1, 1, 1)
    threads = map(divisor, (tile.slots * prod(groups), tile.slots, *groups))
    extent = box.channels, layers, box.rows, box.columns
    return extent, divisor(strips), divisor(runs), prod(tile.patches), threads


def _boxes(patch: Patch, tile: Tile) -> tuple[Any, ...]:
    """A box is loaded in chunks, and stored in packs."""
    spacings = [(axis.up * axis.dilation, axis.phases) for axis in patch.axes[:2]]
    of_source, of_target = zip(*spacings, strict=True)
    unit = patch.chunk if patch.correlates else patch.packs[1]
    source, target = patch.source, patch.target
    reached = [axis.source for axis in patch.axes]
    return (
        (
            source.steps,
            source.shape[1],
            reached,
            of_source,
            _box(patch, tile, tile.source, patch.chunk),
        ),
        (target.steps, target.shape[1:], of_target, _box(patch, tile, tile.target, unit)),
    )


def _box(patch: Patch, tile: Tile, box: Box, unit: int) -> tuple[Any, ...]:
    """The params of a Box after its image's. Threads move `unit` elements of the run at a time."""
    units, columns = box.channels // unit, box.columns
    if not patch.interleaved:
        units, columns = box.channels, ceil_div(box.columns, unit)
    places = units * columns * box.layers
    ways = min(max(tile.threads // places, 1), box.rows)
    pitches = box.channel_pitch, box.layer_pitch, box.row_pitch
    counts = map(divisor, (columns, ways, box.layers))
    return pitches, counts, box.rows, places * ways


def _phased(axis: Relation) -> tuple[Any, ...]:
    lead = ceil_div(axis.low, axis.down)
    rest = lead * axis.down - axis.low
    return divisor(axis.down), lead, rest, axis.kernel, axis.tap_step, axis.phase_taps


def _weight_steps(volume: Volume) -> Shape:
    """The offset of the first tap, and the steps. An expansion flips the weights."""
    own = volume.with_taps_reversed() if volume.task.kind == "expand" else volume
    channel, _, *taps = own.weight.steps
    return own.first_weight, channel, own.weight.size, *taps


def _reach(patch: Patch, tile: Tile) -> int:
    """A bound on the offsets that threads compute, which go past the images' edges."""
    reaches = []
    for image, box in ((patch.source, tile.source), (patch.target, tile.target)):
        extents = box.layers, box.rows * (1 + ROWS_AHEAD), box.columns + patch.chunk
        beyond = [
            (own.source + own.target + extent + abs(own.low)) * own.tap_step * own.dilation
            for own, extent in zip(patch.axes, extents, strict=True)
        ]
        steps = [max(step, 1) for step in image.steps]
        reaches.append(image.size + box.channels * steps[1] + sum(map(mul, beyond, steps[2:])))
    return max(reaches)
