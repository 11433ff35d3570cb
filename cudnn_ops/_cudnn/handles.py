"""One cuDNN handle for each thread and device."""

import threading
from ctypes import c_void_p

from .. import _stack
from ..errors import UnsupportedError
from .descriptors import Resource
from .library import library


class Handle(Resource):
    def __init__(self) -> None:
        super().__init__(("cudnnCreate",), "cudnnDestroy")
        self._stream = 0

    def on(self, stream: int) -> c_void_p:
        if stream != self._stream:
            library().call("cudnnSetStream", self._pointer, stream)
            self._stream = stream
        return self._pointer


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.handles: dict[int, Handle] = {}


_of_thread = _OfThread()


def handle() -> Handle:
    """This thread's handle for the current device."""
    cuda = _stack.cupy().cuda
    handles, device = _of_thread.handles, cuda.runtime.getDevice()
    if device not in handles:
        if _stack.is_capturing(cuda.get_current_stream().ptr):
            raise UnsupportedError(
                "backend 'cudnn' cannot create its handle during stream capture; "
                "make one cuDNN call in this thread before the capture"
            )
        handles[device] = Handle()
    return handles[device]
