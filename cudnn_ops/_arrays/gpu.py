"""The CuPy front. Once a signature has a plan, a call only allocates and launches."""

from collections.abc import Sequence
from functools import partial
from logging import DEBUG
from typing import Any

import numpy as np

from .._core import checks, overlap
from .._core.layout import Array, DType, Layout, Shape
from .._core.operator import Operator, log
from .._runtime import lifetimes as _lifetimes
from .._runtime import stack as _stack
from .._runtime.plan import ALIGNMENT_BITS, Plan, PlanCache, no_memory, tick
from . import foreign


class _Call:
    """A plan, and how to make its results as CuPy arrays."""

    def __init__(self, operator: Operator, backend: str, problem: Any, device: int) -> None:
        cupy = _stack.cupy()
        self.operator, self.device, self.last_used = operator, device, 0
        self.plan = Plan(operator, backend, problem, device)
        self.recipes = [layout and _recipe(layout) for layout in problem.results]
        only, *others = self.recipes  # one contiguous result is the case worth a short cut
        self.plain_result = None if others or only[2] else partial(cupy.ndarray, *only[:2])
        self.ndarray, self.alloc = cupy.ndarray, cupy.cuda.alloc
        self.current_stream = cupy.cuda.get_current_stream
        self.current_device = cupy.cuda.runtime.getDevice
        self.current_context = cupy.cuda.driver.ctxGetCurrent
        self.context = self.current_context()

    def run(self, addresses: list[int], out: Array = None) -> Any:
        """`addresses` are the arguments', followed by `out`'s if there is one."""
        context = self.current_context()  # which, as a rule, spares asking for the device
        if context != self.context and (not context or self.current_device() != self.device):
            with _stack.on_device(self.device):
                return self.run(addresses, out)
        if out is not None:
            results = out
        elif self.plain_result:
            results = self.plain_result()
            addresses.append(results.data.ptr)
        else:
            results = self._allocate_results(addresses)
        plan, stream = self.plan, self.current_stream()
        if log.isEnabledFor(DEBUG):
            self.operator.log_choice(plan.backend)
        self.last_used = tick()
        addresses += plan.spare_slots
        if plan.allocates:
            self._run_with_memory(addresses, stream)
        else:
            for step in plan.steps:
                step(addresses, stream.ptr, no_memory)
        return results

    def _allocate_results(self, addresses: list[int]) -> Any:
        results: list[Array] = []
        for recipe in self.recipes:
            if recipe is None:
                results.append(None)
                addresses.append(0)
            else:
                shape, dtype, axes = recipe
                result = self.ndarray(shape, dtype)
                results.append(result if axes is None else result.transpose(axes))
                addresses.append(result.data.ptr)
        return results[0] if len(results) == 1 else tuple(results)

    def _run_with_memory(self, addresses: list[int], stream: Any) -> None:
        # The pool reuses memory in stream order, so this may be freed with the work in flight.
        held = []

        def allocate(nbytes: int) -> int:
            held.append(self.alloc(nbytes))
            return int(held[-1].ptr)

        for slot, nbytes in self.plan.scratch:
            addresses[slot] = allocate(nbytes)
        if stream.ptr and stream.is_capturing():
            _lifetimes.keep_for_graph(stream.ptr, (self.plan, held))
        for step in self.plan.steps:
            step(addresses, stream.ptr, allocate)


calls: PlanCache[_Call] = PlanCache()
_ndarray: Any = ()  # cupy.ndarray, from the first GPU call on


def _recipe(layout: Layout) -> tuple[Shape, DType, Shape | None]:
    """A shape to allocate, the type, and the transposition that gives `layout`."""
    if layout.is_dense():
        return layout.shape, layout.dtype, None
    axes = tuple(map(layout.order.index, range(layout.ndim)))
    return layout.transpose(layout.order).shape, layout.dtype, axes


def signature(key: list[Any], arrays: Sequence[Any]) -> list[int] | None:
    """Adds the arrays to `key` and gives their addresses; None if one is not CuPy's yet."""
    addresses = []
    for a in arrays:
        if isinstance(a, _ndarray):
            data = a.data
            address = data.ptr
            key += (a.shape, a.strides, a.dtype, address & ALIGNMENT_BITS, data.device_id)
        elif a is None or (type(a) is tuple and all(type(n) is int for n in a)):
            address = 0
            key.append(a)
        else:
            return None
        addresses.append(address)
    return addresses


def run(
    operator: Operator, backend: str, arrays: Sequence[Any], out: Array, options: tuple[Any, ...]
) -> Any:
    """Takes CuPy and borrowed arrays, shapes, None, and a theta that may be on the host."""
    if foreign.Borrowed not in map(type, (*arrays, out)):
        return _run(operator, backend, arrays, out, options)
    borrowed = [a for a in (*arrays, out) if type(a) is foreign.Borrowed]
    *views, target = (a.view if type(a) is foreign.Borrowed else a for a in (*arrays, out))
    with _stack.on_device(borrowed[0].view.data.device_id):
        try:
            results = _run(operator, backend, views, target, options)
        finally:  # a call that fails may have queued some of its steps
            foreign.give_back(borrowed, None if target is out else out)
    if target is not out:
        out.mark_written()
    return results


def _run(
    operator: Operator, backend: str, arrays: Sequence[Any], out: Array, options: tuple[Any, ...]
) -> Any:
    global _ndarray
    _ndarray = _stack.cupy().ndarray
    named = dict(zip(operator.arguments, arrays, strict=True))
    if out is not None:
        named["out"] = out
    device = _common_device(named)
    if isinstance(theta := named.get("theta"), np.ndarray):
        checks.require_float("theta", Layout.of(theta))
        with _stack.on_device(device):
            named["theta"] = _stack.cupy().asarray(np.ascontiguousarray(theta))

    key = [operator, backend, tuple([tuple(o) if type(o) in (list, set) else o for o in options])]
    addresses = signature(key, list(named.values())) or []
    try:
        call, hashable = calls.get(tuple(key)), True
    except TypeError:  # validation names the option, if it is at fault
        call, hashable = None, False
    if call is None:
        layouts = [_layout(named[name]) for name in operator.arguments]
        problem = operator.problem(backend, layouts, _layout(out), options)
        with _stack.on_device(device):
            call = _Call(operator, backend, problem, device)
        if hashable:
            calls.add(tuple(key), call)
    for name in operator.arguments if out is not None else ():
        if (array := named[name]) is not None and not _in_separate_allocations(array, out):
            overlap.check_apart(_layout(out), out.data.ptr, name, _layout(array), array.data.ptr)
    return call.run(addresses, out)


def _layout(array: Any) -> Any:
    return Layout.of(array, array.data.ptr) if isinstance(array, _ndarray) else array


def _common_device(named: dict[str, Any]) -> int:
    devices = {name: a.data.device_id for name, a in named.items() if isinstance(a, _ndarray)}
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} on GPU {device}" for name, device in devices.items())
        raise ValueError(f"all arrays must be on one GPU, got {places}")
    return int(next(iter(devices.values())))


def _in_separate_allocations(a: Array, b: Array) -> bool:
    """A quick test that spares the exact one. Only the pool's blocks are known to be disjoint."""
    first, second = a.data.mem, b.data.mem
    pooled = _stack.cupy().cuda.memory.PooledMemory
    return first is not second and type(first) is pooled and type(second) is pooled
