"""An operator on tensors, with a short cut past the dispatcher for eager calls."""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled, is_inference_mode_enabled
from torch.compiler import is_dynamo_compiling

from .._runtime.plan_cache import ALIGNMENT_BITS
from ..errors import UnsupportedError
from . import _autograd, _front, _private
from ._arguments import text
from ._autograd import Gradient, Options, Tensors
from ._private import (
    any_requires_grad,
    is_any_autocast_enabled,
    is_jit_tracing,
    is_profiling,
    is_transformed,
)
from ._schema import Schema

PLAIN_TYPES = frozenset((Tensor, torch.nn.Parameter))


class Op:
    """Called with a tuple of its schema's tensors and one of its values, with tuples for lists."""

    def __init__(self, schema: Schema, gradient: Gradient) -> None:
        self.schema, self.gradient, self._name = schema, gradient, schema.qualified_name
        self.dispatched = getattr(torch.ops.cudnn_ops, schema.name).default
        self.autocast: Any = None if schema.operator.gradients else schema.conventions.autocast
        self._settings, self._gaps = schema.settings, schema.gaps
        self._eager = _autograd.eager(schema.name, self._run_eagerly, gradient)

    def __call__(self, tensors: Tensors, options: Options) -> Any:
        if is_dynamo_compiling():
            return self._dispatch(tensors, options)
        if is_jit_tracing():  # the trace would keep this call's sizes, and be wrong for others
            raise UnsupportedError("torch.jit.trace cannot record this call; use torch.export")
        if is_transformed() or _needs_dispatcher(tensors):
            return self._dispatch(tensors, options)
        if self.autocast and is_any_autocast_enabled():
            tensors = self.converted(tensors)
        if is_grad_enabled() and any_requires_grad(*tensors) and not is_inference_mode_enabled():
            return self._eager(*tensors, options)
        return (self._run_eagerly if is_profiling() else self.run)(tensors, options)

    def converted(self, tensors: Tensors) -> Tensors:
        return tuple([self.autocast(t) if t is not None and is_autocast(t) else t for t in tensors])

    def _dispatch(self, tensors: Tensors, options: Options) -> Any:
        return self.dispatched(*tensors, *[text(option) for option in options])

    def _run_eagerly(self, tensors: Tensors, options: Options) -> Any:
        """Tells a profiler what the dispatcher would have told it."""
        if not is_profiling():
            return self.run(tensors, options)
        with _private.profiled(self._name, tensors):
            return self.run(tensors, options)

    def run(self, tensors: Tensors, options: Options) -> Any:
        key: tuple[Any, ...] = (self, options, self._settings())
        addresses = []
        for t in tensors:
            if t is None:
                addresses.append(0)
            else:
                address = t.data_ptr()
                addresses.append(address)
                key += (t.shape, t.stride(), t.dtype, address & ALIGNMENT_BITS, t.get_device())
        for slot in self._gaps:
            addresses.insert(slot, 0)
        try:
            call = _front.calls[key]
        except (KeyError, TypeError):  # a new signature, or an option that validation will name
            call = None
        if call is None:
            call = _front.plan(self.schema.request(tensors, options, key[2]), addresses)
            _front.calls.add(key, call)
        return call.run(addresses)


def is_autocast(tensor: Tensor) -> bool:
    if tensor.is_cuda:
        return torch.is_autocast_enabled("cuda")
    return tensor.is_cpu and torch.is_autocast_enabled("cpu")


def _needs_dispatcher(tensors: Tensors) -> bool:
    """Whether something watches the calls, or a tensor is more than the memory at its address."""
    if _private.count_dispatch_modes() or _private.is_function_mode_enabled():
        return True
    try:
        for t in tensors:
            if t is not None and (
                type(t) not in PLAIN_TYPES or t.is_neg() or t.is_conj() or not t.data_ptr()
            ):
                return True
    except RuntimeError:  # a batched or sparse tensor has no address
        return True
    return False
