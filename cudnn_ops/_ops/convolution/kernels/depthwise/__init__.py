"""Plans depthwise convolutions and their gradients, on one of three families of kernels.

`strips` keeps a small kernel's weights in registers, and reads the images where they are. `tiled`
stages the images in shared memory, which costs more for each pixel and less for each product.
`direct` takes what neither can: a multiplier, or an axis with both a stride and a dilation.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple

from ....._core.device import Device
from ....._core.layout import Shape, channels_last_order
from ....._core.program import Buffer, Program
from ... import tasks
from ...problem import Convolution, Task
from . import direct, patches, strips, tiled, tiles
from .volume import Volume

MAX_DIRECT_MULTIPLIER = 4  # no row of the benchmark has a channel multiplier
MAX_TINY_VALUES, MAX_TINY_TAPS = 2**17, 16
MAX_INTERLEAVED_TAPS = 400  # for each fine pixel; beyond it, copies into planes cost little [k31]


class Route(NamedTuple):
    add: Callable[[Program, Volume], None]
    weight_order: Shape | None  # in which it needs the weight dense


def plan(problem: Convolution, device: Device) -> Program:
    return tasks.plan(problem, device, _add_task)


def is_preferred(problem: Convolution, device: Device) -> bool:
    """Whether to try it before cuDNN. Only the direct kernels can lose, as they do at stride 1."""
    for task in problem.tasks:
        multiplier = prod(task.weight.layout.shape[:2]) // problem.groups
        if task.is_empty or (problem.is_strided and multiplier <= MAX_DIRECT_MULTIPLIER):
            continue
        if not _may_be_tiled(_packed_volume(problem, task, False, device)):
            return False
    return True


def _add_task(program: Program, problem: Convolution, task: Task) -> None:
    device, aligned = program.device, problem.deterministic
    interleaved = tasks.is_channels_last(task) and not _gains_from_planes(problem, task, device)
    order = channels_last_order(task.fine.layout.ndim) if interleaved else None
    with tasks.packed(program, task, {"coarse": order, "fine": order}, aligned) as task:
        volume = Volume.of(problem, task, interleaved, device)
        route = _route(volume)
        orders = {"weight": route.weight_order}
        with tasks.packed(program, task, orders, aligned or interleaved) as task:
            if task != volume.task:
                volume = Volume.of(problem, task, interleaved, device)
            route.add(program, volume)


def _route(volume: Volume) -> Route:
    own, correlates = volume.task.weight.layout, volume.task.kind == "correlate"
    like_images = (*range(2, own.ndim), 0, 1) if volume.interleaved else None
    if _is_tiny(volume):  # it reads the weight where it is, which saves one of two launches
        return Route(direct.add, own.order)
    add_strips = strips.choose(volume)
    if not (add_strips and strips.is_faster(volume)):
        patch = patches.choose(volume)
        if patch and (tile := tiles.choose(patch, volume.device)):
            return Route(partial(tiled.add, patch, tile), own.order if correlates else like_images)
    return Route(add_strips or direct.add, like_images)


def _is_tiny(volume: Volume) -> bool:
    taps = prod(volume.weight.shape[1:])
    is_small = taps <= MAX_TINY_TAPS and volume.fine.size <= MAX_TINY_VALUES
    return is_small and volume.interleaved and volume.task.kind != "correlate"


def _gains_from_planes(problem: Convolution, task: Task, device: Device) -> bool:
    """Whether channels-last images are best copied to channels-first, and the result back."""
    volume = _packed_volume(problem, task, True, device)
    if _is_tiny(volume) or (strips.is_faster(volume) and strips.choose(volume)):
        return False
    fills_warps = volume.fine.shape[1] >= patches.MIN_INTERLEAVED_CHANNELS
    if fills_warps and volume.phase_taps <= MAX_INTERLEAVED_TAPS and _may_be_tiled(volume):
        return False
    return _may_be_tiled(_packed_volume(problem, task, False, device))


def _may_be_tiled(volume: Volume) -> bool:
    patch = patches.choose(volume)
    return bool(patch and tiles.fits(patch, volume.device))


def _packed_volume(problem: Convolution, task: Task, interleaved: bool, device: Device) -> Volume:
    """As it would be if both images were dense in that order."""
    order = channels_last_order(task.fine.layout.ndim) if interleaved else None
    coarse, fine = (Buffer(b.slot, b.layout.packed(order)) for b in (task.coarse, task.fine))
    return Volume.of(problem, task._replace(coarse=coarse, fine=fine), interleaved, device)
