"""Plans depthwise convolutions and their gradients."""

from math import prod

from ...._core.device import Device
from ...._core.layout import Layout, Shape
from ...._core.program import Buffer, Program
from ...._planning.channels import MAX_TERMS, MIN_TERMS, sum_channels, sum_folds
from ...._planning.launches import MAX_INT32_OFFSET, ceil_div, divisor, kernel, sum_type, template
from .. import tasks
from ..geometry import Axis
from ..problem import Convolution, Task
from . import depthwise_schedule
from .depthwise_schedule import Schedule
from .depthwise_volume import Volume, fold_of, folded

DIRECT = "convolution/depthwise_direct.cu"
MAX_DIRECT_MULTIPLIER = 4  # no row of the benchmark has a channel multiplier
MAX_TINY_VALUES, MAX_TINY_TAPS = 2**17, 16
MAX_PARTIAL_SUMS = 2**24  # unless the fine image has four times as many values


def plan(problem: Convolution, device: Device) -> Program:
    return tasks.plan(problem, device, add_task)


def is_preferred(problem: Convolution, device: Device) -> bool:
    """Whether to try it before cuDNN. Only the direct kernels can lose, as they do at stride 1."""
    for task in problem.tasks:
        interleaved = tasks.is_channels_last(task)
        multiplier = prod(task.weight.layout.shape[:2]) // problem.groups
        direct_wins = problem.is_strided and multiplier <= MAX_DIRECT_MULTIPLIER
        volume = Volume.of(problem, task, interleaved, device)
        if not (task.is_empty or direct_wins or depthwise_schedule.choose(volume)):
            return False
    return True


def add_task(program: Program, problem: Convolution, task: Task) -> None:
    order = tasks.order_of(task)
    ndim, interleaved = task.weight.layout.ndim, order is not None
    # The direct kernel reads the weight where it is, which saves a tiny call one of two launches.
    is_tiny = interleaved and task.kind != "correlate" and _is_tiny(task)
    weight_order = (*range(2, ndim), 0, 1) if interleaved else None
    if is_tiny:
        weight_order = task.weight.layout.order
    with (
        tasks.packed(
            program, task, {"coarse": order, "fine": order}, aligned=problem.deterministic
        ) as task,
        tasks.packed(
            program, task, {"weight": weight_order}, aligned=interleaved or problem.deterministic
        ) as task,
    ):
        volume = Volume.of(problem, task, interleaved, program.device)
        if is_tiny:
            _add_direct(program, volume)
            return
        fold = fold_of(volume)
        if task.kind == "contract":
            _add_contraction(program, volume, fold)
            return
        volume = folded(program, volume, fold) if fold > 1 else volume
        schedule = depthwise_schedule.choose(volume)
        if schedule and task.kind == "expand":
            _add_sweep(program, volume, schedule, _jobs(volume, schedule), None)
        elif not (schedule and _add_swept_correlation(program, volume, schedule)):
            _add_direct(program, volume)


def _is_tiny(task: Task) -> bool:
    taps = prod(task.weight.layout.shape[1:])
    return taps <= MAX_TINY_TAPS and task.fine.layout.size <= MAX_TINY_VALUES


def _partial_sums(program: Program, volume: Volume, parts: int) -> Buffer:
    """As an image whose channels are the weight's elements, in the order of their memory."""
    dtype = sum_type(volume.weight.dtype)
    order = (0, 2, 1) if volume.interleaved else None
    return program.allocate(Layout.dense((1, volume.weight.size, parts), dtype, order))


