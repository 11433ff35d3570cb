"""Plans dense convolutions whose kernel is their stride. The host side of patches.cuh."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import _stack
from .._layout import MAX_ALIGNMENT, Layout
from .._problems.conv_geometry import Axis
from .._problems.convolution import Convolution, Task
from .._program import Buffer, Kernel, Program
from . import convolution
from .channels import sum_channels
from .launches import MAX_THREADS, WARP, ceil_div, divisor, index_type, launch, template

GROUPS, MEMBERS = 8, 4  # as in patches.cuh
PRODUCT_WARPS = 4
BUSY_WARPS = 2048
MAX_PART_PIXELS = 2**14  # with more, a float32 sum starts to lose digits


class Product(NamedTuple):
    """patch_product's STRIPS, DEPTH, WIDTH and BLOCKS."""

    strips: int
    depth: int
    width: int
    blocks: int
    warps: int = PRODUCT_WARPS
    busy: int = BUSY_WARPS


class Correlation(NamedTuple):
    """patch_correlate's TALL, WIDE, STEPS and BLOCKS, and how many blocks fill the GPU."""

    tall: int
    wide: int
    steps: int
    blocks: int
    busy: int


def objection(problem: Convolution, task: Task) -> str | None:
    axes, pack = problem.axes, _pack(problem)
    if not all((a.kernel, a.span, a.low, a.high) == (a.stride, a.stride, 0, 0) for a in axes):
        return "the kernel is not the stride, or there is padding"
    if problem.dtype.itemsize > 2 and not (problem.allow_tf32 and problem.dtype == np.float32):
        return "tensor cores need a 16-bit type or TF32"
    if is_channels_last(task) and task.kind != "correlate":
        if any(image.layout.shape[1] % pack for image in (task.coarse, task.fine)):
            return f"channels that are last must be a multiple of {pack}"
    elif axes[-1].stride != 2 or axes[-1].coarse % (pack // 2):
        return f"planes need a last stride of 2, and a width that is a multiple of {pack // 2}"
    return None if _stack.capability() >= 80 else "this GPU lacks the tensor core instructions"


def is_channels_last(task: Task) -> bool:
    return convolution.image_order(task.coarse, task.fine) is not None


def _pack(problem: Convolution) -> int:
    return MAX_ALIGNMENT // problem.dtype.itemsize


def add_task(program: Program, problem: Convolution, task: Task) -> None:
    correlates = task.kind == "correlate"
    order = None if correlates else convolution.image_order(task.coarse, task.fine)
    with (
        convolution.packed(program, task, {"coarse": order, "fine": order}, aligned=True) as task,
        convolution.packed(program, task, {"weight": order}) as task,
    ):
        if correlates:
            _add_correlation(program, problem, task)
        else:
            _add_product(program, problem, task, last=order is not None)


def _axes(problem: Convolution) -> list[Axis]:
    return [Axis(1, 1, 1)] * (3 - len(problem.axes)) + list(problem.axes)


def _pixel_words(problem: Convolution, task: Task) -> tuple[Any, ...]:
    coarse = task.coarse.layout
    return (coarse.size // coarse.shape[1], [divisor(axis.coarse) for axis in _axes(problem)])


def _matrix_words(
    problem: Convolution, image: Layout, is_fine: bool, last: bool
) -> tuple[Any, ...]:
    depth, height, width = patch = [axis.stride if is_fine else 1 for axis in _axes(problem)]
    batch, plane, *steps = image.steps
    steps, channels = [0] * (3 - len(steps)) + steps, image.shape[1]
    return (
        channels * prod(patch),
        map(divisor, (width * channels if last else width, height, depth)),
        (steps[1], steps[0], 0 if last else plane),
        (batch, *(size * step for size, step in zip(patch, steps, strict=True))),
    )


def _even_share(count: int, most: int) -> int:
    return ceil_div(count, ceil_div(count, most))


def product_schedule(is_half: bool, inputs: int, outputs: int) -> Product:
    """For that many blocks of columns. A thread has registers for about 128 words and sums."""
    strips = 1 if is_half else 2  # 32 pixels a warp, or reading the weights takes too long
    if inputs <= (4 if is_half else 8):
        return Product(strips, inputs, 1 if inputs <= 4 else 2, 3 if inputs <= 4 else 2)
    width = _even_share(outputs, 4 if is_half else 8)
    depth = _even_share(inputs, 4 if width <= 6 else 2)
    return Product(strips, depth, width, 3 if is_half and width <= 2 else 2)


def _add_product(program: Program, problem: Convolution, task: Task, last: bool) -> None:
    expands, pack, dtype = task.kind == "expand", _pack(problem), problem.dtype
    source = task.coarse if expands else task.fine
    channels, taps = task.coarse.layout.shape[1], prod(axis.stride for axis in problem.axes)
    columns = task.weight.layout.size // channels
    sizes, steps = (
        ((channels, columns), (columns, 1)) if expands else ((columns, channels), (1, columns))
    )
    inputs, outputs = (ceil_div(size, MEMBERS * pack) for size in sizes)
    schedule = product_schedule(dtype.itemsize == 2, inputs, outputs)
    outputs = ceil_div(outputs, schedule.width) * schedule.width
    weights = program.allocate(Layout.dense((outputs, inputs, (MEMBERS * pack) ** 2), dtype))
    biases = program.allocate(Layout.dense((outputs, MEMBERS * pack), np.dtype(np.float32)))
    # The offsets of columns past the end are computed, though never used.
    padded = (inputs + schedule.depth, outputs)
    reach = max(
        image.layout.size * ceil_div(blocks * MEMBERS * pack, size)
        for image, size, blocks in zip((source, task.target), sizes, padded, strict=True)
    )
    index = index_type([weights.layout], largest=reach)

    packs = weights.layout.size // pack
    per_bias = taps if expands and not last else 1
    program.steps.append(
        launch(
            Kernel("patch_product.cu", template("pack_weights", dtype.name, index)),
            ceil_div(packs, MAX_THREADS),
            (MAX_THREADS, 1, 1),
            (task.weight, task.bias, weights, biases),
            (sizes, steps, packs),
            map(divisor, (inputs, per_bias, task.target.layout.shape[1])),
        )
    )

    pixels = _pixel_words(problem, task)
    tiles = ceil_div(pixels[0], schedule.warps * schedule.strips * GROUPS * pack // 2)
    rounds = outputs // schedule.width
    held = inputs == schedule.depth
    span = ceil_div(rounds, ceil_div(schedule.busy, tiles * schedule.warps)) if held else 1
    spans = ceil_div(rounds, span)
    forms = (
        ["channels_last"] * 2 if last else ["coarse_planes", "fine_planes"][:: 1 if expands else -1]
    )
    counts = (
        schedule.strips,
        schedule.depth,
        schedule.width,
        held,
        schedule.blocks,
    )
    name = template("patch_product", dtype.name, index, *(f"Form::{f}" for f in forms), *counts)
    program.steps.append(
        launch(
            Kernel("patch_product.cu", name),
            tiles * spans,
            (WARP, schedule.warps, 1),
            (source, weights, biases, task.target),
            pixels,
            _matrix_words(problem, source.layout, not expands, last),
            _matrix_words(problem, task.target.layout, expands, last),
            (tiles * spans, inputs, outputs, span * schedule.width, divisor(spans)),
        )
    )


def correlation_schedule(channels: int, rows: int) -> Correlation:
    return Correlation(8 if channels > 32 else 4, 4, 2, 1, 132)


def _add_correlation(program: Program, problem: Convolution, task: Task) -> None:
    coarse, fine, channels = task.coarse.layout, task.fine.layout, task.coarse.layout.shape[1]
    rows = task.weight.layout.size // channels // 2
    schedule = correlation_schedule(channels, rows)
    tall, wide = (
        ceil_div(channels, GROUPS * schedule.tall),
        ceil_div(rows, GROUPS * schedule.wide),
    )
    warps_across = _even_share(wide, 4)
    warps_down = _even_share(tall, MAX_THREADS // WARP // warps_across)
    across, down = ceil_div(wide, warps_across), ceil_div(tall, warps_down)

    pixels, round_pixels = (
        _pixel_words(problem, task),
        schedule.steps * MEMBERS * _pack(problem) // 2,
    )
    resident = schedule.busy * (MAX_THREADS // WARP // (warps_across * warps_down))
    parts = max(resident // (across * down), ceil_div(pixels[0], MAX_PART_PIXELS))
    part_pixels = ceil_div(pixels[0], parts * round_pixels) * round_pixels
    parts = ceil_div(pixels[0], part_pixels)
    sums = program.allocate(Layout.dense((parts, task.weight.layout.size), np.dtype(np.float32)))
    index = index_type([coarse, fine, sums.layout])
    program.steps.append(
        launch(
            Kernel(
                "patch_correlate.cu",
                template("patch_correlate", problem.dtype.name, index, *schedule[:4]),
            ),
            parts * across * down,
            (WARP, warps_across, warps_down),
            (task.coarse, task.fine, sums),
            pixels,
            _matrix_words(problem, coarse, is_fine=False, last=False),
            _matrix_words(problem, fine, is_fine=True, last=False),
            (parts * across * down, part_pixels, divisor(across), divisor(down)),
        )
    )
    sum_channels(program, sums, Buffer(task.weight.slot, task.weight.layout))
