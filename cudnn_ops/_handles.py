"""A library's handles: one for each thread and device, made on first use."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from . import _stack
from .errors import UnsupportedError

Handle = TypeVar("Handle")


class Handles(threading.local, Generic[Handle]):
    def __init__(self, library: str, create: Callable[[], Handle]) -> None:
        self._library, self._create = library, create
        self._by_device: dict[int, Handle] = {}

    def current(self) -> Handle:
        """This thread's handle for the current device."""
        device = _stack.cupy().cuda.runtime.getDevice()
        if device not in self._by_device:
            if _stack.is_capturing():
                raise UnsupportedError(
                    f"{self._library} cannot create its handle during stream capture; "
                    "make this call once in this thread before the capture"
                )
            self._by_device[device] = self._create()
        return self._by_device[device]
