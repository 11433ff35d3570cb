"""An array's description without its data: all that validation and planning may look at."""

import functools
from collections.abc import Sequence
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

Array = Any  # a NumPy array, a CuPy array, or another library's GPU array
Shape = tuple[int, ...]
DType = np.dtype[Any]

MAX_ALIGNMENT = 16  # bytes: the widest access of any kernel


@functools.lru_cache
def type_name(dtype: DType) -> str:
    """NumPy takes microseconds to find `dtype.name`, which a plan asks for dozens of times."""
    return dtype.name


class Layout(NamedTuple):
    shape: Shape
    strides: Shape  # in bytes
    dtype: DType
    alignment: int = MAX_ALIGNMENT  # of the first element's address

    @classmethod
    def of(cls, array: Array, address: int = 0) -> "Layout":
        address |= MAX_ALIGNMENT
        return cls(array.shape, array.strides, array.dtype, address & -address)

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> "Layout":
        """A fresh array's layout. `order` lists the axes from the slowest in memory."""
        strides, stride = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= shape[axis] or 1
        return cls(shape, tuple(strides), dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type_name(self) -> str:
        return type_name(self.dtype)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def steps(self) -> Shape:
        """Strides in elements. An axis of size 1 has step 0, so that it broadcasts."""
        return _steps(self.shape, self.strides, self.dtype.itemsize)

    @property
    def order(self) -> Shape:
        """The axes from the slowest in memory to the fastest."""
        keys = [-abs(stride) for stride in self.strides]
        return tuple(sorted(range(len(keys)), key=keys.__getitem__))

    @property
    def bounds(self) -> tuple[int, int]:
        """The half-open range of bytes that the elements lie in, counted from the first element."""
        if self.size == 0:
            return 0, 0
        reaches = list(map(mul, [size - 1 for size in self.shape], self.strides))
        low = sum([reach for reach in reaches if reach < 0])
        return low, sum(reaches) - low + self.dtype.itemsize

    @property
    def is_aligned(self) -> bool:
        """Whether every element lies at a multiple of its size."""
        return self.is_aligned_to(self.dtype.itemsize)

    def is_aligned_to(self, nbytes: int, except_axis: int | None = None) -> bool:
        for axis, stride in enumerate(self.strides):
            if stride % nbytes and self.shape[axis] != 1 and axis != except_axis:
                return False
        return self.alignment % nbytes == 0

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        return self.is_aligned and self.steps == Layout.dense(self.shape, self.dtype, order).steps

    def packed(self, order: Sequence[int] | None = None) -> "Layout":
        """That of a fresh array with this shape and type."""
        return Layout.dense(self.shape, self.dtype, order)

    def transpose(self, axes: Sequence[int]) -> "Layout":
        shape, strides = [self.shape[a] for a in axes], [self.strides[a] for a in axes]
        return Layout(tuple(shape), tuple(strides), self.dtype, self.alignment)

    def insert_axis(self, at: int) -> "Layout":
        return self._with_axis(at, at, size=1, stride=0)

    def merge(self, start: int, stop: int) -> "Layout | None":
        """Axes `start` to `stop` as one, or None where no single stride walks them."""
        size, stride = 1, 0
        for axis in reversed(range(start, stop)):
            if size == 1:
                stride = self.strides[axis]
            elif self.shape[axis] != 1 and self.strides[axis] != stride * size:
                return None
            size *= self.shape[axis]
        return self._with_axis(start, stop, size, stride)

    def _with_axis(self, start: int, stop: int, size: int, stride: int) -> "Layout":
        shape = (*self.shape[:start], size, *self.shape[stop:])
        strides = (*self.strides[:start], stride, *self.strides[stop:])
        return Layout(shape, strides, self.dtype, self.alignment)


@functools.lru_cache
def _steps(shape: Shape, strides: Shape, itemsize: int) -> Shape:
    return tuple([0 if shape[a] == 1 else stride // itemsize for a, stride in enumerate(strides)])


def channels_last_order(ndim: int) -> Shape:
    """The axes of (N, C, *spatial) as (N, *spatial, C)."""
    return (0, *range(2, ndim), 1)


def channels_first_order(ndim: int) -> Shape:
    """The axes of (N, *spatial, C) as (N, C, *spatial)."""
    return (0, ndim - 1, *range(1, ndim - 1))


def has_channels_innermost(image: Layout) -> bool:
    """For an (N, C, *spatial) image. Axes of size 1 and broadcast axes have no place in memory."""
    shape, strides = image.shape, image.strides
    placed = [abs(strides[a]) for a in range(2, len(shape)) if shape[a] > 1 and strides[a]]
    return shape[1] > 1 and bool(placed) and 0 < abs(strides[1]) < min(placed)
