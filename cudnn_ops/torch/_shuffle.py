"""pixel_shuffle, pixel_unshuffle, space_to_depth and depth_to_space."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch  # noqa: F401 (for the examples)
from torch import Tensor

from .._core.operator import Call
from .._ops.shuffle import problem
from .._ops.shuffle.api import TO_DEPTH, TO_SPACE
from ._arguments import channels_first, integer, looks_channels_last, per_axis, require_tensor
from ._private import reshaped_in_place
from ._register import register
from ._schema import Conventions


def pixel_shuffle(
    input: Tensor, upscale_factor: int, *, backend: str = "auto", deterministic: bool = False
) -> Tensor:
    """Moves channels into square blocks of pixels, in PyTorch's channel order.

    It turns ``(*, C * r * r, H, W)`` into ``(*, C, H * r, W * r)``, for any type.

    >>> pixel_shuffle(torch.arange(4).view(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    return _pixels(False, input, "upscale_factor", upscale_factor, deterministic, backend)


def pixel_unshuffle(
    input: Tensor, downscale_factor: int, *, backend: str = "auto", deterministic: bool = False
) -> Tensor:
    """Moves square blocks of pixels into channels, in PyTorch's channel order.

    It turns ``(*, C, H * r, W * r)`` into ``(*, C * r * r, H, W)``, for any type.

    >>> pixel_unshuffle(torch.arange(4).view(1, 2, 2), 2).tolist()
    [[[0]], [[1]], [[2]], [[3]]]
    """
    return _pixels(True, input, "downscale_factor", downscale_factor, deterministic, backend)


def space_to_depth(
    x: Tensor,
    block: int | Sequence[int],
    *,
    order: str = "DCR",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Moves blocks of pixels into channels, in TensorFlow's or PyTorch's channel order.

    It turns ``(N, C, *spatial)`` into ``(N, C * prod(block), *(spatial // block))``.

    The arguments are those of `cudnn_ops.space_to_depth`. The result has ``x``'s memory format.

    >>> space_to_depth(torch.tensor([[[1, 2], [3, 4]]]), 2).ravel().tolist()
    [1, 3, 2, 4]
    """
    return _blocks(True, x, block, order, channels_last, deterministic, backend)


def depth_to_space(
    x: Tensor,
    block: int | Sequence[int],
    *,
    order: str = "DCR",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Moves channels into blocks of pixels, in TensorFlow's or PyTorch's channel order.

    It turns ``(N, C, *spatial)`` into ``(N, C / prod(block), *(spatial * block))``.

    The arguments are those of `cudnn_ops.depth_to_space`. The result has ``x``'s memory format.

    >>> depth_to_space(torch.tensor([[[1], [2], [3], [4]]]), 2, order="CRD").tolist()
    [[[1, 2], [3, 4]]]
    """
    return _blocks(False, x, block, order, channels_last, deterministic, backend)


def _pixels(
    to_depth: bool, x: Tensor, name: str, factor: int, deterministic: bool, backend: str
) -> Tensor:
    require_tensor("input", x)
    factor = integer(name, factor)
    if x.dim() < 3:
        raise ValueError(f"input must have shape (*, C, H, W), got {tuple(x.shape)}")
    if factor < 1:
        raise ValueError(f"{name} must be positive, got {factor}")
    return pixels(to_depth, factor, (deterministic, backend), x)


def pixels(to_depth: bool, factor: int, common: tuple[bool, str], x: Tensor) -> Tensor:
    ndim = x.dim()
    # PyTorch keeps a channels-last format only on the CPU.
    innermost = None if ndim == 4 and not x.is_cuda else False
    options = (to_depth, (factor, factor), "CRD", innermost, *common)
    images = x if ndim == 4 else x.reshape(prod(x.shape[:-3]), *x.shape[-3:])
    y: Tensor = rearrange((images,), options)
    return y if ndim == 4 else reshaped_in_place(y, (*x.shape[:-3], *y.shape[1:]))


def _blocks(
    to_depth: bool, x: Tensor, block: Any, order: str, channels_last: bool, *common: Any
) -> Tensor:
    require_tensor("x", x)
    options = (to_depth, per_axis("block", block, x.dim() - 2), order, channels_last or None)
    y: Tensor = rearrange((channels_first("x", x) if channels_last else x,), (*options, *common))
    return y.movedim(1, -1) if channels_last else y


def _follows_input(options: problem.Options, x: Tensor) -> bool:
    return options.channels_last is None and looks_channels_last(x)


def _named(call: Call, x: Tensor) -> Call:
    """One schema serves both directions."""
    return call._replace(operator=(TO_DEPTH if call.options.to_depth else TO_SPACE).forward)


rearrange = register(TO_DEPTH, Conventions("shuffle", _follows_input, _named))
