"""The interpolation functions of ``scipy.ndimage``, with their signatures, defaults and values.

They run where the image is: on its GPU, or for a NumPy array or a list on the CPU.
"""

from ._functions import (
    affine_transform,
    map_coordinates,
    rotate,
    shift,
    spline_filter,
    spline_filter1d,
    zoom,
)

__all__ = [
    "affine_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
