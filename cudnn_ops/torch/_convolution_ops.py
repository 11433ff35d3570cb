"""The transposed convolution's operators. Derivatives of every order are made of these two."""

from itertools import compress
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _get_fp32_precision_getter
from torch.utils.flop_counter import register_flop_formula

from .._core import checks
from .._core.layout import Shape
from .._ops.convolution import api as convolution
from .._ops.convolution.problem import Options as ProblemOptions
from ._arguments import looks_channels_last
from ._autograd import Gradient, Options, Tensors, add
from ._op import Op, Signature, is_deterministic
from ._request import Request

_OPTIONS = (
    "SymInt[] stride, str? padding_name, SymInt[] crops, SymInt[] output_padding, "
    "SymInt[]? output_size, SymInt[] dilation, SymInt groups, bool? allow_tf32, bool innermost, "
    "bool deterministic, str backend"
)

Settings = tuple[bool, bool]


def _settings() -> Settings:
    # Both of PyTorch's TF32 interfaces end in this value. `allow_tf32` raises once they are mixed.
    return is_deterministic(), _get_fp32_precision_getter("cuda", "conv") == "tf32"


class _Named(NamedTuple):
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

    def lowered(self, settings: Settings, wrt: tuple[str, ...] | None = None) -> ProblemOptions:
        strict, tf32 = settings
        pairs = tuple(zip(self.crops[::2], self.crops[1::2], strict=True))
        return ProblemOptions(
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
    named = _Named(*options)
    # PyTorch has channels-last float64 convolutions only in 2-D on the CPU.
    may_follow = x.dtype != torch.float64 or (x.is_cpu and x.dim() == 4)
    innermost = checks.flag("channels_last", named.innermost) or (
        may_follow and (looks_channels_last(x) or looks_channels_last(w))
    )
    return Request(
        convolution.TRANSPOSE, named.backend, (x, w, bias), named.lowered(settings), innermost
    )


def _lower_backward(
    settings: Settings, dy: Tensor, x: Tensor, w: Tensor, wanted: tuple[bool, ...], *options: Any
) -> Request:
    named, arrays = _Named(*options), (dy, x, w, tuple(dy.shape[1:2]))
    lowered = named.lowered(settings, tuple(compress(convolution.TRANSPOSE.arguments, wanted)))
    return Request(convolution.TRANSPOSE_BACKWARD, named.backend, arrays, lowered, wanted=wanted)


def _shape(x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Shape:
    named = _Named(*options)

    def size(a: int) -> int:
        if named.output_size is not None:
            return named.output_size[a]
        if named.padding_name in ("same", "same_lower"):
            return x.shape[2 + a] * named.stride[a]
        reach = (x.shape[2 + a] - 1) * named.stride[a] + (w.shape[2 + a] - 1) * named.dilation[a]
        cropped = reach + 1 + named.output_padding[a] - sum(named.crops[2 * a : 2 * a + 2])
        # Only an empty axis can come out negative. A symbolic size is left as simple as it is.
        return max(cropped, 0) if isinstance(cropped, int) else cropped

    return (x.shape[0], w.shape[1] * named.groups, *map(size, range(x.dim() - 2)))


def _autocast(tensor: Tensor) -> Tensor:
    """Autocast leaves float64 and integers alone."""
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if is_eligible else tensor


def _gradient(
    needs: Shape, options: Options, x: Tensor, w: Tensor, bias: Tensor | None, dy: Tensor
) -> Tensors:
    gradients: Tensors = _backward((dy, x, w), (needs, *options))
    return gradients


def _second_gradient(
    needs: Shape, options: Options, dy: Tensor, x: Tensor, w: Tensor, *upstream: Tensor | None
) -> Tensors:
    """The gradients of <dx, vx> + <dw, vw> + <dbias, vbias>."""
    (vx, vw, vbias), options = upstream, options[1:]
    ddy = dx = dw = None
    if needs[0]:
        if vbias is not None:
            ddy = vbias.reshape(-1, *[1] * (dy.dim() - 2)).expand_as(dy)
        if vx is not None:
            ddy = add(ddy, TRANSPOSE((vx, w, None), options))
        if vw is not None:
            ddy = add(ddy, TRANSPOSE((x, vw, None), options))
    wanted = (needs[1] and vw is not None, needs[2] and vx is not None, False)
    if any(wanted):
        tensors = (dy, x if vx is None else vx, w if vw is None else vw)
        dx, dw, _ = _backward(tensors, (wanted, *options))
    return ddy, dx, dw


TRANSPOSE = Op(
    Signature("conv_transpose", ("x", "w", "bias?"), _OPTIONS),
    _lower,
    _shape,
    Gradient(_gradient),
    _settings,
    _autocast,
)
_backward = Op(
    Signature("conv_transpose_backward", ("dy", "x", "w"), f"bool[] wanted, {_OPTIONS}"),
    _lower_backward,
    convolution.TRANSPOSE.arguments,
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
