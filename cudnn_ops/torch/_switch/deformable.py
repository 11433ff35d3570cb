"""The switch's hook for torchvision's deform_conv2d.

It takes over the Python function. In the dispatcher, torchvision's own rule for autocast would come
first, and make every tensor float32.
"""

import functools
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from ..._switching import reports, takeover
from .. import _private
from .._autograd import Options, Tensors
from .._deformable import DEFORMED, geometry
from .._op import PLAIN_TYPES
from .._symbolic import typical_sizes
from . import offers
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, HALVES, OTHER_TYPE, Hook, Offer, elements
from .router import LIBRARY, router_for

FUNCTION, MODULE = "deform_conv2d", "torchvision.ops.deform_conv"
PARAMETERS = "input", "offset", "weight", "bias", "stride", "padding", "dilation", "mask"
RATE = Rate(5.5, 28, Compiled.ALWAYS)  # for each value of the columns
MIN_GROUP_CHANNELS = 3  # of an offset group; with fewer, placing the points takes all the time
# Our forward pass alone is no faster with fewer channels in a group of either kind, or in float32
# with more outputs in a weight group.
MIN_FORWARD_CHANNELS, MAX_GROUP_OUTPUTS = 8, 512


def install(always: bool, undo: ExitStack) -> None:
    takeover.in_each_module(MODULE.__eq__, partial(_take_over, always), undo)


def _take_over(always: bool, undo: ExitStack, module: ModuleType) -> None:
    function = takeover.own_function(vars(module).get(FUNCTION), MODULE)
    if function and function.__code__.co_varnames[: function.__code__.co_argcount] == PARAMETERS:
        stock = _copy_of(function)
        route = partial(router_for(HOOK, always).call, partial(_by_torchvision, stock), None)
        undo.enter_context(takeover.replaced(sys.modules[__name__], "_route", route))
        torch.compiler.allow_in_graph(routed)  # type: ignore[no-untyped-call]
        undo.enter_context(takeover.taken_over(function, _stand_in(stock)))


_copy_of = functools.cache(takeover.copied)


def _by_torchvision(stock: Any, keys: Any, arguments: Sequence[Any]) -> Tensor:
    x, offset, w, bias, mask, *options = arguments
    y: Tensor = stock(x, offset, w, bias, *options, mask)
    return y


def _route(arguments: Sequence[Any]) -> Tensor:
    """While the switch is off, for a graph that has outlived it."""
    return _by_torchvision(pkgutil.resolve_name(f"{MODULE}:{FUNCTION}"), None, arguments)


def routed(*arguments: Any) -> Any:
    """Dynamo puts this in its graph without looking inside, as it does a dispatcher's operator."""
    if isinstance(x := arguments[0], Proxy):  # a graph is traced again as it is unpickled
        return x.tracer.create_proxy("call_function", routed, arguments, {})
    if _private.is_compiling():  # the switch's setting is in the caches' keys already
        _private.mark_cacheable(routed)
    return _route(arguments)


@functools.cache
def _stand_in(stock: Any) -> Callable[..., Tensor]:
    def stand_in(**given: Any) -> Tensor:
        tensors = [given[name] for name in ("input", "offset", "weight", "bias", "mask")]
        options = [_pair(given[name]) for name in ("stride", "padding", "dilation")]
        if all(map(_is_plain, tensors)) and None not in options:
            return routed(*tensors, *options)  # type: ignore[no-any-return]
        if not is_dynamo_compiling():
            reports.count((LIBRARY, FUNCTION, "an argument is not a plain tensor or integer"))
        return stock(**given)  # type: ignore[no-any-return]

    return stand_in


def _is_plain(tensor: Any) -> bool:
    """A subclass, or a tracer's proxy, is to see torchvision's own operator."""
    return tensor is None or type(tensor) in PLAIN_TYPES


def _pair(value: Any) -> tuple[int, ...] | None:
    values = value if isinstance(value, (tuple, list)) else (value, value)
    is_plain = len(values) == 2 and all(isinstance(n, (int, np.integer)) for n in values)
    return tuple(map(int, values)) if is_plain else None


