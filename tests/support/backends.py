"""Proxies for the package that take and give NumPy arrays, and compute somewhere in particular."""

import ctypes
import functools
import operator

import numpy as np

import cudnn_ops
from cudnn_ops._core.layout import MAX_ALIGNMENT, Layout

ARRAY_KEYWORDS = ("weight", "mask")


class Reference:
    def __getattr__(self, name):
        return functools.partial(self.call, name)

    def call(self, name, *args, **kwargs):
        function = name if callable(name) else operator.attrgetter(name)(cudnn_ops)
        return function(*args, **kwargs)


class Emulated(Reference):
    def __init__(self, emulator):
        self.emulator = emulator

    def call(self, name, *args, **kwargs):
        with self.emulator.active():
            return super().call(name, *args, **kwargs)


class Gpu(Reference):
    def __init__(self, backend):
        self.backend = backend

    def call(self, name, *args, out=None, **kwargs):
        kwargs |= {
            k: to_gpu(v)
            for k, v in kwargs.items()
            if k in ARRAY_KEYWORDS and isinstance(v, np.ndarray)
        }
        if out is not None:
            kwargs["out"] = to_gpu(out)
        args = [to_gpu(a) if isinstance(a, np.ndarray) else a for a in args]
        result = super().call(name, *args, backend=self.backend, **kwargs)
        if out is not None:
            assert result is kwargs["out"]
            _download(result, out)
            return out
        return tuple(map(to_host, result)) if isinstance(result, tuple) else to_host(result)


def to_gpu(array):
    """A copy with the same strides and misalignment, and the same bytes between its elements."""
    import cupy

    low, high = Layout.of(array).bounds
    start = array.ctypes.data + low
    pointer = cupy.cuda.alloc(start % MAX_ALIGNMENT + high - low) + start % MAX_ALIGNMENT * bool(
        array.size
    )
    pointer.copy_from_host(start, high - low)
    return cupy.ndarray(array.shape, array.dtype, pointer - low, array.strides)


def _download(array, into):
    low, high = Layout.of(array).bounds
    (array.data + low).copy_to_host(ctypes.c_void_p(into.ctypes.data + low), high - low)


def to_host(array):
    """A copy of a dense result, with the same strides."""
    if array is None:
        return None
    assert not isinstance(array, np.ndarray), "the result is not on the GPU"
    layout = Layout.of(array)
    assert not array.size or layout.is_dense(layout.order)
    host = np.empty(layout.transpose(layout.order).shape, array.dtype).transpose(
        np.argsort(layout.order)
    )
    _download(array, host)
    return host
