"""A depthwise task in the form that its kernels take."""

from math import gcd, prod
from typing import Any, NamedTuple

from ....._core.device import Device
from ....._core.layout import Layout, channels_last_order
from ....._core.program import Buffer, Kernel, Program
from ....._planning.copy import copied
from ....._planning.launches import ceil_div, divisor, index_type, launch, sum_type, widest_pack
from ...geometry import UNIT_AXIS, Axis
from ...problem import Convolution, Task

THREADS = 128
ROW_OVERHANG = 16  # coarse rows past the end whose offsets a thread may compute, though never use
MAX_FOLDED_PACK = 4  # [k16, channels-last]
# A repeated coarse image is at most one in this many of the fine one. [k16, channels-last]
MAX_COPIED_SHARE = 8


class Volume(NamedTuple):
    """A task with three spatial axes."""

    task: Task
    axes: tuple[Axis, ...]
    coarse: Layout
    fine: Layout
    weight: Layout
    interleaved: bool
    device: Device

    @property
    def index_name(self) -> str:
        axes = [axis for axis in self.axes if axis != UNIT_AXIS]
        reach = prod(a.fine + a.low + a.span + (a.coarse + ROW_OVERHANG) * a.stride for a in axes)
        image = max(self.coarse.shape[1], self.fine.shape[1]) * reach
        # A sweep has threads for every phase, even past the end of an axis shorter than its stride.
        threads = prod(self.fine.shape[:2]) * prod(a.fine + a.stride - 1 for a in self.axes)
        largest = image + max(self.coarse.size, self.fine.size, threads)
        return index_type([self.weight], largest=largest)

    @property
    def phase_taps(self) -> int:
        """The most that meet one fine pixel, where no axis has both a stride and a dilation."""
        return prod([axis.phase_taps for axis in self.axes])

    @property
    def aligned_width(self) -> int:
        """What divides both the length of a fine row and the part of it that is used."""
        return gcd(self.fine.shape[-1], self.axes[-1].fine)

    @property
    def has_odd_rows(self) -> bool:
        """Whether the planes of either image must be accessed one element at a time."""
        packs = (
            widest_pack(self.coarse, self.axes[-1].coarse),
            widest_pack(self.fine, self.aligned_width),
        )
        return not self.interleaved and min(packs) == 1

    @property
    def first_weight(self) -> int:
        """The offset of the first tap. It is 0 unless the taps are reversed."""
        return -self.weight.bounds[0] // self.weight.dtype.itemsize

    def partial_sums(self, program: Program, parts: int) -> Buffer:
        """As an image whose channels are the weight's elements, in the order of their memory."""
        dtype, order = sum_type(self.weight.dtype), (0, 2, 1) if self.interleaved else None
        return program.allocate(Layout.dense((1, self.weight.size, parts), dtype, order))

    def with_taps_reversed(self) -> "Volume":
        strides = self.weight.strides
        backwards = (*strides[:2], *[-stride for stride in strides[2:]])
        return self._replace(weight=self.weight._replace(strides=backwards))

    def launch(
        self, program: Program, kernel: Kernel, threads: int, sums: Buffer | None, *params: Any
    ) -> None:
        task = self.task
        axes = [
            (a.coarse, a.fine, a.kernel, a.dilation, a.low, divisor(a.stride)) for a in self.axes
        ]
        buffers = (task.coarse, task.fine, task.weight, task.bias, sums)
        common = (axes, self.coarse.steps, self.fine.steps, self.weight.steps, threads)
        blocks = ceil_div(threads, THREADS)
        program.steps.append(launch(kernel, blocks, (THREADS, 1, 1), buffers, common, params))

    @classmethod
    def of(cls, problem: Convolution, task: Task, interleaved: bool, device: Device) -> "Volume":
        """Both images must be dense."""
        axes = problem.axes
        coarse, fine, weight = (b.layout for b in (task.coarse, task.fine, task.weight))
        for a in reversed(range(len(axes) - 1)):
            if axis := _merged(*axes[a : a + 2]):
                axes = (*axes[:a], axis, *axes[a + 2 :])
                coarse, fine, weight = (_joined(own, 2 + a) for own in (coarse, fine, weight))
        if len(axes) == 1:  # the batch serves as the height, so that a thread has rows to sweep
            batch = coarse.shape[0]
            axes = (Axis(batch, batch, 1), *axes)
            coarse, fine = (own.insert_axis(0).transpose((0, 2, 1, 3)) for own in (coarse, fine))
            weight = weight.insert_axis(2)
        if len(axes) == 2:
            axes = (UNIT_AXIS, *axes)
            coarse, fine, weight = (layout.insert_axis(2) for layout in (coarse, fine, weight))
        if task.kind == "correlate":
            axes = tuple(map(_reached, axes))
        return cls(task, axes, coarse, fine, weight, interleaved, device)


