"""Copies that put an array into the form a kernel or cuDNN needs, and results back."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from operator import add, mul

from .._core.layout import Layout, Shape
from .._core.program import Buffer, Program
from .copy_launch import copy_launch


def copied(program: Program, source: Buffer, layout: Layout) -> Buffer:
    """A scratch copy of `source` with the given layout."""
    target = program.allocate(layout)
    copy(program, source, target)
    return target


def aligned(program: Program, source: Buffer) -> Buffer:
    """`source`, or a copy of it if its elements are not aligned."""
    return source if source.layout.is_aligned else copied(program, source, source.layout.packed())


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
    scratch = None if target.layout.is_aligned else target.layout.packed()
    return written_through(program, target, scratch)


def _fitted(buffer: Buffer, layout: Layout) -> Buffer | None:
    """The buffer with the strides of `layout`, if it is that already and at least as aligned."""
    own = buffer.layout
    is_alike = (own.dtype, own.steps) == (layout.dtype, layout.steps)
    if is_alike and own.is_aligned and own.alignment >= layout.alignment:
        return Buffer(buffer.slot, layout._replace(alignment=own.alignment))
    return None


def read_as(program: Program, source: Buffer, layout: Layout) -> Buffer:
    """`source`, through a copy unless it has the dense `layout` already."""
    return _fitted(source, layout) or copied(program, source, layout)


def written_as(program: Program, target: Buffer, layout: Layout) -> AbstractContextManager[Buffer]:
    """Gives a buffer of the dense `layout` whose contents end up in `target`."""
    fitted = _fitted(target, layout)
    return written_through(program, fitted or target, None if fitted else layout)


def copy_box(program: Program, source: Buffer, target: Buffer, shift: Shape) -> None:
    """target[i] = source[i + shift] wherever both exist. They have one type, and do meet."""
    firsts = [max(-s, 0) for s in shift]
    sizes = zip(target.layout.shape, source.layout.shape, shift, strict=True)
    lasts = [min(size, available - s) for size, available, s in sizes]
    shape = tuple(last - first for first, last in zip(firsts, lasts, strict=True))
    source_start = sum(map(mul, map(add, firsts, shift), source.layout.strides))
    starts = (source_start, sum(map(mul, firsts, target.layout.strides)))
    source, target = (Buffer(slot, own._replace(shape=shape)) for slot, own in (source, target))
    program.steps.append(copy_launch(source, target, starts))


def copy(program: Program, source: Buffer, target: Buffer) -> None:
    """Adds the steps for target[...] = source."""
    both_aligned = source.layout.is_aligned and target.layout.is_aligned
    if both_aligned or source.layout.dtype == target.layout.dtype:
        program.steps.append(copy_launch(source, target))
    else:
        awkward = (target if source.layout.is_aligned else source).layout
        copy(program, copied(program, source, awkward.packed()), target)
