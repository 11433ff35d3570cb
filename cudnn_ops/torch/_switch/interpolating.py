"""Hooks inside `F.interpolate`, for what the dispatcher cannot do.

Its code gets other names for some of the functions that it calls, so that their other callers pay
nothing. Its source, which TorchScript reads, stays as it is. Those names are never removed,
since another thread may still be running that code, and nothing else uses them.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from types import CodeType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._switching.takeover import replaced
from .. import _private
from .._op import is_autocast
from .._private import RESIZES, is_transformed
from .._resize_ops import as_pooled
from . import resize
from .offers import Hook
from .router import Router, router_for

PREFIX = "_cudnn_ops_"

Function = Callable[..., Tensor]


def install(always: bool, undo: ExitStack) -> None:
    stand_ins: dict[str, tuple[object, Function]] = {}
    for rank, offer in resize.AREAS.items():  # which call the pooling functions
        name, router = f"adaptive_avg_pool{rank}d", router_for(Hook(resize.FUNCTION, offer), always)
        stand_ins[name] = F, _routed(router, partial(_pool, name), partial(_save_as_pool, name))
    for hook in () if always else resize.HOOKS:
        name, natives = hook.operator.removesuffix(".vec"), RESIZES.native_functions
        is_left = router_for(hook, always).leaves_as_small
        stand_ins[name] = natives, _past_the_hook(is_left, getattr(natives, name))
    for name, (owner, function) in stand_ins.items():
        setattr(owner, PREFIX + name, _private.never_compiled(function))
    interpolate = inspect.unwrap(F.interpolate)
    if getattr(interpolate, "__globals__", None) is vars(F):  # or the program has replaced it
        code = _renamed(interpolate.__code__, frozenset(stand_ins))
        undo.enter_context(replaced(interpolate, "__code__", code))

    # Under deterministic algorithms, the linear modes go to a Python function.
    router, stock = router_for(Hook(resize.FUNCTION, resize.diverted), always), RESIZES.diverted
    diverted = _private.never_compiled(_routed(router, stock, partial(_save_as_indexing, stock)))
    undo.enter_context(replaced(RESIZES.diverted_module, _private.DIVERTED_NAME, diverted))


@cache  # torch.compile would take each new code object for a new function
def _renamed(code: CodeType, names: frozenset[str]) -> CodeType:
    return code.replace(co_names=tuple(PREFIX + n if n in names else n for n in code.co_names))


def _pool(name: str, x: Tensor, size: Any) -> Tensor:
    result: Tensor = getattr(F, name)(x, size)
    return result


def _routed(router: Router, stock: Function, save_like_stock: Callable[..., object]) -> Function:
    """For a function of a tensor, its new sizes and further options, which no schema has read.

    A checkpoint's two runs must save the same tensors, even if the switch is on for only one. Our
    resizes save none, so there `save_like_stock` saves those that PyTorch would.
    """

    def function(x: Tensor, size: Any, *options: Any) -> Tensor:
        try:
            plain = size and [_integer(n) for n in size]
        except TypeError:
            return stock(x, size, *options)
        result = router.take(lambda *_: stock(x, size, *options), None, (x, plain, *options))
        if result is None:
            return stock(x, size, *options)
        may_save = result.requires_grad or _private.is_transformed()  # vmap hides requires_grad
        if may_save and _private.has_saved_tensor_hooks():
            save_like_stock(x, plain, *options)
        return result

    return function


class _Saving(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x.detach()


def _save_as_pool(name: str, x: Tensor, size: Sequence[int]) -> None:
    """It saves its input, unless it takes a plain mean."""
    is_cast = is_autocast(x) and _private.has_autocast_rule(name, x.device.type)
    if is_cast or _private.is_transformed():  # then the input is no longer x
        _pool(name, x, size)
    elif any(n != 1 for n in size):
        _Saving.apply(as_pooled(x))  # type: ignore[no-untyped-call]


def _save_as_indexing(stock: Function, x: Tensor, *others: Any) -> None:
    """It saves indices and weights, which are the same for one plane as for all."""
    stock(x[:1, :1], *others)


def _integer(size: Any) -> Any:
    """A tracer's sizes stay as they are."""
    is_traced = isinstance(size, torch.SymInt) or _private.is_jit_tracing()
    return size if is_traced else operator.index(size)


def _past_the_hook(leaves_as_small: Callable[..., bool], stock: Function) -> Function:
    """Gives a resize that is plainly too small to the overload that has no hook.

    That saves a round trip through the dispatcher and a verdict. Programs resize many small crops,
    each of another size.
    """

    def function(x: Tensor, size: Any, *options: Any) -> Tensor:
        if type(x) is not Tensor or is_transformed() or not leaves_as_small((x, size, *options)):
            return stock(x, size, *options)
        scales = options[-1]
        if not scales:
            return stock(x, size, *options[:-1])
        size = [int(n * scale) for n, scale in zip(x.shape[2:], scales, strict=True)]
        return stock(x, size, *options[:-1], *map(float, scales))

    return function
