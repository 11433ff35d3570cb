"""Plans the convolutions and their gradients on cuDNN's graph API."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from math import prod

from ..._core.device import AMPERE, Device
from ..._core.layout import Layout, Shape, channels_last_order
from ..._core.program import Buffer, Program
from ..._cudnn.engines import Execution, Refusals, Search
from ..._cudnn.handles import handle
from ..._cudnn.library import library
from ..._planning.channels import add_bias
from ..._planning.copy import copy_box
from ..._planning.products import terms_at_risk
from ...errors import CudnnError
from . import cudnn_graph, errata, tasks
from .geometry import UNIT_AXIS, Axis
from .problem import Convolution, Task

# Engines that round inputs or sums, or whose transforms lose digits and spread NaN over the image.
INEXACT = {"DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION"}
INEXACT |= {"FFT", "WINOGRAD_TILE_6x6", "WINOGRAD_TILE_13x13"}

# A layer that has shown this many sizes will show more, so its further ones are not timed.
TIMED_SIZES = 4
MAX_THIN_CHANNELS = 8
MAX_READY_TAPS = 32  # past which only a compiled engine is known to find dw on tensor cores
MAX_LAYERS = 4096
_timed_sizes: dict[Hashable, set[Hashable]] = {}  # by layer


class _NoEngine(Exception):
    pass


def plan(problem: Convolution, device: Device) -> Program | str:
    try:
        return tasks.plan(problem, device, _add_task)
    except _NoEngine as reason:
        return str(reason)


def evenly_padded(axis: Axis) -> Axis:
    """The axis as cuDNN runs it well, with `low` on both sides and a fine size to suit.

    cuDNN rejects a fine side that the taps miss by a stride or more, and can be many times slower
    with unequal padding.
    """
    if axis.high <= axis.low < axis.high + axis.stride and axis.low < axis.span:
        return axis
    padding = min(axis.low, max(axis.high, 0), axis.span - 1)
    return axis._replace(low=padding, fine=axis.fine + axis.low + axis.high - 2 * padding)


def _add_task(program: Program, problem: Convolution, task: Task) -> None:
    if problem.dtype.name == "bfloat16" and program.device.capability < AMPERE:
        raise _NoEngine("cuDNN has no bfloat16 convolution on GPUs before sm_80; use float16")
    refused = _refusals(problem, task, program.device)
    order = tasks.order_of(task)
    axes = tuple(map(evenly_padded, problem.axes))
    orders = {"coarse": order, "fine": order, "weight": order}
    with tasks.packed(program, task, orders, aligned=True) as task:
        with _on_canvas(program, problem, axes, task, order) as even:
            _add_execution(program, problem, axes, even, order, refused)
        if task.bias:
            add_bias(program, task.target, task.bias)


@contextmanager
def _on_canvas(
    program: Program, problem: Convolution, axes: Sequence[Axis], task: Task, order: Shape | None
) -> Iterator[Task]:
    """Gives the task on a fine image of the size that `axes` give, through a copy if need be."""
    if axes == problem.axes:
        yield task
        return
    fine = task.fine.layout
    shift = (0, 0, *(own.low - even.low for own, even in zip(problem.axes, axes, strict=True)))
    shape = (*fine.shape[:2], *(axis.fine for axis in axes))
    canvas = program.allocate(Layout.dense(shape, fine.dtype, order))
    if task.kind != "expand":
        _add_shifted_copy(program, task.fine, canvas, tuple(-s for s in shift))
    yield task._replace(fine=canvas)
    if task.kind == "expand":
        _add_shifted_copy(program, canvas, task.fine, shift)


def _add_shifted_copy(program: Program, source: Buffer, target: Buffer, shift: Shape) -> None:
    """target[i] = source[i + shift], or 0 where that does not exist."""
    sides = list(zip(source.layout.shape, target.layout.shape, shift, strict=True))
    if any(s < 0 or size + s > available for available, size, s in sides):
        program.zero([target])
    if all(-size < s < available for available, size, s in sides):
        copy_box(program, source, target, shift)


def _add_execution(
    program: Program,
    problem: Convolution,
    axes: Sequence[Axis],
    task: Task,
    order: Shape | None,
    refused: Refusals,
) -> None:
    buffers = (task.coarse, task.fine, task.weight)
    shapes = [buffer.layout.shape for buffer in buffers]
    if len(axes) == 1:  # cuDNN has no 1-D engines
        axes, shapes = (UNIT_AXIS, *axes), [(*shape[:2], 1, shape[2]) for shape in shapes]
    order = order and channels_last_order(len(axes) + 2)
    layouts = [Layout.dense(shape, problem.dtype, order) for shape in shapes]
    taps = [(axis.kernel, axis.stride, axis.dilation) for axis in axes]
    layer = (task.kind, layouts[-1], problem.groups, problem.allow_tf32, *taps)
    timed = not problem.deterministic and _is_among_first_sizes(layer, tuple(shapes))
    search = _search(problem, task) if timed else Search.NONE
    try:
        operation = cudnn_graph.convolution(task.kind, axes, layouts, handle())
        step = Execution(operation, refused, [buffer.slot for buffer in buffers], search)
    except CudnnError as error:
        if error.status // 1000 != 3:  # the "not supported" statuses
            raise
        raise _NoEngine(error) from error
    if not step.has_engine:
        raise _NoEngine(f"cuDNN has no engine for it without {', '.join(sorted(refused.notes))}")
    program.steps.append(step)


def _search(problem: Convolution, task: Task) -> Search:
    """cuDNN's suggestions are good for wide dense layers. For others, the best may come last."""
    has_many_taps = prod(task.weight.layout.shape[2:]) > MAX_READY_TAPS
    if problem.groups > 1 or (has_many_taps and task.kind == "correlate"):
        return Search.COMPILED_TOO
    is_thin = min(task.weight.layout.shape[:2]) <= MAX_THIN_CHANNELS
    return Search.EVERY_KIND if is_thin else Search.SUGGESTED


def _refusals(problem: Convolution, task: Task, device: Device) -> Refusals:
    notes = set(INEXACT)
    if problem.dtype.name == "float32" and not problem.allow_tf32:
        notes.add("TENSOR_CORE")
    if problem.deterministic:
        notes.add("NONDETERMINISTIC")
    stack = errata.Stack(library().version, library().cublas_version, device.capability)
    lengths = _sum_lengths(problem, task)
    at_risk = any(terms_at_risk(terms, problem.dtype, problem.allow_tf32) for terms in lengths)
    return Refusals(notes, errata.barred_engines(task.kind, stack, problem.deterministic, at_risk))


def _sum_lengths(problem: Convolution, task: Task) -> tuple[int, ...]:
    """Those that it may have as a matrix product. dw sums over one image, or over them all."""
    batch, channels, *size = task.coarse.layout.shape
    if task.kind == "correlate":
        return prod(size), batch * prod(size)
    return (channels // problem.groups if task.kind == "expand" else tasks.fine_columns(task),)


def _is_among_first_sizes(layer: Hashable, size: Hashable) -> bool:
    if len(_timed_sizes) >= MAX_LAYERS:
        _timed_sizes.clear()
    sizes = _timed_sizes.setdefault(layer, set())
    if len(sizes) < TIMED_SIZES:
        sizes.add(size)
    return size in sizes
