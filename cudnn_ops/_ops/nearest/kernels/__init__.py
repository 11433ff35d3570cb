"""Plans nearest resize and its gradient."""

from math import gcd, prod
from typing import NamedTuple

from ...._core.device import Device
from ...._core.layout import Layout, Shape
from ...._core.program import Buffer, Program
from ...._planning.complex_images import real_images
from ...._planning.copy import aligned
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    ceil_div,
    divisor,
    index_type,
    is_long_sum,
    kernel,
    launch,
    span,
    word_type,
)
from ...._planning.walk import Axis, in_words, merged
from ..problem import Resize
from ..rules import AxisRule, ExactMap, Float32Map
from .index_maps import UNMAPPED_PARAMS, IndexMap, MapKind

MAX_LOADS = 32  # in flight per thread [odd width; misaligned]
BYTES_IN_FLIGHT = 32  # per thread [2, float32]
SUMMED_BYTES = 32  # the same going backward, over several rounds of loads [2, float32]
MAX_LAYERS = 8  # [2, float32]
MAX_ROUNDS = 4  # of layers per block, forward [odd width; misaligned]
MAX_SUMMED_LOADS = 4  # [(1.5, 1.3, 1.7)]
MIN_LONG_SUM, MAX_TOGETHER = 8, 4  # in loads
MAX_FACTOR = 8  # that is unrolled [2, float32]


class _Walk(NamedTuple):
    """The axes of a launch, in elements of `word` bytes."""

    word: int
    alignment: int  # in elements
    layers: Axis
    places: list[Axis]  # the fastest first


class _Share(NamedTuple):
    pack: int  # elements per place
    items: int  # places per thread
    layers: int  # per block


def plan(problem: Resize[AxisRule], device: Device) -> Program | str:
    program = Program(device)
    if problem.y.layout.size == 0:
        return program.zero([problem.x] if problem.backward else [])
    maps: list[IndexMap | None] = [None, None]
    for rule, inputs in zip(problem.rules, problem.x.layout.shape[2:], strict=True):
        if not isinstance(rule.sources, ExactMap | Float32Map):
            return "only the reference rounds indices by this rule"
        maps.append(IndexMap.of(rule.sources, inputs, rule.size))
    if problem.backward:
        with real_images(program, problem.y, problem.x) as (dy, dx):
            _add_backward(program, aligned(program, dy), dx, maps)
    else:
        _add_forward(program, problem, maps)
    return program


def _axes(source: Layout, target: Layout, maps: list[IndexMap | None]) -> list[Axis]:
    """In bytes, the target's fastest first."""
    axes = list(map(Axis, target.shape, source.strides, target.strides, maps))
    return merged(axes[i] for i in reversed(target.order))


