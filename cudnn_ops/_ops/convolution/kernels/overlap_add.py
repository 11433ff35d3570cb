"""Plans a dense transposed convolution as a matrix product over all taps, then an overlap-add."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...._core.device import AMPERE, Device
from ...._core.layout import DType, Layout
from ...._core.program import TRANSPOSED, Buffer, Launch, MatrixProduct, Program, transposed
from ...._planning.copy import copy_box
from ...._planning.launches import (
    MAX_INT32_OFFSET,
    WARP,
    ceil_div,
    divisor,
    index_type,
    kernel,
    next_power_of_two,
    round_up,
    sum_type,
)
from ...._planning.products import product_steps
from ...._planning.tiling import tile
from ...._runtime import cublas
from .. import tasks
from ..geometry import Axis
from ..problem import Convolution, Task

MAX_TERMS = 64  # that meet at one fine pixel
MAX_PRODUCT_BYTES = 2**29  # a larger batch goes a few images at a time [to RGB]
MAX_IMAGES = 2**15  # at a time, well within cuBLAS's limit
WORKSPACE_BYTES = 4 * 2**20  # for cuBLAS
FEW_CHANNELS = 4  # [to RGB, channels-last]
MAX_CHANNELS = 8  # per thread [nnU-Net 4^3]
LOADS_IN_FLIGHT = 32  # [to RGB]
ALIGNED_PIXELS = 8  # in a 16-bit plane; with any other multiple, cuBLAS is up to 3 times slower


def objection(problem: Convolution, task: Task, device: Device) -> str | None:
    axes = problem.axes
    if task.kind != "expand":
        return "only the transposed direction has an overlap-add"
    if any(axis.dilation > 1 and axis.kernel > 1 for axis in axes):
        return "the overlap-add has no dilation"
    if prod(_terms(axes)) > MAX_TERMS:
        return f"more than {MAX_TERMS} taps would meet at a pixel"
    if max(task.weight.layout.size, prod(task.coarse.layout.shape[2:])) >= MAX_INT32_OFFSET:
        return "a matrix would have 2^31 rows or more"
    if problem.dtype.name == "bfloat16" and device.capability < AMPERE:
        return "this GPU has no bfloat16 matrix product"
    return None


def _terms(axes: Sequence[Axis]) -> list[int]:
    return [axis.phase_taps for axis in axes]


def _product_type(problem: Convolution, task: Task) -> DType:
    """Products that will be added to something keep their digits."""
    is_summed = prod(_terms(problem.axes)) > 1 or task.bias
    return sum_type(problem.dtype) if is_summed else problem.dtype


def images_that_fit(problem: Convolution, task: Task) -> int:
    products = prod(task.coarse.layout.shape[2:]) * tasks.fine_columns(task)
    return MAX_PRODUCT_BYTES // (products * _product_type(problem, task).itemsize)


def add_task(program: Program, problem: Convolution, task: Task) -> None:
    cublas.library()  # so that another backend gets its turn if it is missing
    order = tasks.order_of(task)
    # With many channels last, threads lie across them, so the products have them last too.
    across = order is not None and task.fine.layout.shape[1] > FEW_CHANNELS
    orders = {"coarse": order, "weight": order if across else None}
    with (
        tasks.packed(program, task, orders, aligned=True) as task,
        tasks.packed(program, task, {"fine": order}) as task,
    ):
        _add_steps(program, problem, task, order is not None, across)


def _add_steps(
    program: Program, problem: Convolution, task: Task, last: bool, across: bool
) -> None:
    coarse, dtype, kept = task.coarse.layout, problem.dtype, _product_type(problem, task)
    images, channels, pixels = coarse.shape[0], coarse.shape[1], prod(coarse.shape[2:])
    columns, source = tasks.fine_columns(task), task.coarse
    is_misaligned = not last and dtype.itemsize == 2 and pixels % ALIGNED_PIXELS
    if is_misaligned and columns >= channels:  # else the copy takes longer than it saves
        source = _padded_planes(program, source)
        pixels = source.layout.shape[2]
    at_once = max(min(images, images_that_fit(problem, task), MAX_IMAGES), 1)
    products = program.allocate(Layout.dense((at_once, pixels, columns), kept))
    workspace = program.allocate_bytes(WORKSPACE_BYTES)
    w = Buffer(task.weight.slot, Layout.dense((1, channels, columns), dtype))
    tf32 = problem.allow_tf32 and dtype == np.float32
    x_order, product_order = (None if by_rows else TRANSPOSED for by_rows in (last, across))
    for first in range(0, images, at_once):
        count, start = min(at_once, images - first), first * source.layout.strides[0]
        rows = (1, count * pixels) if across else (count, pixels)
        x = Buffer(source.slot, Layout.dense((*rows, channels), dtype, x_order))
        result = Buffer(products.slot, Layout.dense((*rows, columns), kept, product_order))
        if across:
            step = MatrixProduct(x, w, result, workspace, (start, 0, 0), tf32)
        else:
            left, right, product = map(transposed, (w, x, result))
            step = MatrixProduct(left, right, product, workspace, (0, start, 0), tf32)
        program.steps += [
            *product_steps(step),
            _launch(problem, task, result, first, count, across),
        ]


def _padded_planes(program: Program, image: Buffer) -> Buffer:
    """A copy as (N, C, pixels). The products of the padding go unread."""
    batch, channels, *size = image.layout.shape
    dense = Layout.dense((batch, channels, prod(size)), image.layout.dtype)
    shape = (batch, channels, round_up(prod(size), ALIGNED_PIXELS))
    padded = program.allocate(Layout.dense(shape, dense.dtype))
    program.zero([padded])
    copy_box(program, Buffer(image.slot, dense), padded, (0, 0, 0))
    return padded


def _launch(
    problem: Convolution, task: Task, products: Buffer, first: int, images: int, across: bool
) -> Launch:
    fine, missing = task.fine.layout, 3 - len(problem.axes)
    axes, channels = tasks.three_axes(problem), fine.shape[1]
    # The products as (image, channel, *taps, *pixels).
    shape = (images, channels, *(a.kernel for a in axes), *(a.coarse for a in axes))
    order = (0, 5, 6, 7, 2, 3, 4, 1) if across else None
    layout = Layout.dense(shape, products.layout.dtype, order)
    steps = layout.steps
    if not across:  # a plane of products may be padded
        plane, padded = prod(shape[5:]), products.layout.shape[1]
        steps = (*(step // plane * padded for step in steps[:5]), *steps[5:])

    terms = _terms(axes)
    lanes = min(next_power_of_two(ceil_div(channels, FEW_CHANNELS)), WARP // 2) if across else 1
    most = min(max(LOADS_IN_FLIGHT // prod(terms), 1), MAX_CHANNELS)
    own = min(ceil_div(channels, lanes), most)
    extent, chunks = tuple(axis.fine for axis in axes), ceil_div(channels, own * lanes)
    tiling = tile(images, extent, lanes=lanes, width=4 * WARP, chunks=chunks, may_be_flat=True)
    farthest = max(axis.fine + axis.low + axis.kernel + axis.stride for axis in axes)
    index = index_type([fine, products.layout], largest=farthest)
    chosen = kernel("convolution/overlap_add.cu", fine.dtype, layout.dtype, index, own, *terms)
    of_axes: list[Any] = [
        (divisor(axis.stride), axis.low, axis.coarse, axis.kernel, steps[5 + i], steps[2 + i])
        for i, axis in enumerate(axes)
    ]
    strides = (fine.steps[:2], [0] * missing, fine.steps[2:])
    buffers = (products, task.bias, task.fine)
    return tiling.launch(chosen, buffers, strides, of_axes, (first, channels, steps[:2]))
