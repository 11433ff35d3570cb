"""Copies NumPy arrays of any strides and byte order to a GPU and back, on CuPy's current stream.

One thread is slow at that: it has to copy through pinned memory, and to fault in the pages of a new
array. So several threads each move a piece at a time, through a pinned buffer.
"""

import functools
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import suppress
from queue import LifoQueue

import numpy as np

from .._core.layout import Array, DType, Shape
from . import driver, lifetimes, stack

THREADS = min(12, len(os.sched_getaffinity(0)))
PIECE_BYTES = 4 * 2**20
MIN_BYTES_PER_THREAD = 4 * 2**20
PORTABLE = 1  # cudaHostAllocPortable, so that the buffers serve every GPU

_making_buffers = threading.Lock()

Move = Callable[[Array, Array, int, int], None]  # takes a piece, a buffer, an address and a stream


def room_for(array: Array) -> Array:
    """A dense GPU array, with the same order of axes in memory, and in the native byte order."""
    order = _memory_order(array)
    room = stack.cupy().empty([array.shape[axis] for axis in order], array.dtype.newbyteorder("="))
    return room.transpose(np.argsort(order).tolist())


def pinned(shape: Shape, dtype: DType) -> Array:
    """For a caller that has to assemble its array anyway. CuPy's pool keeps the memory."""
    memory = stack.cupy().cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize)
    return np.frombuffer(memory, dtype, math.prod(shape)).reshape(shape)


def upload_pinned(array: Array) -> Array:
    """It does not wait. The array must be from `pinned`, and stay until the stream has read it."""
    room = stack.cupy().empty(array.shape, array.dtype)
    room.set(array, stack.cupy().cuda.get_current_stream())
    return room


def upload(array: Array) -> Array:
    room = room_for(array)
    _move(_piece_up, array, room)
    return room


def download(room: Array, array: Array) -> None:
    """`room` is `room_for(array)`, or has its layout."""
    _move(_piece_down, array, room)


def _memory_order(array: Array) -> list[int]:
    """The slowest axis first."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _pieces(array: Array) -> Iterator[Array]:
    """Views that follow each other in C order."""
    if array.nbytes <= PIECE_BYTES:
        yield array
    elif rows := PIECE_BYTES // (array.nbytes // len(array)):
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        yield from itertools.chain.from_iterable(map(_pieces, array))


def _piece_up(piece: Array, buffer: Array, address: int, stream: int) -> None:
    runtime = stack.cupy().cuda.runtime
    buffer[...] = piece
    runtime.memcpyAsync(address, buffer.ctypes.data, piece.nbytes, runtime.memcpyDefault, stream)
    runtime.streamSynchronize(stream)


def _piece_down(piece: Array, buffer: Array, address: int, stream: int) -> None:
    runtime = stack.cupy().cuda.runtime
    runtime.memcpyAsync(buffer.ctypes.data, address, piece.nbytes, runtime.memcpyDefault, stream)
    runtime.streamSynchronize(stream)
    piece[...] = buffer


def _move(move: Move, array: Array, room: Array) -> None:
    if not array.size:
        return
    pieces = list(_pieces(np.asarray(array).transpose(_memory_order(array))))
    starts = itertools.accumulate((piece.nbytes for piece in pieces), initial=room.data.ptr)
    waiting = iter(list(zip(pieces, starts, strict=False)))  # which the threads share
    stream = stack.cupy().cuda.get_current_stream()
    with _making_buffers:
        buffers = _buffers()

    def work() -> None:
        with stack.on_device(room.device.id), driver.relaxed_capture_mode():
            for piece, address in waiting:
                buffer = buffers.get()
                try:
                    move(piece, np.ndarray(piece.shape, room.dtype, buffer), address, stream.ptr)
                finally:
                    buffers.put(buffer)

    helping = []
    try:
        with suppress(RuntimeError):  # no thread can start once the interpreter is exiting
            for _ in range(min(THREADS, array.nbytes // MIN_BYTES_PER_THREAD) - 1):
                helping.append(_helpers().submit(work))
        work()
    finally:
        deque(waiting, maxlen=0)  # so that after an error the helpers stop
        futures.wait(helping)
    for helper in helping:
        helper.result()


@functools.cache
def _helpers() -> futures.Executor:
    return futures.ThreadPoolExecutor(THREADS, "cudnn_ops-copy")


@functools.cache
def _buffers() -> LifoQueue[Array]:
    cuda = stack.cupy().cuda
    memory = cuda.PinnedMemoryPointer(cuda.PinnedMemory(THREADS * PIECE_BYTES, PORTABLE), 0)
    lifetimes.keep_forever(memory)
    buffers: LifoQueue[Array] = LifoQueue()
    for buffer in np.frombuffer(memory, np.uint8).reshape(THREADS, PIECE_BYTES):
        buffers.put(buffer)
    return buffers
