"""A library's handles. A thread borrows one for each device, and gives it back when it ends.

None is ever destroyed, since that waits for the whole device.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from ..errors import UnsupportedError
from . import driver, stack

Handle = TypeVar("Handle")


class _Loan(Generic[Handle]):
    def __init__(self, handle: Handle, idle: list[Handle]) -> None:
        self.handle, self._idle = handle, idle

    def __del__(self) -> None:
        self._idle.append(self.handle)


class _Loans(threading.local, Generic[Handle]):
    def __init__(self) -> None:
        self.by_device: dict[int, _Loan[Handle]] = {}


class Handles(Generic[Handle]):
    def __init__(self, library: str, create: Callable[[], Handle]) -> None:
        self._library, self._create = library, create
        self._idle: defaultdict[int, list[Handle]] = defaultdict(list)  # by device
        self._loans = _Loans[Handle]()

    def current(self) -> Handle:
        """This thread's handle for the current device."""
        device, loans = stack.cupy().cuda.runtime.getDevice(), self._loans.by_device
        if device not in loans:
            idle = self._idle[device]
            try:
                handle = idle.pop()
            except IndexError:
                handle = self._new()
            loans[device] = _Loan(handle, idle)
        return loans[device].handle

    def _new(self) -> Handle:
        if stack.is_capturing():
            raise UnsupportedError(
                f"{self._library} cannot create its handle during stream capture; "
                "make this call once in this thread before the capture"
            )
        with driver.relaxed_capture_mode():
            return self._create()
