"""Plans the dense layers that the native kernels can run, and says where they beat cuDNN."""

from .._problems.convolution import Convolution, Task
from .._program import Program
from . import convolution, overlap_add, patches


def plan(problem: Convolution) -> Program | str:
    return _objection(problem) or convolution.plan(problem, _add_task)


def _objection(problem: Convolution) -> str | None:
    if problem.groups > 1:
        return (
            f"it runs dense and depthwise layers only: groups is not 1 or {problem.input_channels}"
        )
    for task in problem.tasks:
        reasons = [path.objection(problem, task) for path in (patches, overlap_add)]
        if not task.is_empty and all(reasons):
            return ", and ".join(map(str, reasons))
    return None


def _add_task(program: Program, problem: Convolution, task: Task) -> None:
    is_fused = not patches.objection(problem, task)
    (patches if is_fused else overlap_add).add_task(program, problem, task)


def is_preferred(problem: Convolution) -> bool:
    return False
