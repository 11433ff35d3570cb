"""The CuPy front."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from .._core import checks, overlap
from .._core.layout import Array, Layout
from .._core.operator import Call
from .._runtime import driver, stack
from .._runtime.plan_cache import ALIGNMENT_BITS, PlanCache
from .._runtime.runner import Front, Runner
from . import foreign

calls: PlanCache[Runner] = PlanCache()
_ndarray: Any = ()  # cupy.ndarray, from the first GPU call on


def front(device: int) -> Front:
    cuda = stack.cupy().cuda
    current_stream = cuda.get_current_stream
    return Front(
        device=device,
        select_device=cuda.Device,
        current_stream=lambda: current_stream(device).ptr,
        allocate=cuda.alloc,
        scratch_address=attrgetter("ptr"),
        maker=_maker,
        address=attrgetter("data.ptr"),
        graphs_own_scratch=False,
    )


def _maker(layout: Layout) -> Callable[[], Array]:
    if layout.is_dense():
        return partial(_ndarray, layout.shape, layout.dtype)
    shape, axes = layout.transpose(layout.order).shape, np.argsort(layout.order).tolist()
    return lambda: _ndarray(shape, layout.dtype).transpose(axes)


def signature(key: tuple[Any, ...], arrays: Sequence[Any]) -> tuple[Any, list[int]]:
    """`key` with the arrays added, and their addresses. It is None if one is not CuPy's yet."""
    addresses = []
    for a in arrays:
        if isinstance(a, _ndarray):
            data = a.data
            address = data.ptr
            key += (a.shape, a.strides, a.dtype, address & ALIGNMENT_BITS, data.device_id)
        elif a is None or (type(a) is tuple and all(type(n) is int for n in a)):
            address = 0
            key += (a,)
        else:
            return None, []
        addresses.append(address)
    return key, addresses


def run(call: Call, arrays: Sequence[Any], out: Array) -> Any:
    """Takes CuPy and borrowed arrays, shapes, None, and matrices that may be on the host."""
    if foreign.Borrowed not in map(type, (*arrays, out)):
        return _run(call, arrays, out)
    with foreign.viewed(arrays, out) as (*views, target):
        return _run(call, views, target)


def uploaded(small: Array) -> Array:
    """CuPy asks after its earlier copies here, which would break another thread's capture."""
    with driver.relaxed_capture_mode():
        return stack.cupy().asarray(np.asarray(small, order="C"))


def _run(call: Call, arrays: Sequence[Any], out: Array) -> Any:
    global _ndarray
    _ndarray = stack.cupy().ndarray
    operator, options, backend, deterministic, wrt = call
    named = dict(zip(operator.names, arrays, strict=True))
    if out is not None:
        named["out"] = out
    device = _common_device(named)
    for name, array in named.items():
        if isinstance(array, np.ndarray):
            checks.require_float(name, Layout.of(array))
            with stack.on_device(device):
                named[name] = uploaded(array)

    *frozen, wrt = [tuple(o) if type(o) in (list, set) else o for o in (*options, wrt)]
    fields = operator, tuple(frozen), backend, deterministic, wrt
    key, addresses = signature(fields, list(named.values()))
    try:
        runner, hashable = calls.get(key), True
    except TypeError:  # validation names the option, if it is at fault
        runner, hashable = None, False
    if runner is None:
        problem = call.problem([_layout(named[name]) for name in operator.names], _layout(out))
        runner = Runner(operator, backend, problem, problem.results, front(device))
        if hashable:
            calls.add(key, runner)
    for name in operator.names if out is not None else ():
        if (array := named[name]) is not None and not _in_separate_allocations(array, out):
            overlap.check_apart(_layout(out), out.data.ptr, name, _layout(array), array.data.ptr)
    return runner.run(addresses, out)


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
    pooled = stack.cupy().cuda.memory.PooledMemory
    return first is not second and type(first) is pooled and type(second) is pooled
