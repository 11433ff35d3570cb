"""Three ways into autograd for one gradient formula: eager, torch.library and torch.func."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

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

    # Function.apply adds only what torch.func needs, at several microseconds a call.
    function = _function(name, forward=forward, backward=backward)
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply
    return apply


def register(qualified: str, tensors: int, gradient: Gradient, library: Any) -> None:
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        _save(ctx, *split(inputs, tensors), gradient)

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        gradients = _apply(gradient, ctx, ctx.needs_input_grad[:tensors], upstream)
        return (*gradients, *[None] * len(ctx.options))

    torch.library.register_autograd(qualified, backward, setup_context=setup_context, lib=library)


@dataclass
class _Sealed:
    """Keeps torch.func from taking the options apart."""

    options: Options


def transformable(name: str, registered: Any, gradient: Gradient) -> Callable[..., Any]:
    """The registered operator for torch.func, which cannot use torch.library's formulas.

    It also makes forward-mode differentiation an error, where they would drop the tangent.
    """

    def forward(*arguments: Any) -> Any:
        return registered(*arguments[:-1], *arguments[-1].options)

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _save(ctx, inputs[:-1], inputs[-1].options, gradient)

    def backward(ctx: Any, *upstream: Tensor | None) -> Tensors:
        return (*_apply(gradient, ctx, ctx.needs_input_grad[:-1], upstream), None)

    def jvp(ctx: Any, *tangents: Tensor | None) -> None:
        raise UnsupportedError(f"{name} has no forward-mode derivative; use reverse mode")

    function = _function(
        name, forward=forward, setup_context=setup_context, backward=backward, jvp=jvp
    )
    return lambda tensors, options: function.apply(*tensors, _Sealed(options))


def _function(name: str, **methods: Callable[..., Any]) -> Any:
    members = {key: staticmethod(method) for key, method in methods.items()}
    title = name.title().replace("_", "")
    return type(title, (torch.autograd.Function,), {**members, "generate_vmap_rule": True})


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
