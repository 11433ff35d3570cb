"""What every launch of one call shares, as levels.cuh and points.cuh have it."""

from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...._core.layout import Layout
from ...._core.program import Buffer, Program
from ...._planning.copy import read_as
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    ceil_div,
    divisor,
    index_type,
    kernel,
    launch,
    template,
    widest_pack,
)
from ..problem import Attention

MAX_LEVELS = 8  # per launch, as in prepare_levels.cu
LEVEL_FIELDS = 4
TAPS = 4


def dense(program: Program, array: Buffer) -> Buffer:
    return read_as(program, array, array.layout.packed())


def pack_of(value: Layout) -> tuple[int, int]:
    """A thread's pack of a head's channels, and how many of those it should take."""
    channels = value.shape[3]
    pack = widest_pack(value.packed(), channels)
    return pack, 2 if value.dtype == np.float32 and channels % (2 * pack) == 0 else 1


class PreparedCall(NamedTuple):
    problem: Attention
    index_type: np.dtype[Any]
    inputs: tuple[Buffer, Buffer, Buffer]  # the locations, the weights and the table

    @classmethod
    def prepared(cls, program: Program, problem: Attention) -> "PreparedCall":
        """Adds the steps that make its inputs."""
        value, locations = problem.value.layout, problem.locations.layout
        # A tap that is outside may lie a level's size away, and a width shares a word with 4 bits.
        largest = max(8 * value.size, value.shape[1] << TAPS, locations.size, problem.y.layout.size)
        index = np.dtype(index_type([], largest=largest))
        length = LEVEL_FIELDS * (len(problem.points) + sum(problem.points)) + _ordered(problem)
        table = program.allocate(Layout.dense((length,), index))
        weights = dense(program, problem.weights)
        call = cls(problem, index, (dense(program, problem.locations), weights, table))
        call._add_table(program, table)
        return call

    @property
    def types(self) -> str:
        arrays = self.problem.value, self.problem.locations, self.problem.weights
        return template("Attention", *(a.layout.dtype for a in arrays), self.index_type)

    @property
    def is_wide(self) -> bool:
        """Whether its sums, positions or indices take two registers each."""
        types = self.problem.value.layout.dtype, self.problem.locations.layout.dtype
        return np.dtype(np.float64) in types or self.index_type == np.int64

    def sizes(self, blocks: int) -> tuple[Any, ...]:
        """The params of a Sizes."""
        problem = self.problem
        _, pixels, heads, channels = problem.value.layout.shape
        counts = blocks, problem.y.layout.shape[1], channels, len(problem.points), heads * channels
        divisors = [divisor(n) for n in (pixels, heads, sum(problem.points))]
        return counts, divisors, _ordered(problem) > 0

    def query_blocks(self, queries: int, heads: int) -> tuple[int, tuple[Any, ...]]:
        """The count of blocks with that many queries and heads, and the params that place them."""
        images, all_queries, all_heads = self.problem.weights.layout.shape[:3]
        tiles = ceil_div(all_queries, queries)
        blocks = images * tiles * all_heads // heads
        return blocks, (self.sizes(blocks), divisor(tiles))

    def _add_table(self, program: Program, table: Buffer) -> None:
        problem, points = self.problem, self.problem.points
        shapes = problem.shapes and dense(program, problem.shapes)
        kind = shapes.layout.dtype.name if shapes else "int64"
        own = kernel("attention/prepare_levels.cu", kind, self.index_type)
        blocks = ceil_div(max(sum(points), _ordered(problem)), MAX_THREADS)
        sizes = [size if prod(size) else (0, 0) for size in problem.sizes or [(0, 0)] * len(points)]
        levels = [*zip(sizes, points, strict=True), *[((0, 0), 0)] * MAX_LEVELS]
        first_points = list(accumulate(points, initial=0))
        for first in range(0, len(points), MAX_LEVELS):
            given = first, first_points[first], levels[first : first + MAX_LEVELS]
            step = launch(own, blocks, ROW_BLOCK, (shapes, table), self.sizes(0), given)
            program.steps.append(step)


def _ordered(problem: Attention) -> int:
    """The queries that are taken in tiles: all, if there is one for each pixel."""
    queries = problem.y.layout.shape[1]
    return queries if queries == problem.value.layout.shape[1] else 0
