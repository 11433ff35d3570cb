"""Whether a call gains from running here.

Taking a call costs host time, so PyTorch's kernels must take longer on the GPU than the host takes
with us. Their time is estimated from rates that three quarters of the benchmark's random calls
exceed on an H100 or H200. On a slower GPU they take longer still.
"""

from enum import Enum
from math import inf
from typing import NamedTuple

MIN_FORWARD_MICROSECONDS = 100
MIN_TRAINING_MICROSECONDS = 500  # of both passes
# Results for each input pixel, from where a resize's atomic sums wait for each other.
CROWDED, CROWDED_IN_HALF_PRECISION = 32, 8
TOO_SMALL = "the call is too small to gain"


class Compiled(Enum):
    """When we beat Inductor, which fuses its own code with the operators around it."""

    NEVER = 0
    IN_TRAINING = 1
    ALWAYS = 2


class Rate(NamedTuple):
    """PyTorch's speed at one kind of call."""

    forward: float  # picoseconds a value
    backward: float
    compiled: Compiled
    forward_step: float = 0  # microseconds a plane, in kernels whose threads loop over planes
    backward_step: float = 0


SAMPLERS = {
    "bilinear": Rate(7, 38, Compiled.ALWAYS, forward_step=0.15, backward_step=0.4),
    "nearest": Rate(5, 10, Compiled.IN_TRAINING),
    "bicubic": Rate(40, 180, Compiled.ALWAYS, forward_step=0.5, backward_step=2),
}
RESIZES = {
    **dict.fromkeys(("nearest", "nearest-exact"), Rate(3, 3, Compiled.NEVER)),
    **dict.fromkeys(
        ("linear", "bilinear", "trilinear"),
        Rate(5, 14, Compiled.IN_TRAINING, forward_step=0.05, backward_step=0.05),
    ),
    "bicubic": Rate(10, 150, Compiled.ALWAYS, forward_step=0.25, backward_step=1.5),
    "area": Rate(6, 8, Compiled.IN_TRAINING),
}
ANTIALIASED = {
    **dict.fromkeys(("bilinear", "bicubic"), Rate(7, 21, Compiled.ALWAYS)),
    "lanczos": Rate(inf, inf, Compiled.ALWAYS),  # which PyTorch lacks on a GPU
}
AFFINE_GRID = Rate(inf, inf, Compiled.NEVER)  # its many launches take the host longer than ours
SHUFFLE = Rate(3.5, 3.5, Compiled.NEVER)
DEPTHWISE = Rate(10, 16, Compiled.ALWAYS)
THIN = Rate(15, 20, Compiled.ALWAYS)  # a layer with few channels on one side
DENSE = Rate(4, 8, Compiled.NEVER)  # only the part that we shorten: the bias and the layout


class Work(NamedTuple):
    """What PyTorch's kernels have to do."""

    rate: Rate | None  # None where ours are no faster
    values: int = 1
    planes: int = 0  # that one of their threads loops over
    crowding: float = 1  # by which its backward pass is slower than the rate

    def why_no_gain(self, is_training: bool, is_compiled: bool) -> str | None:
        rate = self.rate
        if rate is None:
            return "PyTorch's kernels are as fast for this kind of call"
        wins = (Compiled.ALWAYS, Compiled.IN_TRAINING) if is_training else (Compiled.ALWAYS,)
        if is_compiled and rate.compiled not in wins:
            return "torch.compile's own code is as fast for this kind of call"
        planes = 0 if is_compiled else self.planes
        time = max(rate.forward * self.values / 1e6, rate.forward_step * planes)
        if is_training:
            backward = rate.backward * self.values * self.crowding / 1e6
            time += max(backward, rate.backward_step * planes)
        least = MIN_TRAINING_MICROSECONDS if is_training else MIN_FORWARD_MICROSECONDS
        return None if time >= least else TOO_SMALL


def is_plainly_small(
    rate: Rate, inputs: int, results: float, planes: int, is_training: bool
) -> bool:
    """A quick test of a resize. If it holds, the call is too small in any type and layout."""
    values = (inputs if inputs > results else results) / 1e6
    time = rate.forward * values + rate.forward_step * planes
    if not is_training:
        return time < MIN_FORWARD_MICROSECONDS
    crowding = 1 + results / inputs / CROWDED_IN_HALF_PRECISION if inputs else 1
    time += rate.backward * values * crowding + rate.backward_step * planes
    return time < MIN_TRAINING_MICROSECONDS
