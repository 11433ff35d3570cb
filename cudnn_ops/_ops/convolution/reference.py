"""The convolutions and their gradients: a float64 matrix product for each tap of the kernel."""

import itertools
from collections.abc import Iterator
from math import prod

import numpy as np

from ..._core.layout import Array
from ..._core.program import Buffer
from .geometry import Axis
from .problem import Convolution, Task

CHUNK_VALUES = 2**20  # of whole images at a time, one at least

Window = tuple[slice, ...]


def compute(problem: Convolution, *arrays: Array) -> None:
    def image(buffer: Buffer) -> Array:
        array = arrays[buffer.slot]
        return np.moveaxis(array, -1, 1) if problem.channels_last else array

    for task in problem.tasks:
        bias = task.bias and arrays[task.bias.slot].astype(np.float64)
        _run(problem, task, image(task.coarse), image(task.fine), arrays[task.weight.slot], bias)
    if problem.bias_gradient:
        dy, dbias = problem.bias_gradient
        others = (0, *range(2, dy.layout.ndim))
        arrays[dbias.slot][...] = image(dy).sum(axis=others, dtype=np.float64)


def _run(
    problem: Convolution, task: Task, coarse: Array, fine: Array, weight: Array, bias: Array
) -> None:
    grouped = (problem.groups, len(weight) // problem.groups, *weight.shape[1:])
    step = max(1, CHUNK_VALUES // max(prod(coarse.shape[1:]), prod(fine.shape[1:]), 1))
    chunks = [(coarse[i : i + step], fine[i : i + step]) for i in range(0, len(coarse), step)]
    taps = [] if task.is_empty else list(_taps(problem.axes))
    if task.kind == "correlate":
        sums = np.zeros(grouped)
        for (coarse, fine), (tap, at_coarse, at_fine) in itertools.product(chunks, taps):
            left, right = _matrices(problem, coarse[at_coarse]), _matrices(problem, fine[at_fine])
            sums[(..., *tap)] += np.einsum("ngap,ngbp->gab", left, right, optimize=True)
        weight[...] = sums.reshape(weight.shape)
        return

    weights, expands = weight.reshape(grouped).astype(np.float64), task.kind == "expand"
    for source, target in chunks if expands else [chunk[::-1] for chunk in chunks]:
        sums = np.zeros(target.shape)
        if bias is not None:
            np.moveaxis(sums, 1, -1)[...] = bias
        for tap, at_coarse, at_fine in taps:
            matrix = weights[(..., *tap)].swapaxes(1, 2) if expands else weights[(..., *tap)]
            values = _matrices(problem, source[at_coarse if expands else at_fine])
            is_scalar = matrix.shape[-1] == 1
            product = matrix * values if is_scalar else np.ascontiguousarray(matrix) @ values
            window = sums[at_fine if expands else at_coarse]
            window += product.reshape(window.shape)
        target[...] = sums


def _matrices(problem: Convolution, images: Array) -> Array:
    """(N, groups, channels per group, pixels)."""
    batch, channels = images.shape[:2]
    shape = (batch, problem.groups, channels // problem.groups, -1)
    return images.astype(np.float64, order="C").reshape(shape)


def _taps(axes: tuple[Axis, ...]) -> Iterator[tuple[tuple[int, ...], Window, Window]]:
    """Each tap that joins any pixels, with its coarse and its fine pixels."""
    whole = (slice(None),) * 2
    for choice in itertools.product(*map(_axis_taps, axes)):
        tap, coarse, fine = zip(*choice, strict=True)
        yield tap, whole + coarse, whole + fine


def _axis_taps(axis: Axis) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(axis.kernel):
        shift = tap * axis.dilation - axis.low
        first = max(0, -(shift // axis.stride))
        last = min(axis.coarse - 1, (axis.fine - 1 - shift) // axis.stride)
        if first <= last:
            start, end = first * axis.stride + shift, last * axis.stride + shift
            yield tap, slice(first, last + 1), slice(start, end + 1, axis.stride)