def _reached(axis: Axis) -> Axis:
    """Without the fine pixels past the last tap, where a NaN would meet the coarse side's zeros."""
    return axis._replace(fine=max(axis.fine + axis.high, 1)) if axis.high < 0 else axis


def _merged(outer: Axis, inner: Axis) -> Axis | None:
    """Two neighbouring axes of dense images as one, if the kernel leaves both alone or one is 1."""
    if _is_untouched(outer) and _is_untouched(inner):
        return Axis(outer.fine * inner.fine, outer.fine * inner.fine, 1)
    for own, other in ((outer, inner), (inner, outer)):
        if _is_untouched(other) and other.fine == 1:
            return own
    return None


def _is_untouched(axis: Axis) -> bool:
    is_unstrided = axis.stride == 1 or axis.fine == 1
    return (axis.kernel, axis.low, axis.coarse) == (1, 0, axis.fine) and is_unstrided


def _joined(layout: Layout, axis: int) -> Layout:
    joined = layout.merge(axis, axis + 2)
    assert joined
    return joined


def flipped(volume: Volume) -> Volume | None:
    """An expansion without strides is a contraction by the flipped weights."""
    if any(axis.stride > 1 or axis.low >= axis.span for axis in volume.axes):
        return None
    axes = [a._replace(coarse=a.fine, fine=a.coarse, low=a.span - 1 - a.low) for a in volume.axes]
    task = volume.task._replace(kind="contract", coarse=volume.task.fine, fine=volume.task.coarse)
    mirror = volume.with_taps_reversed()
    return mirror._replace(task=task, axes=tuple(axes), coarse=volume.fine, fine=volume.coarse)


def fold_of(volume: Volume) -> int:
    """How many channels-last pixels to treat as one, so that an odd channel count makes packs."""
    width, channels = volume.axes[-1], volume.coarse.shape[1]
    pack = min(widest_pack(volume.fine, 0), MAX_FOLDED_PACK)
    fold = gcd(
        pack // gcd(pack, channels), width.stride, width.kernel, width.low, volume.aligned_width
    )
    pays = fold * MAX_COPIED_SHARE <= prod(axis.stride for axis in volume.axes)
    applies = volume.interleaved and width.dilation == 1 and channels == volume.fine.shape[1]
    return fold if pays and applies else 1


def folded(program: Program, volume: Volume, fold: int) -> Volume:
    """The fine image and the weight keep their memory. The coarse image and the bias are repeated.

    A contraction then gives `fold` partial sums for each coarse value, and takes no bias.
    """
    task, (*others, width), (batch, channels, *size) = volume.task, volume.axes, volume.coarse.shape
    order = channels_last_order(volume.coarse.ndim)
    if task.kind == "contract":
        task = task._replace(bias=None)
    else:
        coarse = _repeated(program, Buffer(task.coarse.slot, volume.coarse.transpose(order)), fold)
        task = task._replace(coarse=coarse, bias=task.bias and _repeated(program, task.bias, fold))
    sizes = (width.fine, width.kernel, width.stride, width.low)
    fine, kernel, stride, low = (size // fold for size in sizes)
    return Volume(
        task,
        (*others, Axis(width.coarse, fine, kernel, stride, 1, low)),
        Layout.dense((batch, fold * channels, *size), volume.coarse.dtype, order),
        _folded(volume.fine, 1, fold),
        _folded(volume.weight, 0, fold),
        interleaved=True,
        device=volume.device,
    )


def _repeated(program: Program, buffer: Buffer, times: int) -> Buffer:
    """A copy in which each run of the last axis comes several times."""
    shape = (*buffer.layout.shape[:-1], times, buffer.layout.shape[-1])
    view = buffer.layout.insert_axis(len(shape) - 2)._replace(shape=shape)
    return copied(program, Buffer(buffer.slot, view), Layout.dense(shape, view.dtype))


def _folded(layout: Layout, channel_axis: int, fold: int) -> Layout:
    shape, strides = list(layout.shape), list(layout.strides)
    shape[channel_axis] *= fold
    shape[-1] //= fold
    strides[channel_axis] = layout.dtype.itemsize
    strides[-1] = shape[channel_axis] * layout.dtype.itemsize
    return layout._replace(shape=tuple(shape), strides=tuple(strides))
