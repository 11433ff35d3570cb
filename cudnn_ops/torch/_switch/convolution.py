"""What the switch's hooks for convolutions share: an offer with PyTorch's checks and layouts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.device import AMPERE
from ..._core.layout import Shape
from .. import _private
from .._arguments import looks_channels_last
from .._autograd import Options
from .._convolution import geometry_of
from .._convolution_ops import CONV, TRANSPOSE, autocast_type
from .._op import Op, is_autocast
from .._request import result_specs
from .._symbolic import is_known, typical_sizes
from . import offers
from .gains import Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Offer

CUDNN_CHANNEL_MULTIPLE = 8  # for which it has channels-last depthwise kernels


class Geometry(NamedTuple):
    """The other arguments of aten.convolution, in its order."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int


class Layer(NamedTuple):
    """A call in plain integers, for an estimate. The images are batched."""

    input: Shape
    result: Shape
    weight: Shape
    stride: Shape
    dilation: Shape
    groups: int
    dtype: torch.dtype
    has_bias: bool
    is_channels_last: bool
    trains_weight: bool


def offer(
    rank: int,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    given: Geometry,
    work_of: Callable[[Layer], Work],
) -> Offer | str:
    if reason := _why_refused(rank, x, w, bias, given):
        return reason
    stride, padding, dilation, transposed, extra, groups = given
    geometry = geometry_of(rank, stride, padding, extra, None, dilation, groups)
    steps, _, crops, extras, _, spacings, _ = geometry
    op, is_batched, innermost = TRANSPOSE if transposed else CONV, x.dim() == rank + 2, False
    images = x.detach() if is_batched else x.detach().unsqueeze(0)
    request = op.schema.request((images, w, bias), (*geometry, None, offers.PLANAR, *COMMON))
    ((shape, _),) = result_specs(request)  # type: ignore[misc]
    if offers.has_zero(shape):
        return offers.EMPTY
    is_plain = all(t.is_contiguous() and not looks_channels_last(t) for t in (images, w))
    if not is_plain or rank == 1:
        try:
            own = steps, crops[::2], spacings, transposed, extras, groups
            innermost = _private.convolves_channels_last(images, w.detach(), bias, own)
        except (RuntimeError, TypeError):
            return BAD_ARGUMENTS
    options = *geometry, None, innermost, *COMMON
    run = partial(_convolve, op, options, is_batched, not (is_plain or innermost))
    layer = Layer(
        input=typical_sizes(images.shape),
        result=typical_sizes(shape),
        weight=typical_sizes(w.shape),
        stride=typical_sizes(steps),
        dilation=typical_sizes(spacings),
        groups=typical_sizes([groups])[0],
        dtype=_computed_type(x),
        has_bias=bias is not None,
        is_channels_last=innermost,
        trains_weight=w.requires_grad,
    )
    return Offer(run, work_of(layer))


def _why_refused(
    rank: int, x: Tensor, w: Tensor, bias: Tensor | None, given: Geometry
) -> str | None:
    stride, padding, dilation, _, extra, groups = given
    if x.dim() not in (rank + 1, rank + 2) or w.dim() != rank + 2 or not is_known(groups > 0):
        return BAD_ARGUMENTS
    for own, least in ((stride, 1), (padding, 0), (extra, 0), (dilation, 1)):
        if len(own) not in (1, rank) or is_known(min(own) < least):
            return BAD_ARGUMENTS
    dtype = _computed_type(x)
    if dtype not in FLOATS or any(_computed_type(t) != dtype for t in (w, bias) if t is not None):
        return OTHER_TYPE
    if offers.has_zero((*x.shape, *w.shape)):
        return offers.EMPTY
    if x.is_cuda and not _private.SWITCH.is_cudnn_enabled():
        return "torch.backends.cudnn.enabled is False"
    if x.is_cuda and dtype == torch.bfloat16 and groups != w.shape[0] and _is_before_ampere(x):
        return "cuDNN has no bfloat16 convolution on this GPU"  # and a backward pass cannot be left
    return None


def _computed_type(t: Tensor) -> torch.dtype:
    """Some calls are caught before autocast has converted their tensors."""
    return autocast_type(t) if is_autocast(t) else t.dtype


def _is_before_ampere(x: Tensor) -> bool:
    return 10 * torch.cuda.get_device_capability(x.device)[0] < AMPERE


def _convolve(
    op: Op,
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
    y: Tensor = op((x, w, bias), options)
    return y if is_batched else y.squeeze(0)


def is_one_convolution(rank: int, x: Tensor) -> bool:
    """Whether PyTorch's operator would only call aten.convolution. Doing that halves our delay."""
    return type(x) is Tensor and x.dim() == rank + 2 and not x.is_complex()
