"""The public names of the package, which imports them on first use."""

from ._filters import (
    convolve1d,
    correlate1d,
    gaussian_filter,
    gaussian_filter1d,
    uniform_filter,
    uniform_filter1d,
)
from ._interpolation import (
    affine_transform,
    map_coordinates,
    rotate,
    shift,
    spline_filter,
    spline_filter1d,
    zoom,
)
from ._switch import disable, enable, report

__all__ = [
    "affine_transform",
    "convolve1d",
    "correlate1d",
    "disable",
    "enable",
    "gaussian_filter",
    "gaussian_filter1d",
    "map_coordinates",
    "report",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "uniform_filter",
    "uniform_filter1d",
    "zoom",
]
