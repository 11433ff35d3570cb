"""Checks that `out` shares no byte with an input or with itself."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .layout import Layout

MAX_WORK = 10**6  # candidate solutions to try before assuming that two views overlap


def overlaps(a: Layout, a_address: int, b: Layout, b_address: int) -> bool:
    try:
        views = array_at(a, a_address), array_at(b, b_address)
        return bool(np.shares_memory(*views, max_work=MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def array_at(layout: Layout, address: int) -> Any:
    """A NumPy array of raw elements. At a GPU's address it serves for arithmetic: never read it."""
    interface = {
        "version": 3,
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": f"|V{layout.dtype.itemsize}",
        "data": (address, False),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def check_apart(out: Layout, out_address: int, name: str, array: Layout, address: int) -> None:
    if out.size and array.size and overlaps(out, out_address, array, address):
        raise ValueError(f"out must not overlap an input, but shares memory with {name}")


def check_distinct_elements(out: Layout) -> None:
    # Two elements that collide first differ on some axis, and by symmetry one has index 0 there.
    base = 2**62
    for axis, size in enumerate(out.shape):
        if size > 1 and out.size:
            first = Layout(out.shape[axis + 1 :], out.strides[axis + 1 :], out.dtype)
            others = Layout((size - 1, *first.shape), out.strides[axis:], out.dtype)
            if overlaps(first, base, others, base + out.strides[axis]):
                raise ValueError(
                    f"out must have distinct elements, got strides {out.strides} for {out.shape}"
                )