def _offer(
    x: Tensor, offset: Tensor, w: Tensor, bias: Tensor | None, mask: Tensor | None, *options: Any
) -> Offer | str:
    if any(t is None or t.dim() != 4 for t in (x, offset, w)):
        return BAD_ARGUMENTS
    if offers.has_zero((*x.shape, *offset.shape, *w.shape)):
        return offers.EMPTY
    types = {_computed_type(t) for t in (x, offset, w, bias, mask) if t is not None}
    # Without autocast, torchvision takes float16 but not bfloat16, and all tensors in one type.
    if len(types) > 1 or not types <= {*FLOATS} - {torch.bfloat16}:
        return OTHER_TYPE
    own = *geometry(2, *options), None, offers.PLANAR, *COMMON
    values = elements(x.shape[:2]) * elements(offset.shape[2:]) * elements(w.shape[2:])
    return Offer(partial(_run, own), Work(_rate(x, offset, w), values))


def _rate(x: Tensor, offset: Tensor, w: Tensor) -> Rate | None:
    channels, planes, outputs, inputs = typical_sizes((x.size(1), offset.size(1), *w.shape[:2]))
    group_channels = 2 * elements(w.shape[2:]) * channels // planes
    if group_channels < MIN_GROUP_CHANNELS:
        return None
    is_narrow = min(group_channels, inputs) < MIN_FORWARD_CHANNELS
    is_all_product = x.dtype not in HALVES and outputs * inputs > MAX_GROUP_OUTPUTS * channels
    return RATE._replace(forward=0) if is_narrow or is_all_product else RATE


def _is_autocast(tensor: Tensor) -> bool:
    """torchvision has a rule for a GPU alone."""
    return tensor.is_cuda and torch.is_autocast_enabled("cuda")


def _computed_type(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.dtype in HALVES and _is_autocast(tensor) else tensor.dtype


def _run(options: Options, *tensors: Any) -> Tensor:
    is_saved_by_hooks = torch.is_grad_enabled() and _private.has_saved_tensor_hooks()
    if not is_saved_by_hooks or _private.is_transformed():
        return offers.run_op(DEFORMED, options, *tensors)
    x, offset, w, bias, mask = tensors
    stand_ins = (
        x.new_zeros(len(x), 1) if mask is None else mask,
        x.new_zeros(len(w)) if bias is None else bias,
    )
    saved = [t.to(_computed_type(t)) for t in (x, w, offset, *stand_ins)]
    y: Tensor = _SavedAlike.apply(options, x.dtype, mask is not None, *saved)  # type: ignore[no-untyped-call]
    return y


class _SavedAlike(torch.autograd.Function):
    """Saves the tensors that torchvision would save, since both runs of a checkpoint must save the
    same ones, even if the switch is on for only one."""

    @staticmethod
    def forward(
        ctx: Any, options: Options, dtype: torch.dtype, has_mask: bool, *saved: Tensor
    ) -> Tensor:
        ctx.options, ctx.dtype, ctx.has_mask = options, dtype, has_mask
        ctx.save_for_backward(*saved)
        return offers.run_op(DEFORMED, options, *_SavedAlike.operands(ctx, saved))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensors:
        x, w, offset, mask, bias = ctx.needs_input_grad[3:]
        needs, operands = (x, offset, w, bias, mask), _SavedAlike.operands(ctx, ctx.saved_tensors)
        dx, doffset, dw, dbias, dmask = DEFORMED.gradient.formula(
            needs, ctx.options, operands, (dy,)
        )
        return None, None, None, dx, dw, doffset, dmask, dbias

    @staticmethod
    def operands(ctx: Any, saved: Sequence[Tensor]) -> tuple[Any, ...]:
        x, w, offset, mask, bias = saved
        return x.to(ctx.dtype), offset, w, bias, mask if ctx.has_mask else None


HOOK = Hook(FUNCTION, _offer, tensors=5, needs=_private.RESIZES, keeps_types=True)
