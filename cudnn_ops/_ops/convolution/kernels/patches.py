"""What the planners for layers whose kernel is their stride share. The host side of patches.cuh."""

from math import prod
from typing import Any

import numpy as np

from ...._core.device import AMPERE, Device
from ...._core.layout import MAX_ALIGNMENT, Layout
from ...._planning.launches import divisor
from ..problem import Convolution, Task
from ..tasks import is_channels_last, three_axes

GROUPS, MEMBERS = 8, 4  # as in patches.cuh


def objection(problem: Convolution, task: Task, device: Device) -> str | None:
    axes, pack = problem.axes, pack_of(problem)
    if not all((a.kernel, a.span, a.low, a.high) == (a.stride, a.stride, 0, 0) for a in axes):
        return "the kernel is not the stride, or there is padding"
    if problem.dtype.itemsize > 2 and not (problem.allow_tf32 and problem.dtype == np.float32):
        return "tensor cores need a 16-bit type or TF32"
    if is_channels_last(task) and task.kind != "correlate":
        if any(image.layout.shape[1] % pack for image in (task.coarse, task.fine)):
            return f"channels that are last must be a multiple of {pack}"
    elif axes[-1].stride != 2 or axes[-1].coarse % (pack // 2):
        return f"planes need a last stride of 2, and a width that is a multiple of {pack // 2}"
    if device.capability < AMPERE:
        return "this GPU lacks the tensor core instructions"
    return None


def pack_of(problem: Convolution) -> int:
    """The columns that a thread takes at a time: PACK in patches.cuh, which is twice STRIP."""
    return MAX_ALIGNMENT // problem.dtype.itemsize


def coarse_pixels(task: Task) -> int:
    return task.coarse.layout.size // task.coarse.layout.shape[1]


def pixel_params(problem: Convolution, task: Task) -> tuple[Any, ...]:
    return (coarse_pixels(task), [divisor(axis.coarse) for axis in three_axes(problem)])


def matrix_params(
    problem: Convolution, image: Layout, is_fine: bool, last: bool
) -> tuple[Any, ...]:
    depth, height, width = patch = [axis.stride if is_fine else 1 for axis in three_axes(problem)]
    batch, plane, *steps = image.steps
    steps, channels = [0] * (3 - len(steps)) + steps, image.shape[1]
    return (
        channels * prod(patch),
        map(divisor, (width * channels if last else width, height, depth)),
        (steps[1], steps[0], 0 if last else plane),
        (batch, *(size * step for size, step in zip(patch, steps, strict=True))),
    )
