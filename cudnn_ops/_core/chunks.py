"""Walks the output points a few at a time, so that temporaries stay small and in cache."""

from collections.abc import Iterator
from math import prod

import numpy as np

from .layout import Array, Shape

MAX_POINTS = 2**12
MAX_VALUES = 2**15

# One index array for the batch axis, and one for each point axis.
OutputPoints = tuple[Array, ...]


def output_chunks(shape: Shape, values_per_point: int = 1) -> Iterator[OutputPoints]:
    total = prod(shape)
    step = max(1, min(MAX_POINTS, MAX_VALUES // values_per_point))
    for start in range(0, total, step):
        yield np.unravel_index(np.arange(start, min(start + step, total)), shape)


def own_batch(array: Array, images: Array) -> Array:
    """Batch indices into an array whose batch of 1 may be broadcast."""
    return np.zeros_like(images) if len(array) == 1 else images


def add_rows(total: Array, rows: Array, values: Array) -> None:
    """total[rows] += values, with repeated rows summed. `total` is contiguous and 2-D."""
    width = total.shape[1]
    index = rows[:, None] * width + np.arange(width)
    np.add.at(total.reshape(-1), index.reshape(-1), values.astype(total.dtype).reshape(-1))
