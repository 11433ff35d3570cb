"""Turns whatever the caller passed for an array into NumPy, CuPy or borrowed arrays, or shapes."""

import sys
from typing import Any

import numpy as np

from .._core import checks
from .._core.layout import Array, Layout, Shape
from .._core.operator import Argument, Operator
from . import foreign

NOT_ON_A_GPU = (np.ndarray, tuple, type(None))
OUT = Argument("out")


def adopt(operator: Operator, arrays: tuple[Any, ...], out: Any) -> tuple[list[Any], Array, bool]:
    """The arguments, `out`, and whether they are on a GPU."""
    adopted = list(map(_adopted, operator.arguments, arrays))
    given = list(zip(operator.arguments, adopted, strict=True))
    if out is not None:
        out = as_array("out", out, writable=True)
        given.append((OUT, out))
    placed = {
        own.name: a for own, a in given if not (own.may_be_on_host and isinstance(a, np.ndarray))
    }
    return adopted, out, require_one_place(placed)


def require_one_place(named: dict[str, Any]) -> bool:
    """Gives whether that place is a GPU."""
    on_host = [name for name, a in named.items() if isinstance(a, np.ndarray)]
    on_gpu = [name for name, a in named.items() if not isinstance(a, NOT_ON_A_GPU)]
    if on_host and on_gpu:
        raise TypeError(
            f"{on_gpu[0]} is on a GPU and {on_host[0]} is a NumPy array; expected both in one "
            "place. Move one with cupy.asarray or cupy.asnumpy"
        )
    return bool(on_gpu)


def _adopted(argument: Argument, value: Any) -> Any:
    if value is None and argument.may_be_none:
        return None
    if argument.may_be_shape and is_shape(value):
        return checks.as_shape(argument.name, value)
    return (as_matrix if argument.may_be_on_host else as_array)(argument.name, value)


def is_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(n, int | np.integer) for n in value)


def as_matrix(name: str, value: Any) -> Array:
    """An array, or nested lists. On the host, lists and integers count as float64."""
    if isinstance(value, list | tuple):
        try:
            return np.array(value).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must be an array or evenly nested lists of real numbers: {error}"
            ) from None
    array = as_array(name, value)
    if not isinstance(array, np.ndarray):
        return array
    return array.astype(np.float64) if array.dtype.kind in "iu" else in_native_order(array)


def in_native_order(array: Array) -> Array:
    """The array, or a copy if its elements' bytes are swapped."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_array(name: str, value: Any, writable: bool = False) -> Array:
    """A NumPy, CuPy or borrowed array over the same memory."""
    array: Array
    if isinstance(value, np.ndarray):
        array, read_only = np.asarray(value), not value.flags.writeable
    elif isinstance(value, (getattr(sys.modules.get("cupy"), "ndarray", ()), foreign.Borrowed)):
        return value
    elif (array := foreign.borrow(name, value, writable)) is not None:
        read_only = array.is_read_only
    else:
        kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
        raise TypeError(f"{name} must be a NumPy array or an array on a CUDA GPU, got {kind}")
    if writable and read_only:
        raise ValueError(f"{name} must be writable, got a read-only array")
    return array


def in_memory(array: Array) -> tuple[Layout, int]:
    """The layout and the address of what `as_array` gives."""
    view = array.view if isinstance(array, foreign.Borrowed) else array
    return Layout.of(view), view.ctypes.data if isinstance(view, np.ndarray) else view.data.ptr


def shape_of(name: str, value: Any) -> Shape:
    """An array's shape, or the shape that stands in for it."""
    return checks.as_shape(name, value) if is_shape(value) else tuple(as_array(name, value).shape)