def _walk(axes: list[Axis], word: int, alignment: int) -> _Walk:
    first_mapped = next(i for i, axis in enumerate(axes) if axis.map)
    outer = [i for i in range(first_mapped, len(axes)) if axes[i].map is None]
    layers = axes.pop(max(outer, key=lambda i: axes[i].size)) if outer else Axis(1, 0, 0)
    return _Walk(word, alignment // word, layers, axes)


def _add_forward(program: Program, problem: Resize[AxisRule], maps: list[IndexMap | None]) -> None:
    x, y = problem.x.layout, problem.y.layout
    axes = _axes(x, y, maps)
    # Bytes that stay together, such as a pixel's channels, move as the widest words that fit.
    word, axes = in_words(axes, x.dtype.itemsize, gcd(x.alignment, y.alignment))
    walk = _walk(axes, word, y.alignment)

    dense, count = 0, 1
    while dense < len(walk.places) and walk.places[dense].target == count:
        count, dense = count * walk.places[dense].size, dense + 1
    outer_steps = (axis.target for axis in (walk.layers, *walk.places[dense:]))
    pack = gcd(walk.alignment, count, *outer_steps)
    in_row = walk.places[0].size % pack == 0
    repeat = _repeat(walk, pack, x.alignment // word) if in_row else 0
    loads = MAX_LOADS if repeat else MAX_LOADS // pack
    packs = max(min(BYTES_IN_FLIGHT // (pack * word), loads, MAX_LAYERS), 1)
    layers = min(walk.layers.size, packs)
    items = packs // layers if in_row else 1
    # Finding a pack's sources costs more the more elements it has, so more layers share it.
    rounds = 1 if repeat else min(ceil_div(pack, 2), MAX_ROUNDS)
    counts = (items, layers, pack, in_row, repeat)
    share = _Share(pack=pack, items=items, layers=rounds * layers)
    _add_launch(program, word_type(word), (problem.x, problem.y), walk, counts, share, False)


def _repeat(walk: _Walk, pack: int, alignment: int) -> int:
    """The whole factor of the fastest axis, if a pack of the target repeats one of the source."""
    first, *others = walk.places
    factor = first.map.repeats if first.map else 0
    if not factor or pack % factor or first.source != 1 or pack == 1:
        return 0
    common = gcd(alignment, *(axis.source for axis in (walk.layers, *others)))
    return factor if common % (pack // factor) == 0 else 0


def _add_backward(program: Program, dy: Buffer, dx: Buffer, maps: list[IndexMap | None]) -> None:
    itemsize = dx.layout.dtype.itemsize
    axes = _axes(dy.layout, dx.layout, maps)
    walk = _walk([axis.in_units(itemsize) for axis in axes], itemsize, dy.layout.alignment)
    first, *others = walk.places
    # A whole factor on the fastest axis needs no map, and lets a thread load whole packs.
    wide = first.map.repeats if first.map else 1
    steps = [step for axis in (walk.layers, *others) for step in axis.steps]
    loaded = gcd(walk.alignment, first.size * wide, *steps[::2])
    pack = 1
    if first.steps == (1, 1) and 0 < wide <= MAX_FACTOR:
        pack = gcd(loaded // wide, *steps[1::2]) if loaded % wide == 0 else 1
        walk = walk._replace(places=[Axis(first.size, wide, 1), *others])
    else:
        wide = 1
    loaded = gcd(loaded, pack * wide)
    loads = min(SUMMED_BYTES // (loaded * itemsize), MAX_SUMMED_LOADS)
    layers = min(walk.layers.size, ceil_div(loads * loaded, pack * wide))
    together = 2
    if dx.layout.size < pack * layers * program.device.busy_threads:
        # Few threads each wait for a long chain of loads, so they get less to do, and more at once.
        has_many = pack * wide == loaded and dy.layout.size >= MIN_LONG_SUM * wide * dx.layout.size
        layers, together = 1, MAX_TOGETHER if has_many else together
    terms = prod(ceil_div(own.outputs, own.inputs) for own in maps if own)
    is_long = is_long_sum(terms, dx.layout.dtype)
    layers = 1 if is_long else layers  # the rows of several would push each other out of the cache
    counts = (layers, pack, wide, loaded, together, is_long)
    share = _Share(pack=pack, items=1, layers=layers)
    _add_launch(program, dx.layout.type_name, (dy, dx), walk, counts, share, True)


def _add_launch(
    program: Program,
    element: str,
    buffers: tuple[Buffer, Buffer],
    walk: _Walk,
    counts: Shape,
    share: _Share,
    backward: bool,
) -> None:
    index = index_type([], largest=max(span(buffer.layout, walk.word) for buffer in buffers))
    axes = [
        (divisor(a.size), *a.steps, a.map.params(index, backward) if a.map else UNMAPPED_PARAMS)
        for a in walk.places
    ]
    kinds = sum(a.map.kind * len(MapKind) ** i for i, a in enumerate(walk.places) if a.map)
    name = "resize_backward" if backward else "resize_forward"
    own = kernel("nearest/resize.cu", element, index, len(axes), kinds, *counts, name=name)

    places = prod(axis.size for axis in walk.places) // share.pack
    place_blocks = ceil_div(places, share.items * MAX_THREADS)
    blocks = place_blocks * ceil_div(walk.layers.size, share.layers)
    layers = (walk.layers.size, share.layers, *walk.layers.steps)
    params = blocks, places, layers, divisor(place_blocks), axes
    program.steps.append(launch(own, blocks, ROW_BLOCK, buffers, params))
