"""The switch's hooks for the transposed convolutions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._core.device import AMPERE
from ..._core.layout import Shape
from .. import _private
from .._arguments import looks_channels_last
from .._autograd import Options
from .._convolution import geometry_of
from .._convolution_ops import TRANSPOSE
from .._request import result_specs
from .._symbolic import is_known, typical_sizes
from . import offers
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Hook, Offer, Stock, elements

MAX_THIN_CHANNELS = 4
MAX_DENSE_TAPS = 32  # larger kernels gain little, and their first call compiles an engine
DEPTHWISE = Rate(10, 16, Compiled.ALWAYS)
THIN = Rate(6, 10, Compiled.ALWAYS)  # a layer with few output channels
DENSE = Rate(4, 8, Compiled.NEVER)  # only the part that we shorten: the bias and the layout
_LEAST_CONVOLVED = min(rate.least()[0] for rate in (DEPTHWISE, THIN, DENSE))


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


def convolution(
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
    per_axis = stride, padding, output_padding, dilation
    if x.dim() not in (rank + 1, rank + 2) or w.dim() != rank + 2 or not is_known(groups > 0):
        return BAD_ARGUMENTS
    if any(len(own) not in (1, rank) or is_known(min(own) < 0) for own in per_axis):
        return BAD_ARGUMENTS
    if x.dtype not in FLOATS or any(t.dtype != x.dtype for t in (w, bias) if t is not None):
        return OTHER_TYPE
    if offers.has_zero((*x.shape, *w.shape)):
        return offers.EMPTY
    if x.is_cuda and not _private.SWITCH.is_cudnn_enabled():
        return "torch.backends.cudnn.enabled is False"
    if x.is_cuda and x.dtype == torch.bfloat16 and groups != w.shape[0] and _is_before_ampere(x):
        return "cuDNN has no bfloat16 convolution on this GPU"  # and a backward pass cannot be left
    geometry = geometry_of(rank, stride, padding, output_padding, None, dilation, groups)
    steps, _, crops, extras, _, spacings, _ = geometry
    is_batched, innermost = x.dim() == rank + 2, False
    images = x.detach() if is_batched else x.detach().unsqueeze(0)
    request = TRANSPOSE.schema.request((images, w, bias), (*geometry, None, offers.PLANAR, *COMMON))
    ((shape, _),) = result_specs(request)  # type: ignore[misc]
    if offers.has_zero(shape):
        return offers.EMPTY
    is_plain = all(t.is_contiguous() and not looks_channels_last(t) for t in (images, w))
    if not is_plain or rank == 1:
        try:
            own = steps, crops[::2], spacings, True, extras, groups
            innermost = _private.convolves_channels_last(images, w.detach(), bias, own)
        except (RuntimeError, TypeError):
            return BAD_ARGUMENTS
    options = *geometry, None, innermost, *COMMON
    run = partial(_convolve, options, is_batched, not (is_plain or innermost))
    rate = _convolution_rate(typical_sizes((*w.shape, groups, *steps)), rank, bias is not None)
    return Offer(run, Work(rate, max(elements(x.shape), elements(shape))))


def _is_before_ampere(x: Tensor) -> bool:
    return 10 * torch.cuda.get_device_capability(x.device)[0] < AMPERE


def _convolution_rate(sizes: Shape, rank: int, has_bias: bool) -> Rate | None:
    (inputs, outputs_per_group), kernel = sizes[:2], sizes[2 : 2 + rank]
    groups, steps = sizes[2 + rank], sizes[3 + rank :]
    if groups == inputs and outputs_per_group == 1:
        return DEPTHWISE
    if groups == 1 and outputs_per_group <= MAX_THIN_CHANNELS:
        return THIN
    if math.prod(kernel) > MAX_DENSE_TAPS:
        return None
    return DENSE if has_bias or (groups == 1 and kernel == steps) else None


def _convolve(
    options: Options,
    is_batched: bool,
    is_copied: bool,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    x = x if is_batched else x.unsqueeze(0)
    if is_copied:  # as in PyTorch. The result and the gradients would follow them.
        x, w = (t.to(memory_format=torch.contiguous_format).contiguous() for t in (x, w))
    y: Tensor = TRANSPOSE((x, w, bias), options)
    return y if is_batched else y.squeeze(0)


def _straight_to_convolution(rank: int, stock: Stock) -> Stock:
    """For a batch of real images, PyTorch's operator only calls this one. It halves our delay."""
    ones, zeros = (1,) * rank, (0,) * rank
    defaults: tuple[Any, ...] = None, None, None, ones, zeros, zeros, 1, ones

    def convolve(keys: Any, arguments: Sequence[Any]) -> Tensor:
        given = *arguments, *defaults[len(arguments) :]  # the dispatcher leaves those out
        x, w, bias, stride, padding, extra, groups, dilation = given
        if type(x) is not Tensor or x.dim() != rank + 2 or x.is_complex():
            return stock(keys, arguments)
        return torch.convolution(x, w, bias, stride, padding, dilation, True, extra, groups)

    return convolve


def _hook(rank: int, overload: str) -> Hook:
    name = f"conv_transpose{rank}d"
    offer, shortened = partial(convolution, rank), partial(_straight_to_convolution, rank)
    needs = _private.CONVOLUTIONS
    return Hook(name, f"{name}.{overload}", offer, 3, is_small_convolution, needs, shortened)


HOOKS = _hook(1, "default"), _hook(2, "input"), _hook(3, "input")
