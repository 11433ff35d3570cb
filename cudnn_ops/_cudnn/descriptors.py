"""cuDNN's objects, each freed once: on leaving its `with` block, on `close`, or when lost."""

import os
import weakref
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
        pointer = c_void_p()
        library().call(*create, byref(pointer))
        self._pointer = pointer
        self._free = weakref.finalize(self, _destroy, destroy, pointer, os.getpid())
        self._free.atexit = False  # the driver may be gone by then

    @property
    def pointer(self) -> c_void_p:
        if not self._free.alive:
            raise ValueError(f"this {type(self).__name__} is closed")
        return self._pointer

    def close(self) -> None:
        self._free()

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


def _destroy(function: str, pointer: c_void_p, maker: int) -> None:
    if os.getpid() == maker:  # a forked child must not call CUDA
        library().call(function, pointer)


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
