"""The PyTorch front: results and scratch from its allocator, on its current stream."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import host
from .._core.layout import Array, Layout
from .._core.overlap import array_at
from .._runtime.plan_cache import PlanCache, tick
from .._runtime.runner import Front, Runner
from ._private import FRONT
from ._request import Request, common_device, describe, torch_type

Maker = Callable[[Layout], Callable[[], Tensor]]


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """What PyTorch's users catch, and also what makes a plan try an engine that needs less."""


class ReferenceRunner:
    """A Runner's counterpart for tensors on the CPU."""

    def __init__(self, request: Request, addresses: Sequence[int], maker: Maker) -> None:
        arguments, self.problem, results = describe(request, addresses)
        host.require_reference(request.call.backend)
        self.operator, self.last_used = request.call.operator, 0
        self._layouts = [*arguments, *results]
        self._makers = [result and maker(result) for result in results]

    def run(self, addresses: list[int]) -> Any:
        self.last_used = tick()
        results = [make and make() for make in self._makers]
        addresses += [0 if result is None else result.data_ptr() for result in results]
        self.operator.log_choice("reference")
        host.compute(self.operator, self.problem, list(map(_on_host, self._layouts, addresses)))
        return results[0] if len(results) == 1 else tuple(results)


calls: PlanCache[Runner | ReferenceRunner] = PlanCache()


def plan(request: Request, addresses: Sequence[int]) -> Runner | ReferenceRunner:
    device = common_device(request)
    maker = partial(_maker, request.arrays[0].dtype, device)  # a plan must hold no tensor
    if device.type == "cpu":
        return ReferenceRunner(request, addresses, maker)
    if device.type != "cuda":
        raise TypeError(f"tensors must be on the CPU or a CUDA GPU, got one on {device}")
    _, problem, results = describe(request, addresses)
    return Runner(
        request.call.operator, request.call.backend, problem, results, front(device, maker)
    )


def front(device: torch.device, maker: Maker) -> Front:
    return Front(
        device=device.index,
        select_device=torch.cuda.device,
        current_stream=partial(FRONT.current_stream, device.index),
        allocate=partial(_allocate, device),
        scratch_address=methodcaller("data_ptr"),
        maker=maker,
        address=Tensor.data_ptr,
        graphs_own_scratch=True,
    )


def _allocate(device: torch.device, nbytes: int) -> torch.UntypedStorage:
    """Not a tensor, which PyTorch would first fill with NaN in its deterministic mode."""
    try:
        return torch.UntypedStorage(nbytes, device=device)  # type: ignore[no-untyped-call]
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError(*error.args) from None


def _maker(first: torch.dtype, device: torch.device, result: Layout) -> Callable[[], Tensor]:
    steps = tuple(stride // result.dtype.itemsize for stride in result.strides)
    dtype = torch_type(first, result.dtype)
    anywhere = partial(torch.empty_strided, result.shape, steps, dtype=dtype, device=device)
    if device.type == "cpu":
        return anywhere
    here = partial(FRONT.empty_on_current_gpu, tuple(result.shape), steps, dtype)
    current_gpu, index = FRONT.current_gpu, device.index
    return lambda: here() if current_gpu() == index else anywhere()


def _on_host(layout: Any, address: int) -> Array:
    """Unlike `Tensor.numpy`, this takes every type, and leaves the tensor resizable."""
    if not isinstance(layout, Layout):
        return None
    if layout.size == 0:
        return np.empty(layout.shape, layout.dtype)
    return array_at(layout, address).view(layout.dtype)
