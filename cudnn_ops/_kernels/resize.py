"""Plans nearest resize and its gradient."""

from math import gcd, prod
from typing import NamedTuple

import numpy as np

from .._layout import Array, Layout
from .._problems.resize import Resize
from .._program import Buffer, Kernel, Program
from .copy import aligned
from .launches import MAX_THREADS, ceil_div, divisor, index_type, launch, span, template
from .walk import Axis, in_words, merged

MAX_LOADS = 32  # in flight per thread
BYTES_IN_FLIGHT = 32  # per thread
SUMMED_BYTES = 32  # the same going backward, where a thread has several rounds of loads
MAX_LAYERS = 8
MAX_ROUNDS = 4  # of layers per block, forward
MAX_SUMMED_LOADS = 4
MAX_FACTOR = 8  # that is unrolled


class _Walk(NamedTuple):
    """The axes of a launch, in elements of `word` bytes."""

    word: int
    alignment: int  # in elements
    layers: Axis
    places: list[Axis]  # the fastest first


def plan(problem: Resize) -> Program:
    program = Program(3 if problem.backward else 2)
    if problem.y.layout.size == 0:
        return program.zero([problem.x] if problem.backward else [])
    (_add_backward if problem.backward else _add_forward)(program, problem)
    return program


def _axes(source: Layout, target: Layout, tables: list[Array]) -> list[Axis]:
    """In bytes, the target's fastest first."""
    tables = [None, None, *tables]
    return merged(
        Axis(target.shape[i], source.strides[i], target.strides[i], tables[i])
        for i in reversed(target.order)
    )


def _walk(axes: list[Axis], word: int, alignment: int) -> _Walk:
    first_tabled = next(i for i, axis in enumerate(axes) if axis.table is not None)
    outer = [i for i in range(first_tabled, len(axes)) if axes[i].table is None]
    layers = axes.pop(max(outer, key=lambda i: axes[i].size)) if outer else Axis(1, 0, 0)
    return _Walk(word, alignment // word, layers, axes)


def _add_forward(program: Program, problem: Resize) -> None:
    x, y = problem.x.layout, problem.y.layout
    axes = _axes(x, y, list(map(problem.sources, range(x.ndim - 2))))
    # Bytes that stay together, such as a pixel's channels, move as the widest words that fit.
    word, axes = in_words(axes, x.dtype.itemsize, gcd(x.alignment, y.alignment))
    walk = _walk(axes, word, y.alignment)

    dense, count = 0, 1
    while dense < len(walk.places) and walk.places[dense].target == count:
        count, dense = count * walk.places[dense].size, dense + 1
    pack = gcd(
        walk.alignment, count, *(axis.target for axis in (walk.layers, *walk.places[dense:]))
    )
    in_row = walk.places[0].size % pack == 0
    repeat = _repeat(walk, pack, x.alignment // word) if in_row else 0
    loads = MAX_LOADS if repeat else MAX_LOADS // pack
    packs = max(min(BYTES_IN_FLIGHT // (pack * word), loads, MAX_LAYERS), 1)
    layers = min(walk.layers.size, packs)
    items = packs // layers if in_row else 1
    # Finding a pack's sources costs more the more elements it has, so more layers share it.
    rounds = 1 if repeat else min(ceil_div(pack, 2), MAX_ROUNDS)
    counts = (items, layers, pack, in_row, repeat)
    _add_launch(
        program,
        "resize_forward",
        f"uint{8 * word}",
        (problem.x, problem.y),
        walk,
        counts,
        pack,
        items,
        rounds * layers,
    )


def _repeat(walk: _Walk, pack: int, alignment: int) -> int:
    """The whole factor of the fastest axis, if a pack of the target repeats one of the source."""
    first, *others = walk.places
    if first.table is None or first.source != 1 or pack == 1:
        return 0
    factor = int(np.searchsorted(first.table, 1))
    if (
        not factor
        or pack % factor
        or not np.array_equal(first.table, np.arange(first.size) // factor)
    ):
        return 0
    common = gcd(alignment, *(axis.source for axis in (walk.layers, *others)))
    return factor if common % (pack // factor) == 0 else 0


def _add_backward(program: Program, problem: Resize) -> None:
    dy, dx = aligned(program, problem.y), problem.x
    itemsize = dx.layout.dtype.itemsize
    axes = _axes(dy.layout, dx.layout, list(map(problem.bounds, range(dx.layout.ndim - 2))))
    walk = _walk([axis.in_units(itemsize) for axis in axes], itemsize, dy.layout.alignment)
    first, *others = walk.places
    # A whole factor on the fastest axis needs no table, and lets a thread load whole packs.
    wide = 1 if first.table is None else int(first.table[1])
    regular = first.table is None or np.array_equal(first.table, wide * np.arange(first.size + 1))
    steps = [step for axis in (walk.layers, *others) for step in axis.steps]
    loaded = gcd(walk.alignment, first.size * wide, *steps[::2])
    pack = 1
    if regular and first.steps == (1, 1) and wide <= MAX_FACTOR:
        pack = gcd(loaded // wide, *steps[1::2]) if loaded % wide == 0 else 1
        walk = walk._replace(places=[Axis(first.size, wide, 1), *others])
    else:
        wide = 1
    loaded = gcd(loaded, pack * wide)
    loads = min(SUMMED_BYTES // (loaded * itemsize), MAX_SUMMED_LOADS)
    layers = min(walk.layers.size, ceil_div(loads * loaded, pack * wide))
    _add_launch(
        program,
        "resize_backward",
        dx.layout.dtype.name,
        (dy, dx),
        walk,
        (layers, pack, wide, loaded),
        pack,
        1,
        layers,
    )


def _add_launch(
    program: Program,
    name: str,
    element: str,
    buffers: tuple[Buffer, Buffer],
    walk: _Walk,
    counts: tuple[int, ...],
    pack: int,
    items: int,
    block_layers: int,
) -> None:
    spans = (span(buffer.layout, walk.word) for buffer in buffers)
    tables = [
        np.zeros(1, np.int64),
        *(axis.table for axis in walk.places if axis.table is not None),
    ]
    index = index_type([], largest=max(*spans, sum(map(len, tables))))
    starts = iter(np.cumsum(list(map(len, tables))).tolist())
    axes = [
        (divisor(a.size), a.source, a.target, 0 if a.table is None else next(starts))
        for a in walk.places
    ]
    tabled = sum(1 << i for i, axis in enumerate(walk.places) if axis.table is not None)

    places = prod(axis.size for axis in walk.places) // pack
    place_blocks = ceil_div(places, items * MAX_THREADS)
    blocks = place_blocks * ceil_div(walk.layers.size, block_layers)
    program.steps.append(
        launch(
            Kernel("resize.cu", template(name, element, index, len(axes), tabled, *counts)),
            blocks,
            (MAX_THREADS, 1, 1),
            (*buffers, program.table(np.concatenate(tables).astype(index))),
            (
                blocks,
                places,
                walk.layers.size,
                block_layers,
                walk.layers.source,
                walk.layers.target,
            ),
            (divisor(place_blocks), axes),
        )
    )
