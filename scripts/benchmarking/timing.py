"""How long a call takes on the GPU, and on the host."""

import statistics
import time
from collections.abc import Callable

import torch

GROUPS = 7
CALLS_PER_GROUP = 5
SPIN_CYCLES_PER_SECOND = 3e9  # more than any GPU's clock
PRODUCTS_PER_MICROSECOND = 30e6  # in float32 without tensor cores, on an H100 or H200
HOST_GROUPS = 31
HOST_CALLS = 200


def gpu_microseconds(call: Callable[[], object], groups: int = GROUPS) -> float:
    """The median over groups of back-to-back calls, queued behind a spin that hides host time."""
    for _ in range(2):
        call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    queueing = (time.perf_counter() - start) * groups * CALLS_PER_GROUP
    events = [torch.cuda.Event(enable_timing=True) for _ in range(groups + 1)]
    torch.cuda._sleep(int((queueing + 1e-3) * SPIN_CYCLES_PER_SECOND))
    events[0].record()
    for event in events[1:]:
        for _ in range(CALLS_PER_GROUP):
            call()
        event.record()
    torch.cuda.synchronize()
    milliseconds = statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))
    return 1e3 * milliseconds / CALLS_PER_GROUP


def floor_microseconds(nbytes: int, products: int = 0) -> float:
    """A device-to-device copy that reads and writes `nbytes` in all, or else the multiply-adds."""
    source = torch.randint(256, (nbytes // 2,), dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    return max(gpu_microseconds(lambda: target.copy_(source)), products / PRODUCTS_PER_MICROSECOND)


def host_microseconds(*calls: Callable[[], object]) -> list[float]:
    """For calls so small that the GPU keeps up. They take turns, so that drift hits them alike."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(HOST_GROUPS + 2):
        for call, times in zip(calls, samples, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(HOST_CALLS):
                call()
            times.append((time.perf_counter() - start) / HOST_CALLS)
    return [1e6 * statistics.median(times[2:]) for times in samples]


def clock_microseconds(call: Callable[[], object], groups: int = GROUPS) -> float:
    """The median over groups of back-to-back calls, each timed until the GPU has finished."""
    times = []
    for _ in range(groups):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS_PER_GROUP):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / CALLS_PER_GROUP)
    return 1e6 * statistics.median(times)
