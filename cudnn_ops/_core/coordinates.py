"""Conventions that relate coordinates to pixels, for every operator that has coordinates."""

import numpy as np

from .layout import DType, Shape, type_name

# float32 holds every half-pixel position of an axis up to this size, with room outside it.
MAX_FLOAT32_AXIS = 2**22


def half_extent(size: int, align_corners: bool) -> float:
    """The pixels from normalised coordinate 0 to 1."""
    return (size - 1) / 2 if align_corners else size / 2


def centre(size: int) -> float:
    """The pixel position of normalised coordinate 0."""
    return (size - 1) / 2


def position_type(dtypes: tuple[DType, ...], sizes: Shape) -> DType:
    """The type that positions are computed in, given the arrays' types and the axes' sizes."""
    wide = "float64" in map(type_name, dtypes) or max(sizes) > MAX_FLOAT32_AXIS
    return np.dtype(np.float64 if wide else np.float32)


def scaling_limit(scale: float, position: DType) -> float:
    """From this magnitude on, a coordinate is far outside as it stands, and is not scaled."""
    if scale == 0:
        return float("inf")
    return 2.0**100 if position.itemsize == 4 else 2.0**950
