"""Chooses the result's chunks, and the smaller ones that the tasks compute."""

import math
from typing import Any

import dask.array as da
from dask.array.core import normalize_chunks

from .._core.layout import Array, Shape
from ..ndimage._calls import Interpolation
from ._boxes import Boxes

Chunks = tuple[Shape, ...]  # their sizes along each axis

# A task's box has at most this many times the elements of a chunk, or of what one pixel reads.
MAX_BOX_CHUNKS = 8
MAX_LINKS = 3 * 10**7  # from tasks to their inputs. Such a graph takes about 10 GB.
MAX_FLATNESS = 8  # of a default chunk: its longest side over its shortest that is interpolated


def _chunk_shape(image: Array) -> Shape:
    return (image.chunksize if isinstance(image, da.Array) else getattr(image, "chunks", ())) or ()


def of_result(image: Array, job: Interpolation, chunks: Any) -> Chunks:
    shape = job.geometry.shape
    chunks = _default(image, job) if chunks is None else chunks
    sizes = (chunks,) * len(shape) if isinstance(chunks, int) else chunks
    if isinstance(sizes, tuple) and all(isinstance(size, int) for size in sizes):
        if 0 in sizes and 0 not in shape:
            raise ValueError(f"chunks must not be empty, got {chunks}")
        # Before Dask lists them, which for an absurd shape would take all memory.
        counts = (n // size for n, size in zip(shape, sizes, strict=False) if size > 0)
        _require_plannable(math.prod(max(count, 1) for count in counts), 1)
    normal: Chunks = normalize_chunks(chunks, shape, dtype=job.dtype)
    return normal


def _default(image: Array, job: Interpolation) -> Any:
    """The input's chunk shape. A flat one would read mostly halo, so it is made thicker."""
    sides, shape = list(_chunk_shape(image)), job.geometry.shape
    if len(sides) != len(shape) or not all(sides):
        return "auto"
    for axis in job.axes:
        while sides[axis] < shape[axis] and MAX_FLATNESS * sides[axis] < max(sides):
            sides[sides.index(max(sides))] //= 2
            sides[axis] *= 2
    return tuple(sides)


def of_tasks(image: Array, blocks: Chunks, wanted: Chunks, boxes: Boxes) -> Chunks:
    """`blocks` are the chunks in which the tasks get the image."""
    longest = _task_shape(wanted, boxes, math.prod(_chunk_shape(image)))
    axes = list(zip(wanted, longest, strict=True))
    crossed = zip(boxes.widths(longest), blocks, strict=True)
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
    shape = tuple(max(*sizes, 1) for sizes in chunks)
    most = MAX_BOX_CHUNKS * max(math.prod(shape), input_chunk, boxes.largest((1,) * len(shape)))
    while boxes.largest(shape) > most:
        halved = [(*shape[:a], -(-n // 2), *shape[a + 1 :]) for a, n in enumerate(shape) if n > 1]
        shape = min(halved, key=lambda own: (boxes.largest(own), max(own)))
    return shape


def _require_plannable(tasks: int, inputs: int) -> None:
    if tasks * inputs > MAX_LINKS:
        raise ValueError(
            f"the result takes {tasks} tasks that each read {inputs} of the input's chunks, which "
            "is too large a graph. Give the input and `chunks` sides of 128 pixels or more"
        )
