"""Plans the dense layers that the native kernels can run, and says where they beat cuDNN."""

import numpy as np

from ...._core.program import Program
from .. import tasks as convolution
from ..problem import Convolution, Task
from . import overlap_add, patch_correlate, patch_product, patches

MAX_FUSED_WEIGHTS = 2**16  # more leave the L1 cache, and make the layer's arithmetic its limit
MAX_THIN_CHANNELS = 8
MAX_THIN_COLUMNS = 128  # output channels times taps
MIN_THIN_PIXELS = 2**14
FEW_PIXELS = 2**11


def plan(problem: Convolution) -> Program | str:
    return _objection(problem) or convolution.plan(problem, _add_task)


def _objection(problem: Convolution) -> str | None:
    if problem.groups > 1:
        return f"it needs groups to be 1 or {problem.input_channels}, got {problem.groups}"
    for task in problem.tasks:
        reasons = [path.objection(problem, task) for path in (patches, overlap_add)]
        if not task.is_empty and all(reasons):
            return ", and ".join(map(str, reasons))
    return None


def _fuses(problem: Convolution, task: Task) -> bool:
    return task.weight.layout.size <= MAX_FUSED_WEIGHTS and not patches.objection(problem, task)


def _add_task(program: Program, problem: Convolution, task: Task) -> None:
    if not (_fuses(problem, task) or overlap_add.objection(problem, task)):
        overlap_add.add_task(program, problem, task)
    elif task.kind == "correlate":
        patch_correlate.add_task(program, problem, task)
    else:
        patch_product.add_task(program, problem, task)


def is_preferred(problem: Convolution) -> bool:
    """Whether to try it before cuDNN."""
    return problem.groups == 1 and all(t.is_empty or _wins(problem, t) for t in problem.tasks)


def _wins(problem: Convolution, task: Task) -> bool:
    """cuDNN is at its best with channels last. It transposes planes, there and back."""
    last = patches.is_channels_last(task)
    if _fuses(problem, task):
        return task.kind == "expand" or not last
    columns, pixels = convolution.fine_columns(task), patches.coarse_pixels(task)
    if (
        task.kind != "expand"
        or problem.dtype == np.float64
        or not overlap_add.images_that_fit(problem, task)
    ):
        return False
    is_strided = any(axis.stride > 1 for axis in problem.axes)
    is_thin = columns <= MAX_THIN_COLUMNS and task.fine.layout.shape[1] <= MAX_THIN_CHANNELS
    is_strict = problem.dtype == np.float32 and not problem.allow_tf32
    is_shuffle = all(axis.kernel == axis.stride for axis in problem.axes)
    suits_cudnn = last and pixels > FEW_PIXELS and not patches.objection(problem, task)
    return (is_thin and pixels >= MIN_THIN_PIXELS) or (
        is_strided and (is_strict or (is_shuffle and not suits_cudnn))
    )
