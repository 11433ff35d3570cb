"""A complex image is two real ones, its parts, which every resampling treats alike and apart."""

import numpy as np

from .layout import Array, DType, type_name

COMPLEX_TYPES = ("complex64", "complex128")
PARTS = 2  # the real one, then the imaginary one


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c" and type_name(dtype) in COMPLEX_TYPES


def part_type(dtype: DType) -> DType:
    """Any type that is not complex stays as it is."""
    return np.dtype(f"f{dtype.itemsize // PARTS}") if is_complex(dtype) else dtype


def part_of(values: Array | None, part: int) -> Array:
    """A view of a NumPy array's part, or a number's. None stays None."""
    return None if values is None else (values.real, values.imag)[part]
