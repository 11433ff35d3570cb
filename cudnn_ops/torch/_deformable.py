"""Deformable convolution over two and three axes, and its operators."""

from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from .._core.layout import Shape
from .._ops.convolution.api import Padding, PerAxis
from .._ops.deformable.api import DEFORM
from ._arguments import channels_first, looks_channels_last, require_tensor
from ._autograd import Options
from ._convolution import geometry_of
from ._register import register
from ._schema import Conventions


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    mask: Tensor | None = None,
    *,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Deformable convolution, as `torchvision.ops.deform_conv2d` has it.

    Args:
        input: ``(N, C_in, H, W)``.
        offset: ``(N, G * K * 2, H_out, W_out)``, for ``G`` offset groups and ``K`` kernel elements.
            It is in pixels, and y comes first.
        weight: ``(C_out, C_in / groups, kH, kW)``.
        mask: ``(N, G * K, H_out, W_out)``, by which the samples are multiplied.
        allow_tf32: The default is PyTorch's setting for matrix products.

    Returns:
        ``(N, C_out, H_out, W_out)`` in ``input``'s type and memory format, under autocast too.

    >>> x, offset = torch.tensor([[[[0.0, 8.0, 4.0]]]]), torch.zeros(1, 2, 1, 3)
    >>> offset[:, 1] = 0.25  # to the right
    >>> deform_conv2d(x, offset, torch.ones(1, 1, 1, 1)).tolist()
    [[[[2.0, 7.0, 3.0]]]]
    """
    options = *geometry(2, stride, padding, dilation), allow_tf32
    return _convolve(
        2, (input, offset, weight, bias, mask), options, channels_last, deterministic, backend
    )


def deform_conv3d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    mask: Tensor | None = None,
    *,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Deformable convolution of volumes.

    As `deform_conv2d`, for ``(N, C_in, D, H, W)``. A point has three offsets, of which z is first.

    >>> x, offset = torch.ones(1, 2, 4, 4, 4), torch.zeros(1, 8 * 3, 2, 2, 2)
    >>> deform_conv3d(x, offset, torch.ones(5, 2, 2, 2, 2), stride=2).shape
    torch.Size([1, 5, 2, 2, 2])
    """
    options = *geometry(3, stride, padding, dilation), allow_tf32
    return _convolve(
        3, (input, offset, weight, bias, mask), options, channels_last, deterministic, backend
    )


def geometry(rank: int, stride: Any, padding: Any, dilation: Any) -> Options:
    steps, padding_name, crops, _, _, spacings, _ = geometry_of(
        rank, stride, padding, 0, None, dilation, 1
    )
    return steps, padding_name, crops, spacings


def _convolve(
    rank: int, tensors: tuple[Any, ...], options: Options, channels_last: bool, *common: Any
) -> Tensor:
    for name, tensor in zip(("input", "offset", "weight", "bias", "mask"), tensors, strict=True):
        if tensor is not None or name not in ("bias", "mask"):
            require_tensor(name, tensor)
    x, offset, w, bias, mask = tensors
    if x.dim() != rank + 2:
        raise ValueError(
            f"input must have a batch, channels and {rank} spatial axes; got shape {tuple(x.shape)}"
        )
    if not channels_last:
        return DEFORMED(tensors, (*options, None, *common))  # type: ignore[no-any-return]
    x, offset = channels_first("input", x), channels_first("offset", offset)
    mask = None if mask is None else channels_first("mask", mask)
    try:
        y: Tensor = DEFORMED((x, offset, w, bias, mask), (*options, True, *common))
    except ValueError as error:
        note = "An image's shape is shown with the channels second, but pass it with them last"
        raise ValueError(f"{error}. {note}") from None
    return y.movedim(1, -1)


def _follows_input(options: Any, x: Tensor, *others: Any) -> bool:
    """The switch says False, since torchvision's result is always contiguous."""
    return options.channels_last is None and looks_channels_last(x)


def _flops(x: Shape, offset: Shape, w: Shape, *others: Any, **keywords: Any) -> int:
    """Of the matrix product."""
    return 2 * x[0] * prod(offset[2:]) * prod(w)


def _backward_flops(dy: Shape, *arguments: Any, **keywords: Any) -> int:
    x, offset, w, _, mask = arguments[len(DEFORM.arguments)]  # which gradients are wanted
    return (w + (x or offset or mask)) * _flops(*arguments)  # type: ignore[no-any-return]


DEFORMED = register(DEFORM, Conventions(is_innermost=_follows_input, tf32_of="matmul"))
register_flop_formula(torch.ops.cudnn_ops.deform_conv)(_flops)
register_flop_formula(torch.ops.cudnn_ops.deform_conv_backward)(_backward_flops)
