"""Checks SciPy's arguments. Where SciPy refuses one too, the exception has the type of SciPy's."""

import numbers
import operator
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._arrays import arguments, foreign
from .._core import checks
from .._core.layout import Array, DType, Shape, type_name
from .._ops.spline.boundaries import MODES, Mode

MAX_ORDER = 5
TYPE_SPELLINGS = (type, np.dtype, str)


def converted(name: str, convert: Callable[..., Any], *given: Any) -> Any:
    """Python's or NumPy's refusal, with the argument's name."""
    try:
        return convert(*given)
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{name} cannot be used: {error}") from None


def order_of(order: Any, least: int = 0) -> int:
    if not isinstance(order, numbers.Real | np.ndarray | np.generic):
        raise TypeError(f"order must be an integer, got {order!r}")
    if not converted("order", lambda: bool(least <= order <= MAX_ORDER)):  # type: ignore[operator]
        raise RuntimeError(f"order must be from {least} to {MAX_ORDER}, got {order!r}")
    return int(checks.integers("order", order))


def mode_of(mode: Any) -> Mode:
    try:
        return MODES[checks.choice("mode", mode, MODES)]
    except ValueError as error:
        raise RuntimeError(*error.args) from None


def is_array(output: Any) -> bool:
    return output is not None and not isinstance(output, TYPE_SPELLINGS)


def require_numbers(name: str, dtype: DType) -> None:
    if dtype.kind not in "biu" and type_name(dtype) not in checks.DIFFERENTIABLE_TYPES:
        raise RuntimeError(
            f"{name} must have a bool, integer, float or complex type, of at most double "
            f"precision; got {dtype}"
        )


def result_type(output: Any, image: Array, shape: Shape, is_complex: bool = False) -> DType:
    """`is_complex` holds for a complex image anyway. It may warn, on behalf of our caller."""
    require_numbers("input", image.dtype)
    is_complex = is_complex or image.dtype.kind == "c"
    if output is None:
        dtype: DType = np.dtype(image.dtype.newbyteorder("="))
        dtype = np.promote_types(dtype, np.complex64) if is_complex else dtype
    elif isinstance(output, TYPE_SPELLINGS):
        dtype = converted("output", np.dtype, output)
        if is_complex and dtype.kind != "c" and not isinstance(output, str):
            warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            dtype = np.promote_types(dtype, np.complex64)
    elif output.shape != shape:
        raise RuntimeError(f"output must have the result's shape {shape}, got {output.shape}")
    else:
        dtype = output.dtype
    require_numbers("output", dtype)
    if is_complex != (dtype.kind == "c"):
        raise RuntimeError(
            f"output must be complex if input is, and only then; got {dtype} for {image.dtype}"
        )
    checks.addressable("the result", shape, dtype)
    return dtype


def on_host(name: str, value: Any) -> Any:
    """Numbers from either side. Any iterable of them but an array becomes a list."""
    is_whole = isinstance(value, str | bytes) or hasattr(value, "shape")
    if isinstance(value, Iterable) and not is_whole:
        return [on_host(name, item) for item in value]
    if not foreign.is_on_gpu(value):
        return value
    with foreign.viewed([arguments.as_array(name, value)], None) as (view, _):
        return view.get()


def reals(name: str, value: Any) -> Array:
    """As a float64 array on the host."""
    array = converted(name, np.asarray, on_host(name, value))
    is_real = array.dtype.kind in "biuf" or checks.is_float(array.dtype)
    if not is_real and not all(isinstance(item, numbers.Real) for item in array.flat):
        raise TypeError(f"{name} must consist of real numbers, got {value!r}")
    return converted(name, array.astype, np.float64)


def finite_reals(name: str, value: Any) -> Array:
    array = reals(name, value)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, got {value!r}")
    return array


def per_axis(name: str, values: Array, rank: int) -> Array:
    if values.shape not in ((), (rank,)):
        raise RuntimeError(
            f"{name} must be one number, or one for each of {rank} axes; got shape {values.shape}"
        )
    return np.full(rank, values)


def zoom_of(zoom: Any, grid_mode: Any, rank: int) -> tuple[list[Any], bool]:
    """A narrow float keeps its type, in which SciPy rounds the result's size."""
    given = on_host("zoom", zoom)
    factors = per_axis("zoom", reals("zoom", given), rank)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        error = OverflowError if np.isinf(factors).any() else ValueError
        raise error(f"zoom must be finite and not negative, got {zoom!r}")
    items = given if isinstance(given, list) else np.full(rank, given)
    pairs = zip(items, factors.tolist(), strict=True)
    held = [item if isinstance(item, np.float16 | np.float32) else own for item, own in pairs]
    return held, converted("grid_mode", bool, grid_mode)


def number(name: str, value: Any, may_be_complex: bool) -> complex:
    held = converted(name, np.asarray, on_host(name, value))
    kinds = "biufc" if may_be_complex else "biuf"
    if held.size != 1 or not (
        held.dtype.kind in kinds or checks.is_float(held.dtype) or isinstance(value, numbers.Real)
    ):
        raise TypeError(
            f"{name} must be a {'' if may_be_complex else 'real '}number, got {value!r}"
        )
    return complex(converted(name, complex, held.item()))


def plane_of(axes: Any, rank: int) -> tuple[int, int]:
    if rank < 2:
        raise ValueError(f"input must have at least 2 axes, got {rank}")
    given = finite_reals("axes", converted("axes", list, axes))
    if given.shape != (2,) or (given % 1).any() or not all(-rank <= a < rank for a in given):
        raise ValueError(f"axes must be two integers from {-rank} to {rank - 1}, got {axes!r}")
    first, second = sorted(int(axis) % rank for axis in given)
    if first == second:
        raise ValueError(f"axes must be two different axes, got {axes!r}")
    return first, second


def axis_of(axis: Any, rank: int) -> int:
    index = int(converted("axis", operator.index, axis))
    if not -rank <= index < rank:
        raise np.exceptions.AxisError(index, rank)
    return index % rank
