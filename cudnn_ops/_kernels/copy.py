"""Copies that put an array into the form a kernel or cuDNN needs, and results back."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

from .._layout import Layout, Shape
from .._program import Buffer, Kernel, Program
from .launches import MAX_THREADS, ceil_div, divisor, index_type, launch, template

COPY_ITEMS = 8  # these two as in copy.cu
TRANSPOSE_TILE = 32
MIN_TRANSPOSED_AXIS = 8  # a shorter axis leaves most of a tile idle
USUAL_AXES = 5  # fewer are padded to this, so that a change of size compiles nothing


class _Axis(NamedTuple):
    size: int
    source: int
    target: int


def staged(program: Program, source: Buffer, layout: Layout) -> Buffer:
    """A scratch copy of `source` with the given layout."""
    target = program.allocate(layout)
    copy(program, source, target)
    return target


def aligned(program: Program, source: Buffer) -> Buffer:
    """`source`, or a copy of it if its elements are not aligned."""
    shape, _, dtype, _ = source.layout
    return (
        source if source.layout.is_aligned else staged(program, source, Layout.dense(shape, dtype))
    )


@contextmanager
def written_through(program: Program, target: Buffer, layout: Layout | None) -> Iterator[Buffer]:
    """Gives scratch of `layout` to write in place of `target`, or with None the target itself."""
    if layout is None:
        yield target
    else:
        scratch = program.allocate(layout)
        yield scratch
        copy(program, scratch, target)


def written_aligned(program: Program, target: Buffer) -> AbstractContextManager[Buffer]:
    """Gives `target`, or scratch in its place if its elements are not aligned."""
    shape, _, dtype, _ = target.layout
    scratch = None if target.layout.is_aligned else Layout.dense(shape, dtype)
    return written_through(program, target, scratch)


def _fitted(buffer: Buffer, layout: Layout) -> Buffer | None:
    """The buffer with the strides of `layout`, if it is that already and at least as aligned."""
    own = buffer.layout
    if (
        (own.dtype, own.steps) == (layout.dtype, layout.steps)
        and own.is_aligned
        and own.alignment >= layout.alignment
    ):
        return Buffer(buffer.slot, layout._replace(alignment=own.alignment))
    return None


def read_as(program: Program, source: Buffer, layout: Layout) -> Buffer:
    """`source`, through a copy unless it has the dense `layout` already."""
    return _fitted(source, layout) or staged(program, source, layout)


def written_as(program: Program, target: Buffer, layout: Layout) -> AbstractContextManager[Buffer]:
    """Gives a buffer of the dense `layout` whose contents end up in `target`."""
    fitted = _fitted(target, layout)
    return written_through(program, fitted or target, None if fitted else layout)


def copy_box(program: Program, source: Buffer, target: Buffer, shift: Shape) -> None:
    """target[i] = source[i + shift] wherever both exist. Both are aligned, and some such i exists."""
    firsts = [max(-s, 0) for s in shift]
    lasts = [
        min(t, n - s)
        for t, n, s in zip(target.layout.shape, source.layout.shape, shift, strict=True)
    ]
    shape = tuple(last - first for first, last in zip(firsts, lasts, strict=True))
    starts = (
        sum(
            (first + s) * step
            for first, s, step in zip(firsts, shift, source.layout.steps, strict=True)
        ),
        sum(first * step for first, step in zip(firsts, target.layout.steps, strict=True)),
    )
    boxes = (Buffer(slot, layout._replace(shape=shape)) for slot, layout in (source, target))
    _add_launch(program, *boxes, starts=starts)


def copy(program: Program, source: Buffer, target: Buffer) -> None:
    """Adds the steps for target[...] = source."""
    if source.layout.is_aligned and target.layout.is_aligned:
        _add_launch(program, source, target)
    elif source.layout.dtype == target.layout.dtype:
        _add_launch(program, _as_bytes(source), _as_bytes(target))
    else:
        awkward = (target if source.layout.is_aligned else source).layout
        copy(program, staged(program, source, Layout.dense(awkward.shape, awkward.dtype)), target)


def _as_bytes(buffer: Buffer) -> Buffer:
    shape, strides, dtype, alignment = buffer.layout
    layout = Layout((*shape, dtype.itemsize), (*strides, 1), np.dtype(np.uint8), alignment)
    return Buffer(buffer.slot, layout)


def _merged_axes(source: Layout, target: Layout) -> list[_Axis]:
    """The fewest axes that walk both arrays, from the target's fastest."""
    axes: list[_Axis] = []
    for index in reversed(target.order):
        axis = _Axis(target.shape[index], source.steps[index], target.steps[index])
        if axis.size == 1:
            continue
        if axes and axis[1:] == (axes[-1].source * axes[-1].size, axes[-1].target * axes[-1].size):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
        else:
            axes.append(axis)
    return axes or [_Axis(1, 0, 0)]


def _add_launch(
    program: Program, source: Buffer, target: Buffer, *, starts: Shape = (0, 0)
) -> None:
    axes = _merged_axes(source.layout, target.layout)
    fastest = min(range(len(axes)), key=lambda a: abs(axes[a].source) or float("inf"))
    transposes = fastest > 0 and min(axes[0].size, axes[fastest].size) >= MIN_TRANSPOSED_AXIS
    if transposes:
        axes.insert(1, axes.pop(fastest))
        tiles = [ceil_div(axis.size, TRANSPOSE_TILE) for axis in axes[:2]]
        blocks = prod(tiles) * prod(axis.size for axis in axes[2:])
        block = (TRANSPOSE_TILE, MAX_THREADS // TRANSPOSE_TILE, 1)
    else:
        tiles, block = [], (MAX_THREADS, 1, 1)
        blocks = ceil_div(target.layout.size, MAX_THREADS * COPY_ITEMS)
    if len(axes) > 1:
        axes += [_Axis(1, 0, 0)] * (USUAL_AXES - len(axes))

    types = [source.layout.dtype.name, target.layout.dtype.name]
    if types[0] == types[1]:
        types = [f"uint{8 * source.layout.dtype.itemsize}"] * 2
    index = index_type([source.layout, target.layout])
    name = template("transpose" if transposes else "copy", *types, index, len(axes))
    program.steps.append(
        launch(
            Kernel("copy.cu", name),
            blocks,
            block,
            (source, target),
            (starts, blocks, target.layout.size),
            [(divisor(axis.size), axis.source, axis.target) for axis in axes],
            map(divisor, tiles),
        )
    )
