"""What both GPU backends do around a convolution's tasks: layouts, empty arrays and the bias."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ..._core.device import Device
from ..._core.layout import (
    MAX_ALIGNMENT,
    Layout,
    Shape,
    channels_last_order,
    has_channels_innermost,
)
from ..._core.program import Buffer, Program
from ..._planning.channels import add_bias, sum_channels
from ..._planning.copy import read_as, written_as
from .geometry import UNIT_AXIS, Axis
from .problem import Convolution, Task

AddTask = Callable[[Program, Convolution, Task], None]


def plan(problem: Convolution, device: Device, add_task: AddTask) -> Program:
    """`add_task` gets the tasks that have a product to compute, with a dense bias."""
    program = Program(device)
    for task in problem.tasks:
        if task.target.layout.size == 0:
            continue
        if task.bias:
            task = task._replace(bias=read_as(program, task.bias, _dense(task.bias, None)))
        if not task.is_empty:
            add_task(program, problem, task)
            continue
        layout = _dense(task.target, _common_order(task.target))
        with written_as(program, task.target, layout) as target:
            program.zero([target])
            if task.bias:
                add_bias(program, target, task.bias)
    if problem.bias_gradient:
        dy, dbias = problem.bias_gradient
        if dy.layout.size:
            layout = _dense(dy, _common_order(dy), aligned=problem.deterministic)
            sum_channels(program, read_as(program, dy, layout), dbias)
        else:
            program.zero([dbias])
    return program


def three_axes(problem: Convolution) -> list[Axis]:
    return [UNIT_AXIS] * (3 - len(problem.axes)) + list(problem.axes)


def fine_columns(task: Task) -> int:
    """The fine values that one coarse pixel meets in a dense layer: channels times taps."""
    return task.weight.layout.size // task.coarse.layout.shape[1]


def order_of(task: Task) -> Shape | None:
    """The order in which to hold both of its images: channels-last, or None for channels-first."""
    return _common_order(task.coarse, task.fine)


def is_channels_last(task: Task) -> bool:
    return order_of(task) is not None


def _common_order(*images: Buffer) -> Shape | None:
    """Channels-last if the largest image that has an order is; None for channels-first."""
    ordered = [image.layout for image in images if not _has_both_orders(image.layout)]
    if ordered and has_channels_innermost(largest := max(ordered, key=lambda layout: layout.size)):
        return channels_last_order(largest.ndim)
    return None


def _has_both_orders(image: Layout) -> bool:
    return image.shape[1] == 1 or all(size == 1 for size in image.shape[2:])


def _dense(buffer: Buffer, order: Shape | None, aligned: bool = False) -> Layout:
    """Alignment sets the width of a pack, and with it the order of a sum."""
    alignment = MAX_ALIGNMENT if aligned else 1
    return buffer.layout.packed(order)._replace(alignment=alignment)


@contextmanager
def packed(
    program: Program, task: Task, orders: Mapping[str, Shape | None], aligned: bool = False
) -> Iterator[Task]:
    """Gives the task with the named arrays dense in those orders, through copies if need be."""
    with ExitStack() as finish:
        buffers = {}
        for name, order in orders.items():
            buffer = getattr(task, name)
            layout = _dense(buffer, order, aligned)
            if name == task.target_name:
                buffers[name] = finish.enter_context(written_as(program, buffer, layout))
            else:
                buffers[name] = read_as(program, buffer, layout)
        yield task._replace(**buffers)  # type: ignore[arg-type]
