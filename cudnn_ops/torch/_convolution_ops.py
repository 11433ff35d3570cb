"""The transposed convolution's operators. Derivatives of every order are made of these two."""

from itertools import compress
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from .._core import checks
from .._core.layout import Shape
from .._ops.convolution import api as convolution
from .._ops.convolution import derivatives, problem
from ._arguments import looks_channels_last
from ._autograd import TORCH, Gradient, Options, Tensors
from ._op import Op, Signature
from ._private import fp32_precision, is_deterministic
from ._request import Request

Settings = tuple[bool, bool]


def _settings() -> Settings:
    # Both of PyTorch's TF32 interfaces end in this value. `allow_tf32` raises once they are mixed.
    return is_deterministic(), fp32_precision("cuda", "conv") == "tf32"


class _Options(NamedTuple):
    stride: Shape
    padding_name: str | None
    crops: Shape  # low and high, for each axis in turn
    output_padding: Shape
    output_size: Shape | None
    dilation: Shape
    groups: int
    allow_tf32: bool | None
    innermost: bool
    deterministic: bool
    backend: str

    def lowered(self, settings: Settings, wrt: tuple[str, ...] | None = None) -> problem.Options:
        strict, tf32 = settings
        pairs = tuple(zip(self.crops[::2], self.crops[1::2], strict=True))
        return problem.Options(
            self.stride,
            pairs if self.padding_name is None else self.padding_name,
            self.output_padding,
            self.output_size,
            self.dilation,
            self.groups,
            tf32 if self.allow_tf32 is None else self.allow_tf32,
            False,
            checks.flag("deterministic", self.deterministic) or strict,
            wrt,
        )


def _lower(settings: Settings, x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Request:
    named = _Options(*options)
    # PyTorch has channels-last float64 convolutions only in 2-D on the CPU.
    may_follow = x.dtype != torch.float64 or (x.is_cpu and x.dim() == 4)
    follows = may_follow and (looks_channels_last(x) or looks_channels_last(w))
    innermost = checks.flag("channels_last", named.innermost) or follows
    lowered = named.lowered(settings)
    return Request(convolution.TRANSPOSE, named.backend, (x, w, bias), lowered, innermost)


def _lower_backward(
    settings: Settings, dy: Tensor, x: Tensor, w: Tensor, wanted: tuple[bool, ...], *options: Any
) -> Request:
    named, arrays = _Options(*options), (dy, x, w, tuple(dy.shape[1:2]))
    lowered = named.lowered(settings, tuple(compress(convolution.TRANSPOSE.names, wanted)))
    return Request(convolution.TRANSPOSE_BACKWARD, named.backend, arrays, lowered, wanted=wanted)


def result_shape(x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Shape:
    return problem.transposed_shape(x.shape, w.shape, _Options(*options).lowered(_settings()))


def in_lower_type(tensor: Tensor) -> Tensor:
    """Autocast leaves float64 and integers alone."""
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if is_eligible else tensor


def _gradient(needs: Shape, options: Options, x: Tensor, w: Tensor, dy: Tensor) -> Tensors:
    gradients: Tensors = _backward((dy, x, w), (needs, *options))
    return gradients


def _second_gradient(needs: Shape, options: Options, *tensors: Tensor | None) -> Tensors:
    own = options[1:]  # without `wanted`
    return derivatives.second_gradients(
        TORCH,
        lambda x, w: TRANSPOSE((x, w, None), own),
        lambda wanted, dy, x, w: _backward((dy, x, w), (wanted, *own)),
        needs,
        tensors[:3],
        tensors[3:],
    )


_SIGNATURE = Signature("conv_transpose", ("x", "w", "bias?"), _Options)
TRANSPOSE = Op(
    _SIGNATURE, _lower, result_shape, Gradient(_gradient, saved=slice(2)), _settings, in_lower_type
)
_backward = Op(
    Signature("conv_transpose_backward", ("dy", "x", "w"), _Options, "bool[] wanted"),
    _lower_backward,
    convolution.TRANSPOSE_BACKWARD,
    Gradient(_second_gradient),
    _settings,
)


@register_flop_formula(torch.ops.cudnn_ops.conv_transpose)
def _flops(x: Shape, w: Shape, *others: Any, **keywords: Any) -> int:
    """A product and a sum for each input pixel and weight. PyTorch counts no other spatial work."""
    return 2 * x[0] * prod(x[2:]) * prod(w)


@register_flop_formula(torch.ops.cudnn_ops.conv_transpose_backward)
def _backward_flops(
    dy: Shape, x: Shape, w: Shape, wanted: list[bool], *others: Any, **keywords: Any
) -> int:
    return sum(wanted[:2]) * 2 * x[0] * prod(x[2:]) * prod(w)
