"""cuDNN's objects, each freed once: on leaving its `with` block, on `close`, or when lost."""

import os
import sys
from collections.abc import Callable
from ctypes import Array, byref, c_int, c_void_p
from typing import Any, Self

from .._core.layout import DType, Layout, Shape
from .declarations import CONSTANTS
from .library import library

_TYPE_NAMES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": "FLOAT", "float64": "DOUBLE"}
DATA_TYPES = {dtype: CONSTANTS[f"CUDNN_DATA_{name}"] for dtype, name in _TYPE_NAMES.items()}


class Resource:
    def __init__(self, create: tuple[Any, ...], destroy: str) -> None:
        """`create` is a function's name, and its arguments before the place for the result."""
        self._pointer, self._destroy = c_void_p(), destroy
        self._owners: list[int] = []  # the process that made it, until one thread pops that
        library().call(*create, byref(self._pointer))
        self._owners.append(os.getpid())

    @property
    def pointer(self) -> c_void_p:
        if not self._owners:
            raise ValueError(f"this {type(self).__name__} is closed")
        return self._pointer

    def close(self) -> None:
        try:
            owner = self._owners.pop()
        except IndexError:
            return
        if owner == os.getpid():  # a forked child must not call CUDA
            library().call(self._destroy, self._pointer)

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():  # the driver, and this module's names, may be gone by then
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _set(self, function: str, *arguments: object) -> None:
        try:
            library().call(function, self.pointer, *arguments)
        except BaseException:
            self.close()
            raise


def _ints(values: Shape) -> "Array[c_int]":
    return (c_int * len(values))(*values)


class TensorDescriptor(Resource):
    def __init__(self, layout: Layout) -> None:
        super().__init__(("cudnnCreateTensorDescriptor",), "cudnnDestroyTensorDescriptor")
        strides = tuple(stride // layout.dtype.itemsize for stride in layout.strides)
        data_type = DATA_TYPES[layout.dtype.name]
        axes = layout.ndim, _ints(layout.shape), _ints(strides)
        self._set("cudnnSetTensorNdDescriptor", data_type, *axes)


class SpatialTransformerDescriptor(Resource):
    """Holds the output's (N, C, H, W). cuDNN checks nothing against it."""

    def __init__(self, shape: Shape, dtype: DType) -> None:
        super().__init__(
            ("cudnnCreateSpatialTransformerDescriptor",), "cudnnDestroySpatialTransformerDescriptor"
        )
        sampler, data_type = CONSTANTS["CUDNN_SAMPLER_BILINEAR"], DATA_TYPES[dtype.name]
        self._set(
            "cudnnSetSpatialTransformerNdDescriptor", sampler, data_type, len(shape), _ints(shape)
        )
