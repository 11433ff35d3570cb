"""Two ways into autograd for one gradient formula: eager calls, and the dispatcher."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad

from .._core.differentiation import ArrayLibrary
from ..errors import UnsupportedError
from . import _private
from ._private import FRONT, is_forward_mode_active

Tensors = tuple[Tensor | None, ...]
Options = tuple[Any, ...]

# Asking autograd whether it wants a gradient takes up to 30 us, which a smaller one does not repay.
MIN_PRUNED_VALUES = 2**18

_make_dual: Callable[..., Tensor] = forward_ad.make_dual
_unpack_dual: Callable[[Tensor], Tensors] = forward_ad.unpack_dual


class Gradient(NamedTuple):
    # Takes which tensors need a gradient, the options, the tensors, and the results' gradients (not
    # all None). Gives a gradient or None for each tensor.
    formula: Callable[..., Tensors]
    # A linear operator's formula gets its one tensor's shape instead, so that the tensor can go.
    is_linear: bool = False
    # The tensors that the formula gets. Where PyTorch has the operator, they are those that it
    # saves, in its order, so that checkpointing can recompute with either.
    saved: slice = slice(None)


TORCH = ArrayLibrary(
    arange=lambda count, like: torch.arange(count, dtype=like.dtype, device=like.device),
    astype=lambda tensor, dtype: tensor.to(getattr(torch, dtype.name)),
    astype_of=lambda tensor, like: tensor.to(like.dtype),
    broadcast_to=lambda tensor, shape: tensor.expand(shape),
    multiply_add=torch.addcmul,
    stack=lambda tensors, axis: torch.stack([*tensors], axis),
    concatenate=lambda tensors, axis: torch.cat([*tensors], axis),
    where=torch.where,
)


def split(arguments: Sequence[Any], tensors: int) -> tuple[Tensors, Options]:
    """From what the dispatcher passes."""
    options = [tuple(o) if isinstance(o, list) else o for o in arguments[tensors:]]
    return tuple(arguments[:tensors]), tuple(options)


def eager(name: str, run: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    """`run` under autograd. It takes the tensors, then the tuple of options."""

    def forward(ctx: Any, *arguments: Any) -> Any:
        tensors, options = arguments[:-1], arguments[-1]
        _save(ctx, tensors, options, gradient)
        return run(tensors, options)

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        return (*_apply(gradient, ctx, ctx.needs_input_grad[:-1], upstream, may_prune=True), None)

    return _function(name, torch.autograd.Function, forward=forward, backward=backward)


def kernel(name: str, registered: Any, count: int, gradient: Gradient) -> Callable[..., Any]:
    """For the dispatcher's Autograd key, of an operator with `count` tensors.

    The one that torch.library makes fails under torch.func.grad, and drops a forward-mode tangent
    without a word. This one serves one level of torch.func at a time, as PyTorch's own kernels do.
    """

    def forward(ctx: Any, *arguments: Any) -> Any:
        *own, (keys, reverse_mode, forward_mode) = arguments
        _save(ctx, *split(own, count), gradient)
        # A Function turns both modes off, but the outer levels of torch.func need them.
        with torch.set_grad_enabled(reverse_mode), FRONT.set_forward_mode(forward_mode):
            return _private.below_autograd(registered, keys, own)

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        gradients = _apply(gradient, ctx, ctx.needs_input_grad[:count], upstream)
        return (*gradients, *[None] * (len(ctx.options) + 1))

    def jvp(ctx: Any, *tangents: Tensor | None) -> None:
        raise UnsupportedError(f"{name} has no forward-mode derivative; use reverse mode")

    # Compiled autograd needs the first, and from PyTorch 2.14 on torch.func needs the second.
    plainly, at_one_level = (
        _function(name, base, forward=forward, backward=backward, jvp=jvp)
        for base in (torch.autograd.Function, _private.SINGLE_LEVEL_BASE)
    )

    def run(keys: Any, *arguments: Any) -> Any:
        is_differentiated = is_grad_enabled() and _private.any_requires_grad(*arguments[:count])
        is_transformed = _private.is_transformed()
        if is_differentiated or is_transformed:
            apply = at_one_level if is_transformed else plainly
            with FRONT.single_level_function():
                modes = is_grad_enabled(), FRONT.is_forward_mode_enabled()
                return apply(*arguments, (keys, *modes))
        return _private.below_autograd(registered, keys, arguments)

    return run


def _function(name: str, base: type, **methods: Callable[..., Any]) -> Callable[..., Any]:
    """The `apply` of an autograd.Function, less the microseconds that it spends on torch.func."""
    members = {key: staticmethod(method) for key, method in methods.items()}
    function: Any = type(name.title().replace("_", ""), (base,), members)
    if base is torch.autograd.Function:
        function = super(torch.autograd.Function, function)
    apply: Callable[..., Any] = function.apply
    return apply


def _save(ctx: Any, tensors: Sequence[Any], options: Options, gradient: Gradient) -> None:
    ctx.set_materialize_grads(False)
    ctx.options = options
    if gradient.is_linear:
        ctx.shape = tensors[0].shape
    else:
        ctx.save_for_backward(*tensors[gradient.saved])


def _apply(
    gradient: Gradient,
    ctx: Any,
    needs: tuple[bool, ...],
    upstream: Tensors,
    may_prune: bool = False,
) -> Tensors:
    if not any(needs) or (upstream[0] is None and all(u is None for u in upstream)):
        return (None,) * len(needs)
    if is_forward_mode_active() and any(_unpacked(u)[1] is not None for u in upstream):
        return _apply_to_duals(gradient, ctx, needs, upstream)
    if gradient.is_linear:
        return gradient.formula(needs, ctx.options, ctx.shape, *upstream)
    tensors = (*ctx.saved_tensors, *upstream)
    if may_prune and sum(needs) > 1:
        # With several results, this is a second derivative, whose every part takes several calls.
        if len(upstream) == 1 and not _has_large(tensors):
            try:
                return gradient.formula(needs, ctx.options, *tensors)
            except UnsupportedError:
                pass  # perhaps only for a gradient that was not asked for
        needs = _needed_now(ctx, needs)
        if not any(needs):
            return (None,) * len(needs)
    return gradient.formula(needs, ctx.options, *tensors)


def _apply_to_duals(
    gradient: Gradient, ctx: Any, needs: tuple[bool, ...], upstream: Tensors
) -> Tensors:
    """Forward mode over the backward pass alone, which is linear in `upstream`."""
    parts = zip(*map(_unpacked, upstream), strict=True)
    pairs = zip(*[_apply(gradient, ctx, needs, part) for part in parts], strict=True)
    return tuple([g if t is None else _make_dual(g, t) for g, t in pairs])


def _unpacked(dual: Tensor | None) -> Tensors:
    return (None, None) if dual is None else tuple(_unpack_dual(dual))


def _has_large(tensors: Tensors) -> bool:
    return max([t.numel() for t in tensors if t is not None]) >= MIN_PRUNED_VALUES


def _needed_now(ctx: Any, needs: Sequence[bool]) -> tuple[bool, ...]:
    """`needs`, less the inputs that this `grad` or `backward` call does not ask for."""
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return tuple([need and _will_run(next(nodes)) for need in needs])


def _will_run(node: Any) -> bool:
    try:
        return bool(FRONT.will_run(node))
    except RuntimeError:  # its answer for a leaf whose gradient `grad` is to return
        return True
