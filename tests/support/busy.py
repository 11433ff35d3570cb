"""Holds up a stream until the test lets it go, to show who waits for it and who runs ahead."""

import ctypes
import functools
import time
from contextlib import contextmanager

TIMEOUT = 4  # seconds, after which a test that does wait goes on, and fails

SOURCE = """
extern "C" __global__ void hold(volatile int* is_released, long long nanoseconds) {
  long long start, now;
  asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
  while (!*is_released && now - start < nanoseconds);
}
"""


@functools.cache
def _kernel():
    import cupy

    return cupy.RawKernel(SOURCE, "hold")


@contextmanager
def busy(stream=None, seconds=None):
    """Fails if the block waits for the stream. Given `seconds`, the block may wait that out.

    Loading a kernel can wait for the GPU, so run everything once beforehand.
    """
    import cupy

    stream, memory = stream or cupy.cuda.get_current_stream(), cupy.cuda.alloc_pinned_memory(4)
    is_released, ended = ctypes.c_int.from_address(memory.ptr), cupy.cuda.Event()
    is_released.value = 0
    with stream:
        _kernel()((1,), (1,), (memory.ptr, int(1e9 * (seconds or TIMEOUT))))
        ended.record()
    try:
        yield
        assert seconds or not ended.done, "the host waited for the GPU"
    finally:
        is_released.value = 1
        ended.synchronize()


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()
