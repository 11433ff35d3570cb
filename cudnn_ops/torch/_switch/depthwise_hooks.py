"""Catches depthwise convolutions, at next to no cost to a dense 1-D or 2-D one.

- `conv3d` is hooked in the dispatcher like other functions. Its calls are long enough for that.
- `nn.Conv1d` and `nn.Conv2d` know whether they are depthwise, so their method is taken over.
- Other calls of `conv1d` and `conv2d` are caught at PyTorch's own depthwise kernel, which no dense
  layer reaches. That is below autograd, so only the forward pass runs here.
- The dispatcher in Python, which torch.compile turns on and eager code never does, gets a kernel
  for `conv1d` and `conv2d`. A layer turns it on too, to get past a `__torch_function__`.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from types import BuiltinFunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._switching import takeover
from .. import _private
from .._op import PLAIN_TYPES
from .._private import CONVOLUTIONS, is_function_mode_enabled, is_jit_tracing, is_watched
from .._symbolic import is_known
from . import convolution, depthwise, dispatcher
from .offers import Stock
from .router import Router, router_for

Function = Callable[..., Tensor]
LAYERS = {1: torch.nn.Conv1d, 2: torch.nn.Conv2d}


class _InLayer(threading.local):
    """A layer's call is judged once, however many of these hooks it passes."""

    is_judged = False
    is_overridden = False  # so the dispatcher in Python is on for this call alone


_in_layer = _InLayer()


def install(always: bool, undo: ExitStack) -> None:
    aten, routers = (
        torch.ops.aten,
        {n: router_for(own, always) for n, own in depthwise.HOOKS.items()},
    )
    dispatcher.route(aten.conv3d.default, _Sieve(routers[3]), _straight_to_convolution, undo)
    dispatcher.route(aten.conv3d.padding, _Sieve(routers[3]), lambda stock: stock, undo)
    dispatcher.route_kernel(CONVOLUTIONS.depthwise_kernel, _ForwardOnly(routers[2]), undo)
    for rank, layer in LAYERS.items():
        packet = getattr(aten, f"conv{rank}d")
        for operator in (packet.default, packet.padding):
            dispatcher.route_in_python(operator, _PastOverrides(routers[rank]), undo)
        if method := takeover.own_function(layer._conv_forward, "torch.nn"):
            undo.enter_context(takeover.taken_over(method, _stand_in(method, rank, always)))


class _Sieve:
    """Dense calls are not the switch's business, and are not counted."""

    def __init__(self, router: Router) -> None:
        self.router = router

    def call(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor:
        w = arguments[1]
        if is_jit_tracing() or w.dim() < 3 or not is_known(w.size(1) == 1):
            return stock(keys, arguments)
        return self.router.call(stock, keys, arguments)


def _straight_to_convolution(stock: Stock) -> Stock:
    ones, zeros = (1, 1, 1), (0, 0, 0)
    defaults: tuple[Any, ...] = None, None, None, ones, zeros, ones, 1

    def convolve(keys: Any, arguments: Sequence[Any]) -> Tensor:
        x, w, bias, stride, padding, dilation, groups = *arguments, *defaults[len(arguments) :]
        if not convolution.is_one_convolution(3, x) or (bias is not None and bias.dtype != x.dtype):
            return stock(keys, arguments)
        return torch.convolution(x, w, bias, stride, padding, dilation, False, zeros, groups)

    return convolve


class _ForwardOnly:
    """For the kernel's calls, which have a signal as an image of one row."""

    def __init__(self, router: Router) -> None:
        self.router = router

    def call(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor:
        x, w, _, bias, *geometry = arguments
        if _in_layer.is_judged or x.dim() != 4:
            return stock(keys, arguments)
        own = x, w, bias, *geometry, x.size(1)
        if self.router.leaves_as_small(own):
            return stock(keys, arguments)
        with torch.no_grad(), _private.below_autocast():
            y = self.router.take(lambda *_: stock(keys, arguments), keys, own)
        return stock(keys, arguments) if y is None else y.contiguous()


class _PastOverrides(_Sieve):
    def call(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor:
        if _in_layer.is_overridden:
            with CONVOLUTIONS.without_python_dispatcher():
                return super().call(stock, keys, arguments)
        return (stock if _in_layer.is_judged else partial(super().call, stock))(keys, arguments)


class _Functional:
    """`torch.nn.functional` as a depthwise layer's method sees it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(F, name)


@cache
def _stand_in(method: Any, rank: int, always: bool) -> Function:
    """The layer's own code still does the padding."""
    name, functional = f"conv{rank}d", _Functional()
    setattr(functional, name, partial(_run_layer, router_for(depthwise.HOOKS[rank], always), name))
    stock, routed = (
        takeover.copied(method),
        takeover.copied(method, method.__globals__ | {"F": functional}),
    )

    def stand_in(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        if self.groups != getattr(self, "in_channels", None) or is_dynamo_compiling():
            return stock(self, input, weight, bias)
        return routed(self, input, weight, bias)

    return _private.never_compiled(stand_in)


def _run_layer(router: Router, name: str, *arguments: Any) -> Any:
    stock, (x, w, bias, stride, padding, dilation, _) = getattr(F, name), arguments
    is_replaced = type(stock) is not BuiltinFunctionType
    if is_replaced or (is_watched() and _private.is_tracing()):
        return stock(*arguments)
    has_plain_bias = bias is None or type(bias) in PLAIN_TYPES
    is_plain = type(x) in PLAIN_TYPES and type(w) in PLAIN_TYPES and has_plain_bias
    has_tuples = type(stride) is type(dilation) is tuple and type(padding) in (tuple, str)
    if not (is_plain and has_tuples) or is_function_mode_enabled():
        return _run_as_called(router, stock, arguments)
    y = None if router.leaves_as_small(arguments) else router.take(stock, None, arguments)
    return _judged(stock, arguments) if y is None else y


def _run_as_called(router: Router, stock: Function, arguments: Sequence[Any]) -> Tensor:
    """Takes the call only once a subclass or a mode has seen it, and PyTorch has parsed it."""
    tensors = arguments[: 2 if arguments[2] is None else 3]
    dispatches = [getattr(type(t), "__torch_dispatch__", None) for t in tensors]
    if any(own is not Tensor.__torch_dispatch__ for own in dispatches):
        return stock(*arguments)
    with CONVOLUTIONS.without_overrides():
        is_small = router.leaves_as_small(arguments)
    if is_small:
        return _judged(stock, arguments)
    with CONVOLUTIONS.with_python_dispatcher():
        return _judged(stock, arguments, is_overridden=True)


def _judged(stock: Function, arguments: Sequence[Any], is_overridden: bool = False) -> Tensor:
    _in_layer.is_judged, _in_layer.is_overridden = True, is_overridden
    try:
        return stock(*arguments)
    finally:
        _in_layer.is_judged = _in_layer.is_overridden = False
