"""Turns cuDNN calls into a program's steps, and arrays into the packed form that cuDNN reads."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from ctypes import c_double, c_float, pointer
from typing import Any

from .._kernels.copy import staged, written_through
from .._layout import DType, Layout
from .._program import Buffer, Program
from .descriptors import Resource
from .handles import handle
from .library import library


class Call:
    """A cuDNN function on the thread's handle. It keeps its descriptors and scalars alive."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self._name, self._owned, self._call = name, arguments, library().call
        self._template = [a.pointer if isinstance(a, Resource) else a for a in arguments]
        self._places = [(i, a.slot) for i, a in enumerate(arguments) if isinstance(a, Buffer)]

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        arguments = self._template[:]
        for place, slot in self._places:
            arguments[place] = addresses[slot]
        self._call(self._name, handle(stream), *arguments)


def one_and_zero(dtype: DType) -> tuple[Any, Any]:
    """The alpha and beta that make cuDNN overwrite its result."""
    if dtype.itemsize == 8:
        return pointer(c_double(1)), pointer(c_double(0))
    return pointer(c_float(1)), pointer(c_float(0))


def _fits(buffer: Buffer, layout: Layout) -> bool:
    own = buffer.layout
    return (
        own.dtype == layout.dtype
        and own.steps == layout.steps
        and own.is_aligned
        and own.alignment >= layout.alignment
    )


def read_as(program: Program, buffer: Buffer, layout: Layout) -> Buffer:
    """`buffer`, through a copy unless it has `layout` already."""
    return (
        buffer._replace(layout=layout) if _fits(buffer, layout) else staged(program, buffer, layout)
    )


def written_as(program: Program, buffer: Buffer, layout: Layout) -> AbstractContextManager[Buffer]:
    """Gives a buffer of `layout` whose contents end up in `buffer`."""
    if _fits(buffer, layout):
        return written_through(program, buffer._replace(layout=layout), None)
    return written_through(program, buffer, layout)
