"""Views the caller's arrays, of any library, as NumPy or CuPy arrays for the length of a call."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from .._arrays import arguments, foreign
from .._core.layout import Array
from .._runtime import stack
from ._arguments import converted, is_array


def library_of(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else stack.cupy()


def returned(output: Any, computed: Array) -> Array:
    """Another library's array is returned itself, and not our view of it."""
    return output if is_array(output) else computed


def _adopted(name: str, value: Any) -> Array:
    """A NumPy, CuPy or borrowed array. A list is a host array, unless it holds GPU arrays."""
    if isinstance(value, list | tuple) and value and all(map(foreign.is_on_gpu, value)):
        items = [_adopted(name, item) for item in value]
        with foreign.viewed(items, None) as (*views, _), views[0].device:
            return stack.cupy().stack(views)
    given = value if foreign.is_on_gpu(value) else converted(name, np.asarray, value)
    return arguments.as_array(name, given)


@contextmanager
def adopted(output: Any, **named: Any) -> Iterator[list[Any]]:
    """Gives the arrays, and then `output`, as NumPy or CuPy arrays. Their GPU is then current."""
    arrays = {name: _adopted(name, value) for name, value in named.items()}
    if is_array(output):
        output = arrays["output"] = arguments.as_array("output", output, writable=True)
    arguments.require_one_place(arrays)
    with foreign.viewed([arrays[name] for name in named], output) as views:
        on_host = isinstance(views[0], np.ndarray)
        with nullcontext() if on_host else stack.on_device(views[0].device.id):
            yield views
