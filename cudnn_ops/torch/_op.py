"""An operator on tensors: registered with torch.library, and with a short cut for eager calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, get_type_hints

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from .._core.layout import Shape
from .._core.operator import Operator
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
from ._request import Request, check_traced, fake_gradients, fake_result

PLAIN_TYPES = frozenset((Tensor, torch.nn.Parameter))
SCHEMA_TYPES = {
    bool: "bool",
    bool | None: "bool?",
    int: "SymInt",
    str: "str",
    str | None: "str?",
    Shape: "SymInt[]",
    Shape | None: "SymInt[]?",
    tuple[float, ...] | None: "float[]?",
}

_library: Any = torch.library.Library("cudnn_ops", "DEF")  # type: ignore[no-untyped-call]


class Signature(NamedTuple):
    """The parts of a schema. Saved programs name it, so it must never change."""

    name: str
    tensors: tuple[str, ...]  # a trailing "?" makes one optional
    options: type  # a NamedTuple, whose fields are the schema's last arguments
    leading: str = ""  # an argument that comes before those

    def arguments(self) -> str:
        tensors = [f"Tensor? {t[:-1]}" if t.endswith("?") else f"Tensor {t}" for t in self.tensors]
        kinds = get_type_hints(self.options)
        options = [f"{SCHEMA_TYPES[kind]} {name}" for name, kind in kinds.items()]
        return ", ".join(filter(None, [*tensors, self.leading, *options]))


class Op:
    """Called with a tuple of tensors, and a tuple of options in which lists are tuples.

    Args:
        lower: Takes what `settings` gives, the tensors and the options.
        results: A function from the tensors and options to the one result's shape, which may be
            symbolic. Or else the Operator whose gradients are the results.
        settings: Reads the global switches that matter. That happens as the operator runs, so a
            compiled graph follows them too.
        autocast: Converts a tensor on a device for which autocast is on.
    """

    def __init__(
        self,
        signature: Signature,
        lower: Callable[..., Request],
        results: Callable[..., Sequence[int]] | Operator,
        gradient: Gradient,
        settings: Callable[[], Any] = _private.is_deterministic,
        autocast: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._lower, self._results, self._settings = lower, results, settings
        self._name, self._tensors = f"cudnn_ops::{signature.name}", len(signature.tensors)
        self._autocast = autocast
        arrays = len(results.arguments) if isinstance(results, Operator) else self._tensors
        self._stand_ins = [0] * (arrays - self._tensors)  # the addresses of shapes
        self.registered = self._register(signature, gradient)
        self._eager = _autograd.eager(signature.name, self._run_eagerly, gradient)

    def __call__(self, tensors: Tensors, options: Options) -> Any:
        if is_dynamo_compiling():
            return self._dispatch(tensors, options)
        if is_jit_tracing():  # the trace would keep this call's sizes, and be wrong for others
            raise UnsupportedError("torch.jit.trace cannot record this call; use torch.export")
        if is_transformed() or _needs_dispatcher(tensors):
            return self._dispatch(tensors, options)
        if self._autocast and is_any_autocast_enabled():
            tensors = _converted(self._autocast, tensors)
        if is_grad_enabled() and any_requires_grad(*tensors):
            return self._eager(*tensors, options)
        return (self._run_eagerly if is_profiling() else self._run)(tensors, options)

    def _dispatch(self, tensors: Tensors, options: Options) -> Any:
        return self.registered(*tensors, *[text(option) for option in options])

    def _run_eagerly(self, tensors: Tensors, options: Options) -> Any:
        """Tells a profiler what the dispatcher would have told it."""
        if not is_profiling():
            return self._run(tensors, options)
        with _private.profiled(self._name, tensors):
            return self._run(tensors, options)

    def _run(self, tensors: Tensors, options: Options) -> Any:
        key: tuple[Any, ...] = (self, options, self._settings())
        addresses = []
        for t in tensors:
            if t is None:
                addresses.append(0)
            else:
                address = t.data_ptr()
                addresses.append(address)
                key += (t.shape, t.stride(), t.dtype, address & ALIGNMENT_BITS, t.get_device())
        addresses += self._stand_ins
        try:
            call = _front.calls[key]
        except (KeyError, TypeError):  # a new signature, or an option that validation will name
            call = None
        if call is None:
            call = _front.plan(self._lower(key[2], *tensors, *options), addresses)
            _front.calls.add(key, call)
        return call.run(addresses)

    def _register(self, signature: Signature, gradient: Gradient) -> Any:
        name, tensors = signature.name, signature.tensors
        count = len(self._results.gradients) if isinstance(self._results, Operator) else 1
        returns = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
        torch.library.define(
            self._name,
            f"({signature.arguments()}) -> {returns}",
            lib=_library,
            tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
        )
        registered = getattr(torch.ops.cudnn_ops, name).default
        torch.library.register_kernel(self._name, ("cpu", "cuda"), self._kernel, lib=_library)
        torch.library.register_fake(self._name, self._fake, lib=_library)
        torch.library.register_vmap(self._name, self._mapped, lib=_library)
        differentiated = _autograd.kernel(name, registered, len(tensors), gradient)
        _library.impl(name, differentiated, "Autograd", with_keyset=True)
        for key in ("AutocastCPU", "AutocastCUDA") if self._autocast else ():
            _library.impl(name, self._autocast_kernel, key)
        return registered

    def _autocast_kernel(self, *arguments: Any) -> Any:
        assert self._autocast
        tensors = _converted(self._autocast, arguments[: self._tensors])
        with _private.below_autocast():
            return self.registered(*tensors, *arguments[self._tensors :])

    def _kernel(self, *arguments: Any) -> Any:
        return self._run(*_autograd.split(arguments, self._tensors))

    def _mapped(self, info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        """One call for each item. PyTorch's own loop would need every size to be a constant."""
        tensors, options = arguments[: self._tensors], arguments[self._tensors :]
        count, results = info.batch_size, []
        for i in range(max(count, 1)):
            items = [_item(t, axis, i) for t, axis in zip(tensors, axes, strict=False)]
            results.append(self.registered(*items, *options))
        if isinstance(results[0], Tensor):
            return torch.stack(results)[:count], 0
        by_result = zip(*results, strict=True)
        stacks = [None if r[0] is None else torch.stack(r)[:count] for r in by_result]
        return tuple(stacks), tuple([None if stack is None else 0 for stack in stacks])

    def _fake(self, *arguments: Any) -> Any:
        request = self._lower(self._settings(), *arguments)
        check_traced(request)
        if not isinstance(self._results, Operator):
            return fake_result(request, self._results(*arguments))
        gradients = fake_gradients(request)
        return gradients[0] if len(gradients) == 1 else gradients


def _item(tensor: Any, axis: int | None, index: int) -> Any:
    """An empty axis gives zeros, from which the operator still finds its results' shapes."""
    if axis is None:
        return tensor
    if tensor.shape[axis] == 0:
        return tensor.sum(axis, dtype=tensor.dtype)
    return tensor.select(axis, index)


def _converted(convert: Callable[[Tensor], Tensor], tensors: Tensors) -> Tensors:
    return tuple([convert(t) if t is not None and is_autocast(t) else t for t in tensors])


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
