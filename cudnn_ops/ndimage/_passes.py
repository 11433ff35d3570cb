"""From a filter's arguments to its passes, one for each axis. Errors have the types of SciPy's."""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.layout import Array
from .._ops.filtering.problem import Profile
from .._ops.spline.boundaries import Mode
from ._arguments import axis_of, converted, mode_of, number, on_host, reals

MAX_RADIUS = 2**21
MAX_TAPS = 2 * MAX_RADIUS + 1
MAX_ORDER = 100  # of a derivative. Finding its weights takes time that grows with the square.
MIN_SIGMA = 1e-15  # up to which SciPy leaves an axis alone
MAX_KEPT_RADIUS = 2**10  # of the Gaussians that are kept for later calls
MAX_MOVED_WEIGHTS = 8  # on each side, to keep a Gaussian's sum in float32
_ON_THE_GRID = {Mode.CONSTANT: Mode.GRID_CONSTANT, Mode.WRAP: Mode.GRID_WRAP}


class Weights(NamedTuple):
    values: Array | None  # as the operator takes them, or None for a box
    profile: Profile

    @classmethod
    def of(cls, values: Array, narrow: Array | None = None) -> "Weights":
        return cls(np.array([values, values if narrow is None else narrow]), Profile.of(values))


class Pass(NamedTuple):
    axis: int
    weights: Weights
    before: int  # of the taps, that read pixels before the output's own
    mode: Mode
    imaginary: Weights | None = None  # if the weights are complex

    @property
    def reach(self) -> int:
        return max(self.before, self.weights.profile.taps - 1 - self.before)


def as_weights(weights: Any, image: Array, cval: Any) -> Array:
    given = converted("weights", np.asarray, on_host("weights", weights))
    if given.dtype.kind == "c" and image.dtype.kind != "c" and isinstance(cval, complex):
        raise ValueError(f"cval must be real for an input of {image.dtype}, got {cval!r}")
    return given


def weighted(
    rank: int, given: Array, axis: Any, mode: Any, origin: Any, is_flipped: bool
) -> list[Pass]:
    if given.ndim != 1 or not 1 <= len(given) <= MAX_TAPS:
        raise RuntimeError(f"weights must be 1 to {MAX_TAPS} numbers, got shape {given.shape}")
    before = _before(len(given), origin)
    if is_flipped:
        given, before = given[::-1], len(given) - 1 - before
    imaginary = None
    if given.dtype.kind == "c":
        given, parts = given.real, (given if is_flipped else given.conj()).imag
        imaginary = Weights.of(reals("weights", parts))
    own = Weights.of(reals("weights", given))
    return [Pass(axis_of(axis, rank), own, before, _mode(mode), imaginary)]


def gaussian(
    rank: int, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any, axes: Any
) -> list[Pass]:
    each = _for_each_axis(axes, rank, sigma=sigma, order=order, mode=mode, radius=radius)
    return [
        _gaussian(axis, own_sigma, own_order, own_mode, truncate, own_radius)
        for axis, own_sigma, own_order, own_mode, own_radius in each
        if _sigma(own_sigma) > MIN_SIGMA
    ]


def gaussian_along(
    rank: int, sigma: Any, axis: Any, order: Any, mode: Any, truncate: Any, radius: Any
) -> list[Pass]:
    if not _sigma(sigma) ** 2 > 0:
        raise ZeroDivisionError(f"sigma must be positive, got {sigma!r}")
    return [_gaussian(axis_of(axis, rank), sigma, order, mode, truncate, radius)]


def box(rank: int, size: Any, mode: Any, origin: Any, axes: Any) -> list[Pass]:
    """As in SciPy, a size loses its fraction, and an axis is left alone unless it exceeds 1."""
    passes = []
    for axis, given, *others in _for_each_axis(axes, rank, size=size, mode=mode, origin=origin):
        if (own := number("size", given, may_be_complex=False).real) > 1:
            passes += box_along(rank, converted("size", int, own), axis, *others)
    return passes


def box_along(rank: int, size: Any, axis: Any, mode: Any, origin: Any) -> list[Pass]:
    own_axis, taps = axis_of(axis, rank), _integer("size", size)
    if not 1 <= taps <= MAX_TAPS:
        raise RuntimeError(f"size must be from 1 to {MAX_TAPS}, got {size!r}")
    weights = Weights(None, Profile.of_box(taps))
    return [Pass(own_axis, weights, _before(taps, origin), _mode(mode))]


def _integer(name: str, value: Any) -> int:
    return int(converted(name, operator.index, on_host(name, value)))


