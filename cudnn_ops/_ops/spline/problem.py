"""The records of an interpolation and of a prefilter. `ndimage` has checked their arguments."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.headroom import MAY_OVERFLOW
from ..._core.layout import DType, Layout, Shape
from ..._core.operator import Call
from ..._core.program import Buffer
from . import prefilter
from .boundaries import Mode
from .results import rounded, sum_type, truncated

# Of the interpolated axes, where a position depends on several of the output's: the most that the
# kernels are tuned for, and the most at all. Each axis multiplies a point's taps.
USUAL_POINT_RANK, MAX_POINT_RANK = 3, 8


class Region(NamedTuple):
    """Says that x and the result are boxes of larger arrays, and that x holds every tap."""

    whole: Shape  # the image's shape
    start: Shape  # x's first pixel in it. From an axis's end, x may go on at that axis's start.
    origin: Shape  # the result's first index


class Options(NamedTuple):
    shape: Shape  # this and the type are the result's
    dtype: DType
    axes: Shape  # those of x that are interpolated. Any other is the result's axis of that number.
    order: int
    mode: Mode
    cval: str = "0"  # in hexadecimal, which is safe as a cache key
    prefilter: bool = True
    region: Region | None = None
    headroom: int = 1  # by which x has been divided, if it holds coefficients
    is_wide: bool = False  # whether sums are float64, whatever the types


@dataclass(frozen=True)
class Spline:
    x: Buffer
    y: Buffer
    positions: Buffer | None
    axes: Shape
    order: int
    mode: Mode
    cval: float
    prefilters: bool
    region: Region
    is_region: bool
    given_headroom: int
    is_wide: bool

    @property
    def results(self) -> tuple[Layout]:
        return (self.y.layout,)

    @property
    def sum_type(self) -> DType:
        return sum_type(self.x.layout.dtype, self.y.layout.dtype, self.is_wide and self.order > 0)

    @property
    def keeps_bits(self) -> bool:
        return self.order == 0 and self.x.layout.dtype == self.y.layout.dtype

    @property
    def margin(self) -> int:
        """The coefficients on each side of an interpolated axis."""
        return self.mode.margin if self.prefilters and self.positions else 0

    @property
    def margins(self) -> Shape:
        return tuple(self.margin * (axis in self.axes) for axis in range(self.x.layout.ndim))

    @property
    def headroom(self) -> int:
        """By which the prefilter divides the samples, or else x has been divided.

        Coefficients can exceed the largest pixel, so those for an interpolation stay so divided.
        """
        if not self.prefilters:
            return self.given_headroom
        if not self.positions and self.y.layout.type_name not in MAY_OVERFLOW:
            return 1
        return prefilter.headroom(self.order, tuple(map(self.size, self.axes)))

    def headroom_of_pass(self, axis: int) -> tuple[int, int]:
        """By which the prefilter on that axis divides its samples, and multiplies its sums."""
        is_first, restores = axis == self.axes[0], axis == self.axes[-1] and not self.positions
        return self.headroom if is_first else 1, self.headroom if restores else 1

    @property
    def fill(self) -> float:
        """`cval`, divided by the headroom as the coefficients are."""
        return self.cval / self.headroom

    @property
    def filled_sides(self) -> list[tuple[bool, bool]]:
        """Which margins of each axis hold the padding. The others repeat the edge of x."""
        fills = self.mode is Mode.GRID_CONSTANT
        axes = zip(self.region.start, self.x.layout.shape, self.region.whole, strict=True)
        return [(fills and not start, fills and start + n == size) for start, n, size in axes]

    def size(self, axis: int) -> int:
        """Of an interpolated axis of the whole image, with its margins."""
        return self.region.whole[axis] + 2 * self.margin

    @property
    def padding(self) -> float:
        """What the margins hold under "grid-constant". SciPy adds them in the image's own type."""
        dtype = self.x.layout.dtype
        if dtype.kind == "b":
            return float(self.cval != 0)
        if checks.is_float(dtype):
            return self.cval
        return float(truncated(np.float64(self.cval), dtype))

    def beyond(self, dtype: DType) -> Any:
        """The value of a point that reads nothing."""
        with np.errstate(over="ignore"):
            return rounded(np.float64(self.cval), dtype)[()]


def interpolation(call: Call, x: Layout, positions: Layout | None, out: Layout | None) -> Spline:
    slots, options = call.slots, call.options
    y = checks.result_layout(Layout.dense(options.shape, options.dtype), out)
    return Spline(
        x=Buffer(slots["x"], x),
        y=Buffer(slots["y"], y),
        positions=None if positions is None else Buffer(slots["positions"], positions),
        axes=options.axes,
        order=options.order,
        mode=options.mode,
        cval=float.fromhex(options.cval),
        prefilters=options.prefilter and options.order > 1,
        region=options.region or Region(x.shape, (0,) * x.ndim, (0,) * y.ndim),
        is_region=options.region is not None,
        given_headroom=options.headroom,
        is_wide=options.is_wide,
    )


def filtering(call: Call, x: Layout, out: Layout | None) -> Spline:
    return interpolation(call, x, None, out)
