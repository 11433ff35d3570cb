"""Hooks inside `F.interpolate`, for what the dispatcher cannot do.

Its code gets other names for some of the functions that it calls, so that their other callers pay
nothing. Its source, which TorchScript reads, stays as it is. Those names are never removed,
since another thread may still be running that code, and nothing else uses them.
"""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from math import prod
from types import CodeType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import _private
from .._op import is_autocast
from .._private import RESIZES, are_algorithms_deterministic, is_watched
from . import gains, resize
from .router import NOT_ON_GPU, Router, counts, router_for

PREFIX = "_cudnn_ops_"
NUMBERS = frozenset((int, float))

Function = Callable[..., Tensor]


def install(always: bool, kinds: Sequence[resize.Resize], undo: ExitStack) -> None:
    stand_ins: dict[str, tuple[object, Function]] = {}
    for rank, offer in resize.AREAS.items():  # which call the pooling functions
        name, router = f"adaptive_avg_pool{rank}d", router_for("interpolate", always, offer)
        stand_ins[name] = F, _routed(router, partial(_pool, name), partial(_save_as_pool, name))
    for kind in () if always else kinds:
        stock = getattr(RESIZES.native_functions, kind.operator)
        stand_ins[kind.operator] = RESIZES.native_functions, _past_the_hook(kind, stock)
    for name, (owner, function) in stand_ins.items():
        setattr(owner, PREFIX + name, _private.never_compiled(function))
    interpolate = inspect.unwrap(F.interpolate)
    if getattr(interpolate, "__globals__", None) is vars(F):  # or the program has replaced it
        code = _renamed(interpolate.__code__, frozenset(stand_ins))
        undo.enter_context(_replaced(interpolate, "__code__", code))

    # Under deterministic algorithms, the linear modes go to a Python function.
    router, stock = router_for("interpolate", always, resize.diverted), RESIZES.diverted
    diverted = _private.never_compiled(_routed(router, stock, partial(_save_as_indexing, stock)))
    undo.enter_context(_replaced(RESIZES.diverted_module, _private.DIVERTED_NAME, diverted))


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
    """It saves its input, a signal as an image of one row, unless it takes a plain mean."""
    is_cast = is_autocast(x) and _private.has_autocast_rule(name, x.device.type)
    if is_cast or _private.is_transformed():  # then the input is no longer x
        _pool(name, x, size)
    elif any(n != 1 for n in size):
        _Saving.apply(x.unsqueeze(2) if x.dim() == 3 else x)  # type: ignore[no-untyped-call]


def _save_as_indexing(stock: Function, x: Tensor, *others: Any) -> None:
    """It saves indices and weights, which are the same for one plane as for all."""
    stock(x[:1, :1], *others)


def _integer(size: Any) -> Any:
    """A tracer's sizes stay as they are."""
    is_traced = isinstance(size, torch.SymInt) or _private.is_jit_tracing()
    return size if is_traced else operator.index(size)


def _past_the_hook(kind: resize.Resize, stock: Function) -> Function:
    """Gives a resize that is plainly too small to the overload that has no hook.

    That saves a round trip through the dispatcher and a verdict. Programs resize many small crops,
    each of another size.
    """
    least_values, least_planes = kind.rate.least()

    def function(x: Tensor, size: Any, *options: Any) -> Tensor:
        scales = options[-1]
        if type(x) is not Tensor or is_watched() or are_algorithms_deterministic():
            return stock(x, size, *options)
        if not NUMBERS.issuperset(map(type, scales or size)):
            return stock(x, size, *options)
        shape, inputs = x.shape, x.numel()
        planes = shape[0] * shape[1]
        results = inputs * prod(scales) if scales else planes * prod(size)
        is_valid = results >= 1 and (scales or type(results) is int)
        is_small = inputs < least_values and results < least_values and planes < least_planes
        is_crowded = results > resize.CROWDED_IN_HALF_PRECISION * inputs and x.requires_grad
        if is_crowded or not (is_valid and is_small):
            return stock(x, size, *options)
        counts["interpolate", gains.TOO_SMALL if x.is_cuda else NOT_ON_GPU] += 1
        if not scales:
            return stock(x, size, *options[:-1])
        size = [int(n * scale) for n, scale in zip(shape[2:], scales, strict=True)]
        return stock(x, size, *options[:-1], *map(float, scales))

    return function


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
