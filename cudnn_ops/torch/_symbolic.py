"""Sizes under tracing. One that depends on data has no example value, so nothing may branch on it.

PyTorch's module for these takes a second to import, so each function imports it only if it must.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

TYPICAL_SIZE = 720  # stands in for a size that depends on data, and has many divisors
_CONSTANTS = frozenset((int, bool, str, type(None)))

truncated: Callable[[Any], int] = torch.sym_int


class DependsOnData(Exception):
    pass


def is_known(condition: Any) -> bool:
    """Whether it holds. It is False where that depends on data."""
    if type(condition) is not torch.SymBool and not is_dynamo_compiling():
        return bool(condition)
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(condition)


def constant(number: Any) -> Any:
    """The number itself. Traced code is then valid for this value alone."""
    if type(number) in (int, float) and not is_dynamo_compiling():
        return number
    from torch.fx.experimental.symbolic_shapes import guard_scalar

    return guard_scalar(number)


def example(value: Any) -> Any:
    """The value with each symbolic size replaced by the one that it was traced with."""
    if isinstance(value, (tuple, list)):
        return tuple([item if type(item) in _CONSTANTS else example(item) for item in value])
    if not isinstance(value, torch.SymInt):
        return value
    if _depends_on_data(value):
        raise DependsOnData
    return int(value.node.hint)


def typical(tensor: Tensor) -> Tensor:
    """The tensor, or if its sizes depend on data, one with the same order in memory."""
    shape, strides = tensor.shape, tensor.stride()
    if not any(map(_depends_on_data, (*shape, *strides))):
        return tensor
    return tensor.new_empty_strided([*map(_typical_size, shape)], [*map(_typical_size, strides)])


def typical_sizes(shape: Sequence[Any]) -> tuple[int, ...]:
    """Plain integers, for an estimate. It adds no guard."""
    return tuple([size if type(size) is int else _typical_size(size) for size in shape])


def _depends_on_data(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and size.node.hint is None


def _typical_size(size: Any) -> Any:
    if not _depends_on_data(size):
        return example(size)
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    expression = size.node.expr.subs(dict.fromkeys(free_unbacked_symbols(size), TYPICAL_SIZE))
    return int(size.node.shape_env.size_hint(expression))
