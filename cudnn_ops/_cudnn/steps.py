"""Turns cuDNN calls into a program's steps."""

from collections.abc import Sequence
from ctypes import c_double, c_float, pointer
from typing import Any

from .._core.layout import DType
from .._core.program import Allocate, Buffer
from .descriptors import Resource
from .handles import handle
from .library import library


class CudnnCall:
    """A cuDNN function on the thread's handle. It keeps its descriptors and scalars alive."""

    workspace, will_time_engines = 0, False

    def __init__(self, name: str, *arguments: Any) -> None:
        self._name, self._owned, self._call = name, arguments, library().call
        self._template = [a.pointer if isinstance(a, Resource) else a for a in arguments]
        self._places = [(i, a.slot) for i, a in enumerate(arguments) if isinstance(a, Buffer)]

    def __call__(self, addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        arguments = self._template[:]
        for place, slot in self._places:
            arguments[place] = addresses[slot]
        self._call(self._name, handle().on(stream), *arguments)


def one_and_zero(dtype: DType) -> tuple[Any, Any]:
    """The alpha and beta that make cuDNN overwrite its result."""
    if dtype.itemsize == 8:
        return pointer(c_double(1)), pointer(c_double(0))
    return pointer(c_float(1)), pointer(c_float(0))
