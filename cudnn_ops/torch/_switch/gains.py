"""Whether a call gains from running here.

Taking a call costs host time, so PyTorch's kernels must take longer on the GPU than the host takes
with us. Their time is estimated from rates that three quarters of the benchmark's random calls
exceed on an H100 or H200. On another GPU, it is scaled by the bandwidth of the memory.
"""

from contextlib import suppress
from enum import Enum
from functools import cache
from math import inf
from typing import NamedTuple

from ..._runtime import driver
from ..._switching.reports import TOO_SMALL

MIN_FORWARD_MICROSECONDS = 60
# Of both passes. Autograd's thread runs our backward pass in Python, and on some virtual machines
# the two threads then take this long to wake each other.
MIN_TRAINING_MICROSECONDS = 850
AS_FAST = "PyTorch's kernels are as fast for this kind of call"
H100_BANDWIDTH, H200_BANDWIDTH = 3.35e12, 4.82e12  # bytes a second


@cache
def slowness(gpu: int) -> float:
    """How many times as long as the rates say a kernel takes there. The CPU is -1."""
    with suppress(OSError, RuntimeError):  # a tensor may be fake, or on another maker's GPU
        if gpu >= 0 and (own := driver.bandwidth(gpu)):
            return min(max(own, H100_BANDWIDTH), H200_BANDWIDTH) / own
    return 1


class Compiled(Enum):
    """When we beat Inductor, which fuses its own code with the operators around it."""

    NEVER = 0
    IN_TRAINING = 1
    ALWAYS = 2


class Rate(NamedTuple):
    """PyTorch's speed at one kind of call."""

    forward: float  # picoseconds a value; 0 where ours is no faster
    backward: float
    compiled: Compiled
    forward_step: float = 0  # microseconds a plane, in kernels whose threads loop over planes
    backward_step: float = 0

    def least(self) -> tuple[float, float]:
        """With fewer values and planes than these, a call is too small unless it is crowded."""
        both = self.forward + self.backward, self.forward_step + self.backward_step
        shares = [
            max(forward / MIN_FORWARD_MICROSECONDS, whole / MIN_TRAINING_MICROSECONDS)
            for forward, whole in zip((self.forward, self.forward_step), both, strict=True)
        ]
        return 1e6 / shares[0], 1 / shares[1] if shares[1] else inf


FAILING = Rate(inf, inf, Compiled.ALWAYS)  # for calls that PyTorch cannot run


class Work(NamedTuple):
    """What PyTorch's kernels have to do."""

    rate: Rate | None  # None where ours are no faster
    values: int = 1
    planes: int = 0  # that one of their threads loops over
    crowding: float = 1  # by which its backward pass is slower than the rate

    def why_no_gain(self, is_training: bool, is_compiled: bool, slowness: float) -> str | None:
        rate = self.rate
        if rate is None or not (is_training or rate.forward):
            return AS_FAST
        wins = (Compiled.ALWAYS, Compiled.IN_TRAINING) if is_training else (Compiled.ALWAYS,)
        if is_compiled and rate.compiled not in wins:
            return "torch.compile's own code is as fast for this kind of call"
        planes = 0 if is_compiled else self.planes
        per_value, per_plane = rate.forward, rate.forward_step
        if is_training:
            per_value += rate.backward * self.crowding
            per_plane += rate.backward_step
        time = slowness * max(per_value * self.values / 1e6, per_plane * planes)
        least = MIN_TRAINING_MICROSECONDS if is_training else MIN_FORWARD_MICROSECONDS
        return None if time >= least else TOO_SMALL
