"""Plans the gradients of a depthwise layer with dx on this package's kernels and dw on cuDNN.

At stride 1 with channels last, cuDNN has a kernel for dw that is up to twice as fast as ours. Its
kernels for dx must be compiled for each shape.
"""

from ..._core.device import Device
from ..._core.program import Program
from . import cudnn, tasks
from .kernels import backend_order as order_of_others
from .kernels import depthwise
from .problem import Convolution, Task

NAME = "native and cudnn"
DEPTHWISE_ENGINE = 61  # where cuDNN does not offer it, its others are many times slower than ours
SQUARE_KERNELS = (3, 5)
CHANNEL_MULTIPLE = 8


def plan(problem: Convolution, device: Device) -> Program | str:
    return cudnn.plan(problem, device, _add_task)


def _add_task(program: Program, problem: Convolution, task: Task) -> None:
    if task.kind == "correlate":
        cudnn.add_task(program, problem, task, DEPTHWISE_ENGINE)
    else:
        depthwise.add_task(program, problem, task)


def backend_order(problem: Convolution, device: Device) -> tuple[str, ...]:
    others = order_of_others(problem, device)
    wins = any(task.kind == "correlate" and _suits_cudnn(problem, task) for task in problem.tasks)
    return (NAME, *others) if wins and others[0] == "native" else others


def _suits_cudnn(problem: Convolution, task: Task) -> bool:
    filters, multiplier, *kernel = task.weight.layout.shape
    return (
        (filters, multiplier) == (problem.groups, 1)
        and filters % CHANNEL_MULTIPLE == 0
        and any(kernel == [side, side] for side in SQUARE_KERNELS)
        and all(a.stride == a.dilation == 1 and a.low == a.high for a in problem.axes)
        and problem.dtype.itemsize <= 4
        and not problem.deterministic
        and tasks.is_channels_last(task)
    )
