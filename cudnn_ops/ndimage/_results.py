"""Puts a result where the caller wants it, whatever its type and wherever that lies."""

from collections.abc import Callable
from typing import Any

from .._arrays.arguments import in_memory, in_native_order
from .._core.layout import Array, DType, Shape
from .._core.overlap import overlaps
from ._adopting import library_of

# From a real image, an array for the result or None, the result's type, and cval, to the result.
Compute = Callable[[Array, Array | None, DType, float], Array]


def given(output: Any, shape: Shape, dtype: DType, like: Array) -> Array:
    """The caller's array, or a fresh one."""
    xp = library_of(like)
    return output if isinstance(output, xp.ndarray) else xp.empty(shape, dtype)


def copied(image: Array, output: Any, dtype: DType) -> Array:
    """The result of a call that changes no pixel, converted as NumPy converts."""
    result = given(output, image.shape, dtype, image)
    result[...] = image
    return result


def into(
    output: Any, shape: Shape, dtype: DType, compute: Compute, cval: complex, *inputs: Array
) -> Array:
    """Computes a complex image part by part, and any result that cannot be written directly."""
    image, xp = in_native_order(inputs[0]), library_of(inputs[0])
    out = output if isinstance(output, xp.ndarray) else None
    is_shared = out is not None and any(
        isinstance(a, xp.ndarray) and overlap(out, a) for a in inputs
    )
    if is_shared or not dtype.isnative:
        result = given(out, shape, dtype, image)
        result[...] = into(None, shape, dtype.newbyteorder("="), compute, cval, image)
        return result
    if dtype.kind != "c":
        return compute(image, out, dtype, cval.real)
    result = given(out, shape, dtype, image)
    for part in ("real", "imag"):
        target = getattr(result, part)
        compute(getattr(image, part), target, target.dtype, getattr(cval, part))
    return result


def overlap(a: Array, b: Array) -> bool:
    """By addresses, since CuPy takes two views of another library's memory to be apart."""
    return bool(a.size and b.size) and overlaps(*in_memory(a), *in_memory(b))
