"""A call on tensors in the terms of the layers below: layouts, a problem, and results."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from .._core.layout import DType, Layout, Shape, channels_last_order
from .._core.operator import Argument, Operator
from ._symbolic import DependsOnData, example, typical

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

Results = tuple[Layout | None, ...]


class Request(NamedTuple):
    operator: Operator
    backend: str
    arrays: tuple[Any, ...]  # tensors or None, then any shapes that stand in for arrays
    options: tuple[Any, ...]
    innermost: bool = False  # whether a forward result has its channels innermost
    wanted: Sequence[bool] = ()  # for each of a backward operator's results


@functools.cache
def numpy_type(dtype: torch.dtype) -> DType:
    """Types that NumPy lacks are raw bytes, which only the shuffles and resize accept."""
    if dtype == torch.bfloat16:
        return BFLOAT16
    name = str(dtype).removeprefix("torch.")
    return np.dtype(name if hasattr(np, name) else f"V{dtype.itemsize}")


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
    operator, options = request.operator, example(request.options)
    problem = operator.problem(request.backend, layouts, None, options)
    if operator.gradients:
        return layouts, problem, problem.results
    own = problem.results[0]
    y = own.packed(_order(own.ndim, request.innermost))
    if y != own:
        problem = operator.problem(request.backend, layouts, y, options)
    return layouts, problem, (y,)


def common_device(request: Request) -> torch.device:
    named = zip(request.operator.names, request.arrays, strict=True)
    devices = {name: array.device for name, array in named if isinstance(array, Tensor)}
    first, *others = set(devices.values())
    if others:
        places = ", ".join(f"{name} on {device}" for name, device in devices.items())
        error = ValueError if all(other.type == first.type for other in others) else TypeError
        raise error(f"all tensors must be on one device, got {places}")
    return first


def check_traced(request: Request) -> None:
    """Validates a call on fake tensors at the sizes it was traced with, and adds no guard."""
    common_device(request)
    try:
        describe(request, [0] * len(request.arrays))
    except DependsOnData:
        return  # the real call validates it


def fake_result(request: Request, shape: Sequence[int]) -> Tensor:
    return _empty(shape, request.arrays[0], _order(len(shape), request.innermost))


def fake_gradients(request: Request) -> tuple[Tensor | None, ...]:
    """As the problems lay them out: like the array, or like dy where a shape stands in for it."""
    dy = request.arrays[0]

    def gradient(argument: Argument) -> Tensor:
        array = request.arrays[request.operator.slots[argument.name]]
        like, shape = (array, array.shape) if isinstance(array, Tensor) else (dy, array)
        if argument.gradient_order is None:
            return _empty(shape, like, None)
        sample = typical(like)
        layout = Layout(sample.shape, sample.stride(), numpy_type(like.dtype))
        return _empty(shape, like, argument.gradient_order(layout, typical(dy).shape[0]))

    wanted = zip(request.operator.gradients, request.wanted, strict=True)
    return tuple(gradient(argument) if is_wanted else None for argument, is_wanted in wanted)


def _order(ndim: int, innermost: bool) -> Shape:
    return channels_last_order(ndim) if innermost else tuple(range(ndim))


def _empty(shape: Sequence[int], like: Tensor, order: Shape | None) -> Tensor:
    order = order or tuple(range(len(shape)))
    return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)
