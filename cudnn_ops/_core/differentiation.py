"""What the derivative rules need from a framework. Arrays also have +, *, indexing and reshape."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .layout import Array, DType, Shape

Gradients = tuple[Array | None, ...]  # None is a gradient of zero, or one that is not wanted


class ArrayLibrary(NamedTuple):
    arange: Callable[[int, Array], Array]  # with that array's type and device
    astype: Callable[[Array, DType], Array]
    astype_of: Callable[[Array, Array], Array]  # converts the first to the type of the second
    broadcast_to: Callable[[Array, Shape], Array]
    multiply_add: Callable[[Array, Array, Array], Array]  # a + b * c, rounded once on a GPU
    stack: Callable[[Sequence[Array], int], Array]
    concatenate: Callable[[Sequence[Array], int], Array]
    where: Callable[[Array, Array, Array], Array]


def add(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a + b
