"""Keeps objects alive for as long as the GPU may use them, without making the caller wait.

A background thread lets them go. It polls, because a callback from the driver into Python would
need the interpreter's lock, which the thread that waits for that callback may hold.
"""

import atexit
import ctypes
import os
import threading
from collections import deque
from typing import Any, NamedTuple

from . import driver, stack

# Seconds between polls. Work on a stream ends soon, while a graph may live as long as the process.
EVENT_INTERVAL = 0.002
GRAPH_INTERVAL = 0.1

SEMAPHORE_BYTES = 64  # more than any sem_t

_libc = ctypes.PyDLL(None)
_libc.malloc.restype = ctypes.c_void_p


def keep_forever(value: object) -> None:
    """Not even the interpreter's exit frees it, so neither does that of a forked child."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def keep_until(event: Any, stream: int, objects: object) -> None:
    """Keeps `objects` until the GPU reaches `event`, a CuPy event that was recorded on `stream`."""
    _keeper.add_for_event(event, stream, objects)


def keep_for_graph(stream: int, objects: object) -> None:
    """Keeps `objects` for as long as the graph that `stream` is capturing can be launched."""
    _keeper.add_for_graph(driver.capture_of(stream), objects)


class _Stream(NamedTuple):
    """The default streams have the same handles on every device and in every thread."""

    device: int
    thread: int
    handle: int


class _GraphObjects:
    """What one graph needs. The driver posts a semaphore when the graph is gone."""

    def __init__(self, capture: driver.Capture) -> None:
        self.objects: list[object] = []
        # Not Python's memory, since the driver may post it while the interpreter exits.
        self._semaphore = ctypes.c_void_p(_libc.malloc(SEMAPHORE_BYTES))
        _libc.sem_init(self._semaphore, 0, 0)
        driver.call_when_destroyed(capture.graph, _libc.sem_post, self._semaphore)

    def has_ended(self) -> bool:
        """Once it has said so, it must not be asked again."""
        if _libc.sem_trywait(self._semaphore):
            return False
        _libc.free(self._semaphore)
        return True


class _Keeper:
    def __init__(self) -> None:
        self._by_stream: dict[_Stream, deque[tuple[Any, object]]] = {}  # the oldest first
        self._by_capture: dict[int, _GraphObjects] = {}
        self._lock = threading.Lock()  # for those two, and never held while objects are freed
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_stopping = False

    def add_for_event(self, event: Any, stream: int, objects: object) -> None:
        key = _Stream(stack.cupy().cuda.runtime.getDevice(), threading.get_ident(), stream)
        with self._lock:
            if not self._by_stream:
                self._rouse()
            self._by_stream.setdefault(key, deque()).append((event, objects))

    def add_for_graph(self, capture: driver.Capture, objects: object) -> None:
        with self._lock:
            if capture.number not in self._by_capture:
                self._by_capture[capture.number] = _GraphObjects(capture)
                self._rouse()
            self._by_capture[capture.number].objects.append(objects)

    def _rouse(self) -> None:
        self._wake.set()
        if self._thread is None and not self._is_stopping:
            self._thread = threading.Thread(target=self._poll, name="cudnn_ops", daemon=True)
            self._thread.start()

    def _poll(self) -> None:
        with driver.relaxed_capture_mode():
            while not self._is_stopping:
                self._take_finished()  # and drop it, now that the lock is free
                idle = GRAPH_INTERVAL if self._by_capture else None
                self._wake.wait(EVENT_INTERVAL if self._by_stream else idle)
                self._wake.clear()

    def _take_finished(self) -> list[object]:
        finished: list[object] = []
        with self._lock:
            for key, pending in list(self._by_stream.items()):
                while pending and _has_passed(pending[0][0], key.device):
                    finished.append(pending.popleft())
                if not pending:
                    del self._by_stream[key]
            ended = [number for number, graph in self._by_capture.items() if graph.has_ended()]
            return finished + [self._by_capture.pop(number) for number in ended]

    def stop(self) -> None:
        """Python would end the thread at any point, perhaps inside another library's destructor."""
        self._is_stopping = True
        self._wake.set()
        if self._thread:
            self._thread.join()


def _has_passed(event: Any, device: int) -> bool:
    try:
        stack.cupy().cuda.runtime.setDevice(device)  # or this thread would start up GPU 0
        return bool(event.done)
    except RuntimeError:  # a kernel has faulted, so nothing more will run
        return True


def _disown_inherited() -> None:
    """A forked child has none of its parent's threads, and must not call CUDA."""
    global _keeper
    keep_forever(_keeper)
    _keeper = _Keeper()


_keeper = _Keeper()
os.register_at_fork(after_in_child=_disown_inherited)
atexit.register(lambda: _keeper.stop())
