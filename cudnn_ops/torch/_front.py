"""The PyTorch front. Once a signature has a plan, a call only allocates and launches."""

from collections.abc import Callable, Sequence
from functools import partial
from logging import DEBUG
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import host
from .._core.layout import Array, Layout
from .._core.operator import log
from .._core.overlap import array_at
from .._runtime import lifetimes as _lifetimes
from .._runtime.plan import Plan, PlanCache, no_memory, tick
from . import _cuda
from ._request import Request, common_device, describe, numpy_type


class Call:
    """A validated signature, and how to make its results as tensors."""

    def __init__(self, request: Request, addresses: Sequence[int], device: torch.device) -> None:
        self.operator, self.device, self.last_used = request.operator, device, 0
        self.stand_ins = [0] * (len(request.arrays) - len(addresses))
        arguments, self.problem, results = describe(request, [*addresses, *self.stand_ins])
        self.layouts = [*arguments, *results]
        self.makers = [result and _maker(result, request, device) for result in results]
        self.only_maker = self.makers[0] if len(results) == 1 else None

    def allocate_results(self, addresses: list[int]) -> Any:
        self.last_used = tick()
        addresses += self.stand_ins
        if self.only_maker:
            result = self.only_maker()
            addresses.append(result.data_ptr())
            return result
        results = tuple([make and make() for make in self.makers])
        addresses += [0 if result is None else result.data_ptr() for result in results]
        return results

    def run(self, addresses: list[int]) -> Any:
        """On the reference. `addresses` are those of the tensors, and 0 for None."""
        results = self.allocate_results(addresses)
        self.operator.log_choice("reference")
        host.compute(self.operator, self.problem, list(map(_on_host, self.layouts, addresses)))
        return results


class GpuCall(Call):
    def __init__(self, request: Request, addresses: Sequence[int], device: torch.device) -> None:
        super().__init__(request, addresses, device)
        self.gpu = gpu = _cuda.Gpu(device)
        with gpu.made_current(), gpu.beside_capture():
            self.plan = Plan(self.operator, request.backend, self.problem, gpu.index)
            self.context = gpu.current_context()

    def run(self, addresses: list[int]) -> Any:
        gpu, plan = self.gpu, self.plan
        context = gpu.current_context()  # which, as a rule, spares asking for the device
        if context != self.context and (not context or gpu.current_device() != gpu.index):
            with gpu.made_current():
                return self.run(addresses)
        results = self.allocate_results(addresses)
        addresses += plan.spare_slots
        stream = gpu.current_stream()
        if log.isEnabledFor(DEBUG):
            self.operator.log_choice(plan.backend)
        if stream and plan.allocates and gpu.is_capturing(stream):
            self._capture(addresses, stream)
        elif plan.allocates:
            self._run_with_memory(addresses, stream)
        else:
            for step in plan.steps:
                step(addresses, stream, no_memory)
        return results

    def _capture(self, addresses: list[int], stream: int) -> None:
        """The graph needs the plan's engines. Its scratch is in the graph's own pool."""
        _lifetimes.keep_for_graph(stream, self.plan)
        with self.gpu.beside_capture():
            self._run_with_memory(addresses, stream)

    def _run_with_memory(self, addresses: list[int], stream: int) -> None:
        # The allocator reuses memory in stream order, so this may be freed with the work in flight.
        held = []

        def allocate(nbytes: int) -> int:
            held.append(self.gpu.allocate(nbytes))
            return held[-1].data_ptr()

        for slot, nbytes in self.plan.scratch:
            addresses[slot] = allocate(nbytes)
        for step in self.plan.steps:
            step(addresses, stream, allocate)


calls: PlanCache[Call] = PlanCache()


def plan(request: Request, addresses: Sequence[int]) -> Call:
    device = common_device(request)
    if device.type == "cuda":
        return GpuCall(request, addresses, device)
    if device.type != "cpu":
        raise TypeError(f"tensors must be on the CPU or a CUDA GPU, got one on {device}")
    call = Call(request, addresses, device)
    host.require_reference(request.backend)
    return call


def _maker(result: Layout, request: Request, device: torch.device) -> Callable[[], Tensor]:
    # Every result has the type of some argument.
    dtypes = {numpy_type(a.dtype): a.dtype for a in request.arrays if isinstance(a, Tensor)}
    steps = tuple(stride // result.dtype.itemsize for stride in result.strides)
    return partial(
        torch.empty_strided, result.shape, steps, dtype=dtypes[result.dtype], device=device
    )


def _on_host(layout: Any, address: int) -> Array:
    """Unlike `Tensor.numpy`, this takes every type, and leaves the tensor resizable."""
    if not isinstance(layout, Layout):
        return None
    if layout.size == 0:
        return np.empty(layout.shape, layout.dtype)
    return array_at(layout, address).view(layout.dtype)
