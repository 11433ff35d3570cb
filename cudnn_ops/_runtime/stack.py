"""Reaches the GPUs, through CuPy."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from packaging.version import Version

from .._core.device import Device
from ..errors import SetupError
from . import driver, wheels
from .diagnosis import blame_kernel_cache, broken, driver_release

MIN_CAPABILITY = 75  # Turing, such as the T4


@functools.cache
def cupy() -> Any:
    try:
        import cupy

        version = cupy.__version__  # a half-removed CuPy imports as an empty package
    except Exception as error:
        blame_kernel_cache(error)
        reason = " ".join(str(error.__cause__ or error).split())
        raise broken(f"CuPy cannot be imported ({reason})") from error
    if Version(version).release < Version(wheels.MIN_CUPY).release:
        raise broken(f"CuPy {version} is older than {wheels.MIN_CUPY}")
    return cupy


@functools.cache
def gpu_count() -> int:
    """How many GPUs CuPy can use. Where that is none, it raises with the cause."""
    try:
        runtime = cupy().cuda.runtime
    except SetupError as error:
        if driver.version() is None:  # said first, since CuPy alone would not help
            problem = f"No NVIDIA driver was found, and {error.problem}"
            raise SetupError(problem, error.remedy) from error
        raise
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        driver_release()  # raises if the driver is the cause
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            raise SetupError(
                f"No usable GPU ({error}), with CUDA_VISIBLE_DEVICES={visible!r}",
                "unset CUDA_VISIBLE_DEVICES",
            ) from error
        raise SetupError(
            f"No usable GPU ({error})",
            "see that nvidia-smi lists one. After a driver upgrade, reboot",
        ) from error


def working_cupy() -> Any:
    gpu_count()  # names the cause, where CuPy would only give CUDA's status
    return cupy()


def on_device(
    index: int, select: Callable[[int], Any] | None = None
) -> AbstractContextManager[Any]:
    """`select` is an array library's own context manager for that. The default is CuPy's."""
    cuda = working_cupy().cuda
    is_current = cuda.runtime.getDevice() == index and cuda.driver.ctxGetCurrent()
    return nullcontext() if is_current else _made_current(index, select or cuda.Device)


@contextmanager
def _made_current(index: int, select: Callable[[int], Any]) -> Iterator[None]:
    with select(index):
        cupy().cuda.runtime.setDevice(index)  # a new thread, such as autograd's, has no context
        yield


@functools.cache
def device(index: int) -> Device:
    """Raises if that GPU is too old."""
    found = cupy().cuda.runtime.getDeviceProperties(index)
    capability = 10 * found["major"] + found["minor"]
    if capability < MIN_CAPABILITY:
        raise SetupError(
            f"This GPU (sm_{capability}) is too old: the oldest supported is sm_{MIN_CAPABILITY}, "
            "such as a T4",
            "use a newer GPU, or pass NumPy arrays to run on the CPU",
        )
    return Device(
        capability=capability,
        multiprocessors=found["multiProcessorCount"],
        threads_per_multiprocessor=found["maxThreadsPerMultiProcessor"],
        shared_per_multiprocessor=found["sharedMemPerMultiprocessor"],
        shared_per_block=found["sharedMemPerBlockOptin"],
        l2_cache=found["l2CacheSize"],
    )


def is_capturing() -> bool:
    """Whether CuPy's current stream is. The runner makes a capturing stream current."""
    stream = cupy().cuda.get_current_stream()
    return bool(stream.ptr and stream.is_capturing())
