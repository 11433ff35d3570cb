"""The switch's offer for a depthwise convolution, and PyTorch's speed at one.

`depthwise_hooks` catches the calls. A rate here is in picoseconds for each value of the result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._planning.launches import WARP, ceil_div, round_up
from .. import _private
from .._symbolic import is_known
from . import convolution
from .convolution import CUDNN_CHANNEL_MULTIPLE, Geometry, Layer
from .gains import MIN_TRAINING_MICROSECONDS, Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, HALVES, Hook, Offer

FUNCTION = "depthwise_conv"

# PyTorch's own kernels take this long for a value, and for each of its taps.
FORWARD, FORWARD_TAP, DX, DX_TAP, DW_TAP = 7, 0.3, 8, 0.45, 1.3
VOLUME_TAPS = 1.25  # that one tap of a 3-D kernel counts as
# Their dw gives each plane to one warp. That wastes some pixels' time on a small plane, and takes
# this many microseconds for each step of the warp along a large one.
DW_WASTED_PIXELS, DW_STEP = 90, {1: 0.09, 2: 0.09, 3: 0.025}
# cuDNN takes a layer of one channel for a dense one. These are its least forward, dx and dw rates.
ONE_CHANNEL = {1: (10, 20, 20), 2: (10, 20, 200), 3: (40, 300, 300)}
CHANNEL_STEP = 5  # microseconds of its dw for each channel of a channels-last volume
# It has kernels of its own for small channels-last images, and in float16 for some others and
# for signals.
MAX_CUDNN_TAPS, MAX_CUDNN_FLOAT_TAPS = 49, 25
CUDNN_FORWARD_TAP, CUDNN_BACKWARD_TAP = 0.14, 0.4
MAX_CUDNN_HALF_TAPS, CUDNN_HALF = 25, (3.5, 7)
MAX_EQUAL_TAPS = 9  # up to which only its pass for the bias and its strided dx are slower than ours
BIAS = 2  # in either pass
MIN_LANE_SHARE = 0.85  # of our warps' lanes that channels must fill, to beat its forward pass
MIN_COMPILED_TAPS = 49  # with fewer, Inductor's channels-last cuDNN call is as fast
# `is_small` assumes these for a value and for each of its taps, which cover every rate above.
MOST, MOST_TAP = 100, 12
_MOST_FOR_A_PLANE = max(DW_STEP.values()) * 1e6 / WARP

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
    rank, kernel = len(layer.stride), layer.weight[2:]
    taps = prod(map(min, kernel, layer.input[2:]))  # that meet the image
    if not _suits_our_kernels(layer, taps):
        return Work(None)
    forward, backward = _rates(layer, taps)
    if not backward:
        return Work(None)
    is_matched = rank == 2 and layer.groups > 1 and taps < MIN_COMPILED_TAPS
    compiled, (steps, step) = Compiled.NEVER if is_matched else Compiled.ALWAYS, _dw_steps(layer)
    rate = Rate(forward, backward, compiled, backward_step=step)
    return Work(rate, prod(layer.result), steps)


def _suits_our_kernels(layer: Layer, taps: int) -> bool:
    has_both = any(s > 1 and d > 1 for s, d in zip(layer.stride, layer.dilation, strict=True))
    is_plain = max(layer.stride) <= MAX_STRIDE and max(layer.dilation) <= MAX_DILATION
    is_padded = (
        prod(layer.result[2:]) < MIN_PLANE or prod(layer.weight[2:]) > MAX_PADDED_TAPS * taps
    )
    return layer.weight[0] == layer.groups and is_plain and not (is_padded or has_both)


def _may_be_cudnns(layer: Layer, most_taps: int) -> bool:
    """Whether cuDNN may have a depthwise kernel for it."""
    is_image = len(layer.stride) == 2 and layer.groups > 1
    return is_image and max(layer.dilation) == 1 and prod(layer.weight[2:]) <= most_taps


def _is_cudnns_half(layer: Layer) -> bool:
    is_half = layer.dtype == torch.float16 and max(layer.stride) == 1
    is_signal = len(layer.stride) == 1 and layer.groups > 1 and max(layer.dilation) == 1
    return is_half and (is_signal or _may_be_cudnns(layer, MAX_CUDNN_HALF_TAPS))


def _rates(layer: Layer, taps: int) -> tuple[float, float]:
    """Forward and backward. Each is 0 where ours is no faster."""
    most_taps = MAX_CUDNN_TAPS if layer.dtype in HALVES else MAX_CUDNN_FLOAT_TAPS
    if layer.is_channels_last and _may_be_cudnns(layer, most_taps):
        if layer.groups % CUDNN_CHANNEL_MULTIPLE:
            return 0, _own_rates(layer, taps)[1]
        return _channels_last_rates(layer, taps)
    forward, backward = CUDNN_HALF if _is_cudnns_half(layer) else _own_rates(layer, taps)
    if layer.is_channels_last and _may_be_cudnns(layer, MAX_CUDNN_TAPS):  # though not for its dw
        forward = _channels_last_rates(layer, taps)[0]
    return forward, backward


def _own_rates(layer: Layer, taps: float) -> tuple[float, float]:
    rank = len(layer.stride)
    taps *= VOLUME_TAPS if rank == 3 else 1
    dx = (DX + DX_TAP * taps) * prod(layer.stride)  # it visits every tap of every input
    rates = (
        FORWARD + FORWARD_TAP * taps,
        dx,
        DW_TAP * taps * (1 + DW_WASTED_PIXELS / prod(layer.result[2:])),
    )
    forward, dx, dw = map(max, rates, ONE_CHANNEL[rank]) if layer.groups == 1 else rates
    return forward, dx + dw * layer.trains_weight


def _channels_last_rates(layer: Layer, taps: int) -> tuple[float, float]:
    if taps <= MAX_EQUAL_TAPS and not layer.has_bias and max(layer.stride) == 1:
        return 0, 0
    fills_lanes = layer.groups >= MIN_LANE_SHARE * round_up(layer.groups, WARP)
    is_faster = fills_lanes and (layer.has_bias or taps > MAX_EQUAL_TAPS)
    bias = BIAS * layer.has_bias
    forward = bias + CUDNN_FORWARD_TAP * taps if is_faster else 0
    return forward, bias + CUDNN_BACKWARD_TAP * taps * prod(layer.stride)


def _dw_steps(layer: Layer) -> tuple[int, float]:
    """How many steps PyTorch's dw takes one after another, and the microseconds of each."""
    (batch, channels, *size), rank = layer.result, len(layer.stride)
    if not layer.trains_weight or channels == 1 or _is_cudnns_half(layer):
        return 0, 0
    if layer.is_channels_last:
        return channels, CHANNEL_STEP if rank == 3 and max(layer.dilation) == 1 else 0
    return ceil_div(batch, WARP) * prod(size) // WARP, DW_STEP[rank]


def is_small(
    slowness: float,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: object = None,
    padding: object = None,
    dilation: object = None,
    groups: int = 1,
) -> bool:
    """It leaves out the results at the edges, and takes PyTorch for as slow as it can be."""
    if w.dim() == 5 and not x.is_contiguous():
        return False
    rate = MOST + (MOST_TAP * w.numel() + _MOST_FOR_A_PLANE) / groups
    return x.numel() * rate * slowness < MIN_TRAINING_MICROSECONDS * 1e6


HOOKS = {
    rank: Hook(
        FUNCTION,
        partial(offer, rank),
        tensors=3,
        is_small=is_small,
        needs=_private.CONVOLUTIONS,
        is_repeatable=True,
    )
    for rank in (1, 2, 3)
}
