"""Whether a call gains from running here.

Taking a call costs host time, so PyTorch's kernels must take longer on the GPU than the host takes
with us. Their time is estimated from rates that three quarters of the benchmark's random calls
exceed on an H100 or H200. On a slower GPU they take longer still.
"""

from collections.abc import Sequence
from enum import Enum
from math import inf
from typing import NamedTuple

from torch import Tensor

MIN_FORWARD_MICROSECONDS = 60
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

    def least(self) -> tuple[float, float]:
        """With fewer values and planes than these, a call is too small unless it is crowded."""
        both = self.forward + self.backward, self.forward_step + self.backward_step
        shares = [
            max(forward / MIN_FORWARD_MICROSECONDS, whole / MIN_TRAINING_MICROSECONDS)
            for forward, whole in zip((self.forward, self.forward_step), both, strict=True)
        ]
        return 1e6 / shares[0], 1 / shares[1] if shares[1] else inf


FAILING = Rate(inf, inf, Compiled.ALWAYS)  # for calls that PyTorch cannot run
SAMPLERS = {  # in the order of PyTorch's numbers
    "bilinear": Rate(7, 38, Compiled.ALWAYS, forward_step=0.2, backward_step=0.7),
    "nearest": Rate(5, 10, Compiled.IN_TRAINING, forward_step=0.15, backward_step=0.3),
    "bicubic": Rate(40, 180, Compiled.ALWAYS, forward_step=2.5, backward_step=10),
}
RESIZES = {
    **dict.fromkeys(("nearest", "nearest-exact"), Rate(3, 3, Compiled.NEVER)),
    **dict.fromkeys(
        ("linear", "bilinear", "trilinear"),
        Rate(5, 14, Compiled.IN_TRAINING, forward_step=0.18, backward_step=0.05),
    ),
    "bicubic": Rate(10, 150, Compiled.ALWAYS, forward_step=0.55, backward_step=3.5),
    "area": Rate(6, 8, Compiled.IN_TRAINING),
}
ANTIALIASED = {
    **dict.fromkeys(("bilinear", "bicubic"), Rate(7, 21, Compiled.ALWAYS)),
    "lanczos": FAILING,  # which PyTorch lacks on a GPU
}
# Its gradient's many launches take the host longer than ours, and end in one long, thin product.
AFFINE_GRID = Rate(0, 1000, Compiled.IN_TRAINING, backward_step=MIN_TRAINING_MICROSECONDS)
SHUFFLE = Rate(3.5, 3.5, Compiled.NEVER)
DEPTHWISE = Rate(10, 16, Compiled.ALWAYS)
THIN = Rate(6, 10, Compiled.ALWAYS)  # a layer with few output channels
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
        per_value, per_plane = rate.forward, rate.forward_step
        if is_training:
            per_value += rate.backward * self.crowding
            per_plane += rate.backward_step
        time = max(per_value * self.values / 1e6, per_plane * planes)
        least = MIN_TRAINING_MICROSECONDS if is_training else MIN_FORWARD_MICROSECONDS
        return None if time >= least else TOO_SMALL


# Most calls are far too small, and these find that sooner than a signature is looked up. They take
# the arguments of PyTorch's operators.

_LEAST_SAMPLED = [rate.least() for rate in SAMPLERS.values()]
_LEAST_CONVOLVED = min(rate.least()[0] for rate in (DEPTHWISE, THIN, DENSE))
_LEAST_SHUFFLED = SHUFFLE.least()[0]


def is_small_sampler(x: Tensor, grid: Tensor, mode: int, padding: int, align: bool) -> bool:
    (values, planes), channels = _LEAST_SAMPLED[mode], x.size(1)
    return channels < planes and channels * grid.numel() < 2 * values


def is_small_convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: object = None,
    output_padding: object = None,
    groups: int = 1,
    dilation: object = None,
) -> bool:
    """It leaves out the results at the edges."""
    inputs, outputs, *kernel = w.shape
    growth: float = max(stride) ** len(kernel) * outputs * groups / inputs
    return x.numel() * max(growth, 1) < _LEAST_CONVOLVED


def is_small_shuffle(x: Tensor, factor: int) -> bool:
    return x.numel() < _LEAST_SHUFFLED
