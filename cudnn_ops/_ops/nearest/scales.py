"""Reads the `size` or `scale` of any resize, with a scale as an exact fraction."""

import functools
import math
import numbers
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.layout import Shape


class Ratio(NamedTuple):
    """A Fraction is too slow to hash for a cache key."""

    numerator: int
    denominator: int


def fractions(scale: Any) -> Ratio | tuple[Ratio, ...]:
    """One scale or several, each as the simplest fraction that it rounds from."""
    if isinstance(scale, np.ndarray):
        scale = tuple(scale) if scale.ndim else scale[()]
    try:
        return tuple(map(_ratio, scale)) if isinstance(scale, (tuple, list)) else _ratio(scale)
    except TypeError:
        given = f"{scale!r} ({type(scale).__name__})"
        raise TypeError(
            f"scale must consist of real numbers, such as floats; got {given}"
        ) from None


def require_positive(name: str, number: Any) -> None:
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must consist of real numbers, got {number!r}")
    if number <= 0 or not number < math.inf:
        raise ValueError(f"{name} must be positive and finite, got {number!r}")


@functools.lru_cache(maxsize=256, typed=True)
def _ratio(number: Any) -> Ratio:
    require_positive("scale", number)
    return Ratio(*_simplest(number).as_integer_ratio())


def _simplest(number: Any) -> Fraction:
    if isinstance(number, numbers.Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    own = number if isinstance(number, np.floating) else np.float64(number)
    exact = Fraction(*own.as_integer_ratio())
    if exact.denominator == 1:
        return exact
    below, above = (np.nextafter(own, type(own)(end)) for end in (0, np.inf))
    ends = ((exact + Fraction(*n.as_integer_ratio())) / 2 for n in (below, above))
    return _simplest_between(*ends)


def _simplest_between(low: Fraction, high: Fraction) -> Fraction:
    """By continued fractions: the ends share their terms up to one where an integer fits."""
    whole = math.floor(low)
    if whole == low or whole + 1 <= high:
        return Fraction(math.ceil(low))
    return whole + 1 / _simplest_between(1 / (high - whole), 1 / (low - whole))


def size_and_scale(size: Any, scale: Any) -> tuple[Any, Any]:
    """The caller's, in forms that are safe as a cache key."""
    size = None if size is None else checks.integers("size", size)
    return size, None if scale is None else fractions(scale)


def scaled_axes(inputs: Shape, size: Any, scale: Any) -> list[tuple[str, int, Fraction]]:
    """From `size_and_scale`. For each axis: the argument that was given, its size and its scale."""
    if (size is None) == (scale is None):
        given = "neither" if size is None else "both"
        raise ValueError(f"exactly one of size and scale must be given, got {given}")
    if scale is None:
        sizes = checks.per_axis("size", size, len(inputs), 0)
        return [("size", out, Fraction(out, n or 1)) for out, n in zip(sizes, inputs, strict=True)]
    ratios = (scale,) * len(inputs) if isinstance(scale, Ratio) else scale
    scales = [Fraction(*ratio) for ratio in ratios]
    if len(scales) != len(inputs):
        raise ValueError(
            f"scale must be one number or {len(inputs)}, one per axis; got {len(scales)}"
        )
    return [("scale", math.floor(n * s), s) for n, s in zip(inputs, scales, strict=True)]
