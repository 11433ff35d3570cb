"""Two ways into autograd for one gradient formula: eager calls, and the dispatcher."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _after_autograd_keyset,
    _any_requires_grad,
    _are_functorch_transforms_active,
    _AutoDispatchBelowAutograd,
    _is_fwd_grad_enabled,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from ..errors import UnsupportedError

Tensors = tuple[Tensor | None, ...]
Options = tuple[Any, ...]


class Gradient(NamedTuple):
    # Takes which tensors need a gradient, the options, the tensors, and the results' gradients (not
    # all None). Gives a gradient or None for each tensor.
    formula: Callable[..., Tensors]
    # A linear operator's formula gets its one tensor's shape instead, so that the tensor can go.
    is_linear: bool = False


def split(arguments: Sequence[Any], tensors: int) -> tuple[Tensors, Options]:
    """From what the dispatcher passes."""
    options = [tuple(o) if isinstance(o, list) else o for o in arguments[tensors:]]
    return tuple(arguments[:tensors]), tuple(options)


def add(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    """None is autograd's zero."""
    return b if a is None else a if b is None else a + b


def eager(name: str, run: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    """`run` under autograd. It takes the tensors, then the tuple of options."""

    def forward(ctx: Any, *arguments: Any) -> Any:
        tensors, options = arguments[:-1], arguments[-1]
        _save(ctx, tensors, options, gradient)
        return run(tensors, options)

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        return (*_apply(gradient, ctx, _needed_now(ctx), upstream), None)

    return _function(name, forward=forward, backward=backward)


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is at work."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


def kernel(name: str, registered: Any, count: int, gradient: Gradient) -> Callable[..., Any]:
    """For the dispatcher's Autograd key, of an operator with `count` tensors.

    The one that torch.library makes fails under torch.func.grad, and drops a forward-mode tangent
    without a word. This one serves one level of torch.func at a time, as PyTorch's own kernels do.
    """

    def redispatch(keys: Any, arguments: Sequence[Any]) -> Any:
        with _AutoDispatchBelowAutograd():
            return registered.redispatch(keys & _after_autograd_keyset, *arguments)

    def forward(ctx: Any, *arguments: Any) -> Any:
        *own, (keys, reverse_mode, forward_mode) = arguments
        _save(ctx, *split(own, count), gradient)
        # A Function turns both modes off, but the outer levels of torch.func need them.
        with torch.set_grad_enabled(reverse_mode), forward_ad._set_fwd_grad_enabled(forward_mode):
            return redispatch(keys, own)

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        gradients = _apply(gradient, ctx, ctx.needs_input_grad[:count], upstream)
        return (*gradients, *[None] * (len(ctx.options) + 1))

    def jvp(ctx: Any, *tangents: Tensor | None) -> None:
        raise UnsupportedError(f"{name} has no forward-mode derivative; use reverse mode")

    apply = _function(name, forward=forward, backward=backward, jvp=jvp)

    def run(keys: Any, *arguments: Any) -> Any:
        if is_transformed() or (is_grad_enabled() and _any_requires_grad(*arguments[:count])):
            with enable_single_level_autograd_function():
                return apply(*arguments, (keys, is_grad_enabled(), _is_fwd_grad_enabled()))
        return redispatch(keys, arguments)

    return run


def _function(name: str, **methods: Callable[..., Any]) -> Callable[..., Any]:
    """The `apply` of an autograd.Function, less the microseconds that it spends on torch.func."""
    members = {key: staticmethod(method) for key, method in methods.items()}
    function: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), members)
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply
    return apply


def _save(ctx: Any, tensors: Sequence[Any], options: Options, gradient: Gradient) -> None:
    ctx.set_materialize_grads(False)
    ctx.options = options
    if gradient.is_linear:
        ctx.shape = tensors[0].shape
    else:
        ctx.save_for_backward(*tensors)


def _apply(gradient: Gradient, ctx: Any, needs: Sequence[bool], upstream: Tensors) -> Tensors:
    if not any(needs) or all(u is None for u in upstream):
        return (None,) * len(needs)
    saved = (ctx.shape,) if gradient.is_linear else ctx.saved_tensors
    return gradient.formula(tuple(needs), ctx.options, *saved, *upstream)


def _needed_now(ctx: Any) -> Sequence[bool]:
    """`needs_input_grad`, less the inputs that this `grad` or `backward` call does not ask for."""
    needs: Sequence[bool] = ctx.needs_input_grad[:-1]
    if sum(needs) < 2:
        return needs
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return [need and _will_run(next(nodes)) for need in needs]


def _will_run(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # its answer for a leaf whose gradient `grad` is to return
        return True
