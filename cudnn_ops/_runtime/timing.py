"""Times work on the GPU, however short it is beside the host's time to queue it."""

from collections.abc import Callable

from .._core.program import Kernel
from . import loader, stack

DELAY = Kernel("common/delay.cu", "delay")


def milliseconds(queue: Callable[[], None], runs: int, stream: int) -> float:
    """The mean over that many runs, after one more that loads the kernels and warms the caches."""
    cuda = stack.cupy().cuda
    delay = loader.compiled(DELAY, cuda.runtime.getDevice()).ptr
    start, end = cuda.Event(), cuda.Event()
    queue()
    cuda.driver.launchKernel(delay, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0)
    cuda.runtime.eventRecord(start.ptr, stream)
    for _ in range(runs):
        queue()
    cuda.runtime.eventRecord(end.ptr, stream)
    end.synchronize()
    return float(cuda.get_elapsed_time(start, end)) / runs
