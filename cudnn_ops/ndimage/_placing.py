"""Decides where a call on NumPy arrays runs, and takes it to a GPU and back."""

import math
import traceback
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, Protocol, Self

import numpy as np

from .._core.layout import Array, DType, Shape
from .._core.operator import log
from .._runtime import copies, guest, stack
from . import _results

MIN_LARGE_SIZE = 2**18  # elements of the image or the result


class Place(Enum):
    BY_SIZE = auto()  # and on the reference if no GPU can be used
    GPU = auto()
    REFERENCE = auto()


place = ContextVar("place", default=Place.BY_SIZE)  # the switch makes its own choice
_has_warned = False


class Job(Protocol):
    """A call without its image."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def uploaded(self) -> Self:
        """For the copy of a NumPy image: with float64 sums, and a result in native byte order."""

    def run(self, image: Array, output: Any = None) -> Array: ...


class OutputSpoiled(Exception):
    """The GPU failed while the result was being written, so nothing else can make the call."""


def run(job: Job, image: Array, output: Any) -> Array:
    global _has_warned
    chosen = place.get() if isinstance(image, np.ndarray) else None
    if chosen is Place.GPU:
        return _through_gpu(job, image, output)
    if chosen is Place.BY_SIZE and max(image.size, math.prod(job.shape)) >= MIN_LARGE_SIZE:
        try:
            guest.start()
            return _through_gpu(job, image, output)
        except (RuntimeError, MemoryError) as error:
            if not _has_warned:
                _has_warned = True
                log.warning("cudnn_ops.ndimage computes on the CPU, which is slow: %s", error)
    return job.run(image, output)


def _through_gpu(job: Job, image: Array, output: Any) -> Array:
    result = _results.given(output, job.shape, job.dtype, image)
    with guest.borrowed_stream(), guest.borrowed_memory():
        try:
            _compute(job, image, result, result is output)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # which hold the GPU's arrays
            raise
    return result


def _compute(job: Job, image: Array, result: Array, is_callers: bool) -> None:
    room = copies.room_for(result)
    job.uploaded().run(copies.upload(image), room)
    stack.cupy().cuda.get_current_stream().synchronize()
    try:
        copies.download(room, result)
    except Exception as error:
        if is_callers:
            raise OutputSpoiled(f"output has been written only in part: {error}") from error
        raise
