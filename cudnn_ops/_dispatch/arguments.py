"""Takes whatever the caller passed for an array: gives NumPy arrays, CuPy arrays and shapes."""

import sys
from typing import Any

import numpy as np

from .. import _stack
from .._layout import Array, Shape
from .._problems import checks
from .operator import Operator

DLPACK_GPU_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged


def adopt(operator: Operator, arrays: tuple[Any, ...], out: Any) -> tuple[list[Any], Array, bool]:
    """The arguments, `out`, and whether they are on a GPU. Only theta may be on the host then."""
    named = {
        name: _argument(name, value, may_be_shape=operator.is_backward and name != "dy")
        for name, value in zip(operator.arguments, arrays, strict=True)
    }
    adopted = list(named.values())
    if out is not None:
        named["out"] = out = as_array("out", out, writable=True)
    on_host = [name for name, a in named.items() if isinstance(a, np.ndarray) and name != "theta"]
    on_gpu = [name for name, a in named.items() if not isinstance(a, np.ndarray | tuple | None)]
    if on_host and on_gpu:
        raise TypeError(
            f"{on_gpu[0]} is on a GPU and {on_host[0]} is a NumPy array; expected both in one "
            "place. Move one with cupy.asarray or cupy.asnumpy"
        )
    return adopted, out, bool(on_gpu)


def _argument(name: str, value: Any, may_be_shape: bool) -> Any:
    if value is None and name == "bias":
        return None
    if may_be_shape and is_shape(value):
        return checks.as_shape(name, value)
    return as_matrix(name, value) if name == "theta" else as_array(name, value)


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
    if array.dtype.kind in "iu":
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_array(name: str, value: Any, writable: bool = False) -> Array:
    """A NumPy or CuPy array over the same memory."""
    if isinstance(value, np.ndarray):
        array, read_only = np.asarray(value), not value.flags.writeable
    elif isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return value
    else:
        array, read_only = _from_other_library(name, value), writable and _is_read_only(value)
    if writable and read_only:
        raise ValueError(f"{name} must be writable, got a read-only array")
    return array


def _from_other_library(name: str, value: Any) -> Array:
    # DLPack first: it orders the producer's stream before ours, and carries bfloat16.
    try:
        if hasattr(value, "__dlpack_device__"):
            if value.__dlpack_device__()[0] in DLPACK_GPU_DEVICES:
                return _working_cupy().from_dlpack(value)
        elif hasattr(value, "__cuda_array_interface__"):
            return _working_cupy().asarray(value)
    except BufferError as error:
        raise TypeError(f"{name} cannot be shared by its library: {error}") from error
    kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
    raise TypeError(f"{name} must be a NumPy array or an array on a CUDA GPU, got {kind}")


def _working_cupy() -> Any:
    _stack.gpu_count()  # names the cause, where CuPy would only give CUDA's status
    return _stack.cupy()


def _is_read_only(value: Any) -> bool:
    try:
        return bool(value.__cuda_array_interface__["data"][1])
    except (AttributeError, KeyError, TypeError):  # no interface, or none for this type
        return False


def shape_of(name: str, value: Any) -> Shape:
    """An array's shape, or the shape that stands in for it."""
    return checks.as_shape(name, value) if is_shape(value) else tuple(as_array(name, value).shape)
