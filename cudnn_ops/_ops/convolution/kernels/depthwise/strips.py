"""Launches the depthwise kernels whose threads keep a strip and its weights in registers."""

from collections.abc import Callable
from functools import partial
from math import prod

from ....._core.layout import Layout, Shape
from ....._core.program import Buffer, Program
from ....._planning.channels import MAX_TERMS, sum_channels, sum_folds
from ....._planning.launches import MAX_INT32_OFFSET, ceil_div, divisor, kernel, sum_type, template
from ...geometry import Axis
from . import schedule as schedules
from .direct import MAX_PARTIAL_SUMS
from .patches import MIN_INTERLEAVED_CHANNELS
from .schedule import Schedule
from .volume import Volume, flipped, fold_of, folded

# The most taps for a fine pixel at which these kernels beat the tiled ones.
MAX_TAPS = 25  # [k7; 3-D k3]
MAX_STRIDED_TAPS = 9  # [k7, stride 2]
MAX_INTERLEAVED_TAPS = 4  # of an expansion with many channels [k3, stride 2, channels-last]
MAX_SCALAR_RUN = 7  # accesses by a thread in one row of a plane whose width is odd [1-D k12]


def choose(volume: Volume) -> Callable[[Program, Volume], None] | None:
    """What adds the task, if these kernels can do it."""
    schedule = schedules.choose(volume)
    if schedule is None:
        return None
    if volume.task.kind == "contract":
        return partial(_add_contraction, schedule)
    if volume.task.kind == "correlate":
        return partial(_add_correlation, schedule) if _splits(volume, schedule) else None
    mirror = flipped(volume)
    if mirror and not volume.has_odd_rows and (mirrored := schedules.choose(mirror)):
        return partial(_add_flipped, mirrored)
    return partial(_add_expansion, schedule)


def is_faster(volume: Volume) -> bool:
    """Whether these kernels beat the tiled ones, if both apply."""
    kind, taps, width = volume.task.kind, volume.phase_taps, volume.axes[-1]
    is_strided = any(axis.stride > 1 for axis in volume.axes)
    if width.stride > 2:
        return True
    if volume.interleaved and volume.fine.shape[1] >= MIN_INTERLEAVED_CHANNELS:
        return is_strided and kind == "expand" and taps <= MAX_INTERLEAVED_TAPS
    if taps > (MAX_STRIDED_TAPS if is_strided else MAX_TAPS):
        return False
    if kind == "contract" and volume.has_odd_rows and (schedule := schedules.choose(volume)):
        reads = width.kernel if schedule.pack == 1 else 0
        return max(reads, schedule.size // schedule.coarse_pack) <= MAX_SCALAR_RUN
    return kind != "correlate" or is_strided or volume.interleaved or volume.has_odd_rows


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


def _fold_sweep(program: Program, volume: Volume, schedule: Schedule) -> tuple[Volume, Schedule]:
    """Gives back its arguments where the sweep cannot be folded."""
    if (fold := fold_of(volume)) > 1:
        wider = folded(program, volume, fold)
        wider_schedule = schedules.choose(wider)
        if wider_schedule and (volume.task.kind == "expand" or _splits(wider, wider_schedule)):
            return wider, wider_schedule
    return volume, schedule


def _add_expansion(schedule: Schedule, program: Program, volume: Volume) -> None:
    volume, schedule = _fold_sweep(program, volume, schedule)
    _add_sweep(program, volume, schedule, _jobs(volume, schedule), None)


def _splits(volume: Volume, schedule: Schedule) -> int | None:
    """Of a correlation's jobs. None where threads have so few rows that sums outweigh the image."""
    jobs, (_, owners) = _jobs(volume, schedule), _owners(volume, schedule)
    spare_jobs = max(jobs * owners // volume.device.busy_threads, 1)
    splits = ceil_div(jobs, min(spare_jobs, ceil_div(4 * MAX_TERMS, schedule.rows)))
    most_sums = min(max(MAX_PARTIAL_SUMS, volume.fine.size // 4), MAX_INT32_OFFSET // 4)
    return splits if splits * _columns(volume, schedule) * volume.weight.size <= most_sums else None


def _add_correlation(schedule: Schedule, program: Program, volume: Volume) -> None:
    volume, schedule = _fold_sweep(program, volume, schedule)
    splits, width = _splits(volume, schedule), volume.axes[-1]
    assert splits
    sums = volume.partial_sums(program, splits * _columns(volume, schedule))
    if volume.interleaved and width.fine % width.stride:
        program.zero([sums])  # the last column lacks some phases
    _add_sweep(program, volume, schedule, splits, sums)
    sum_channels(program, sums, volume.task.weight)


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


def _add_flipped(schedule: Schedule, program: Program, volume: Volume) -> None:
    mirror = flipped(volume)  # anew, since the weight may have been copied after `choose`
    assert mirror
    _launch_contraction(program, mirror, schedule, None)


def _add_contraction(schedule: Schedule, program: Program, volume: Volume) -> None:
    """A bias rules out folding, since it would have to be added after the rounding."""
    fold = 1 if volume.task.bias else fold_of(volume)
    wider = folded(program, volume, fold) if fold > 1 else None
    if wider and (wider_schedule := schedules.choose(wider)):
        channels, dtype = volume.coarse.shape[1], sum_type(volume.coarse.dtype)
        sums = program.allocate(Layout.dense((wider.coarse.size // channels, channels), dtype))
        _launch_contraction(program, wider, wider_schedule, sums)
        sum_folds(program, sums, volume.task.coarse, fold)
    else:
        _launch_contraction(program, volume, schedule, None)


def _launch_contraction(
    program: Program, volume: Volume, schedule: Schedule, sums: Buffer | None
) -> None:
    (depth, height, width), (row_channels, planes) = volume.axes, _channel_split(volume)
    types = (volume.fine.dtype, volume.index_name, schedule.size)
    if volume.interleaved:
        strip = template("InterleavedOutputs", *types)
    else:
        packs = (schedule.coarse_pack, schedule.pack)
        geometry = width.kernel, width.stride, width.low, volume.weight.steps[-1] < 0
        strip = template("PlanarOutputs", *types, *packs, *geometry)
    work = (_taps_type(height), schedule.rows, schedule.unroll, schedule.blocks)
    own = kernel("convolution/depthwise_contract.cu", strip, *work, bool(sums), name="contract")
    strips = ceil_div(width.coarse * row_channels, schedule.size)
    runs = ceil_div(height.coarse, schedule.rows)
    counts = (strips, runs, depth.coarse, planes)
    threads = prod(counts) * volume.coarse.shape[0]
    volume.launch(
        program, own, threads, sums, map(divisor, (*counts, row_channels)), volume.first_weight
    )
