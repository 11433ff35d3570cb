"""Checks that the operators share. An error names the argument, its value and what was due."""

import functools
import math
import numbers
import operator
import sys
from collections.abc import Collection
from typing import Any, cast

import numpy as np

from .complex_numbers import COMPLEX_TYPES, is_complex, part_type
from .layout import DType, Layout, Shape, type_name

MAX_STEP = 2**31 - 1
FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")
DIFFERENTIABLE_TYPES = (*FLOAT_TYPES, *COMPLEX_TYPES)
INTERPOLATED_TYPES = (*DIFFERENTIABLE_TYPES, "int8", "uint8", "int16", "uint16")

# An array argument, or the shape that stands in for it.
Operand = Layout | Shape
# Types of options, which PyTorch's schemas spell as a flat list and as one string.
Pairs = tuple[tuple[int, int], ...]
Words = str | tuple[str, ...]


def flag(name: str, value: object) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, numbers.Real | np.bool_) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return str.__str__(value)  # an enum's member would be formatted as its name


def as_shape(name: str, value: Any) -> Shape:
    try:
        shape = tuple(map(operator.index, value))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, got {value!r}") from None
    if shape and min(shape) < 0:
        raise ValueError(f"{name} must have no negative size, got {shape}")
    return shape


def integers(name: str, value: Any) -> Any:
    """An integer or nested tuples of them, which is safe as a cache key where 2.0 == 2 is not."""
    if type(value) is int:
        return value
    if isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple([integers(name, item) for item in value])
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must consist of integers, got {value!r}") from None


def stand_in(name: str, operand: Operand, dtype: DType) -> Layout:
    """The array's layout, or a dense one of `dtype` for a shape."""
    if isinstance(operand, Layout):
        return operand
    return Layout.dense(addressable(name, operand, dtype), dtype)


def addressable(name: str, shape: Shape, dtype: DType) -> Shape:
    if math.prod([max(size, 1) for size in shape]) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"{name} asks for an array of shape {shape}, which no memory can hold")
    return shape


def is_float(dtype: DType) -> bool:
    return type_name(dtype) in FLOAT_TYPES


def require_type(name: str, array: Layout, types: Collection[str]) -> None:
    if array.type_name not in types:
        raise TypeError(f"{name} must be one of {', '.join(types)}, got {array.dtype}")


def require_float(name: str, array: Layout) -> None:
    require_type(name, array, FLOAT_TYPES)


def require_plain_bytes(name: str, array: Layout) -> None:
    if array.dtype.hasobject or not array.dtype.itemsize:
        raise TypeError(f"{name} must have a type of fixed size, got {array.dtype}")


def require_like(name: str, array: Layout, shape: Shape, dtype: DType) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have the result's shape {shape}, got {array.shape}")
    if array.dtype != dtype:
        raise TypeError(f"{name} must have the result's type {dtype}, got {array.dtype}")


def result_layout(fresh: Layout, out: Layout | None) -> Layout:
    """Where a result goes: to `out` if there is one, which must have the fresh shape and type."""
    if out is None:
        return fresh
    require_like("out", out, fresh.shape, fresh.dtype)
    return out


def require_bias(bias: Layout | None, channels: int) -> None:
    if bias is not None and bias.shape != (channels,):
        raise ValueError(
            f"bias must have shape ({channels},), one value per output channel; got {bias.shape}"
        )


def require_gradient_type(x: Operand, dy: Layout) -> None:
    """Raises unless the image's type has a gradient. If x is a shape, dy gives that type."""
    name, image = ("x", x) if isinstance(x, Layout) else ("dy", dy)
    if image.type_name not in DIFFERENTIABLE_TYPES:
        raise TypeError(
            f"{name} must be one of {', '.join(DIFFERENTIABLE_TYPES)}, because an image of "
            f"{image.dtype} has no gradient. Convert the image first"
        )


def require_values(name: str, operand: Operand, purpose: str) -> Layout:
    if not isinstance(operand, Layout):
        raise ValueError(f"{name} must be an array {purpose}, got the shape {operand}")
    return operand


def wanted_gradients(wrt: Any, names: Collection[str]) -> set[str]:
    if wrt is None:
        return set(names)
    is_several = isinstance(wrt, Collection) and not isinstance(wrt, str | np.ndarray)
    return {choice("wrt", name, names) for name in (wrt if is_several else (wrt,))}


def exact_key(name: str, value: Any) -> int | str:
    """A number in a form that is safe as a cache key, where 0.0 == -0.0 and NaN != NaN are not."""
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real) or (isinstance(value, np.generic) and is_float(value.dtype)):
        return str(float(value))
    if isinstance(value, numbers.Complex):
        return str(complex(value))
    raise TypeError(f"{name} must be a real number or a complex one, got {value!r}")


def number_of(key: int | str) -> int | float | complex:
    """The inverse of `exact_key`. An integer may be text too."""
    if isinstance(key, int) or key.lstrip("-").isdigit():
        return int(key)
    return complex(key) if "j" in key else float(key)


@functools.lru_cache
def scalar(name: str, key: int | str, dtype: DType) -> np.generic:
    """The number from `exact_key` in the given type. Floats may round, but not overflow."""
    value = number_of(key)
    error = ValueError(f"{name} must be a value that {dtype} can hold, got {value!r}")
    if is_complex(dtype):
        parts = [_held(part, part_type(dtype), error).item() for part in (value.real, value.imag)]
        return cast(np.generic, dtype.type(complex(*parts)))
    if isinstance(value, complex):
        raise TypeError(f"{name} must be a real number for an array of {dtype}, got {value!r}")
    return _held(value, dtype, error)


def _held(value: float, dtype: DType, error: ValueError) -> np.generic:
    if not is_float(dtype):
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= value <= high or value != int(value):
            raise error
        return cast(np.generic, dtype.type(int(value)))
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise error
    with np.errstate(all="ignore"):
        held: np.generic = np.float64(value).astype(dtype)
    if math.isfinite(value) and not np.isfinite(held):
        raise error
    return held


def per_axis(name: str, value: Any, rank: int, least: int) -> Shape:
    """One integer for each axis, from what `integers` gives."""
    values = value if isinstance(value, tuple) else (value,) * rank
    if len(values) != rank or not all(isinstance(v, int) for v in values):
        raise ValueError(
            f"{name} must be one integer, or one for each of {rank} axes; got {value!r}"
        )
    if not all(least <= v <= MAX_STEP for v in values):
        raise ValueError(f"{name} must be from {least} to {MAX_STEP}, got {value!r}")
    return values
