"""The switch's hook for deformable attention, which takes over other libraries' cores."""

import functools
from contextlib import ExitStack
from functools import partial
from math import inf
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling, is_exporting

from ..._core.layout import Shape
from ..._switching import reports, takeover
from .. import _cores, _private
from .._attention import flat_sizes
from .._cores import Core, Operands, Reading
from . import compiling
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, FLOATS, OTHER_TYPE, Hook, Offer
from .router import LIBRARY, is_stack_working, router_for

FUNCTION = "deformable_attention"
OTHER_LIBRARIES = "ultralytics", "rfdetr", "mmcv"  # that have cores, besides transformers
SUBMODULE = "MultiScaleDeformableAttention"  # a class, whose `forward` is a core
DIFFERENTIABLE = "value", "sampling_locations", "attention_weights"
# A core makes so many calls that even its host time is longer than ours.
RATE = Rate(inf, inf, Compiled.ALWAYS)


def install(always: bool, undo: ExitStack) -> None:
    takeover.in_each_module(_may_have_cores, partial(_take_over, always), undo)


def _may_have_cores(module: str) -> bool:
    library, _, path = module.partition(".")
    if library == "transformers":
        return ".modeling_" in path
    return library in OTHER_LIBRARIES and ("deform" in path or path == "nn.modules.utils")


def _take_over(always: bool, undo: ExitStack, module: ModuleType) -> None:
    members = [vars(module).get(name) for name in _cores.FUNCTIONS]
    for member in (*members, getattr(vars(module).get(SUBMODULE), "forward", None)):
        function = takeover.own_function(member, module.__name__)
        if function and (stand_in := _stand_in(function, always)):
            undo.enter_context(takeover.taken_over(function, stand_in))


@functools.cache
def _stand_in(function: Core, always: bool) -> Core | None:
    stock: Core = takeover.copied(function)
    with reports.uncounted(LIBRARY, "grid_sample"):
        reading = _cores.reading_of(stock)
    if reading is None:
        return None

    def stand_in(**arguments: Any) -> Tensor:
        if not is_dynamo_compiling():
            return _route(stock, reading, always, arguments)
        value, operands = arguments["value"], reading.operands(arguments)
        if operands and _takes_compiled(value.device, value.dtype, always):
            return _cores.attend(operands, is_projected=False)
        return stock(**arguments)

    return stand_in


@_private.constant_when_compiled
def _takes_compiled(device: torch.device, dtype: torch.dtype, always: bool) -> bool:
    """It runs as Dynamo traces. In traced code `is_exporting` is always True in some releases."""
    if is_exporting():
        return False
    compiling.guard()
    is_on_gpu = device.type == "cuda"
    if is_taken := dtype in FLOATS and (is_stack_working(device.index) if is_on_gpu else always):
        reports.count((LIBRARY, FUNCTION, reports.TAKEN))
    return is_taken


def _route(stock: Core, reading: Reading, always: bool, arguments: dict[str, Any]) -> Tensor:
    own = _for_router(reading, arguments)
    if isinstance(own, str):
        reports.count((LIBRARY, FUNCTION, own))
        return stock(**arguments)
    y = router_for(HOOK, always).take(lambda *_: stock(**arguments), None, own)
    if y is None:
        return stock(**arguments)
    if not y.requires_grad:
        return y
    tensors = [arguments.pop(name) for name in DIFFERENTIABLE]
    y = _TwiceDifferentiable.apply(y, partial(stock, **arguments), *tensors)  # type: ignore[no-untyped-call]
    return y  # type: ignore[no-any-return]


def _for_router(reading: Reading, arguments: dict[str, Any]) -> tuple[Any, ...] | str:
    """The arguments of `_offer`, or the reason for leaving the call."""
    if _private.is_watched():
        return "the program is being traced, or torch.func or a dispatch mode is at work"
    if torch.is_grad_enabled() and _private.has_saved_tensor_hooks():
        # Both runs of a checkpoint must save the same tensors, even if the switch is on for one.
        return "a checkpoint is at work, where only fuse_attention is safe"
    try:
        if operands := reading.operands(arguments):
            value, shapes, locations, weights, points = operands
            stays = isinstance(shapes, Tensor) and shapes.is_cuda
            levels = (shapes, None) if stays else (None, flat_sizes(shapes))
            return value, locations, weights, *levels, points
    except (AttributeError, ArithmeticError, RuntimeError, TypeError, ValueError):
        return BAD_ARGUMENTS
    return "the layer samples in another way"


def _offer(
    value: Tensor, locations: Tensor, weights: Tensor, _: Any, sizes: Shape | None, points: Any
) -> Offer | str:
    if any(t.dtype not in FLOATS for t in (value, locations, weights)):
        return OTHER_TYPE
    pairs = sizes and list(zip(sizes[::2], sizes[1::2], strict=True))

    def run(value: Tensor, locations: Tensor, weights: Tensor, shapes: Tensor | None) -> Tensor:
        own = Operands(value, pairs or shapes, locations, weights, points)
        return _cores.attend(own, is_projected=False)

    return Offer(run, Work(RATE))


HOOK = Hook(FUNCTION, _offer, tensors=4, needs=_private.RESIZES)


class _TwiceDifferentiable(torch.autograd.Function):
    """Our operator has no second derivative, so `create_graph` gets the core's own gradients."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, stock: Core, *tensors: Tensor) -> Tensor:
        ctx.stock = stock
        ctx.save_for_backward(*tensors)
        return y.detach()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return dy, None, *[None] * len(DIFFERENTIABLE)
        tensors = [t.to(dy.dtype).view_as(t) for t in ctx.saved_tensors]
        y = ctx.stock(**dict(zip(DIFFERENTIABLE, tensors, strict=True)))
        wanted = [t for t in tensors if t.requires_grad]
        gradients = iter(torch.autograd.grad(y, wanted, dy, create_graph=True))
        return None, None, *[next(gradients) if t.requires_grad else None for t in tensors]
