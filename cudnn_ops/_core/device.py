"""What a planner may know about the GPU."""

from math import log2
from typing import NamedTuple

AMPERE = 80  # the first capability with bfloat16 and TF32 tensor cores, and asynchronous copies


class Device(NamedTuple):
    capability: int  # 10 * major + minor
    multiprocessors: int
    threads_per_multiprocessor: int
    shared_per_multiprocessor: int  # this and the next two are in bytes
    shared_per_block: int  # the most that a kernel may ask for
    l2_cache: int

    @property
    def busy_threads(self) -> int:
        """Enough to hide the latency of memory: about half of those that the GPU can hold."""
        return _nearest_power_of_two(self.multiprocessors * self.threads_per_multiprocessor / 2)

    @property
    def cached_values(self) -> int:
        """The float32 values that are sure to stay in the L2 cache: about a third of it."""
        return _nearest_power_of_two(self.l2_cache / 4 / 3)


def _nearest_power_of_two(value: float) -> int:
    """Rounding gives GPUs of a similar size the same plans."""
    return 1 << round(log2(value))
