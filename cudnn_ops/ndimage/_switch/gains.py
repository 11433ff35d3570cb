"""What a call would gain by running here, and whether the process can afford to try.

A program may end after any call, and must not have been slowed by then. So it may lose a small
share of the time that it has run, and whatever it has gained so far.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .work import Arguments, Work

AFFORDABLE_SHARE, AFFORDABLE_SECONDS = 0.05, 0.03
# The imports, the context, the first kernels from the cache, and a slower exit.
START_SECONDS, START_SECONDS_BESIDE_CUPY = 0.65, 0.15

# Of a call on NumPy arrays, between the speeds of one copying thread and of several.
CALL_SECONDS = 0.7e-3  # which covers the planning of a new shape
BYTES_PER_SECOND = 6e9
MIN_ITEM_BYTES = 4  # since the result may be wider than the image

# CuPy's GPU time less ours, as a share of SciPy's time. The second is for orders 0 and 1.
CUPY_SHARE, CUPY_SHARE_IF_LINEAR = 1e-3, 1e-4
CUPY_CALL_SECONDS = 150e-6  # our host time beyond CuPy's

Trade = tuple[float, float]  # the seconds that taking a call spares, and those that it costs


def over_scipy(work: Work, arguments: Arguments, size: int) -> Trade:
    nanoseconds, elements = work
    nbytes = (size + elements) * max(arguments["input"].dtype.itemsize, MIN_ITEM_BYTES)
    return nanoseconds * 1e-9, CALL_SECONDS + nbytes / BYTES_PER_SECOND


def over_cupy(work: Work, arguments: Arguments, size: int) -> Trade:
    is_linear = "prefilter" in arguments and arguments["order"] <= 1
    share = CUPY_SHARE_IF_LINEAR if is_linear else CUPY_SHARE
    return work[0] * 1e-9 * share, CUPY_CALL_SECONDS


class Account:
    """The seconds that a process has gained, and those that it missed before it started."""

    def __init__(self, start_seconds: float) -> None:
        self._start_seconds, self.has_started = start_seconds, False
        self.open()
        os.register_at_fork(after_in_child=self.open)

    def open(self) -> None:
        self._born = time.monotonic() - time.thread_time()  # or earlier
        self._balance = self._missed = 0.0
        self._expected = self._measured = 0.0  # of the large calls that were left

    def scaled(self, seconds: float) -> float:
        """For this machine, by the calls that have been timed on it."""
        return seconds * self._measured / self._expected if self._expected else seconds

    def can_afford(self, spared: float, cost: float) -> bool:
        """Before the start, the calls must also be worth it."""
        beyond_cost = self.scaled(spared) - cost - (0 if self.has_started else self._start_seconds)
        leeway = AFFORDABLE_SECONDS + AFFORDABLE_SHARE * (time.monotonic() - self._born)
        return beyond_cost + min(self._missed, leeway + self._balance) >= 0

    def note_speed(self, expected: float, measured: float) -> None:
        self._expected += expected
        self._measured += measured

    def note_missed(self, spared: float, cost: float) -> None:
        self._missed += self.scaled(spared) - cost

    def note_gain(self, seconds: float) -> None:
        self._balance += seconds

    @contextmanager
    def starting(self) -> Iterator[None]:
        """After a failure, as much must be missed again before the next try."""
        self._missed = 0
        yield
        self.has_started = True
