"""Builds launch records: template names, parameters, and the width of an index."""

import functools
import struct
from collections.abc import Iterable
from math import gcd
from operator import mul
from pathlib import PurePath
from typing import Any

import numpy as np

from .._core.layout import DType, Layout, type_name
from .._core.program import NULL, Buffer, Dim3, Kernel, Launch

WARP = 32
MAX_THREADS = 256
ROW_BLOCK = (MAX_THREADS, 1, 1)
MAX_GRID_WIDTH = 2**31 - 1
# The most terms that one thread adds up without long_sums.cuh: where the result shows nearly every
# digit of a float32 sum, and where it has far fewer or the sum far more.
MAX_SHORT_SUM, MAX_AMPLE_SUM = 128, 1024
MAX_KEPT_NAMES = 1024  # of kernels and their types, which a new size seldom changes

# Offsets below this are computed in 32 bits. The rest of the range is room for a block's overhang.
MAX_INT32_OFFSET = 2**31 - 2**16
TAP_OVERHANG = 8  # steps past an axis at which a tap's offset may be computed, though never used

_NUMPY_VALUES = (np.generic, np.ndarray)
_BITS = {np.dtype(name).itemsize: np.dtype(name) for name in ("u1", "u2", "u4", "i8")}


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal shares of at most `most`."""
    return ceil_div(count, ceil_div(count, most))


def next_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def widest_pack(array: Layout, run: int) -> int:
    """The most elements per access, for a dense array that is walked in runs of `run` elements."""
    return gcd(max(array.alignment // array.dtype.itemsize, 1), run)


@functools.lru_cache(MAX_KEPT_NAMES, typed=True)
def template(name: str, *arguments: object) -> str:
    """An argument may be a NumPy type."""
    return f"{name}<{', '.join(map(_spelled, arguments))}>"


def _spelled(argument: object) -> str:
    if isinstance(argument, np.dtype):
        return type_name(argument)
    return str(argument).lower() if isinstance(argument, bool) else str(argument)


@functools.lru_cache(MAX_KEPT_NAMES, typed=True)
def kernel(file: str, *arguments: object, name: str = "") -> Kernel:
    """With these template arguments. By default it has the name of its file."""
    return Kernel(file, template(name or PurePath(file).stem, *arguments))


def value_name(dtype: DType) -> str:
    """The type in which a kernel reads an array."""
    return "uint8" if dtype.kind == "b" else dtype.name


def word_type(nbytes: int) -> str:
    """The type in which a kernel moves that many bytes, whatever they hold."""
    return f"uint{8 * nbytes}"


def sum_type(dtype: DType) -> DType:
    """The type in which values of a float type are summed: Sum in numeric.cuh."""
    return np.promote_types(dtype, np.float32)


def is_long_sum(terms: int, result: DType) -> bool:
    shows_errors = type_name(result) in ("float32", "int16", "uint16")
    return terms > (MAX_SHORT_SUM if shows_errors else MAX_AMPLE_SUM)


def index_type(arrays: Iterable[Layout], sampled: Iterable[Layout] = (), largest: int = 0) -> str:
    """The narrowest index for every element, every tap around `sampled`, and `largest`."""
    reaches = [_reach(array, 0) for array in arrays] + [_reach(x, TAP_OVERHANG) for x in sampled]
    return "int32" if max([largest, *reaches]) < MAX_INT32_OFFSET else "int64"


def _reach(array: Layout, overhang: int) -> int:
    steps = list(map(abs, array.steps))
    last = sum(map(mul, array.shape, steps)) - sum(steps)
    return max(array.size, last + overhang * sum(steps[2:]))


def span(array: Layout, word: int) -> int:
    """The words of that many bytes that the array covers, or holds if that is more."""
    low, high = array.bounds
    return max(high - low, array.nbytes) // word


def divisor(value: int) -> tuple[int, int, int]:
    """The params of a Divisor: n // value == ((n * magic >> 32) + n) >> shift for n < 2**31."""
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def params(items: Iterable[Any]) -> bytes:
    """Packs integers and NumPy values, nested at will, as one little-endian Param each."""
    words: list[int] = []
    _add_words(items, words)
    return struct.pack(f"<{len(words)}q", *words)


def _add_words(items: Iterable[Any], words: list[int]) -> None:
    for item in items:
        if isinstance(item, int):
            words.append(item)
        elif type(item) is tuple or not isinstance(item, _NUMPY_VALUES):
            _add_words(item, words)
        else:
            words += np.asarray(item).view(_BITS[item.itemsize]).ravel().tolist()


def launch(
    kernel: Kernel, blocks: int, block: Dim3, buffers: Iterable[Buffer | None], *parameters: Any
) -> Launch:
    rows = ceil_div(blocks, MAX_GRID_WIDTH)
    slots = tuple([NULL if buffer is None else buffer.slot for buffer in buffers])
    return Launch(kernel, (ceil_div(blocks, rows), rows, 1), block, slots, params(parameters))
