"""An operator on tensors: registered with torch.library, and with a short cut for eager calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _any_requires_grad,
    _are_functorch_transforms_active,
    _get_cudnn_deterministic,
    _get_deterministic_algorithms,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .._dispatch.plan import ALIGNMENT_BITS
from ..errors import UnsupportedError
from . import _autograd, _front
from ._autograd import Gradient, Options, Tensors
from ._request import Request, check_traced, fake_gradients, fake_result

PLAIN_TYPES = frozenset((Tensor, torch.nn.Parameter))

_library = torch.library.Library("cudnn_ops", "DEF")  # type: ignore[no-untyped-call]


def is_deterministic() -> bool:
    return _get_deterministic_algorithms() or _get_cudnn_deterministic()


class Signature(NamedTuple):
    """The parts of a schema."""

    name: str
    tensors: tuple[str, ...]  # a trailing "?" makes one optional
    options: str


class Op:
    """Called with a tuple of tensors, and a tuple of options in which lists are tuples.

    Args:
        lower: Takes what `settings` gives, the tensors and the options.
        results: A function from the tensors and options to the one result's shape, which may be
            symbolic. For a backward operator, the arrays that it gives gradients of.
        settings: Reads the global switches that matter. That happens as the operator runs, so a
            compiled graph follows them too.
    """

    def __init__(
        self,
        signature: Signature,
        lower: Callable[..., Request],
        results: Callable[..., Sequence[int]] | tuple[str, ...],
        gradient: Gradient,
        settings: Callable[[], Any] = is_deterministic,
    ) -> None:
        self._lower, self._results, self._settings = lower, results, settings
        self._tensors = len(signature.tensors)
        self.registered = self._register(signature, gradient)
        self._eager = _autograd.eager(signature.name, self._run, gradient)
        self._transformable = _autograd.transformable(signature.name, self.registered, gradient)

    def __call__(self, tensors: Tensors, options: Options) -> Any:
        if is_dynamo_compiling():
            return self.registered(*tensors, *options)
        if _is_tracing():  # the trace would keep this call's sizes, and be wrong for others
            raise UnsupportedError("torch.jit.trace cannot record this call; use torch.export")
        if _are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return self._transformable(tensors, options)
        if _needs_dispatcher(tensors):
            return self.registered(*tensors, *options)
        if is_grad_enabled() and _any_requires_grad(*tensors):
            return self._eager(*tensors, options)
        return self._run(tensors, options)

    def _run(self, tensors: Tensors, options: Options) -> Any:
        key, addresses = [self, options, self._settings()], []
        for t in tensors:
            if t is None:
                addresses.append(0)
            else:
                address = t.data_ptr()
                addresses.append(address)
                key += (t.shape, t.stride(), t.dtype, address & ALIGNMENT_BITS, t.get_device())
        try:
            call = _front.calls[tuple(key)]
        except (KeyError, TypeError):  # a new signature, or an option that validation will name
            call = None
        if call is None:
            call = _front.plan(self._lower(key[2], *tensors, *options), addresses)
            _front.calls.add(tuple(key), call)
        return call.run(addresses)

    def _register(self, signature: Signature, gradient: Gradient) -> Any:
        name, tensors, options = signature
        typed = [f"Tensor? {t[:-1]}" if t.endswith("?") else f"Tensor {t}" for t in tensors]
        count = len(self._results) if isinstance(self._results, tuple) else 1
        returns = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
        qualified = f"cudnn_ops::{name}"
        torch.library.define(
            qualified,
            f"({', '.join(typed)}, {options}) -> {returns}",
            lib=_library,
            tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
        )
        torch.library.register_kernel(qualified, ("cpu", "cuda"), self._kernel, lib=_library)
        torch.library.register_fake(qualified, self._fake, lib=_library)
        _autograd.register(qualified, len(tensors), gradient, _library)
        return getattr(torch.ops.cudnn_ops, name).default

    def _kernel(self, *arguments: Any) -> Any:
        return self._run(*_autograd.split(arguments, self._tensors))

    def _fake(self, *arguments: Any) -> Any:
        request = self._lower(self._settings(), *arguments)
        check_traced(request)
        if not isinstance(self._results, tuple):
            return fake_result(request, self._results(*arguments))
        gradients = fake_gradients(request, self._results)
        return gradients[0] if len(gradients) == 1 else gradients


def _needs_dispatcher(tensors: Tensors) -> bool:
    """Whether something watches the calls, or a tensor is more than the memory at its address."""
    if _len_torch_dispatch_stack() or _is_torch_function_mode_enabled():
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