def _add_direct(program: Program, volume: Volume) -> None:
    task, weight = volume.task, volume.weight
    channel_pairs = prod(weight.shape[:2])
    pixels, parts, sums = volume.coarse.size // volume.coarse.shape[1], 1, None
    if task.kind == "correlate":
        to_fill_the_gpu = ceil_div(2 * volume.device.busy_threads, weight.size)
        to_keep_digits = min(ceil_div(pixels, MAX_TERMS), MAX_PARTIAL_SUMS // weight.size)
        parts = max(min(to_fill_the_gpu, pixels // MIN_TERMS), to_keep_digits, 1)
        sums = _partial_sums(program, volume, parts)
        channels, extent, threads = channel_pairs, weight.shape[2:], sums.layout.size
        index = "int64" if threads >= MAX_INT32_OFFSET else volume.index_name
        own = kernel(DIRECT, weight.dtype, index, name="correlate_direct")
    else:
        target = volume.fine if task.kind == "expand" else volume.coarse
        channels, extent, threads = target.shape[1], target.shape[2:], target.size
        expands = task.kind == "expand"
        own = kernel(DIRECT, weight.dtype, volume.index_name, expands, name="convolve_direct")
    fastest = 1 if volume.interleaved else -1
    counts = (
        *(channel_pairs // volume.fine.shape[1], weight.shape[1]),
        *(channels, 1)[::fastest],
        *extent,
        *volume.coarse.shape[2:],
        *(1, parts)[::fastest],
    )
    volume.launch(program, own, threads, sums, map(divisor, counts), pixels)
    if sums:
        sum_channels(program, sums, task.weight)


def _taps_type(axis: Axis) -> str:
    return template("Taps", axis.phase_taps, axis.kernel % axis.stride != 0)


def _channel_split(volume: Volume) -> tuple[int, int]:
    """The channels in a row, and the planes."""
    channels = volume.fine.shape[1]
    return (channels, 1) if volume.interleaved else (1, channels)


def _job_counts(volume: Volume, schedule: Schedule) -> Shape:
    """Runs of rows, depths and images."""
    depth, height, _ = volume.axes
    runs = ceil_div(ceil_div(height.fine, height.stride), schedule.rows)
    return runs, ceil_div(depth.fine, depth.stride), volume.fine.shape[0]


def _jobs(volume: Volume, schedule: Schedule) -> int:
    return prod(_job_counts(volume, schedule))


def _owners(volume: Volume, schedule: Schedule) -> tuple[int, int]:
    """The strips in a fine row, and the threads that one job takes."""
    (depth, height, width), (row_channels, planes) = volume.axes, _channel_split(volume)
    strips = ceil_div(width.fine * row_channels, schedule.size)
    return strips, strips * height.stride * depth.stride * planes


def _columns(volume: Volume, schedule: Schedule) -> int:
    width = volume.axes[-1]
    return ceil_div(width.fine, width.stride if volume.interleaved else schedule.size)


def _add_swept_correlation(program: Program, volume: Volume, schedule: Schedule) -> bool:
    """Declines where threads would have so few rows that their sums outweigh the image."""
    jobs, (_, owners) = _jobs(volume, schedule), _owners(volume, schedule)
    spare_jobs = max(jobs * owners // volume.device.busy_threads, 1)
    jobs_per_thread = min(spare_jobs, ceil_div(4 * MAX_TERMS, schedule.rows))
    splits = ceil_div(jobs, jobs_per_thread)
    parts = splits * _columns(volume, schedule)
    most_sums = min(max(MAX_PARTIAL_SUMS, volume.fine.size // 4), MAX_INT32_OFFSET // 4)
    if parts * volume.weight.size > most_sums:
        return False
    sums, width = _partial_sums(program, volume, parts), volume.axes[-1]
    if volume.interleaved and width.fine % width.stride:
        program.zero([sums])  # the last column lacks some phases
    _add_sweep(program, volume, schedule, splits, sums)
    sum_channels(program, sums, volume.task.weight)
    return True


def _add_sweep(
    program: Program, volume: Volume, schedule: Schedule, splits: int, sums: Buffer | None
) -> None:
    depth, height, width = volume.axes
    types = (volume.fine.dtype, volume.index_name, schedule.size, schedule.pack)
    if volume.interleaved:
        strip = template("InterleavedStrip", *types, width.phase_taps)
    else:
        phase = width.low % min(width.stride, schedule.size)
        strip = template("PlanarStrip", *types, width.kernel, width.stride, phase)
    taps, work = map(_taps_type, (depth, height)), (schedule.unroll, schedule.blocks)
    own = kernel("convolution/depthwise_sweep.cu", strip, *taps, *work, name=volume.task.kind)

    _, element, part = sums.layout.steps if sums else (0, 0, 0)
    channel, _, *tap_steps = (step * element for step in volume.weight.steps)
    (strips, owners), (runs, depths, _) = _owners(volume, schedule), _job_counts(volume, schedule)
    divisors = map(divisor, (strips, splits, runs, depths, _channel_split(volume)[0]))
    counts = (schedule.rows, _jobs(volume, schedule), _columns(volume, schedule))
    volume.launch(program, own, owners * splits, sums, divisors, counts, (part, channel, tap_steps))


def _add_contraction(program: Program, volume: Volume, fold: int) -> None:
    """A bias rules out folding, since it would have to be added after the rounding."""
    wider = folded(program, volume, fold) if fold > 1 and not volume.task.bias else None
    if wider and (schedule := depthwise_schedule.choose(wider)):
        channels, dtype = volume.coarse.shape[1], sum_type(volume.coarse.dtype)
        sums = program.allocate(Layout.dense((wider.coarse.size // channels, channels), dtype))
        _add_tiled_contraction(program, wider, schedule, sums)
        sum_folds(program, sums, volume.task.coarse, fold)
    elif schedule := depthwise_schedule.choose(volume):
        _add_tiled_contraction(program, volume, schedule, None)
    else:
        _add_direct(program, volume)


def _add_tiled_contraction(
    program: Program, volume: Volume, schedule: Schedule, sums: Buffer | None
) -> None:
    (depth, height, width), (row_channels, planes) = volume.axes, _channel_split(volume)
    types = (volume.fine.dtype, volume.index_name, schedule.size)
    if volume.interleaved:
        strip = template("InterleavedOutputs", *types)
    else:
        packs = (schedule.coarse_pack, schedule.pack)
        strip = template("PlanarOutputs", *types, *packs, width.kernel, width.stride, width.low)
    work = (_taps_type(height), schedule.rows, schedule.unroll, schedule.blocks)
    own = kernel("convolution/depthwise_contract.cu", strip, *work, bool(sums), name="contract")
    strips = ceil_div(width.coarse * row_channels, schedule.size)
    runs = ceil_div(height.coarse, schedule.rows)
    counts = (strips, runs, depth.coarse, planes)
    threads = prod(counts) * volume.coarse.shape[0]
    volume.launch(program, own, threads, sums, map(divisor, (*counts, row_channels)))
