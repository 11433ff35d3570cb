"""Chooses the result's chunks, and the smaller ones that the tasks compute."""

import math
from numbers import Real
from typing import Any

import dask
import numpy as np
from dask.array.core import normalize_chunks
from dask.utils import parse_bytes

from .._core.layout import Shape
from ._boxes import Boxes, Job
from ._sources import Source

Chunks = tuple[Shape, ...]  # their sizes along each axis

# A task's box has at most this many times the elements of a chunk, or of what one pixel reads.
MAX_BOX_CHUNKS = 8
MAX_LINKS = 3 * 10**7  # from tasks to their inputs. Such a graph takes about 10 GB.
MAX_FLATNESS = 8  # of a default chunk: its longest side over its shortest that is interpolated


def of_result(source: Source, job: Job, chunks: Any) -> Chunks:
    shape = job.shape
    chunks = _default(source, job) if chunks is None else chunks
    # Before Dask lists them, which for an absurd shape would take all memory.
    _require_plannable(_least_count(_per_axis(chunks, len(shape)), job), 1)
    normal: Chunks = normalize_chunks(chunks, shape, dtype=job.dtype)
    return normal


def _per_axis(chunks: Any, rank: int) -> list[Any]:
    if isinstance(chunks, dict):
        return [chunks.get(axis) for axis in range(rank)]
    return list(chunks) if np.iterable(chunks) and not isinstance(chunks, str) else [chunks] * rank


def _least_count(sides: list[Any], job: Job) -> int:
    """Of the chunks. A side is a size, a number of bytes or "auto", or anything else Dask takes."""
    shape = job.shape
    pairs = zip(shape, sides, strict=False)
    sized: list[tuple[int, Any]] = [
        (n, math.ceil(side)) for n, side in pairs if isinstance(side, Real)
    ]
    if 0 not in shape and len(sides) == len(shape) and any(side == 0 for _, side in sized):
        raise ValueError(f"chunks must not be empty, got {tuple(sides)}")
    counts = [math.prod(max(n // side, 1) for n, side in sized if side > 0)]
    for side in sides:
        if isinstance(side, str):
            limit = parse_bytes(dask.config.get("array.chunk-size") if side == "auto" else side)
            counts.append(math.prod(shape) * job.dtype.itemsize // max(limit, 1))
    return max(counts)


def _default(source: Source, job: Job) -> Any:
    """The input's chunk shape. A flat one would read mostly halo, so it is made thicker."""
    sides, shape = list(source.chunk_shape), job.shape
    if len(sides) != len(shape) or not all(sides):
        return "auto"
    for axis in job.axes:
        while sides[axis] < shape[axis] and MAX_FLATNESS * sides[axis] < max(sides):
            sides[sides.index(max(sides))] //= 2
            sides[axis] *= 2
    return tuple(sides)


def of_tasks(source: Source, wanted: Chunks, boxes: Boxes) -> Chunks:
    longest = _task_shape(wanted, boxes, math.prod(source.chunk_shape))
    axes = list(zip(wanted, longest, strict=True))
    crossed = zip(boxes.widths(longest), source.blocks.chunks, strict=True)
    _require_plannable(
        math.prod(max(len(sizes), sum(sizes) // most) for sizes, most in axes),
        math.prod(min(width // max(*sizes, 1) + 1, len(sizes)) for width, sizes in crossed),
    )
    return tuple(
        tuple(min(most, size - done) for size in sizes for done in range(0, size or 1, most))
        for sizes, most in axes
    )


def _task_shape(chunks: Chunks, boxes: Boxes, input_chunk: int) -> Shape:
    """A chunk is halved, on the axis where that saves most, until its box is small enough."""

    def largest(shape: Shape) -> int:
        return math.prod(boxes.widths(shape))

    shape = tuple(max(*sizes, 1) for sizes in chunks)
    most = MAX_BOX_CHUNKS * max(math.prod(shape), input_chunk, largest((1,) * len(shape)))
    while largest(shape) > most:
        halved = [(*shape[:a], -(-n // 2), *shape[a + 1 :]) for a, n in enumerate(shape) if n > 1]
        shape = min(halved, key=lambda own: (largest(own), max(own)))
    return shape


def _require_plannable(tasks: int, inputs: int) -> None:
    if tasks * inputs > MAX_LINKS:
        raise ValueError(
            f"the result takes {tasks} tasks that each read {inputs} of the input's chunks, which "
            "is too large a graph. Give the input and `chunks` sides of 128 pixels or more"
        )
