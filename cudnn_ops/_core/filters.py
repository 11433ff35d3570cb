"""Interpolation filters. native/common/filters.cuh has the same ones for the kernels."""

from collections.abc import Callable
from functools import partial
from math import comb, factorial
from typing import NamedTuple

import numpy as np

from .layout import Array

LANCZOS_LOBES = 3

# For each tap: its weight, and that weight's first and second derivatives by the fraction.
Weights = list[tuple[Array, Array, Array]]


class Filter(NamedTuple):
    support: int  # taps per axis
    before: int  # of them that lie before the whole part of the position
    whole_part: Callable[[Array], Array]
    weights: Callable[[Array], Weights]  # from the fraction that the whole part leaves

    @property
    def is_wide(self) -> bool:
        """Whether it has more than two taps. Padding then moves each tap, and not the position."""
        return self.support > 2

    def profile(self, distance: Array) -> Array:
        """The weight at a distance from the centre, within the support."""
        whole, fraction = np.divmod(np.abs(distance), 1)
        outwards = self.weights(fraction)[self.before :: -1]
        return np.select([whole == k for k in range(len(outwards))], [w[0] for w in outwards])


def _keys(a: float, t: Array) -> Weights:
    """Keys's cubic convolution."""
    u = 1 - t

    def inner(s: Array, sign: int) -> tuple[Array, Array, Array]:
        slope = (3 * (a + 2) * s - 2 * (a + 3)) * s
        return ((a + 2) * s - (a + 3)) * s * s + 1, sign * slope, 6 * (a + 2) * s - 2 * (a + 3)

    first = (a * t * u * u, a * u * (1 - 3 * t), a * (6 * t - 4))
    last = (a * u * t * t, a * t * (3 * u - 1), a * (6 * u - 4))
    return [first, inner(t, 1), inner(u, -1), last]


def bspline(degree: int) -> Filter:
    """For an even degree, the fraction is from -1/2 to 1/2."""
    rounding = 0.0 if degree % 2 else 0.5

    def tap(k: int, t: Array) -> tuple[Array, Array, Array]:
        """A sum of truncated powers, counted from the nearer end of the support."""
        sign, piece = (-1, k) if 2 * k < degree else (1, degree - k)
        u = 1 - rounding - t if sign < 0 else t + rounding
        terms = [((-1) ** j * comb(degree + 1, j), u + (piece - j)) for j in range(piece + 1)]
        weight, slope, curvature = (
            sum(c * v**n for c, v in terms) / factorial(n) if n >= 0 else 0.0
            for n in (degree, degree - 1, degree - 2)
        )
        return weight, sign * slope, curvature

    def weights(t: Array) -> Weights:
        return [tap(k, t) for k in range(degree + 1)]

    return Filter(degree + 1, degree // 2, lambda p: np.floor(p + rounding), weights)


FILTERS = {
    "nearest": Filter(1, 0, np.rint, lambda t: [(np.ones_like(t), 0.0, 0.0)]),
    "linear": Filter(2, 0, np.floor, lambda t: [(1 - t, -1.0, 0.0), (t, 1.0, 0.0)]),
    "cubic": Filter(4, 1, np.floor, partial(_keys, -0.75)),
    "bspline": bspline(3),
}
CATMULL_ROM = FILTERS["cubic"]._replace(weights=partial(_keys, -0.5))

# The names that callers may give the filters.
MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear"}
MODES |= {"cubic": "cubic", "bicubic": "cubic", "tricubic": "cubic", "bspline": "bspline"}


def lanczos(distance: Array) -> Array:
    """Its weight, within its three lobes. NumPy's sinc is not quite zero at whole numbers."""
    is_root = (distance % 1 == 0) & (distance != 0)
    return np.where(is_root, 0, np.sinc(distance) * np.sinc(distance / LANCZOS_LOBES))
