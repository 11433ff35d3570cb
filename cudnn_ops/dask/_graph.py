"""Builds the result's graph, with one task for each chunk."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from .._core.layout import Array, DType
from .._ops.spline.problem import Region
from . import _chunking
from ._boxes import Job, Span, boxes_of
from ._chunking import Chunks
from ._sources import Source
from ._tasks import Chunk, Piece, finished


def lazily(label: str, source: Source, job: Job, chunks: Any, dtype: DType | None = None) -> Array:
    """With `dtype`, the job's results are converted to that as NumPy converts them."""
    wanted = _chunking.of_result(source, job, chunks)
    computed = _computed(label, source, job, wanted)
    result = computed.rechunk(wanted, method="tasks").astype(dtype or job.dtype)
    if source.gpu is None:
        return result
    if result.name != computed.name:
        result = result.map_blocks(finished, meta=result._meta)
    return _GpuArray(result.dask, result.name, result.chunks, meta=result._meta)


class _GpuArray(da.Array):  # type: ignore[misc]
    """Dask's `compute` joins the chunks on a worker thread's stream. This one waits for that."""

    def __dask_postcompute__(self) -> tuple[Callable[..., Array], tuple[Any, ...]]:
        join, arguments = super().__dask_postcompute__()
        return partial(_joined, join), arguments


def _joined(join: Callable[..., Array], *arguments: Any) -> Array:
    return finished(join(*arguments))


def _computed(label: str, source: Source, job: Job, wanted: Chunks) -> da.Array:
    """In the tasks' own chunks."""
    image, gpu = source.blocks, source.gpu
    boxes = boxes_of(job, image)
    working = _chunking.of_tasks(source, wanted, boxes)
    name = f"{label}-{tokenize(image.name, job, working)}"
    block_edges, edges = _edges(image.chunks), _edges(working)
    layer = {}
    for index in np.ndindex(*map(len, working)):
        origin = tuple(own[i] for own, i in zip(edges, index, strict=True))
        shape = tuple(own[i] for own, i in zip(working, index, strict=True))
        spans = (all(shape) and boxes.read_by(origin, shape)) or [Span(0, 0)] * image.ndim
        starts, box = tuple(span.start for span in spans), tuple(span.length for span in spans)
        crossed = list(itertools.product(*map(_crossings, spans, block_edges)))
        keys = [(image.name, *(block for block, _ in own)) for own in crossed]
        pieces = [tuple(piece for _, piece in own) for own in crossed]
        region = Region(image.shape, starts, origin)
        chunk = Chunk(job.with_shape(shape), region, box, image.dtype, pieces)
        layer[name, *index] = partial(chunk.compute, gpu), keys
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[image])
    return da.Array(graph, name, working, job.dtype, np.empty(0) if gpu is None else image._meta)


def _edges(chunks: Chunks) -> list[list[int]]:
    return [list(itertools.accumulate(sizes, initial=0)) for sizes in chunks]


def _crossings(span: Span, edges: list[int]) -> Iterator[tuple[int, Piece]]:
    """The blocks along one axis that a span crosses, and its piece of each."""
    done = 0
    while done < span.length:
        pixel = (span.start + done) % edges[-1]
        block = bisect_right(edges, pixel) - 1
        count = min(edges[block + 1] - pixel, span.length - done)
        yield block, Piece(pixel - edges[block], done, count)
        done += count
