"""Catches depthwise convolutions, at next to no cost to a dense 1-D or 2-D one.

- `conv3d` is hooked in the dispatcher like other functions. Its calls are long enough for that.
- `depthwise_layers` takes `nn.Conv1d` and `nn.Conv2d`.
- Other calls of `conv1d` and `conv2d` are caught at PyTorch's own depthwise kernel, which no dense
  layer reaches. That is below autograd, so only the forward pass runs here.
- The dispatcher in Python, which torch.compile turns on and eager code never does, gets a kernel
  for `conv1d` and `conv2d`. A layer turns it on too, to get past a `__torch_function__`.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from .. import _private
from .._private import CONVOLUTIONS, is_jit_tracing
from .._symbolic import is_known
from . import convolution, depthwise, depthwise_layers, dispatcher
from .depthwise_layers import current
from .offers import Stock
from .router import Router, router_for


def install(always: bool, undo: ExitStack) -> None:
    aten = torch.ops.aten
    routers = {rank: router_for(hook, always) for rank, hook in depthwise.HOOKS.items()}
    dispatcher.route(aten.conv3d.default, _Sieve(routers[3]), _straight_to_convolution, undo)
    dispatcher.route(aten.conv3d.padding, _Sieve(routers[3]), lambda stock: stock, undo)
    dispatcher.route_kernel(CONVOLUTIONS.depthwise_kernel, _ForwardOnly(routers[2]), undo)
    for rank, packet in ((1, aten.conv1d), (2, aten.conv2d)):
        for operator in (packet.default, packet.padding):
            dispatcher.route_in_python(operator, _PastOverrides(routers[rank]), undo)
    depthwise_layers.install(always, undo)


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
        if current.is_judged:
            current.kernel_type = x.dtype
        if current.is_judged or x.dim() != 4:
            return stock(keys, arguments)
        own = x, w, bias, *geometry, x.size(1)
        if self.router.leaves_as_small(own):
            return stock(keys, arguments)
        with torch.no_grad(), _private.below_autocast():
            y = self.router.take(lambda *_: stock(keys, arguments), keys, own)
        return stock(keys, arguments) if y is None else y.contiguous()


class _PastOverrides(_Sieve):
    def call(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor:
        if not current.is_judged:
            return super().call(stock, keys, arguments)
        if not current.is_overridden:
            return stock(keys, arguments)
        with CONVOLUTIONS.without_python_dispatcher():
            return super().call(stock, keys, arguments)
