"""Plans expanding and contracting on tensor cores, for a layer whose kernel is its stride."""

from math import prod
from typing import NamedTuple

import numpy as np

from ...._core.device import Device
from ...._core.layout import Layout
from ...._core.program import Buffer, Launch, Program
from ...._planning.launches import (
    MAX_THREADS,
    ROW_BLOCK,
    WARP,
    ceil_div,
    divisor,
    even_share,
    index_type,
    kernel,
    launch,
    round_up,
)
from .. import tasks
from ..problem import Convolution, Task
from .patches import GROUPS, MEMBERS, coarse_pixels, matrix_params, pack_of, pixel_params

SOURCE = "convolution/patch_product.cu"
WARPS = 4  # per block


class Schedule(NamedTuple):
    """For patch_product.cu."""

    strips: int  # of pixels per thread
    depth: int  # blocks of input columns in registers
    width: int  # blocks of output columns in registers
    blocks: int  # that must fit a multiprocessor


def choose(is_half: bool, inputs: int, outputs: int) -> Schedule:
    """For that many blocks of columns. A thread has registers for about 128 words or sums."""
    strips = 1 if is_half else 2  # 32 pixels a warp, or reading the weights takes too long
    if inputs <= 4:
        return Schedule(strips, depth=inputs, width=1, blocks=3)
    if inputs <= 8 and not is_half:
        return Schedule(strips, depth=inputs, width=2, blocks=2)
    width = even_share(outputs, 4 if is_half else 8)
    depth = even_share(inputs, 4 if width <= 6 else 2)
    return Schedule(strips, depth=depth, width=width, blocks=3 if is_half and width <= 2 else 2)


class _Product:
    """Counts of columns are the input's and then the output's."""

    def __init__(self, problem: Convolution, task: Task, last: bool) -> None:
        self.problem, self.task, self.last = problem, task, last
        self.expands, self.block = task.kind == "expand", MEMBERS * pack_of(problem)
        self.source = task.coarse if self.expands else task.fine
        channels, columns = task.coarse.layout.shape[1], tasks.fine_columns(task)
        order = 1 if self.expands else -1
        self.columns = (channels, columns)[::order]
        self.weight_steps = (columns, 1)[::order]
        self.forms = ["channels_last"] * 2 if last else ["coarse_planes", "fine_planes"][::order]
        self.inputs, outputs = (ceil_div(count, self.block) for count in self.columns)
        self.schedule = choose(problem.dtype.itemsize == 2, self.inputs, outputs)
        self.outputs = round_up(outputs, self.schedule.width)
        self.weights = Layout.dense((self.outputs, self.inputs, self.block**2), problem.dtype)
        # The offsets of columns past the end are computed, though never used.
        reach = (
            self.source.layout.size
            * ceil_div((self.inputs + self.schedule.depth) * self.block, self.columns[0]),
            task.target.layout.size * ceil_div(self.outputs * self.block, self.columns[1]),
        )
        self.types = (problem.dtype.name, index_type([self.weights], largest=max(reach)))

    def pack(self, weights: Buffer, biases: Buffer) -> Launch:
        task, packs = self.task, self.weights.size // pack_of(self.problem)
        taps = prod(axis.stride for axis in self.problem.axes)
        per_bias = taps if self.expands and not self.last else 1
        return launch(
            kernel(SOURCE, *self.types, name="pack_weights"),
            ceil_div(packs, MAX_THREADS),
            ROW_BLOCK,
            (task.weight, task.bias, weights, biases),
            (self.columns, self.weight_steps, packs),
            map(divisor, (self.inputs, per_bias, task.target.layout.shape[1])),
        )

    def multiply(self, weights: Buffer, biases: Buffer, device: Device) -> Launch:
        problem, task, (strips, depth, width, resident) = self.problem, self.task, self.schedule
        tiles = ceil_div(coarse_pixels(task), WARPS * strips * GROUPS * pack_of(problem) // 2)
        rounds, held = self.outputs // width, self.inputs == depth
        busy_warps = device.busy_threads // WARP // 2  # half, as each has so many registers
        span = ceil_div(rounds, ceil_div(busy_warps, tiles * WARPS)) if held else 1
        spans = ceil_div(rounds, span)
        forms = (f"Form::{form}" for form in self.forms)
        return launch(
            kernel(SOURCE, *self.types, *forms, strips, depth, width, held, resident),
            tiles * spans,
            (WARP, WARPS, 1),
            (self.source, weights, biases, task.target),
            pixel_params(problem, task),
            matrix_params(problem, self.source.layout, not self.expands, self.last),
            matrix_params(problem, task.target.layout, self.expands, self.last),
            (tiles * spans, self.inputs, self.outputs, span * width, divisor(spans)),
        )


def add_task(program: Program, problem: Convolution, task: Task) -> None:
    order = tasks.order_of(task)
    with (
        tasks.packed(program, task, {"coarse": order, "fine": order}, aligned=True) as task,
        tasks.packed(program, task, {"weight": order}) as task,
    ):
        product = _Product(problem, task, last=order is not None)
        weights = program.allocate(product.weights)
        biases = program.allocate(Layout.dense((product.outputs, product.block), np.dtype("f4")))
        program.steps.append(product.pack(weights, biases))
        program.steps.append(product.multiply(weights, biases, program.device))
