"""Builds the result's graph, with one task for each chunk."""

import itertools
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from .._core.layout import Array
from .._ops.spline.problem import Part
from ..ndimage._calls import Interpolation
from . import _chunking
from ._boxes import Boxes, Span
from ._chunking import Chunks
from ._tasks import Chunk, Piece


def lazily(label: str, image: Array, job: Interpolation, chunks: Any) -> Array:
    wanted, boxes = _chunking.of_result(image, job, chunks), Boxes(job, image.shape, image.dtype)
    source = _as_blocks(image)
    working = _chunking.of_tasks(image, source.chunks, wanted, boxes)
    name = f"{label}-{tokenize(source.name, job, working)}"
    block_edges, edges = _edges(source.chunks), _edges(working)
    meta = source._meta if hasattr(source._meta, "__cuda_array_interface__") else np.empty(0)
    gpu = None if isinstance(meta, np.ndarray) else meta.device.id
    layer = {}
    for index in np.ndindex(*map(len, working)):
        origin = tuple(own[i] for own, i in zip(edges, index, strict=True))
        shape = tuple(own[i] for own, i in zip(working, index, strict=True))
        spans = (all(shape) and boxes.read_by(origin, shape)) or [Span(0, 0)] * image.ndim
        starts, box = zip(*spans, strict=True)
        crossed = list(itertools.product(*map(_crossings, spans, block_edges)))
        keys = [(source.name, *(block for block, _ in own)) for own in crossed]
        pieces = [tuple(piece for _, piece in own) for own in crossed]
        own_job = job._replace(geometry=job.geometry._replace(shape=shape))
        chunk = Chunk(own_job, Part(image.shape, starts, origin), box, image.dtype, pieces)
        layer[name, *index] = partial(chunk.compute, gpu), keys
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[source])
    return da.Array(graph, name, working, job.dtype, meta).rechunk(wanted, method="tasks")


def _as_blocks(image: Array) -> da.Array:
    """A store is one block, which no task loads: each slices its own box from it."""
    if isinstance(image, da.Array):
        # So is one that Dask only wraps. Its chunks would stay in memory until their last reader.
        is_wrapped = image.name.startswith("from-zarr-")
        stored = image.dask.get(f"original-{image.name}") if is_wrapped else None
        if stored is None:
            return image
        image = stored
    name = f"store-{uuid4().hex}"
    meta = image[(slice(0),) * image.ndim] if hasattr(image, "__cuda_array_interface__") else None
    layer = {(name, *[0] * image.ndim): image}
    return da.Array(layer, name, tuple((n,) for n in image.shape), dtype=image.dtype, meta=meta)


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
