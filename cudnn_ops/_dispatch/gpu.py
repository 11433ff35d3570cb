"""The CuPy front. Once a signature has a plan, a call only allocates and launches."""

from collections.abc import Sequence
from logging import DEBUG
from typing import Any

import numpy as np

from .. import _stack
from .._layout import MAX_ALIGNMENT, Array, DType, Layout, Shape
from .._problems import checks
from . import overlap
from .operator import Operator, log
from .plan import Plan, PlanCache

ALIGNMENT_BITS = MAX_ALIGNMENT - 1


class _Call:
    """A plan, and how to make its results as CuPy arrays."""

    def __init__(self, operator: Operator, backend: str, problem: Any, device: int) -> None:
        cupy = _stack.cupy()
        self.operator, self.device = operator, device
        self.plan = Plan(*operator.choose(backend, problem), device)
        self.recipes = [layout and _recipe(layout) for layout in problem.results]
        self.ndarray, self.alloc = cupy.ndarray, cupy.cuda.alloc
        self.current_stream = cupy.cuda.get_current_stream
        self.current_device = cupy.cuda.runtime.getDevice
        self.current_context = cupy.cuda.driver.ctxGetCurrent

    def run(self, addresses: list[int], out: Array = None) -> list[Array]:
        """`addresses` are the arguments', followed by `out`'s if there is one."""
        if self.current_device() != self.device or not self.current_context():
            return self._run_on_own_device(addresses, out)
        results = []
        if out is not None:
            results.append(out)
        else:
            for recipe in self.recipes:
                if recipe is None:
                    results.append(None)
                    addresses.append(0)
                    continue
                shape, dtype, axes = recipe
                result = self.ndarray(shape, dtype)
                results.append(result if axes is None else result.transpose(axes))
                addresses.append(result.data.ptr)
        plan, stream = self.plan, self.current_stream()
        if plan.scratch:
            # The pool reuses memory in stream order, so this may be freed with the work in flight.
            scratch = [self.alloc(nbytes) for nbytes in plan.scratch]
            addresses += [memory.ptr for memory in scratch]
            if stream.ptr and stream.is_capturing():
                _captured_scratch.append(scratch)
        addresses.append(0)
        if log.isEnabledFor(DEBUG):
            self.operator.log_choice(plan.backend)
        for step in plan.steps:
            step(addresses, stream.ptr)
        return results

    def _run_on_own_device(self, addresses: list[int], out: Array) -> list[Array]:
        cuda = _stack.cupy().cuda
        with cuda.Device(self.device):
            cuda.runtime.setDevice(self.device)  # a new thread has no context until this
            return self.run(addresses, out)


_calls: PlanCache[_Call] = PlanCache()
_captured_scratch: list[Any] = []  # a graph may replay at any time, so its scratch is never reused
_ndarray: Any = None  # cupy.ndarray, from the first GPU call on


def _recipe(layout: Layout) -> tuple[Shape, DType, Shape | None]:
    """A shape to allocate, the type, and the transposition that gives `layout`."""
    if layout.is_dense():
        return layout.shape, layout.dtype, None
    axes = tuple(map(layout.order.index, range(layout.ndim)))
    return layout.transpose(layout.order).shape, layout.dtype, axes


def run_if_planned(
    operator: Operator, backend: str, arrays: Sequence[Any], options: tuple[Any, ...]
) -> list[Array] | None:
    """The fast path: plain CuPy arrays, and a signature that `run` has seen."""
    key: list[Any] = [operator, backend, options]
    addresses = []
    for array in arrays:
        if type(array) is not _ndarray:
            return None
        data = array.data
        address = data.ptr
        addresses.append(address)
        key += (array.shape, array.strides, array.dtype, address & ALIGNMENT_BITS, data.device_id)
    try:
        call = _calls[tuple(key)]
    except (KeyError, TypeError):
        return None
    return call.run(addresses)


def run(
    operator: Operator, backend: str, arrays: Sequence[Any], out: Array, options: tuple[Any, ...]
) -> list[Array]:
    """Takes CuPy arrays, shapes, and a theta that may be on the host."""
    global _ndarray
    cupy = _stack.cupy()
    _ndarray = cupy.ndarray
    named = dict(zip(operator.arguments, arrays, strict=True))
    if out is not None:
        named["out"] = out
    device = _common_device(named)
    if isinstance(theta := named.get("theta"), np.ndarray):
        checks.require_float("theta", Layout.of(theta))
        with cupy.cuda.Device(device):
            named["theta"] = cupy.asarray(np.ascontiguousarray(theta))

    key: list[Any] = [operator, backend, _frozen(options)]
    addresses: list[int] = []
    layouts: list[Any] = []
    for a in named.values():
        address = 0 if isinstance(a, tuple) else a.data.ptr
        addresses.append(address)
        layouts.append(a if isinstance(a, tuple) else Layout.of(a, address))
        key += (
            (a,)
            if isinstance(a, tuple)
            else (a.shape, a.strides, a.dtype, address & ALIGNMENT_BITS, device)
        )
    target = layouts.pop() if out is not None else None
    call = _planned(tuple(key), operator, backend, layouts, target, options, device)
    if target is not None:
        for name, layout, address in zip(operator.arguments, layouts, addresses, strict=False):
            if not _in_separate_allocations(named[name], out):
                overlap.check_apart(target, addresses[-1], name, layout, address)
    return call.run(addresses, out)


def _planned(
    key: tuple[Any, ...],
    operator: Operator,
    backend: str,
    layouts: list[Any],
    out: Any,
    options: tuple[Any, ...],
    device: int,
) -> _Call:
    try:
        call, hashable = _calls.get(key), True
    except TypeError:  # validation names the option, if it is at fault
        call, hashable = None, False
    if call is None:
        problem = operator.problem(backend, layouts, out, options)
        with _stack.cupy().cuda.Device(device):
            call = _Call(operator, backend, problem, device)
        if hashable:
            _calls.add(key, call)
    return call


def _frozen(options: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([tuple(option) if type(option) is list else option for option in options])


def _common_device(named: dict[str, Any]) -> int:
    devices = {name: a.data.device_id for name, a in named.items() if isinstance(a, _ndarray)}
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} on GPU {device}" for name, device in devices.items())
        raise ValueError(f"all arrays must be on one GPU, got {places}")
    return int(next(iter(devices.values())))


def _in_separate_allocations(a: Array, b: Array) -> bool:
    """A quick test that spares the exact one. Only the pool's blocks have sizes to rely on."""
    first, second = a.data.mem, b.data.mem
    pooled = _stack.cupy().cuda.memory.PooledMemory
    return first is not second and type(first) is pooled and type(second) is pooled
