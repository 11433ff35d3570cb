"""Two ways into autograd for one gradient formula: eager calls, and the dispatcher."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_grad_enabled

from .._core.transforms import Operands, spread
from ..errors import UnsupportedError
from . import _private
from ._private import FRONT

Tensors = tuple[Tensor | None, ...]
Options = tuple[Any, ...]

# Asking autograd whether it wants a gradient takes up to 30 us, which a smaller one does not repay.
MIN_PRUNED_VALUES = 2**18


class Gradient(NamedTuple):
    """What is *kept* of a call is some of its tensors, or else just the shape of the first."""

    # Takes which tensors need a gradient, the options, what is kept, and the results' gradients
    # (not all None). Gives a gradient or None for each tensor.
    formula: Callable[..., Tensors]
    # Takes the options, what is kept, the tensors' tangents and a result. Gives the results'.
    tangents: Callable[..., Tensors]
    is_kept: Sequence[bool]  # for each tensor, and for each result that is saved
    order: int  # -1 saves them in reverse
    has_saved_results: bool  # which follow the first

    def tensors(self, kept: Operands) -> Operands:
        return spread(kept, self.is_kept) if any(self.is_kept) else kept


def split(arguments: Sequence[Any], tensors: int) -> tuple[Tensors, Options]:
    """From what the dispatcher passes."""
    options = [tuple(o) if isinstance(o, list) else o for o in arguments[tensors:]]
    return tuple(arguments[:tensors]), tuple(options)


def eager(name: str, run: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    """`run` under autograd. It takes the tensors, then the tuple of options."""

    def forward(ctx: Any, *arguments: Any) -> Any:
        tensors, options = arguments[:-1], arguments[-1]
        results = run(tensors, options)
        _save(ctx, tensors, options, results, gradient)
        return results

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        return (*_apply(gradient, ctx, ctx.needs_input_grad[:-1], upstream, may_prune=True), None)

    return _function(name, torch.autograd.Function, forward=forward, backward=backward)


def kernel(
    name: str, registered: Any, count: int, gradient: Gradient, takes_partial_tangents: bool
) -> Callable[..., Any]:
    """For the dispatcher's Autograd key, of an operator with `count` tensors.

    The one that torch.library makes fails under torch.func.grad, and drops a forward-mode tangent
    without a word. This one serves one level of torch.func at a time, as PyTorch's own kernels do.
    """

    def forward(ctx: Any, *arguments: Any) -> Any:
        *own, (keys, reverse_mode, forward_mode) = arguments
        # A Function turns both modes off, but the outer levels of torch.func need them.
        with torch.set_grad_enabled(reverse_mode), FRONT.set_forward_mode(forward_mode):
            results = _private.below_autograd(registered, keys, own)
        kept = _save(ctx, *split(own, count), results, gradient)
        ctx.save_for_forward(*kept, *([results] if isinstance(results, Tensor) else results))
        ctx.kept_count, ctx.forward_mode = len(kept), forward_mode
        return results

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        gradients = _apply(gradient, ctx, ctx.needs_input_grad[:count], upstream)
        return (*gradients, *[None] * (len(ctx.options) + 1))

    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        if not takes_partial_tangents and any(t is None for t in tangents[:count]):
            _refuse_under_inductor(name)
        return _tangents(gradient, ctx, tangents[:count])

    # Compiled autograd needs the first, and from PyTorch 2.14 on torch.func needs the second.
    plainly, at_one_level = (
        _function(name, base, forward=forward, backward=backward, jvp=jvp)
        for base in (torch.autograd.Function, _private.SINGLE_LEVEL_BASE)
    )

    def run(keys: Any, *arguments: Any) -> Any:
        is_differentiated = is_grad_enabled() and _private.any_requires_grad(*arguments[:count])
        is_transformed = _private.is_transformed()
        if is_differentiated or is_transformed or _has_tangent(arguments[:count]):
            apply = at_one_level if is_transformed else plainly
            with FRONT.single_level_function():
                modes = is_grad_enabled(), FRONT.is_forward_mode_enabled()
                return apply(*arguments, (keys, *modes))
        return _private.below_autograd(registered, keys, arguments)

    return run


def _has_tangent(tensors: Tensors) -> bool:
    """A traced program enters forward mode in a way that `is_transformed` cannot see."""
    for t in tensors if FRONT.is_forward_mode_enabled() else ():
        if t is not None and FRONT.unpack_dual(t, 0)[1] is not None:
            return True
    return False


def _refuse_under_inductor(name: str) -> None:
    """Its kernels drop tangents, so ours could be only a part of the true one."""
    if _private.is_run_by_inductor():
        raise UnsupportedError(
            f"{name} cannot take dual tensors in a function that Inductor has compiled. Use "
            "torch.func.jvp inside the compiled function"
        )


def _function(name: str, base: type, **methods: Callable[..., Any]) -> Callable[..., Any]:
    """The `apply` of an autograd.Function, less the microseconds that it spends on torch.func."""
    members = {key: staticmethod(method) for key, method in methods.items()}
    function: Any = type(name.title().replace("_", ""), (base,), members)
    if base is torch.autograd.Function:
        function = super(torch.autograd.Function, function)
    apply: Callable[..., Any] = function.apply
    return apply


def _save(
    ctx: Any, tensors: Tensors, options: Options, results: Any, gradient: Gradient
) -> Tensors:
    """Gives the tensors that are kept."""
    ctx.set_materialize_grads(False)
    ctx.options = options
    if gradient.has_saved_results:
        ctx.mark_non_differentiable(*results[1:])
        tensors += results[1:]
    if kept := tuple(compress(tensors, gradient.is_kept)):
        ctx.save_for_backward(*kept[:: gradient.order])
    ctx.shape = None if kept else tensors[0].shape  # type: ignore[union-attr]
    return kept


def _tangents(gradient: Gradient, ctx: Any, tangents: Tensors) -> Tensors:
    kept, results = ctx.saved_tensors[: ctx.kept_count], ctx.saved_tensors[ctx.kept_count :]
    first = next(result for result in results if result is not None).detach()
    if not (first.is_floating_point() or first.is_complex()):
        return (None,) * len(results)
    # A Function turns forward mode off here. The outer levels of torch.func would lose their
    # tangents, so it goes on again, for the tensors without this level's.
    with FRONT.set_forward_mode(ctx.forward_mode):
        primals = [t if t is None else FRONT.unpack_dual(t, 0)[0] for t in kept] or [ctx.shape]
        moves = gradient.tangents(ctx.options, primals, tangents, first)
    pairs = zip(moves, results, strict=False)  # saved results have none
    moves = tuple([torch.zeros_like(r) if m is None and r is not None else m for m, r in pairs])
    return moves + (None,) * (len(results) - len(moves))


def _apply(
    gradient: Gradient,
    ctx: Any,
    needs: tuple[bool, ...],
    upstream: Tensors,
    may_prune: bool = False,
) -> Tensors:
    if not any(needs) or (upstream[0] is None and all(u is None for u in upstream)):
        return (None,) * len(needs)
    if ctx.shape is not None:
        return gradient.formula(needs, ctx.options, (ctx.shape,), upstream)
    kept = ctx.saved_tensors[:: gradient.order]
    if may_prune and sum(needs) > 1:
        # With several results, this is a second derivative, whose every part takes several calls.
        if len(upstream) == 1 and not _has_large(kept + upstream):
            try:
                return gradient.formula(needs, ctx.options, kept, upstream)
            except UnsupportedError:
                pass  # perhaps only for a gradient that was not asked for
        needs = _needed_now(ctx, needs)
        if not any(needs):
            return (None,) * len(needs)
    return gradient.formula(needs, ctx.options, kept, upstream)


def _has_large(tensors: Tensors) -> bool:
    for t in tensors:  # noqa: SIM110, since a generator is slower
        if t is not None and t.numel() >= MIN_PRUNED_VALUES:
            return True
    return False


def _needed_now(ctx: Any, needs: Sequence[bool]) -> tuple[bool, ...]:
    """`needs`, less the inputs that this `grad` or `backward` call does not ask for."""
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return tuple([need and _will_run(next(nodes)) for need in needs])


def _will_run(node: Any) -> bool:
    try:
        return bool(FRONT.will_run(node))
    except RuntimeError:  # its answer for a leaf whose gradient `grad` is to return
        return True
