"""What a worker does for one chunk of the result."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._core.layout import Array, DType, Shape
from .._core.operator import log
from .._ops.spline.boundaries import Mode
from .._ops.spline.prefilter import headroom
from .._ops.spline.problem import Region
from .._ops.spline.results import sum_type
from .._runtime import copies, guest, stack
from ..errors import SetupError
from ..ndimage._calls import Interpolation, Prefilter
from ..ndimage._filtering import Filtering
from ._boxes import Job
from ._sources import read_into


class Piece(NamedTuple):
    """Along one axis, what a block gives to a box."""

    in_block: int
    in_box: int
    length: int


class Chunk(NamedTuple):
    job: Job  # with this chunk's shape
    region: Region
    box: Shape
    dtype: DType  # the input's
    pieces: list[tuple[Piece, ...]]  # of each block

    def compute(self, gpu: int | None, blocks: list[Array]) -> Array:
        """`gpu` is that of the input's chunks, or None for NumPy's."""
        if gpu is not None:
            with stack.on_device(blocks[0].device.id if blocks else gpu):
                # The chunks may have been written on any stream, of any thread.
                stack.cupy().cuda.runtime.deviceSynchronize()
                return finished(self._resampled(self._gathered(stack.cupy().empty, blocks)))
        if not blocks or not _has_gpu():
            return self._resampled(self._gathered(np.empty, blocks))
        return self._through_gpu(self._gathered(copies.pinned, blocks))

    def _gathered(self, empty: Any, blocks: list[Array]) -> Array:
        box = empty(self.box, self.dtype.newbyteorder("="))
        for block, pieces in zip(blocks, self.pieces, strict=True):
            source = tuple(slice(own.in_block, own.in_block + own.length) for own in pieces)
            held = box[*(slice(own.in_box, own.in_box + own.length) for own in pieces), ...]
            read_into(held, block, source)
        return box

    def _through_gpu(self, box: Array) -> Array:
        result = np.empty(self.job.shape, self.job.dtype)
        native = self._replace(job=self.job._replace(dtype=result.dtype.newbyteorder("=")))
        with guest.borrowed_stream():
            copies.download(native._resampled(copies.upload_pinned(box)), result)
        return result

    def _resampled(self, box: Array) -> Array:
        if isinstance(self.job, Filtering):
            return self._filtered(self.job, box)
        return self._interpolated(self.job, box)

    def _filtered(self, job: Filtering, box: Array) -> Array:
        """The halo is filtered too, and then cut off."""
        if not box.size:
            return box.astype(job.dtype).reshape(job.shape)
        axes = zip(self.region.origin, self.region.start, self.region.whole, strict=True)
        firsts = [(origin - start) % max(size, 1) for origin, start, size in axes]
        own = tuple(slice(first, first + n) for first, n in zip(firsts, job.shape, strict=True))
        return job.run(box)[(*own, ...)].copy()

    def _interpolated(self, job: Interpolation, box: Array) -> Array:
        settings = job.settings
        if settings.mode is Mode.WRAP and settings.prefilters and box.size:
            room = headroom(settings.order, tuple(self.region.whole[a] for a in job.axes))
            box = self._coefficients(job, box, room)
            job = job._replace(settings=settings._replace(prefilter=False), headroom=room)
        return job.run(box, region=self.region)

    def _coefficients(self, job: Interpolation, box: Array, room: int) -> Array:
        """Divided by `room`. Under "wrap", the prefilter stops at an axis's end."""
        sums = sum_type(box.dtype, job.dtype)
        box = box.astype(np.result_type(sums, np.complex64) if box.dtype.kind == "c" else sums)
        box.view(sums)[...] /= room
        for axis in job.axes:
            end = self.region.whole[axis] - self.region.start[axis]
            for side in (slice(end), slice(end, None)):
                lines = box[(slice(None),) * axis + (side,)]
                Prefilter.of(lines, lines, (axis,), job.settings.order, "wrap").run(lines, lines)
        return box


def finished(chunk: Array) -> Array:
    """Waits for a CuPy chunk, so that whoever gets it may read it on any stream."""
    with chunk.device:
        stack.cupy().cuda.get_current_stream().synchronize()
    return chunk


@functools.cache
def _has_gpu() -> bool:
    try:
        stack.working_cupy()
    except SetupError as error:
        log.warning("cudnn_ops.dask computes on the CPU, which is slow: %s", error)
        return False
    return True
