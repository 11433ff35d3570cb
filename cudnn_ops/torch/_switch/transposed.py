"""The switch's hooks for the transposed convolutions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import _private
from . import convolution
from .convolution import CUDNN_CHANNEL_MULTIPLE, Geometry, Layer
from .gains import Compiled, Rate, Work
from .offers import Hook, Offer, Stock

MAX_THIN_CHANNELS = 4
MAX_SHUFFLED_INPUTS = 256  # with more channels, the matrix product takes all the time
MAX_DENSE_TAPS = 32  # larger kernels gain little, and their first call compiles an engine
DEPTHWISE = Rate(10, 8, Compiled.ALWAYS)
DEPTHWISE_VOLUME = DEPTHWISE._replace(backward_step=9)  # cuDNN takes one channel at a time
DEPTHWISE_LAST = Rate(3, 4, Compiled.ALWAYS)  # where cuDNN has a depthwise kernel
CUDNN_KERNELS = ((3, 3), (5, 5), (7, 7))
THIN = Rate(4, 6.5, Compiled.ALWAYS)  # a layer with few output channels
DENSE = Rate(4, 8, Compiled.NEVER)  # only the part that we shorten: the bias and the layout
_LEAST_VALUES = min(rate.least()[0] for rate in (DEPTHWISE, THIN, DENSE))
_LEAST_GROUPS = DEPTHWISE_VOLUME.least()[1]


def is_small(
    slowness: float,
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
    has_few_groups = len(kernel) < 3 or groups * slowness < _LEAST_GROUPS
    return has_few_groups and x.numel() * max(growth, 1) * slowness < _LEAST_VALUES


def offer(
    rank: int,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
    dilation: Sequence[int] = (1,),
) -> Offer | str:
    geometry = Geometry(stride, padding, dilation, True, output_padding, groups)
    return convolution.offer(rank, x, w, bias, geometry, _work)


def _work(layer: Layer) -> Work:
    return Work(_rate(layer), max(map(math.prod, (layer.input, layer.result))), layer.groups)


def _rate(layer: Layer) -> Rate | None:
    (inputs, outputs_per_group), kernel, groups = layer.weight[:2], layer.weight[2:], layer.groups
    if groups == inputs and outputs_per_group == 1:
        return _depthwise_rate(layer)
    if groups == 1 and outputs_per_group <= MAX_THIN_CHANNELS:
        return THIN
    if math.prod(kernel) > MAX_DENSE_TAPS:
        return None
    is_shuffle = groups == 1 and kernel == layer.stride and inputs <= MAX_SHUFFLED_INPUTS
    return DENSE if layer.has_bias or is_shuffle else None


def _depthwise_rate(layer: Layer) -> Rate | None:
    kernel, is_strided = layer.weight[2:], max(layer.stride) > 1
    if layer.is_channels_last and kernel in CUDNN_KERNELS:
        if layer.groups % CUDNN_CHANNEL_MULTIPLE == 0:
            return DEPTHWISE_LAST if is_strided or layer.has_bias or kernel != (3, 3) else None
        if not is_strided:  # where channels leave our warps' lanes idle, and not cuDNN's
            return DEPTHWISE._replace(forward=0)
    return DEPTHWISE_VOLUME if len(layer.stride) == 3 else DEPTHWISE


def _straight_to_convolution(rank: int, stock: Stock) -> Stock:
    ones, zeros = (1,) * rank, (0,) * rank
    defaults: tuple[Any, ...] = None, None, None, ones, zeros, zeros, 1, ones

    def convolve(keys: Any, arguments: Sequence[Any]) -> Tensor:
        given = *arguments, *defaults[len(arguments) :]  # the dispatcher leaves those out
        x, w, bias, stride, padding, extra, groups, dilation = given
        if not convolution.is_one_convolution(rank, x):
            return stock(keys, arguments)
        return torch.convolution(x, w, bias, stride, padding, dilation, True, extra, groups)

    return convolve


def _hook(rank: int, overload: str) -> Hook:
    return Hook(
        f"conv_transpose{rank}d",
        partial(offer, rank),
        tensors=3,
        operator=f"conv_transpose{rank}d.{overload}",
        is_small=is_small,
        needs=_private.CONVOLUTIONS,
        shortened=partial(_straight_to_convolution, rank),
    )


HOOKS = _hook(1, "default"), _hook(2, "input"), _hook(3, "input")