def _mode(mode: Any) -> Mode:
    own = mode_of(mode)
    return _ON_THE_GRID.get(own, own)


def _before(taps: int, origin: Any) -> int:
    before = taps // 2 + _integer("origin", origin)
    if not 0 <= before < taps:
        limits = f"{-(taps // 2)} to {(taps - 1) // 2}"
        raise ValueError(
            f"origin must be from {limits} for a filter of {taps} taps, got {origin!r}"
        )
    return before


def _for_each_axis(axes: Any, rank: int, **arguments: Any) -> Iterable[tuple[Any, ...]]:
    """Each axis, followed by each argument's value for it."""
    chosen = range(rank) if axes is None else _axes(axes, rank)
    columns = []
    for name, given in arguments.items():
        value = on_host(name, given)
        is_several = not isinstance(value, str) and np.iterable(value)
        columns.append(list(value) if is_several else [value] * len(chosen))
        if len(columns[-1]) != len(chosen):
            raise RuntimeError(
                f"{name} must be one value, or one for each of {len(chosen)} axes; got {given!r}"
            )
    return zip(chosen, *columns, strict=True)


def _axes(axes: Any, rank: int) -> list[int]:
    given = on_host("axes", axes)
    chosen = [_integer("axes", axis) for axis in (given if np.iterable(given) else [given])]
    own = [axis % rank for axis in chosen if -rank <= axis < rank]
    if len(set(own)) < len(chosen):
        raise ValueError(f"axes must be unique, and from {-rank} to {rank - 1}; got {axes!r}")
    return own


def _sigma(sigma: Any) -> float:
    own = number("sigma", sigma, may_be_complex=False).real
    if not 0 <= own < math.inf:
        raise ValueError(f"sigma must be finite and not negative, got {sigma!r}")
    return own


def _gaussian(axis: int, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any) -> Pass:
    own, derivatives = _sigma(sigma), _integer("order", order)
    if not 0 <= derivatives <= MAX_ORDER:
        raise ValueError(f"order must be from 0 to {MAX_ORDER}, got {order!r}")
    if radius is None:
        reach = number("truncate", truncate, may_be_complex=False).real * own + 0.5
        if not -1 < reach < MAX_RADIUS + 1:
            raise ValueError(
                f"truncate * sigma is the radius, which must be from 0 to {MAX_RADIUS}; "
                f"got {truncate!r} * {sigma!r}"
            )
        radius = int(reach)
    elif not isinstance(radius, int | np.integer) or not 0 <= radius <= MAX_RADIUS:
        raise ValueError(f"radius must be an integer from 0 to {MAX_RADIUS}, got {radius!r}")
    # SciPy squares a float32 sigma in float32.
    held: Any = np.asarray(sigma)[()] if getattr(sigma, "dtype", None) == np.float32 else own
    find = _kept_gaussian if radius <= MAX_KEPT_RADIUS else _gaussian_weights
    return Pass(axis, find(held, derivatives, int(radius)), int(radius), _mode(mode))


def _gaussian_weights(sigma: Any, order: int, radius: int) -> Weights:
    """A derivative is the Gaussian times a polynomial p, and the next has p' - p * x / variance."""
    offsets, variance = np.arange(radius, -radius - 1, -1.0), sigma * sigma
    with np.errstate(all="ignore"):
        values = np.exp(-0.5 / variance * offsets**2)
        values /= values.sum()
        if not order:
            return Weights.of(values, _rounded_to_keep_the_sum(values))
        polynomial = np.polynomial.Polynomial([1.0])
        for _ in range(order):
            polynomial = polynomial.deriv() + polynomial * [0, -1 / float(variance)]
        return Weights.of(values * polynomial(offsets))


def _rounded_to_keep_the_sum(gaussian: Array) -> Array:
    """Or else every float32 pass would brighten or darken an image alike, by up to 3e-8.

    From the centre outwards, a weight moves to its neighbour in float32 where that helps.
    """
    narrow, centre = gaussian.astype(np.float32), len(gaussian) // 2
    excess = narrow.sum(dtype=np.float64) - 1
    for offset in range(min(centre + 1, MAX_MOVED_WEIGHTS)):
        pair = list({centre - offset, centre + offset})
        moved = np.nextafter(narrow[pair], np.float32(excess < 0))
        change = float((moved - narrow[pair]).sum())
        if abs(excess + change) < abs(excess):
            narrow[pair], excess = moved, excess + change
    return narrow


_kept_gaussian = functools.lru_cache(typed=True)(_gaussian_weights)
