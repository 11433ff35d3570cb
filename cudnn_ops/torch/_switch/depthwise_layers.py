"""Takes over the method of `nn.Conv1d` and `nn.Conv2d`, which know whether they are depthwise."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from types import BuiltinFunctionType
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from ..._switching import reports, takeover
from .. import _private
from .._arguments import are_plain_integers
from .._op import PLAIN_TYPES
from .._private import CONVOLUTIONS, SWITCH, is_function_mode_enabled, is_watched
from . import depthwise
from .router import LIBRARY, MAX_VERDICTS, Router, router_for

Function = Callable[..., Tensor]
LAYERS = {1: torch.nn.Conv1d, 2: torch.nn.Conv2d}
_IS_DEPTHWISE = 'self.groups == getattr(self, "in_channels", None)'
_LEFT_AS_SMALL = LIBRARY, depthwise.FUNCTION, reports.TOO_SMALL


class _Call(threading.local):
    """What a layer tells the other hooks, which its call passes on its way through PyTorch."""

    is_judged = False
    is_overridden = False  # so the dispatcher in Python is on for this call alone
    kernel_type: torch.dtype | None = None  # their answer, if PyTorch chose its own kernel


current = _Call()


def install(always: bool, undo: ExitStack) -> None:
    for rank, layer in LAYERS.items():
        if method := takeover.own_function(layer._conv_forward, "torch.nn"):
            stand_in = _stand_in(method, rank, always)
            undo.enter_context(takeover.taken_over(method, stand_in, only_if=_IS_DEPTHWISE))


@cache
def _stand_in(method: Any, rank: int, always: bool) -> Function:
    """The layer's own code still does the padding."""
    functional = _Functional(method, f"conv{rank}d", router_for(depthwise.HOOKS[rank], always))
    stock = takeover.copied(method)
    routed = takeover.copied(method, method.__globals__ | {"F": functional})

    def stand_in(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        return (stock if is_dynamo_compiling() else routed)(self, input, weight, bias)

    return _private.never_compiled(stand_in)


class _Functional:
    """`torch.nn.functional` as a depthwise layer's method sees it."""

    def __init__(self, method: Any, name: str, router: Router) -> None:
        self._scope = method.__globals__  # where a program may have put another module
        self._name, self._router, self._small = name, router, _SmallLayers()
        setattr(self, name, self._convolve)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scope["F"], name)

    def _convolve(self, *arguments: Any) -> Any:
        stock, (x, w, bias, *options) = getattr(self._scope["F"], self._name), arguments
        is_replaced, is_seen = type(stock) is not BuiltinFunctionType, is_watched()
        if is_replaced or (is_seen and _private.is_tracing()):
            return stock(*arguments)
        has_plain_bias = bias is None or type(bias) in PLAIN_TYPES
        is_plain = type(x) in PLAIN_TYPES and type(w) in PLAIN_TYPES and has_plain_bias
        if not (is_plain and _are_plain(*options)) or is_function_mode_enabled():
            return self._as_called(stock, arguments)
        signature = None if is_seen else _signature(*arguments)
        if (y := self._small.run(signature, arguments)) is not None:
            return y
        if self._router.leaves_as_small(arguments):
            return self._small.learn(signature, stock, arguments)
        y = self._router.take(stock, None, arguments)
        return _judged(stock, arguments) if y is None else y

    def _as_called(self, stock: Function, arguments: Sequence[Any]) -> Tensor:
        """Takes the call only once a subclass or a mode has seen it, and PyTorch has parsed it."""
        tensors = arguments[: 2 if arguments[2] is None else 3]
        dispatches = [getattr(type(t), "__torch_dispatch__", None) for t in tensors]
        if any(own is not Tensor.__torch_dispatch__ for own in dispatches):
            return stock(*arguments)
        with CONVOLUTIONS.without_overrides():
            is_small = self._router.leaves_as_small(arguments)
        if is_small:
            return _judged(stock, arguments)
        with CONVOLUTIONS.with_python_dispatcher():
            return _judged(stock, arguments, is_overridden=True)


def _are_plain(stride: Any, padding: Any, dilation: Any, groups: Any) -> bool:
    """Whether the options need none of PyTorch's parsing."""
    has_padding = type(padding) is str or are_plain_integers(padding)
    has_steps = are_plain_integers(stride) and are_plain_integers(dilation)
    return has_padding and has_steps and type(groups) is int


def _judged(stock: Function, arguments: Sequence[Any], is_overridden: bool = False) -> Tensor:
    current.is_judged, current.is_overridden, current.kernel_type = True, is_overridden, None
    try:
        return stock(*arguments)
    finally:
        current.is_judged = current.is_overridden = False


def _signature(x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Any:
    """All that PyTorch checks and chooses its kernel by. None if the kernel cannot be called."""
    if not x.is_cuda or (is_grad_enabled() and _private.any_requires_grad(x, w, bias)):
        return None
    try:
        tensors = x.shape, x.stride(), x.dtype, x.device, w.shape, w.stride(), w.dtype, w.device
    except RuntimeError:  # a sparse or nested tensor
        return None
    added = bias is not None and (bias.shape, bias.dtype, bias.device)
    autocast = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")
    return tensors, added, options, autocast, SWITCH.is_cudnn_enabled()


class _SmallLayers:
    """Calls PyTorch's own kernel for the small layers that PyTorch has been seen to give to it.

    The overload with `out` has no hook, which would double the host's time for such a layer. It
    has no gradient either.
    """

    def __init__(self) -> None:
        self._types: dict[Any, torch.dtype] = {}  # that the kernel got, by signature

    def learn(self, signature: Any, stock: Function, arguments: Sequence[Any]) -> Tensor:
        y = _judged(stock, arguments)
        x, w, _, *geometry, _ = arguments
        has_pairs = all(type(own) is tuple and len(own) == 2 for own in geometry)
        is_whole = has_pairs and x.dim() == w.dim() == 4  # as the kernel takes them
        if signature and current.kernel_type and is_whole:
            if len(self._types) >= MAX_VERDICTS:
                self._types.clear()
            self._types[signature] = current.kernel_type
        return y

    def run(self, signature: Any, arguments: Sequence[Any]) -> Tensor | None:
        if (dtype := self._types.get(signature)) is None:
            return None
        x, w, bias = [t if t is None or t.dtype == dtype else t.to(dtype) for t in arguments[:3]]
        reports.count(_LEFT_AS_SMALL)
        kernel: Function = CONVOLUTIONS.depthwise_function
        return kernel(x, w, w.shape[2:], bias, *arguments[3:6], out=x.new_empty(0))
