"""The arrays that the functions read: what they hold, and their chunks."""

from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import is_dask_collection

from .._core.checks import is_float
from .._core.layout import Array, Shape


class Source(NamedTuple):
    blocks: da.Array  # in which the tasks get it, with the type of its values
    chunk_shape: Shape  # in which it is stored, or () if it has none

    @classmethod
    def of(cls, input: Array) -> "Source":
        if not all(hasattr(input, name) for name in ("shape", "ndim", "dtype", "__getitem__")):
            raise TypeError(f"input must be a Dask or Zarr array, got {type(input).__name__}")
        if not all(isinstance(size, Integral) for size in input.shape):
            raise ValueError(
                f"input must have a known shape, got {input.shape}; see compute_chunk_sizes"
            )
        is_wrapper = not isinstance(input, da.Array) and _has_dask_data(input)
        image = input.data if is_wrapper else input
        sides = getattr(image, "chunks", None) or ()
        return cls(_as_blocks(image), tuple(int(np.max(side)) for side in sides))

    @property
    def gpu(self) -> int | None:
        """That of its chunks, or None if they are on the host."""
        meta = self.blocks._meta
        return meta.device.id if hasattr(meta, "__cuda_array_interface__") else None


def _has_dask_data(input: Any) -> bool:
    """As xarray's chunked arrays do. Asking any other for its `data` could load it."""
    return is_dask_collection(input) and isinstance(getattr(input, "data", None), da.Array)


def _as_blocks(image: Array) -> da.Array:
    """A store is one block, which no task loads: each slices its own box from it."""
    if isinstance(image, da.Array):
        # So is one that Dask only wraps. Its chunks would stay in memory until their last reader.
        is_wrapped = image.name.startswith("from-zarr-")
        stored = image.dask.get(f"original-{image.name}") if is_wrapped else None
        if stored is None:
            return image
        image = stored
    name, meta = f"store-{uuid4().hex}", _empty_box(image)
    layer = {(name, *[0] * image.ndim): image}
    return da.Array(layer, name, tuple((n,) for n in image.shape), meta=meta)


def _empty_box(store: Array) -> Array:
    """It has the type of the values, which is not `dtype` where a reader scales what is stored."""

    def corner(side: int) -> Array:
        box = store[(slice(0, side),) * store.ndim]
        return box if hasattr(box, "__cuda_array_interface__") else np.asarray(box)

    with suppress(Exception):  # some readers refuse an empty box, and others give it any type
        box = corner(0)
        if box.dtype == store.dtype and box.ndim == store.ndim:
            return box
    if 0 in store.shape:
        return np.empty((0,) * store.ndim, store.dtype)
    return corner(1)[(slice(0, 0),) * store.ndim]


def read_into(held: Array, block: Array, box: tuple[slice, ...]) -> None:
    """Copies a box of a block to an array of the type that the input declares."""
    try:
        values = np.asarray(block[box]) if isinstance(held, np.ndarray) else block[box]
    except Exception as error:
        error.add_note(f"while reading the input, at [{', '.join(map(_spelled, box))}]")
        raise
    held[...] = values
    if not np.can_cast(values.dtype, held.dtype) and _is_changed(values, held):
        raise TypeError(
            f"input declares the type {held.dtype}, but gives values of {values.dtype} that "
            f"{held.dtype} cannot hold. Pass the array that Dask wraps, or declare the true type"
        )


def _spelled(part: slice) -> str:
    return f"{part.start}:{part.stop}"


def _is_changed(values: Array, held: Array) -> bool:
    """By more than the rounding of a float type."""
    rounds = held.dtype.kind == "c" or (is_float(held.dtype) and values.dtype.kind != "c")
    return bool((np.isinf(held) != np.isinf(values) if rounds else held != values).any())
