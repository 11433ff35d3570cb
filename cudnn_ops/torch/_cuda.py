"""One GPU as PyTorch drives it: its context, current stream and allocator."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import torch

from .._runtime import driver as _driver
from .._runtime import stack as _stack


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """What PyTorch's users catch, and also what makes a plan try an engine that needs less."""


class Gpu:
    def __init__(self, device: torch.device) -> None:
        cuda = _stack.working_cupy().cuda
        self.device, self.index = device, device.index
        self.current_device = cuda.runtime.getDevice
        self.current_context = cuda.driver.ctxGetCurrent
        self.is_capturing = cuda.runtime.streamIsCapturing
        self.current_stream = functools.partial(torch._C._cuda_getCurrentRawStream, self.index)

    def allocate(self, nbytes: int) -> torch.UntypedStorage:
        """Not a tensor, which PyTorch would first fill with NaN in its deterministic mode."""
        try:
            return torch.UntypedStorage(nbytes, device=self.device)  # type: ignore[no-untyped-call]
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError(*error.args) from None

    @contextmanager
    def made_current(self) -> Iterator[None]:
        with torch.cuda.device(self.index):
            # PyTorch leaves a new thread, such as autograd's, without a context.
            _stack.cupy().cuda.runtime.setDevice(self.index)
            yield

    @contextmanager
    def beside_capture(self) -> Iterator[None]:
        """If the stream is capturing, lets this thread load kernels all the same.

        It is then CuPy's current stream too, which is where the layers below look for a capture.
        """
        stream = self.current_stream()
        if not (stream and self.is_capturing(stream)):
            yield
            return
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        with _driver.relaxed_capture_mode(), _stack.cupy().cuda.Stream.from_external(foreign):
            yield
