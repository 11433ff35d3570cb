"""The filter that turns samples into the coefficients of the spline through them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._core.filters import bspline
from ..._core.layout import Array, DType, Shape
from .boundaries import Mode


class Pole(NamedTuple):
    """The filter adds gain * z^|d| of the sample at each distance d, for each of its poles."""

    z: float
    gain: float


@functools.cache
def poles(order: int) -> tuple[Pole, ...]:
    """The filter inverts the spline's values at whole distances, a polynomial in s = z + 1/z."""
    spline = bspline(order)
    centre, near, far, *_ = (*(tap[0] for tap in spline.weights(0.0)[spline.before :]), 0.0)
    roots = np.roots([far, near, centre - 2 * far]).tolist()
    found = []
    for s in roots:
        z = 2 / (s - math.sqrt(s * s - 4))
        partial_fraction = math.prod((2 - other) / (s - other) for other in roots if other != s)
        found.append(Pole(z, (1 - z) / (1 + z) * partial_fraction))
    return tuple(sorted(found))  # the slowest first


def horizon(order: int, sums: DType) -> int:
    """The distance past which a sample's share is below the precision of the sums."""
    return math.ceil(math.log(np.finfo(sums).eps / 8, -poles(order)[0].z))


def headroom(order: int, lengths: Shape) -> int:
    """A power of two, which no sum reaches on axes this long, if no sample is larger than 1."""
    gain = sum(abs(gain) * (1 - z) / (1 + z) for z, gain in poles(order))
    return 1 << int(1.01 * gain ** sum(length > 1 for length in lengths)).bit_length()


def filtered(lines: Array, order: int, mode: Mode) -> Array:
    """Along the first axis of a float64 array."""
    if len(lines) == 1:
        return lines
    reach = horizon(order, lines.dtype)
    extended = lines[mode.of_prefilter.pixels(np.arange(-reach, len(lines) + reach), len(lines))]
    total = 0
    for z, gain in poles(order):
        both_ways = _flows(extended, z, reach) + _flows(extended[::-1], z, reach)[::-1]
        total += gain * (both_ways - extended)[reach:-reach]
    return total


def _flows(samples: Array, z: float, reach: int) -> Array:
    """The recursion flow = sample + z * flow. Each step doubles how far back it looks."""
    flows = samples.copy()
    for distance in 2 ** np.arange(reach.bit_length()):
        flows[distance:] += z**distance * flows[:-distance]
    return flows
