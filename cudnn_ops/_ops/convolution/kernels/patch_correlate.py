"""Plans the weights' gradient on tensor cores, for a layer whose kernel is its stride."""

import numpy as np

from ...._core.layout import Layout
from ...._core.program import Program
from ...._planning.channels import sum_channels
from ...._planning.launches import (
    MAX_THREADS,
    WARP,
    ceil_div,
    divisor,
    even_share,
    index_type,
    kernel,
    launch,
)
from .. import tasks
from ..problem import Convolution, Task
from .patches import GROUPS, MEMBERS, coarse_pixels, matrix_params, pack_of, pixel_params

WIDE, STEPS = 4, 2  # as in patch_correlate.cu
MAX_TALL = 8
WARPS = MAX_THREADS // WARP  # that a multiprocessor has registers for
MAX_PART_PIXELS = 2**14  # with more, a float32 sum starts to lose digits


def add_task(program: Program, problem: Convolution, task: Task) -> None:
    with (
        tasks.packed(program, task, {"coarse": None, "fine": None}, aligned=True) as task,
        tasks.packed(program, task, {"weight": None}) as task,
    ):
        _add_steps(program, problem, task)


def _add_steps(program: Program, problem: Convolution, task: Task) -> None:
    coarse, fine, weights = task.coarse.layout, task.fine.layout, task.weight.layout.size
    channels, pixels = coarse.shape[1], coarse_pixels(task)
    tall = MAX_TALL if channels > GROUPS * MAX_TALL // 2 else MAX_TALL // 2
    warps_down = ceil_div(channels, GROUPS * tall)
    warps_across = ceil_div(tasks.fine_columns(task) // 2, GROUPS * WIDE)
    block_width = even_share(warps_across, WARPS // 2)
    block_height = even_share(warps_down, WARPS // block_width)
    across, down = ceil_div(warps_across, block_width), ceil_div(warps_down, block_height)

    resident = program.device.multiprocessors * (WARPS // (block_width * block_height))
    parts = max(resident // (across * down), ceil_div(pixels, MAX_PART_PIXELS))
    round_pixels = STEPS * MEMBERS * pack_of(problem) // 2
    part_pixels = ceil_div(pixels, parts * round_pixels) * round_pixels
    parts = ceil_div(pixels, part_pixels)
    sums = program.allocate(Layout.dense((parts, weights), np.dtype(np.float32)))
    index = index_type([coarse, fine, sums.layout])
    step = launch(
        kernel("convolution/patch_correlate.cu", problem.dtype, index, tall),
        parts * across * down,
        (WARP, block_width, block_height),
        (task.coarse, task.fine, sums),
        pixel_params(problem, task),
        matrix_params(problem, coarse, is_fine=False, last=False),
        matrix_params(problem, fine, is_fine=True, last=False),
        (parts * across * down, part_pixels, divisor(across), divisor(down)),
    )
    program.steps.append(step)
    sum_channels(program, sums, task.weight)
