"""Keeps plans' index tables on the GPU, for as long as any stream or graph may read them.

They come from CuPy's pool in either front. PyTorch's would put them among a CUDA graph's own
memory, where nothing but its results may outlive a call.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from .. import _stack
from .._layout import Array

captured: list[Any] = []  # a graph may replay at any time, so its plans and memory must stay


def upload(owner: object, is_capturing: Callable[[], bool], values: Array) -> int:
    """The address of a copy on the current device, which every stream may read at once."""
    cupy = _stack.cupy()
    with _own_stream(cupy.cuda.runtime.getDevice()):
        table = cupy.asarray(values, blocking=True)
    weakref.finalize(owner, _release, table, is_capturing).atexit = False
    return int(table.data.ptr)


@functools.cache
def _own_stream(device: int) -> Any:
    """The caller's may be busy, or capturing."""
    return _stack.cupy().cuda.Stream(non_blocking=True)


def _release(table: Array, is_capturing: Callable[[], bool]) -> None:
    """Any stream may still be reading the table of a plan that has left the cache."""
    if is_capturing():
        captured.append(table)
    else:
        table.device.synchronize()
