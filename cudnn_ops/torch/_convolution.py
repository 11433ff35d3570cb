"""The convolutions and the transposed convolutions, over one to three axes."""

from collections.abc import Sequence
from typing import Any

import torch  # noqa: F401 (for the examples)
from torch import Tensor

from .._ops.convolution.api import Padding, PerAxis
from ._arguments import (
    are_plain_integers,
    channels_first,
    integer,
    is_sequence,
    per_axis,
    require_tensor,
)
from ._autograd import Options
from ._convolution_ops import CONV, TRANSPOSE
from ._op import Op


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    output_size: Sequence[int] | None = None,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Transposed convolution of 1-D signals.

    As `conv_transpose2d`, for ``(N, C_in, L)`` or ``(C_in, L)`` by ``(C_in, C_out / groups, k)``.

    >>> conv_transpose1d(torch.tensor([[1.0, 2.0]]), torch.ones(1, 1, 3), stride=2).tolist()
    [[1.0, 1.0, 3.0, 2.0, 2.0]]
    """
    geometry = geometry_of(1, stride, padding, output_padding, output_size, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, backend)
    return _convolve(TRANSPOSE, 1, input, weight, bias, channels_last, options)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    output_size: Sequence[int] | None = None,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Transposed convolution of images.

    Args:
        input: ``(N, C_in, H, W)``, or ``(C_in, H, W)``.
        weight: ``(C_in, C_out / groups, kH, kW)``.
        bias: ``(C_out,)``.
        padding: What to crop: PyTorch's forms, a ``(low, high)`` pair per axis, ``"valid"``,
            ``"same"`` or ``"same_lower"``.
        allow_tf32: None follows PyTorch's setting for convolutions.

    The other arguments are those of `cudnn_ops.conv_transpose`.

    Returns:
        ``(N, C_out, *out)``, where ``out = (in - 1) * stride + (kernel - 1) * dilation + 1 - low
        - high + output_padding``. It is channels-last in memory where PyTorch's is.

    >>> conv_transpose2d(torch.tensor([[[1.0, 2.0]]]), torch.ones(1, 1, 1, 3), stride=2).tolist()
    [[[1.0, 1.0, 3.0, 2.0, 2.0]]]
    """
    geometry = geometry_of(2, stride, padding, output_padding, output_size, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, backend)
    return _convolve(TRANSPOSE, 2, input, weight, bias, channels_last, options)


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    output_size: Sequence[int] | None = None,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Transposed convolution of volumes.

    It is `conv_transpose2d` for ``(N, C_in, D, H, W)`` or ``(C_in, D, H, W)``.

    ``weight`` is ``(C_in, C_out / groups, kD, kH, kW)``.

    >>> conv_transpose3d(torch.ones(1, 2, 4, 4, 4), torch.ones(2, 5, 2, 2, 2), stride=2).shape
    torch.Size([1, 5, 8, 8, 8])
    """
    geometry = geometry_of(3, stride, padding, output_padding, output_size, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, backend)
    return _convolve(TRANSPOSE, 3, input, weight, bias, channels_last, options)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Cross-correlation of 1-D signals.

    It is `conv2d` for ``(N, C_in, L)`` or ``(C_in, L)``, by ``(C_out, C_in / groups, k)``.

    >>> conv1d(torch.tensor([[1.0, 2.0, 4.0]]), torch.tensor([[[-1.0, 1.0]]])).tolist()
    [[1.0, 2.0]]
    """
    geometry = geometry_of(1, stride, padding, 0, None, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, backend)
    return _convolve(CONV, 1, input, weight, bias, channels_last, options)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Cross-correlation of images, as `cudnn_ops.conv` does it.

    ``input`` is ``(N, C_in, H, W)`` or ``(C_in, H, W)``.
    ``weight`` is ``(C_out, C_in / groups, kH, kW)``.
    The other arguments are `conv_transpose2d`'s, except that ``padding`` adds zeros.

    >>> conv2d(torch.ones(1, 2, 2), torch.ones(1, 1, 3, 3), padding="same").tolist()
    [[[4.0, 4.0], [4.0, 4.0]]]
    """
    geometry = geometry_of(2, stride, padding, 0, None, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, backend)
    return _convolve(CONV, 2, input, weight, bias, channels_last, options)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    allow_tf32: bool | None = None,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Cross-correlation of volumes.

    It is `conv2d` for ``(N, C_in, D, H, W)`` or ``(C_in, D, H, W)``.

    >>> conv3d(torch.ones(1, 2, 4, 4, 4), torch.ones(5, 2, 2, 2, 2), stride=2).shape
    torch.Size([1, 5, 2, 2, 2])
    """
    geometry = geometry_of(3, stride, padding, 0, None, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, backend)
    return _convolve(CONV, 3, input, weight, bias, channels_last, options)


def _convolve(
    op: Op,
    rank: int,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    channels_last: bool,
    options: Options,
) -> Tensor:
    require_tensor("input", x)
    require_tensor("weight", w)
    if bias is not None:
        require_tensor("bias", bias)
    is_batched = x.dim() == rank + 2
    if not is_batched and x.dim() != rank + 1:
        raise ValueError(
            f"input must have {rank} spatial axes, channels and perhaps a batch; "
            f"got shape {tuple(x.shape)}"
        )
    x = x if is_batched else x.unsqueeze(0)
    y: Tensor = op((channels_first("input", x) if channels_last else x, w, bias), options)
    y = y.movedim(1, -1) if channels_last else y
    return y if is_batched else y.squeeze(0)


def geometry_of(
    rank: int,
    stride: Any,
    padding: Any,
    output_padding: Any,
    output_size: Any,
    dilation: Any,
    groups: Any,
) -> Options:
    is_named = isinstance(padding, str)
    return (
        _each_axis("stride", stride, rank),
        padding if is_named else None,
        _crops(0 if is_named else padding, rank),
        _each_axis("output_padding", output_padding, rank),
        None if output_size is None else per_axis("output_size", output_size, rank),
        _each_axis("dilation", dilation, rank),
        integer("groups", groups),
    )


def _each_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """As in PyTorch, a sequence of one serves every axis."""
    values = per_axis(name, value, rank)
    return values * rank if len(values) == 1 else values


def _crops(padding: Any, rank: int) -> tuple[int, ...]:
    """Low and high, for each axis in turn."""
    if not is_sequence(padding):
        return (integer("padding", padding),) * (2 * rank)
    if are_plain_integers(padding) and len(padding) == rank:
        return sum([(item, item) for item in padding], ())
    pairs = [per_axis("padding", item, 2) for item in padding]
    if len(pairs) not in (1, rank) or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"padding must have an integer or a (low, high) pair for each of {rank} axes, "
            f"got {padding!r}"
        )
    return sum(pairs, ()) * (rank // len(pairs))
