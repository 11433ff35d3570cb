"""The convolutions' operators, and their count of floating-point operations."""

from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from .._core.layout import Shape
from .._ops.convolution import api
from ._arguments import looks_channels_last
from ._register import register
from ._schema import Conventions


def _follows_channels_last(options: Any, x: Tensor, w: Tensor, bias: Tensor | None) -> bool:
    """PyTorch has channels-last float64 convolutions only in 2-D on the CPU."""
    may_follow = x.dtype != torch.float64 or (x.is_cpu and x.dim() == 4)
    return may_follow and (looks_channels_last(x) or looks_channels_last(w))


def autocast_type(tensor: Tensor) -> torch.dtype:
    """Autocast leaves float64 and integers alone."""
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(tensor.device.type) if is_eligible else tensor.dtype


def _in_lower_type(tensor: Tensor) -> Tensor:
    return tensor.to(autocast_type(tensor))


def _flops(transposed: bool, x: Shape, w: Shape, *others: Any, out_shape: Shape) -> int:
    """A product and a sum for each coarse pixel and weight. PyTorch counts nothing else."""
    return 2 * x[0] * prod((x if transposed else out_shape)[2:]) * prod(w)


def _backward_flops(
    transposed: bool, dy: Shape, x: Shape, w: Shape, wanted: Shape, *others: Any, **keywords: Any
) -> int:
    return sum(wanted[:2]) * _flops(transposed, x, w, out_shape=dy)


_CONVENTIONS = Conventions(
    is_innermost=_follows_channels_last, autocast=_in_lower_type, takes_partial_tangents=True
)
TRANSPOSE, CONV = register(api.TRANSPOSE, _CONVENTIONS), register(api.CONV, _CONVENTIONS)

_ops = torch.ops.cudnn_ops
register_flop_formula(_ops.conv_transpose)(partial(_flops, True))
register_flop_formula(_ops.conv_transpose_backward)(partial(_backward_flops, True))
register_flop_formula(_ops.conv)(partial(_flops, False))
register_flop_formula(_ops.conv_backward)(partial(_backward_flops, False))
