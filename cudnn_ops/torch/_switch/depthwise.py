"""The switch's offer for a depthwise convolution, and PyTorch's speed at one.

`depthwise_hooks` catches the calls. A rate here is for each value of the result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import _private
from .._symbolic import is_known
from . import convolution
from .convolution import Geometry, Layer
from .gains import MIN_FORWARD_MICROSECONDS, MIN_TRAINING_MICROSECONDS, Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, Hook, Offer

FUNCTION = "depthwise_conv"

# PyTorch's own kernels: picoseconds for a value, and for each of its taps.
FORWARD, FORWARD_TAP, BACKWARD, BACKWARD_TAP = 7, 0.3, 10, 1.2
VOLUME_TAPS = 2  # that one tap of a 3-D kernel counts as
STRIDED_BACKWARD = 2.5  # by which a stride slows that pass, which has more values to write
# cuDNN takes layers of one channel for dense ones, and is slow at them.
ONE_CHANNEL = {1: (10, 30), 2: (10, 30), 3: (40, 300)}  # the least forward and backward rates
CHANNEL_STEP = 9  # microseconds of its dw for each channel of a channels-last volume
# It has kernels of its own for small channels-last images, and for some in float16.
MAX_CUDNN_TAPS, MAX_CUDNN_HALF_TAPS, CUDNN_HALF = 49, 25, Rate(3.5, 6, Compiled.NEVER)
CUDNN_FORWARD_TAP, CUDNN_BACKWARD_TAP = 0.14, 0.4
MAX_EQUAL_TAPS = 9  # up to which only its pass for the bias and its strided dx are slower than ours
BIAS = 2  # picoseconds, in either pass
MIN_LANE_SHARE = 0.85  # of our warps' lanes that channels must fill, to beat its forward pass
MIN_COMPILED_TAPS = 49  # with fewer, Inductor's channels-last cuDNN call is as fast

# Beyond these, our kernels are the direct ones, or work mostly on padding.
MAX_STRIDE = MAX_DILATION = MAX_PADDED_TAPS = 4
MIN_PLANE = 16


def offer(
    rank: int,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] | str = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> Offer | str:
    if not isinstance(padding, str):
        geometry = Geometry(stride, padding, dilation, False, (0,), groups)
        return convolution.offer(rank, x, w, bias, geometry, _work)
    if padding == "valid":
        return offer(rank, x, w, bias, stride, (0,), dilation, groups)
    has_axes = x.dim() > rank and w.dim() == rank + 2 and len(dilation) in (1, rank)
    if padding != "same" or not has_axes or any(is_known(step != 1) for step in stride):
        return BAD_ARGUMENTS
    spacings = [*dilation] * (rank // len(dilation))
    totals = [spacing * (size - 1) for spacing, size in zip(spacings, w.shape[2:], strict=True)]
    options = w, bias, stride, [total // 2 for total in totals], dilation, groups
    if not any(is_known(total % 2 == 1) for total in totals):
        return offer(rank, x, *options)
    # PyTorch adds an odd pad to the input, and a checkpoint must find the same tensors saved.
    pads = [pad for total in reversed(totals) for pad in (0, total % 2)]
    own = offer(rank, F.pad(x.detach(), pads), *options)
    return own if isinstance(own, str) else own._replace(run=partial(_run_padded, own.run, pads))


def _run_padded(run: Callable[..., Tensor], pads: list[int], x: Tensor, *others: Tensor) -> Tensor:
    return run(F.pad(x, pads), *others)


def _work(layer: Layer) -> Work:
    return Work(_rate(layer), prod(layer.result), layer.groups)


def _rate(layer: Layer) -> Rate | None:
    rank, kernel = len(layer.stride), layer.weight[2:]
    taps = prod(map(min, kernel, layer.input[2:]))  # that meet the image
    if not _suits_our_kernels(layer, taps):
        return None
    is_strided, is_dilated = max(layer.stride) > 1, max(layer.dilation) > 1
    if rank == 2 and layer.groups > 1 and not is_dilated:
        if layer.is_channels_last and prod(kernel) <= MAX_CUDNN_TAPS:
            return _channels_last_rate(layer, taps, is_strided)
        if layer.dtype == torch.float16 and prod(kernel) <= MAX_CUDNN_HALF_TAPS and not is_strided:
            return CUDNN_HALF
    forward, backward = _own_rates(rank, taps, is_strided, layer.groups)
    is_matched = rank == 2 and layer.groups > 1 and taps < MIN_COMPILED_TAPS
    step = CHANNEL_STEP if rank == 3 and layer.is_channels_last else 0
    return Rate(forward, backward, Compiled.NEVER if is_matched else Compiled.ALWAYS, 0, step)


def _suits_our_kernels(layer: Layer, taps: int) -> bool:
    has_both = any(s > 1 and d > 1 for s, d in zip(layer.stride, layer.dilation, strict=True))
    is_plain = max(layer.stride) <= MAX_STRIDE and max(layer.dilation) <= MAX_DILATION
    is_ample = (
        prod(layer.result[2:]) >= MIN_PLANE and prod(layer.weight[2:]) <= MAX_PADDED_TAPS * taps
    )
    return layer.weight[0] == layer.groups and is_plain and is_ample and not has_both


def _own_rates(rank: int, taps: int, is_strided: bool, channels: int) -> tuple[float, float]:
    weighted = taps * VOLUME_TAPS if rank == 3 else taps
    forward, backward = FORWARD + FORWARD_TAP * weighted, BACKWARD + BACKWARD_TAP * weighted
    if channels == 1:
        forward, backward = map(max, (forward, backward), ONE_CHANNEL[rank])
    return forward, backward * STRIDED_BACKWARD if is_strided else backward


def _channels_last_rate(layer: Layer, taps: int, is_strided: bool) -> Rate | None:
    if taps <= MAX_EQUAL_TAPS and not (layer.has_bias or is_strided):
        return None
    bias, lanes = BIAS * layer.has_bias, layer.groups + -layer.groups % 32
    is_faster = (layer.has_bias or taps > MAX_EQUAL_TAPS) and layer.groups >= MIN_LANE_SHARE * lanes
    forward = bias + CUDNN_FORWARD_TAP * taps if is_faster else 0
    backward = bias + CUDNN_BACKWARD_TAP * taps * (prod(layer.stride) if is_strided else 1)
    return Rate(forward, backward, Compiled.ALWAYS if taps >= MIN_COMPILED_TAPS else Compiled.NEVER)


def is_small(
    slowness: float,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: object = None,
    dilation: object = None,
    groups: int = 1,
) -> bool:
    """It leaves out the results at the edges, and takes PyTorch for as slow as it can be."""
    rank, steps = w.dim() - 2, prod(stride)
    if rank == 3 and not x.is_contiguous():
        return False
    forward, backward = _own_rates(rank, w.numel() // groups, steps > 1, groups)
    microseconds = x.numel() / steps * slowness / 1e6  # for each picosecond of a rate
    is_short = forward * microseconds < MIN_FORWARD_MICROSECONDS
    return is_short and (forward + backward) * microseconds < MIN_TRAINING_MICROSECONDS


HOOKS = {
    rank: Hook(
        FUNCTION, "", partial(offer, rank), 3, is_small, _private.CONVOLUTIONS, is_repeatable=True
    )
    for rank in (1, 2, 3)
}
