"""Chooses the kernel for one strided copy. The shuffles are such copies."""

import itertools
from collections.abc import Sequence
from math import gcd, prod
from typing import Any, NamedTuple

from .._core.layout import MAX_ALIGNMENT, Shape
from .._core.program import Buffer, Dim3, Launch
from .launches import (
    MAX_THREADS,
    ROW_BLOCK,
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    span,
    word_type,
)
from .walk import Axis, in_words, merged

TRANSPOSE_TILE = 32  # as in copy.cu
MIN_TRANSPOSED_AXIS = 8  # a shorter axis leaves most of a tile idle [deformable attention]
USUAL_AXES = (1, 3, 5)  # other counts are padded to these, so that a change of size seldom compiles
BYTES_IN_FLIGHT = 32  # per thread [shuffle 2, float32]
MAX_ITEMS = 8  # [depthwise k16, channels-last]
MAX_REALIGNED_STREAMS = 4  # [shuffle, odd width]
MIN_REALIGNED_BYTES = 64  # of a row; in shorter ones most packs are partial [shuffle, odd width]
MAX_STREAMS = 64  # [shuffle 2, float32]
MAX_RUN_BYTES = 128  # of a thread's interleaved run in shared memory [depthwise k4]
SOURCE, TARGET = 0, 1  # in Axis.steps


