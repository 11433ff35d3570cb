"""Puts the public functions' arguments into the forms that schemas and cache keys take.

Dynamo traces these. They check only what a schema or a key could not tell apart; the problems
check the rest.
"""

import operator
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._symbolic import is_known, typical

INTEGER_TYPES = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")


def integer(name: str, value: Any) -> Any:
    """An int, or a symbolic one. As a cache key, 2.0 would pass for 2."""
    if type(value) is int or isinstance(value, torch.SymInt):
        return value
    if isinstance(value, Enum) and isinstance(value, int):  # which Dynamo cannot index by
        return value.value
    if is_dynamo_compiling() and isinstance(value, (np.ndarray, np.generic)):
        value = torch.as_tensor(value)
    # Under tracing, item() gives a symbolic value where operator.index() would need the real one.
    if isinstance(value, Tensor) and value.numel() == 1 and value.dtype in INTEGER_TYPES:
        return value.item()
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must consist of integers, got {value!r}") from None


def text(value: Any) -> Any:
    """A plain str for an enum's member or NumPy's string. Anything else stays as it is."""
    if type(value) is str or not isinstance(value, str):
        return value
    return value.value if isinstance(value, Enum) else str(value)


def is_sequence(value: object) -> bool:
    """As in PyTorch, a tensor with one element is a number."""
    if isinstance(value, (tuple, list, int)):
        return not isinstance(value, int)
    if isinstance(value, Tensor):
        return value.numel() != 1
    return isinstance(value, np.ndarray) and value.ndim > 0


def integers(name: str, value: Any) -> tuple[Any, ...]:
    if not is_sequence(value):
        raise TypeError(f"{name} must be a sequence of integers, got {value!r}")
    return tuple([item if type(item) is int else integer(name, item) for item in value])


def are_plain_integers(value: Any) -> bool:
    """The usual form of a sequence, which needs no more work."""
    if type(value) is not tuple:
        return False
    for item in value:  # noqa: SIM110 (`all` takes twice as long)
        if type(item) is not int:
            return False
    return True


def sizes(name: str, value: Any) -> tuple[Any, ...]:
    shape = integers(name, value)
    for size in shape:
        if is_known(size < 0):
            raise ValueError(f"{name} must have no negative size, got {shape}")
    return shape


def per_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    """From one integer, or a sequence of them."""
    if type(value) is int:
        return (value,) * rank
    if are_plain_integers(value):
        return tuple(value)
    return integers(name, value) if is_sequence(value) else (integer(name, value),) * rank


def channels_first(name: str, image: Tensor) -> Tensor:
    """A view of (N, *spatial, C) as (N, C, *spatial)."""
    require_tensor(name, image)
    if image.dim() < 3:
        raise ValueError(f"{name} must have shape (N, *spatial, C), got {tuple(image.shape)}")
    return image.movedim(-1, 1)


def looks_channels_last(image: Tensor) -> bool:
    """The judgement that PyTorch's kernels lay their results out by.

    PyTorch 2.9's own Python version of it disagrees with them where an axis has size 1.
    """
    if image.dim() not in (4, 5):
        return False
    image = typical(image)
    shape, strides = image.shape, image.stride()
    if strides[1] == 0 or any(size == 0 for size in shape):
        return False
    extent = 0  # of the axes so far, each of which must step over those before it
    for axis in (1, *range(len(shape) - 1, 1, -1)):
        if strides[axis] < extent:
            return False
        extent = strides[axis] * shape[axis]
    is_one_element = extent == strides[1]  # in each image, which counts as channels-first
    return not is_one_element and bool(strides[0] >= extent)
