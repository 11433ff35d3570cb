"""Plans the dense layers that the native kernels can run, and says where they beat cuDNN."""

import numpy as np

from ...._core.device import Device
from ...._core.program import Program
from .. import tasks
from ..problem import Convolution, Task
from . import overlap_add, patch_correlate, patch_product, patches

# More weights overflow the L1 cache, and arithmetic is then the limit.
# [nnU-Net 32^3 below; 16^3 above]
MAX_FUSED_WEIGHTS = 2**16
MAX_THIN_CHANNELS = 8  # [to RGB]
MAX_THIN_COLUMNS = 128  # output channels times taps [to RGB]
MIN_THIN_PIXELS = 2**14  # [to RGB]
MAX_PRODUCTS_PER_INPUT = 4  # at stride 1, from where storing them costs more than cuDNN wastes
MIN_FLOAT64_INPUTS = 32  # channels at stride 1, from where the products repay their storing
FEW_PIXELS = 2**11  # [nnU-Net 8^3 below; 16^3 above, both channels-last]


def plan(problem: Convolution, device: Device) -> Program | str:
    return _objection(problem, device) or tasks.plan(problem, device, _add_task)


def _objection(problem: Convolution, device: Device) -> str | None:
    if problem.groups > 1:
        return f"it needs groups to be 1 or {problem.input_channels}, got {problem.groups}"
    for task in problem.tasks:
        reasons = [path.objection(problem, task, device) for path in (patches, overlap_add)]
        if not task.is_empty and all(reasons):
            return ", and ".join(map(str, reasons))
    return None


def _fuses(problem: Convolution, task: Task, device: Device) -> bool:
    is_small = task.weight.layout.size <= MAX_FUSED_WEIGHTS
    return is_small and not patches.objection(problem, task, device)


def _add_task(program: Program, problem: Convolution, task: Task) -> None:
    device = program.device
    if not (_fuses(problem, task, device) or overlap_add.objection(problem, task, device)):
        overlap_add.add_task(program, problem, task)
    elif task.kind == "correlate":
        patch_correlate.add_task(program, problem, task)
    else:
        patch_product.add_task(program, problem, task)


def is_preferred(problem: Convolution, device: Device) -> bool:
    """Whether to try it before cuDNN."""
    wins = (task.is_empty or _wins(problem, task, device) for task in problem.tasks)
    return problem.groups == 1 and all(wins)


def _wins(problem: Convolution, task: Task, device: Device) -> bool:
    """cuDNN is at its best with channels last. It transposes planes, there and back."""
    last = tasks.is_channels_last(task)
    if _fuses(problem, task, device):
        return task.kind == "expand" or not last
    columns, pixels = tasks.fine_columns(task), patches.coarse_pixels(task)
    if not (task.kind == "expand" and overlap_add.images_that_fit(problem, task)):
        return False
    inputs, outputs = task.weight.layout.shape[:2]
    if problem.dtype == np.float64:  # for which cuDNN has only its oldest kernels
        return problem.is_strided or inputs >= max(MIN_FLOAT64_INPUTS, columns // outputs)
    is_thin = columns <= MAX_THIN_COLUMNS and outputs <= MAX_THIN_CHANNELS
    if not problem.is_strided and outputs > 1:
        is_thin = is_thin and columns <= MAX_PRODUCTS_PER_INPUT * inputs
    is_strict = problem.dtype == np.float32 and not problem.allow_tf32
    is_shuffle = all(axis.kernel == axis.stride for axis in problem.axes)
    suits_cudnn = last and pixels > FEW_PIXELS and not patches.objection(problem, task, device)
    is_slow_on_cudnn = problem.is_strided and (is_strict or (is_shuffle and not suits_cudnn))
    return is_slow_on_cudnn or (is_thin and pixels >= MIN_THIN_PIXELS)
