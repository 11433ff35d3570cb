"""cuDNN's handles, one for each thread and device at a time."""

from ctypes import c_void_p

from .._runtime.handles import Handles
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


handle = Handles("cuDNN", Handle).current
