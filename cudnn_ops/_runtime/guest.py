"""Uses a GPU for a program that did not ask for one, and leaves room for those that did."""

import ctypes
import fcntl
import functools
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import LifoQueue
from typing import Any

from . import diagnosis, driver, libraries, lifetimes, stack

# The calls of a process that may be on a GPU at once. One copies while the other computes, and the
# GPU's memory does not grow with the number of threads.
STREAMS = 2
MAX_KEPT_BYTES = 256 * 2**20  # between calls
CONTEXT_BYTES = 600 * 2**20
FORKED = "the process was forked after CUDA had started"
NO_ROOM = "the call needs more than half of the GPU's free memory"
EXCLUSIVE = "the GPU is set to serve only one process"

_started_in: int | None = None  # a process
_making_streams = threading.Lock()


class Unavailable(RuntimeError):
    """The GPU works, but not for this process. The message is one of the reasons above."""


def has_started() -> bool:
    return _started_in is not None


def start() -> None:
    """Raises Unavailable or SetupError, unless this process can then compute on a GPU."""
    global _started_in
    if _started_in == os.getpid():
        return
    if not driver.is_installed():
        diagnosis.driver_release()  # raises, with the remedy
    if has_started() or driver.is_forked():
        raise Unavailable(FORKED)
    runtime = stack.working_cupy().cuda.runtime
    device = runtime.getDevice()
    libraries.require_compiler(device)
    if not driver.has_context(device):
        with _one_process_at_a_time():
            _require_room_for_context(runtime.deviceGetPCIBusId(device))
            try:
                runtime.memGetInfo()  # which makes the context
            except runtime.CUDARuntimeError as error:
                raise Unavailable(NO_ROOM) from error
    _started_in = os.getpid()


@contextmanager
def _one_process_at_a_time() -> Iterator[None]:
    """Or else all of a pool's workers would count on the same free memory."""
    path = os.path.join(tempfile.gettempdir(), f"cudnn_ops-{os.getuid()}.lock")
    with ExitStack() as held:
        with suppress(OSError):
            lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            held.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            held.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child may share the file
        yield


def _require_room_for_context(bus: str) -> None:
    """Only NVML can tell without a context. Where it cannot, as under MIG, the context is tried."""
    gpu, mode = ctypes.c_void_p(), ctypes.c_int(0)
    memory = (ctypes.c_uint64 * 3)(0, 2 * CONTEXT_BYTES, 0)  # total, free and used
    with suppress(OSError):
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if not (
            nvml.nvmlInit_v2()
            or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus.encode(), ctypes.byref(gpu))
        ):
            nvml.nvmlDeviceGetComputeMode(gpu, ctypes.byref(mode))
            nvml.nvmlDeviceGetMemoryInfo(gpu, memory)
        nvml.nvmlShutdown()
    if mode.value:
        raise Unavailable(EXCLUSIVE)
    if memory[1] < 2 * CONTEXT_BYTES:
        raise Unavailable(NO_ROOM)


@functools.cache
def _idle_streams(device: int) -> LifoQueue[Any]:
    """A pool keeps memory for each stream, so one thread gets the same stream each time."""
    streams: LifoQueue[Any] = LifoQueue()
    for _ in range(STREAMS):
        streams.put(stack.cupy().cuda.Stream(non_blocking=True))
    lifetimes.keep_forever(list(streams.queue))
    return streams


@contextmanager
def borrowed_stream() -> Iterator[None]:
    """Waits for one on the current GPU, and makes it current. It never waits for the program's."""
    cuda = stack.cupy().cuda
    device, before = cuda.runtime.getDevice(), cuda.get_current_stream()
    with stack.on_device(device), driver.relaxed_capture_mode():
        with _making_streams:
            idle = _idle_streams(device)
        stream = idle.get()
        try:
            stream.use()
            yield
        finally:
            before.use()
            idle.put(stream)


@functools.cache
def _pool() -> Any:
    pool = stack.cupy().cuda.MemoryPool()
    lifetimes.keep_forever(pool)
    return pool


@contextmanager
def borrowed_memory() -> Iterator[None]:
    """Meanwhile this thread allocates from our pool. Past half of what is free, that fails."""
    cuda, pool = stack.cupy().cuda, _pool()
    pool.set_limit(max((cuda.runtime.memGetInfo()[0] + pool.total_bytes()) // 2, 1))
    try:
        with cuda.using_allocator(pool.malloc):
            yield
    finally:
        if pool.total_bytes() > MAX_KEPT_BYTES:
            pool.free_all_blocks()
