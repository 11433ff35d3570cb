"""A call on tensors in the terms of the layers below: layouts, a problem, and results."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core.function import Function, Spec
from .._core.layout import DType, Layout, Shape, channels_last_order
from .._core.operator import Argument, Call
from ._private import require
from ._symbolic import DependsOnData, example, is_known, typical

Results = tuple[Layout | None, ...]


class Request(NamedTuple):
    function: Function
    call: Call
    arrays: Sequence[Any]  # tensors, None, or the shapes that stand in for arrays
    innermost: bool  # whether a forward result has its channels innermost


@functools.cache
def numpy_type(dtype: torch.dtype) -> DType:
    """Types that NumPy lacks are raw bytes, which only the shuffles and resize accept."""
    if dtype == torch.bfloat16:
        import ml_dtypes  # which can take most of a second

        own: DType = np.dtype(ml_dtypes.bfloat16)
        return own
    name = str(dtype).removeprefix("torch.")
    return np.dtype(name if hasattr(np, name) else f"V{dtype.itemsize}")


def torch_type(first: torch.dtype, dtype: DType) -> torch.dtype:
    """Raw bytes have the type of the call's first tensor."""
    return first if dtype == numpy_type(first) else getattr(torch, dtype.name)


def layout_of(array: Any, address: int = 0) -> Any:
    """Shapes and None stay as they are."""
    if not isinstance(array, Tensor):
        return example(array)
    dtype = numpy_type(array.dtype)
    strides = tuple([step * dtype.itemsize for step in example(array.stride())])
    return Layout.of(Layout(example(array.shape), strides, dtype), address)


def describe(request: Request, addresses: Sequence[int]) -> tuple[list[Any], Any, Results]:
    """Validates the call. Gives the arguments' layouts, the problem and the results' layouts."""
    layouts = list(map(layout_of, request.arrays, addresses))
    call = request.call._replace(options=example(request.call.options))
    problem = call.problem(layouts)
    own, *others = problem.results
    if call.operator.gradients:
        return layouts, problem, problem.results
    y = own.packed(_order(own.ndim, request.innermost))
    return layouts, problem if y == own else call.problem(layouts, y), (y, *others)


def common_device(request: Request) -> torch.device:
    named = zip(request.call.operator.names, request.arrays, strict=True)
    devices = {name: array.device for name, array in named if isinstance(array, Tensor)}
    first, *others = set(devices.values())
    if others:
        places = ", ".join(f"{name} on {device}" for name, device in devices.items())
        error = ValueError if all(other.type == first.type for other in others) else TypeError
        raise error(f"all tensors must be on one device, got {places}")
    return first


def check_traced(request: Request) -> Request:
    """Validates a call on fake tensors at the sizes it was traced with, and adds no guard."""
    common_device(request)
    with suppress(DependsOnData):  # then the real call validates it
        describe(request, [0] * len(request.arrays))
    return request


def result_specs(request: Request) -> tuple[Spec | None, ...]:
    """For a valid call. A gradient is like its array, or has dy's type if that is a shape."""
    call, operator = request.call, request.call.operator
    specs: list[Any] = list(map(_spec, request.arrays))
    if operator.gradients:
        given = [own.name in call.wrt and specs[call.slots[own.name]] for own in operator.gradients]
        filled = [Spec(a, specs[0].dtype) if type(a) is tuple else a for a in given]
        return tuple([spec or None for spec in filled])
    for argument, spec in zip(operator.arguments[1:], specs[1:], strict=True):
        if argument.may_broadcast and len(spec.shape) != argument.unbatched_rank:
            batch, *rest = specs[0].shape
            specs[0] = specs[0]._replace(shape=(_broadcast(batch, spec.shape[0]), *rest))
    results: tuple[Spec, ...] = request.function.results(call.options, *specs)
    return results


def _spec(array: Any) -> Any:
    return Spec(array.shape, numpy_type(array.dtype)) if isinstance(array, Tensor) else array


def _broadcast(images: int, others: int) -> int:
    """The batch. Where the number of images depends on data, they are not broadcast."""
    if is_known(images == 1):
        return others
    if not is_known(images != 1) and not is_known(others == 1):
        require(images == others, lambda: "the batch sizes must be equal")
    return images


def fake_results(request: Request) -> tuple[Tensor | None, ...]:
    """Laid out as the problems have them."""
    gradients, device = request.call.operator.gradients, request.arrays[0].device

    def empty(index: int, spec: Spec) -> Tensor:
        plain = _order(len(spec.shape), request.innermost and not index and not gradients)
        order = (gradients and _gradient_order(request, gradients[index])) or plain
        dtype = torch_type(request.arrays[0].dtype, spec.dtype)
        return torch.empty_permuted(spec.shape, order, dtype=dtype, device=device)

    return tuple([spec and empty(i, spec) for i, spec in enumerate(result_specs(request))])


def _gradient_order(request: Request, argument: Argument) -> Shape | None:
    """It is like the array's, or like dy's where a shape stands in for that."""
    if argument.gradient_order is None:
        return None
    dy, array = request.arrays[0], request.arrays[request.call.slots[argument.name]]
    like = typical(array if isinstance(array, Tensor) else dy)
    layout = Layout(like.shape, like.stride(), numpy_type(like.dtype))
    return argument.gradient_order(layout, typical(dy).shape[0] if dy.dim() else 1)


def _order(ndim: int, innermost: bool) -> Shape:
    return channels_last_order(ndim) if innermost else tuple(range(ndim))
