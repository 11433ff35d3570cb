"""Runs the spline operators for the functions that interpolate, on NumPy or CuPy arrays."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._arrays import call
from .._core.layout import Array, DType, Shape
from .._ops.spline.api import AT_COORDINATES, BY_AXIS, BY_MATRIX, PREFILTER
from .._ops.spline.boundaries import Mode
from .._ops.spline.problem import MAX_POINT_RANK, USUAL_POINT_RANK, Options, Region
from .._ops.spline.results import rounded, sum_type
from .._runtime import copies
from ..errors import UnsupportedError
from . import _arguments, _geometry, _results
from ._geometry import Geometry, Kind

FUNCTIONS = {Kind.LISTED: AT_COORDINATES, Kind.BY_MATRIX: BY_MATRIX, Kind.BY_AXIS: BY_AXIS}


class Settings(NamedTuple):
    order: int
    mode: Mode
    cval: complex
    prefilter: bool

    @classmethod
    def of(cls, image: Array, order: Any, mode: Any, cval: Any, prefilter: Any) -> "Settings":
        own_order = _arguments.order_of(order)
        if not image.ndim:
            raise RuntimeError("input must have at least one axis")
        held = _arguments.number("cval", cval, may_be_complex=image.dtype.kind == "c")
        prefilter = _arguments.converted("prefilter", bool, prefilter)
        return cls(own_order, _arguments.mode_of(mode), held, prefilter)

    @property
    def prefilters(self) -> bool:
        return self.prefilter and self.order > 1

    def only_copies(self, zoom: list[Any]) -> bool:
        """Then SciPy converts the image as NumPy does, with no rounding."""
        return self.prefilter and all(factor == 1 for factor in zoom)

    def check_grid_mode(self, grid_mode: bool) -> None:
        """It may warn the public function's caller, in SciPy's words, which programs filter by."""
        if grid_mode and self.mode in (Mode.CONSTANT, Mode.WRAP):
            name = self.mode.name.lower()
            advice = (
                f"It is recommended to use mode = grid-{name} instead of {name} "
                "when grid_mode is True."
            )
            warnings.warn(advice, stacklevel=3)

    def may_spread_nan(self, image: Array) -> bool:
        """At order 1, a tap of weight zero counts, as it does in SciPy."""
        has_nan = image.dtype.kind not in "biu" or not np.isfinite(self.cval)
        return self.order == 1 and has_nan


def copy(image: Array, output: Any) -> Array:
    return _results.copied(image, output, _arguments.result_type(output, image, image.shape))


class Prefilter(NamedTuple):
    """A call of a spline filter, without its arrays."""

    shape: Shape
    dtype: DType
    axes: Shape
    order: int
    mode: Mode
    is_wide: bool = False  # whether sums are float64, whatever the types

    @classmethod
    def of(cls, image: Array, output: Any, axes: Shape, order: int, mode: Any) -> "Prefilter":
        own_mode = _arguments.mode_of(mode)
        dtype = _arguments.result_type(output, image, image.shape)
        return cls(image.shape, dtype, axes, order, own_mode)

    def uploaded(self) -> "Prefilter":
        return self._replace(dtype=self.dtype.newbyteorder("="), is_wide=True)

    def run(self, image: Array, output: Any = None) -> Array:
        def compute(x: Array, out: Array | None, dtype: DType, _: float) -> Array:
            own = Options(x.shape, dtype, self.axes, self.order, self.mode, is_wide=self.is_wide)
            return call(PREFILTER.forward, (x,), own, out=out)

        return _results.into(output, self.shape, self.dtype, compute, 0, image)


class Interpolation(NamedTuple):
    """A call without its arrays. It can be sent to another process."""

    geometry: Geometry
    settings: Settings
    dtype: DType
    axes: Shape  # that are interpolated together
    smoothed: Shape = ()  # further ones, which map to themselves and go first
    headroom: int = 1  # by which the image has been divided, if it holds coefficients
    is_wide: bool = False  # whether sums are float64, whatever the types

    @classmethod
    def of(
        cls, image: Array, output: Any, geometry: Geometry, settings: Settings
    ) -> "Interpolation":
        """It looks only at the image's shape and type."""
        dtype = _arguments.result_type(output, image, geometry.shape)
        if 0 in image.shape and all(geometry.shape) and not settings.mode.fills:
            raise ValueError(f"input must have a pixel to extend, got shape {image.shape}")
        unmoved = geometry.unmoved
        moved = tuple(a for a in range(image.ndim) if a not in (*unmoved, *geometry.stacked))
        # An axis that maps to itself costs nothing, where interpolating it would change nothing.
        smoothed = unmoved if settings.order > 1 and not settings.prefilter else ()
        also = unmoved if settings.may_spread_nan(image) else smoothed
        if geometry.kind is Kind.BY_AXIS or len(moved + also) <= USUAL_POINT_RANK:
            return cls(geometry, settings, dtype, tuple(sorted(moved + also)) or unmoved[:1])
        if len(moved) > MAX_POINT_RANK:
            raise UnsupportedError(
                f"at most {MAX_POINT_RANK} of input's axes can be interpolated together, and any "
                f"others must map to themselves; here the axes {moved} do not"
            )
        if not moved:
            moved, smoothed = unmoved[:1], smoothed[1:]
        return cls(geometry, settings, dtype, moved, smoothed)

    @property
    def shape(self) -> Shape:
        return self.geometry.shape

    def with_shape(self, shape: Shape) -> "Interpolation":
        return self._replace(geometry=self.geometry._replace(shape=shape))

    def uploaded(self) -> "Interpolation":
        own = self.geometry
        if own.kind is Kind.LISTED:
            own = own._replace(positions=copies.upload(own.positions))
        return self._replace(geometry=own, dtype=self.dtype.newbyteorder("="), is_wide=True)

    def run(self, image: Array, output: Any = None, region: Region | None = None) -> Array:
        """With a `region`, the geometry's shape is that of the result's box."""
        shape, compute = self.geometry.shape, partial(self._run_on_reals, region)
        inputs = image, self.geometry.positions
        return _results.into(output, shape, self.dtype, compute, self.settings.cval, *inputs)

    def _run_on_reals(
        self, region: Region | None, x: Array, out: Array | None, dtype: DType, cval: float
    ) -> Array:
        def run(x: Array, own: Geometry, axes: Shape, dtype: DType, out: Array | None) -> Array:
            order, mode, _, prefilter = self.settings
            own_settings = order, mode, cval.hex(), prefilter, region, self.headroom, self.is_wide
            options = Options(own.shape, dtype, axes, *own_settings)
            return call(FUNCTIONS[own.kind].forward, (x, own.positions), options, out=out)

        shape = self.geometry.shape
        if not x.size:
            result = _results.given(out, shape, dtype, x)
            result[...] = rounded(np.float64(cval), dtype)[()]
            return result
        if self.smoothed:
            between = tuple(shape[a] if a in self.smoothed else n for a, n in enumerate(x.shape))
            in_place = _geometry.by_axis(between, between)
            x = run(x, in_place, self.smoothed, sum_type(x.dtype, dtype, self.is_wide), None)
        return run(x, self.geometry, self.axes, dtype, out)