def copy_launch(source: Buffer, target: Buffer, starts: Shape = (0, 0)) -> Launch:
    """`starts` are in bytes. Types may differ only between aligned float arrays."""
    a, b = source.layout, target.layout
    axes = merged(Axis(b.shape[i], a.strides[i], b.strides[i]) for i in reversed(b.order))
    alignment = gcd(a.alignment, b.alignment, *starts)
    if a.dtype == b.dtype:
        word, axes = in_words(axes, a.dtype.itemsize, alignment)
        types, sizes = [word_type(word)] * 2, (word, word)
    else:
        types, sizes = [a.type_name, b.type_name], (a.dtype.itemsize, b.dtype.itemsize)
        axes = [Axis(size, step // sizes[0], to // sizes[1]) for size, step, to, _ in axes]
    axes = merged(axes)
    reach = max(span(a, sizes[0]), span(b, sizes[1]))
    firsts = (starts[0] // sizes[0], starts[1] // sizes[1])
    job = _Copy((source, target), firsts, index_type([], largest=reach))

    fastest = min(range(len(axes)), key=lambda i: abs(axes[i].source) or float("inf"), default=0)
    transposable = fastest > 0 and min(axes[0].size, axes[fastest].size) >= MIN_TRANSPOSED_AXIS
    most = min(TRANSPOSE_TILE - 1 if transposable else MAX_STREAMS, MAX_RUN_BYTES // sizes[0])
    if a.dtype == b.dtype and (streams := _streams(axes, most)):
        return job.streams(sizes[0], alignment, *streams)
    if transposable:
        axes.insert(1, axes.pop(fastest))
        tiles = [ceil_div(axis.size, TRANSPOSE_TILE) for axis in axes[:2]]
        blocks = prod(tiles) * _count(axes[2:])
        block = (TRANSPOSE_TILE, MAX_THREADS // TRANSPOSE_TILE, 1)
        return job.launch("transpose", types, axes, [], blocks, block, map(divisor, tiles))
    return job.by_items("copy", types, axes, [min(BYTES_IN_FLIGHT // sizes[0], MAX_ITEMS)], ())


def _streams(axes: list[Axis], most: int) -> tuple[str, list[Axis], list[Axis]] | None:
    """Finds a side whose fastest axes are short, and followed by the other side's fastest.

    Gives the kernel's name, the short axes, and the others.
    """
    found = []
    directions = (("deinterleave", SOURCE, TARGET), ("interleave", TARGET, SOURCE))
    for name, interleaved, apart in directions:
        ordered = sorted(axes, key=lambda axis: abs(axis.steps[interleaved]) or float("inf"))
        count = 1
        for i, axis in enumerate(ordered):
            if axis.steps[interleaved] != count or count > most:
                break
            if axis.steps[apart] == 1 and i > 0:
                found.append((name, ordered[:i], ordered[i:]))
                break
            count *= axis.size
    return min(found, key=lambda streams: _count(streams[1]), default=None)


def _count(axes: Sequence[Axis]) -> int:
    return prod(axis.size for axis in axes)


def _offsets(axes: list[Axis], side: int) -> list[int]:
    steps = [[n * axis.steps[side] for n in range(axis.size)] for axis in reversed(axes)]
    return list(map(sum, itertools.product(*steps)))


class _Copy(NamedTuple):
    buffers: tuple[Buffer, Buffer]
    starts: Shape
    index_name: str

    def launch(
        self,
        name: str,
        types: list[str],
        axes: list[Axis],
        counts: list[int],
        blocks: int,
        block: Dim3,
        params: Any,
    ) -> Launch:
        usual = next((count for count in USUAL_AXES if count >= len(axes)), 0)
        axes = axes + [Axis(1, 0, 0)] * (usual - len(axes))
        file = "common/copy.cu" if name in ("copy", "transpose") else "common/interleave.cu"
        own = kernel(file, *types, self.index_name, len(axes), *counts, name=name)
        common = (self.starts, blocks, _count(axes))
        steps = [(divisor(axis.size), axis.source, axis.target) for axis in axes]
        return launch(own, blocks, block, self.buffers, common, steps, params)

    def by_items(
        self, name: str, types: list[str], axes: list[Axis], counts: list[int], params: Any
    ) -> Launch:
        """The first of `counts` is the items per thread."""
        blocks = ceil_div(_count(axes), MAX_THREADS * counts[0])
        return self.launch(name, types, axes, counts, blocks, ROW_BLOCK, params)

    def streams(
        self, word: int, alignment: int, name: str, interleaved: list[Axis], axes: list[Axis]
    ) -> Launch:
        along, *others = axes
        offsets = _offsets(interleaved, side=SOURCE if name == "interleave" else TARGET)
        other_steps = (step for axis in others for step in axis.steps)
        pack = gcd(alignment // word, along.size, *offsets, *other_steps)
        while pack > 1 and len(offsets) * pack * word > MAX_RUN_BYTES:
            pack //= 2
        narrow = word <= 2 and pack * word <= (4 if name == "interleave" else 1)
        is_long = along.size * word >= MIN_REALIGNED_BYTES
        if narrow and is_long and len(offsets) <= MAX_REALIGNED_STREAMS:
            if name == "interleave":
                return self.rows(word, along.size * len(offsets), others, offsets, 1)
            # Each stream is a row of its own, and those of one source row are neighbours.
            return self.rows(word, along.size, [*interleaved, *others], [0], len(offsets))
        others.sort(key=lambda axis: abs(axis.target))  # so that a warp writes whole sectors
        items = min(max(BYTES_IN_FLIGHT // (len(offsets) * pack * word), 1), MAX_ITEMS)
        along = Axis(along.size // pack, along.source * pack, along.target * pack)
        counts = [items, len(offsets), pack]
        return self.by_items(name, [word_type(word)], [along, *others], counts, offsets)

    def rows(
        self, word: int, length: int, axes: list[Axis], offsets: list[int], step: int
    ) -> Launch:
        pack = MAX_ALIGNMENT // word
        axes = [Axis(ceil_div(length + pack - 1, pack), 0, 0), *axes]
        bounds = [nbytes // word for nbytes in self.buffers[0].layout.bounds]
        blocks = ceil_div(_count(axes), MAX_THREADS)
        counts, params = [len(offsets), step], (length, bounds, offsets)
        return self.launch("realign", [word_type(word)], axes, counts, blocks, ROW_BLOCK, params)
