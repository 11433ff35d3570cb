"""The parameters of index_map.cuh, which finds a nearest resize's indices on the GPU."""

import math
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..rules import ExactMap, Float32Map

DIGIT_BITS = {"int32": 32, "int64": 64}  # of a Line, for each index type
SHORT_AXIS = 2**20  # up to which three float32 roundings add up to less than half an index


class MapKind(IntEnum):
    UNMAPPED = 0
    EXACT = 1
    PRODUCT = 2
    QUOTIENT = 3


class IndexMap(NamedTuple):
    """One spatial axis, neither side of which is empty."""

    sources: ExactMap | Float32Map
    inputs: int
    outputs: int

    @classmethod
    def of(cls, sources: ExactMap | Float32Map, inputs: int, outputs: int) -> "IndexMap":
        """In exact arithmetic wherever that gives the same indices, since it is faster."""
        if isinstance(sources, Float32Map) and sources.only_repeats(inputs, outputs):
            sources = ExactMap(Fraction(outputs, inputs), centred=False)
        return cls(sources, inputs, outputs)

    @property
    def kind(self) -> MapKind:
        if isinstance(self.sources, ExactMap):
            return MapKind.EXACT
        return MapKind.QUOTIENT if self.sources.divides else MapKind.PRODUCT

    @property
    def repeats(self) -> int:
        """How many times the map takes each input, if that is the same for all. Else 0."""
        is_whole = isinstance(self.sources, ExactMap) and self.sources.scale.denominator == 1
        return self.outputs // self.inputs if is_whole else 0

    def params(self, index: str, backward: bool) -> tuple[Any, ...]:
        sources, sizes, bits = self.sources, (self.inputs, self.outputs), DIGIT_BITS[index]
        if isinstance(sources, Float32Map):
            scale = sources.factor if sources.divides else 1 / sources.factor
            reals = np.array([sources.centred / 2, sources.factor, scale, self.outputs], np.float32)
            return (*sizes, (0,) * 6, reals, max(sizes) <= SHORT_AXIS)
        line = (reader_line if backward else source_line)(sources, max(sizes), bits)
        digits = [n >> shift & 2**bits - 1 for n in line for shift in (2 * bits, bits, 0)]
        return (*sizes, tuple(map(np.uint64, digits)), (0,) * 5)


UNMAPPED_PARAMS = (0,) * 13


# These give a slope and an offset in units of 4**-bits, for indices up to `limit`. Twice that must
# be under 2**bits. An index's result changes only where the slope passes a fraction with a
# denominator up to twice the limit. Such fractions lie more than one unit apart, so the slope need
# only be on the right side of the nearest.


def source_line(sources: ExactMap, limit: int, bits: int) -> tuple[int, int]:
    """Its floor at i is floor((2 * i + centred) / (2 * scale))."""
    exact = 1 / (2 * sources.scale)
    nearest = exact.limit_denominator(2 * limit)
    half_slope = math.ceil(nearest * 4**bits) - (exact < nearest)
    return 2 * half_slope, sources.centred * half_slope


def reader_line(sources: ExactMap, limit: int, bits: int) -> tuple[int, int]:
    """Its floor at i is ceil(i * scale - centred / 2): the first output to read input i."""
    nearest, one = sources.scale.limit_denominator(2 * limit), 4**bits
    slope = math.floor(nearest * one) + (sources.scale > nearest)
    return slope, one - 1 - sources.centred * one // 2
