"""Nearest resize and its gradient. Sums are float64."""

from math import prod

import numpy as np

from ..._core.layout import Array
from .problem import Resize

CHUNK_VALUES = 2**20  # of whole planes at a time, one at least


def compute(problem: Resize, source: Array, *others: Array) -> None:
    target = others[-1]
    if source.size == 0 or target.size == 0:
        target[...] = np.zeros((), target.dtype)
        return
    if problem.channels_last:
        source, target = np.moveaxis(source, -1, 1), np.moveaxis(target, -1, 1)
    rank = source.ndim - 2
    tables = list(map(problem.bounds if problem.backward else problem.sources, range(rank)))
    order = sorted(
        range(rank), key=lambda a: target.shape[2 + a] / source.shape[2 + a]
    )  # shrink first
    planes = max(1, CHUNK_VALUES // max(prod(source.shape[2:]), prod(target.shape[2:])))
    images = max(1, planes // source.shape[1])
    for n in range(0, len(source), images):
        for c in range(0, source.shape[1], planes):
            chunk = np.s_[n : n + images, c : c + planes]
            values = source[chunk].astype(np.float64) if problem.backward else source[chunk]
            for a in order:
                values = (_sum_ranges if problem.backward else np.take)(values, tables[a], 2 + a)
            target[chunk] = values


def _sum_ranges(values: Array, bounds: Array, axis: int) -> Array:
    read = np.flatnonzero(np.diff(bounds))
    sums = np.zeros((*values.shape[:axis], len(bounds) - 1, *values.shape[axis + 1 :]))
    sums.swapaxes(0, axis)[read] = np.add.reduceat(values, bounds[read], axis).swapaxes(0, axis)
    return sums
