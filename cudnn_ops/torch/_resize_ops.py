"""The operators behind interpolate: one for its nearest modes, and one for those with a filter."""

from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from .._core import checks
from .._core.complex_numbers import part_type
from .._core.layout import Shape, type_name
from .._core.operator import Operator
from .._ops.nearest import api as nearest_api
from .._ops.resize import api as resize_api
from . import _filter_rules, _resize_rules
from ._arguments import looks_channels_last
from ._autograd import Gradient, Options, Tensors
from ._op import Op, Signature
from ._request import Request, numpy_type


class _NearestOptions(NamedTuple):
    size: Shape
    scales: tuple[float, ...] | None
    exact: bool
    kernel: str
    innermost: bool
    deterministic: bool
    backend: str

    def rules(self, tensor: Tensor) -> Options:
        """A program that was exported on the CPU names a CPU kernel, even once it is on a GPU."""
        return self.size, self.scales, self.exact, "cuda" if tensor.is_cuda else self.kernel

    def keeps_channels_innermost(self, x: Tensor) -> bool:
        return looks_channels_last(x)


class _FilterOptions(NamedTuple):
    size: Shape
    scales: tuple[float, ...] | None
    mode: str
    align_corners: bool
    antialias: bool
    innermost: bool
    deterministic: bool
    backend: str

    def rules(self, tensor: Tensor) -> Options:
        own = self.size, self.scales, self.mode, self.align_corners, self.antialias
        return *own, tensor.is_cuda, type_name(part_type(numpy_type(tensor.dtype)))

    def keeps_channels_innermost(self, x: Tensor) -> bool:
        """PyTorch pools a signal as an image of one row, and a volume into contiguous memory."""
        if self.mode == "area" and x.dim() != 4:
            return x.dim() == 3 and looks_channels_last(x.unsqueeze(2))
        return looks_channels_last(x)


def _register(
    name: str,
    named: type[_NearestOptions] | type[_FilterOptions],
    forward_operator: Operator,
    backward_operator: Operator,
) -> Op:
    """A resize and its adjoint, each of which is the other's gradient. Gives the resize."""

    def lower(strict: bool, x: Tensor, *options: Any) -> Request:
        own = named(*options)
        innermost = checks.flag("channels_last", own.innermost) or own.keeps_channels_innermost(x)
        lowered = False, own.deterministic, *own.rules(x)
        return Request(forward_operator, own.backend, (x,), lowered, innermost)

    def lower_backward(strict: bool, dy: Tensor, shape: Shape, *options: Any) -> Request:
        own = named(*options)
        lowered = False, own.deterministic, *own.rules(dy)
        return Request(backward_operator, own.backend, (dy, shape), lowered, wanted=(True,))

    def result_shape(x: Tensor, *options: Any) -> Shape:
        return (*x.shape[:2], *named(*options).size)

    def gradient(needs: Shape, options: Options, x: Shape, dy: Tensor) -> Tensors:
        return (backward((dy,), (x, *options)),)

    def second_gradient(needs: Shape, options: Options, dy: Shape, vx: Tensor) -> Tensors:
        return (forward((vx,), options[1:]),)

    of_x = Signature(name, ("x",), named)
    of_dy = Signature(f"{name}_backward", ("dy",), named, "SymInt[] shape")
    forward = Op(of_x, lower, result_shape, Gradient(gradient, is_linear=True))
    backward = Op(
        of_dy, lower_backward, backward_operator, Gradient(second_gradient, is_linear=True)
    )
    return forward


_NEAREST = nearest_api.operators("interpolate", _resize_rules.rules)
_FILTERED, _FILTERED_BACKWARD = resize_api.operators("interpolate", _filter_rules.filters)
_FILTERED = replace(_FILTERED, reference=_filter_rules.compute)

nearest = _register("interpolate", _NearestOptions, *_NEAREST)
filtered = _register("resize", _FilterOptions, _FILTERED, _FILTERED_BACKWARD)
