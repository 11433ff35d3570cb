"""The CUDA driver's calls for which CuPy has no bindings, or which must come before its import."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any, NamedTuple

# From cuda.h.
ERROR_OUT_OF_MEMORY, ERROR_NOT_INITIALIZED = 2, 3
ATTRIBUTE_MEMORY_CLOCK_RATE, ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 36, 37
CAPTURE_MODE_RELAXED = 2
USER_OBJECT_NO_DESTRUCTOR_SYNC = 1
GRAPH_USER_OBJECT_MOVE = 1


class Capture(NamedTuple):
    number: int  # unique in the process
    graph: c_void_p


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


def is_installed() -> bool:
    try:
        _library()
    except OSError:
        return False
    return True


def version() -> int | None:
    """The newest CUDA that the driver runs, as 1000 * major + 10 * minor."""
    number = c_int()
    if is_installed() and _library().cuDriverGetVersion(byref(number)) == 0:
        return number.value
    return None


def is_forked() -> bool:
    """Whether this process was forked after CUDA had started. Otherwise, asking starts CUDA."""
    return bool(_library().cuInit(0) == ERROR_NOT_INITIALIZED)


def has_context(device: int) -> bool:
    flags, is_active = c_int(), c_int()
    _call("cuDevicePrimaryCtxGetState", device, byref(flags), byref(is_active))
    return bool(is_active.value)


def bandwidth(device: int) -> float:
    """The peak of its memory, in bytes a second. CUDA must have started."""
    kilohertz, bits = c_int(), c_int()
    _call("cuDeviceGetAttribute", byref(kilohertz), ATTRIBUTE_MEMORY_CLOCK_RATE, device)
    _call("cuDeviceGetAttribute", byref(bits), ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, device)
    return 2e3 * kilohertz.value * bits.value / 8  # with two transfers in each cycle


@contextmanager
def relaxed_capture_mode() -> Iterator[None]:
    """Lets this thread load kernels and query events while any thread captures a graph.

    In the default mode, such a call fails and invalidates the capture.
    """
    mode = c_int(CAPTURE_MODE_RELAXED)
    _call("cuThreadExchangeStreamCaptureMode", byref(mode))
    try:
        yield
    finally:
        _call("cuThreadExchangeStreamCaptureMode", byref(mode))


def capture_of(stream: int) -> Capture:
    """The stream must be capturing."""
    status, number, graph = c_int(), c_uint64(), c_void_p()
    results = byref(status), byref(number), byref(graph)
    _call("cuStreamGetCaptureInfo_v2", c_void_p(stream), *results, None, None)
    return Capture(number.value, graph)


def call_when_destroyed(graph: c_void_p, function: Any, argument: c_void_p) -> None:
    """Has the driver call a C function once the graph, its copies and their launches are gone."""
    user_object = c_void_p()
    flags = USER_OBJECT_NO_DESTRUCTOR_SYNC
    _call("cuUserObjectCreate", byref(user_object), argument, function, 1, flags)
    _call("cuGraphRetainUserObject", graph, user_object, 1, GRAPH_USER_OBJECT_MOVE)
