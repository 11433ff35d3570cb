"""Finds the parts of the GPU stack, and says how to fix those that are missing or mismatched."""

import ctypes
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from packaging.version import Version

from .._core.device import Device
from ..errors import SetupError
from . import wheels

INSTALL_DRIVER = "install NVIDIA's driver (on Ubuntu: sudo ubuntu-drivers install)"
MIN_CAPABILITY = 75  # Turing, such as the T4
LAST_NVRTC_12 = "12.9"


def driver_version() -> int | None:
    """The newest CUDA that the driver runs, as 1000 * major + 10 * minor."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    return version.value if driver.cuDriverGetVersion(ctypes.byref(version)) == 0 else None


def dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"


def _cupy_major() -> int | None:
    """The CUDA release of the CuPy that has been imported, if one has."""
    try:
        return int(sys.modules["cupy"].cuda.runtime.runtimeGetVersion()) // 1000
    except (KeyError, AttributeError, RuntimeError):
        return None


def broken(part: str, problem: str) -> SetupError:
    """The error for a part that is absent, damaged or mismatched. It ends with the command."""
    version = driver_version()
    major = wheels.release_to_keep(version and version // 1000, _cupy_major())
    sentences = [problem]
    if part == "CuPy" and not wheels.cupy_builds():
        sentences.append(f"This package's extra 'cu{major}' is not installed")
    if all(map(wheels.installed, wheels.SETS)):
        sentences.append("Wheels for CUDA 12 and 13 are mixed")
    if (pin := wheels.pytorch_pin()) and pin[0] != major:
        sentences.append(f"PyTorch will need a build for CUDA {major} too")
    elif pin and major != _cupy_major():
        sentences.append(f"PyTorch needs CUDA {major}")
    return SetupError(". ".join(sentences), wheels.command(major, part))


def require_match(part: str, major: int, path: str) -> None:
    """Raises unless the part at `path` is for the same CUDA release as CuPy."""
    expected = cupy().cuda.runtime.runtimeGetVersion() // 1000
    if major != expected:
        raise broken(part, f"CuPy is for CUDA {expected}, but found {part} for {major} at {path}")


def driver_release() -> str:
    """The newest CUDA that the driver runs, if that is enough for CuPy."""
    version = driver_version()
    if version is None:
        raise SetupError(
            "No NVIDIA driver was found",
            f"{INSTALL_DRIVER}, or start the container with docker run --gpus all",
        )
    major, oldest = version // 1000, min(wheels.SETS)
    found = f"The driver runs CUDA up to {dotted(version)}"
    if major < oldest:
        raise SetupError(f"{found}, and {oldest} is needed", INSTALL_DRIVER)
    needed = _cupy_major() or min(wheels.cupy_builds(), default=oldest)
    if major < needed:
        raise broken("CuPy", f"{found}, but CuPy is for CUDA {needed}, which needs a newer driver")
    return dotted(version)


def kernel_cache() -> Path:
    """The folder where CuPy keeps compiled kernels."""
    return Path(os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache")))


def blame_kernel_cache(error: Exception) -> None:
    """Raises a SetupError if `error` came from making that folder, or from writing to it."""
    if isinstance(error, OSError) and error.filename:
        failed, cache = Path(error.filename).absolute(), kernel_cache().absolute()
        if failed.is_relative_to(cache) or cache.is_relative_to(failed):
            raise SetupError(
                f"CuPy cannot write its kernel cache in {cache} ({error.strerror})",
                "set CUPY_CACHE_DIR to a folder that you can write to",
            ) from error


@functools.cache
def cupy() -> Any:
    try:
        import cupy

        version = cupy.__version__  # a half-removed CuPy imports as an empty package
    except Exception as error:
        blame_kernel_cache(error)
        reason = " ".join(str(error.__cause__ or error).split())
        raise broken("CuPy", f"CuPy cannot be imported ({reason})") from error
    if Version(version).release < Version(wheels.MIN_CUPY).release:
        raise broken("CuPy", f"CuPy {version} is older than {wheels.MIN_CUPY}")
    return cupy


@functools.cache
def gpu_count() -> int:
    """How many GPUs CuPy can use. Where that is none, it raises with the cause."""
    try:
        runtime = cupy().cuda.runtime
    except SetupError as error:
        if driver_version() is None:  # said first, since CuPy alone would not help
            problem = f"No NVIDIA driver was found, and {error.problem}"
            raise SetupError(problem, error.remedy) from error
        raise
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        driver_release()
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


def blame_old_nvrtc(error: Exception) -> None:
    """Raises a SetupError if NVRTC does not know the current GPU, which would explain `error`."""
    capability = device(cupy().cuda.runtime.getDevice()).capability
    if capability in cupy().cuda.nvrtc.getSupportedArchs():
        return
    version, _ = nvrtc()
    if version == LAST_NVRTC_12:
        remedy = wheels.command(13, "CuPy")
    else:
        wheel = wheels.SETS[int(version.partition(".")[0])]["NVRTC"]
        remedy = wheels.pip([], ["--upgrade", wheel.requirement])
    raise SetupError(f"This GPU (sm_{capability}) is newer than NVRTC {version}", remedy) from error


def is_capturing() -> bool:
    """Whether CuPy's current stream is. The runner makes a capturing stream current."""
    stream = cupy().cuda.get_current_stream()
    return bool(stream.ptr and stream.is_capturing())


def load_library(name: str, part: str) -> tuple[ctypes.CDLL, str]:
    """An NVIDIA library and its path. A copy that the process has loaded already is reused."""
    cupy()  # brings cuda.pathfinder
    from cuda import pathfinder

    try:
        path = str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
        return ctypes.CDLL(path), path
    except (RuntimeError, OSError, LookupError, ValueError) as error:
        if not wheels.PATHFINDER.accepts(pathfinder.__version__):
            raise SetupError(
                f"cuda-pathfinder {pathfinder.__version__} cannot find {part}",
                wheels.pip([], [wheels.PATHFINDER.requirement]),
            ) from error
        reason = str(error).partition("\n")[0].partition(": No such file")[0]
        raise broken(part, f"{part} cannot be loaded ({reason})") from error


def library_version(get_property: Any) -> tuple[int, ...]:
    """Major, minor and patch, from a function such as cublasGetProperty."""
    numbers = [ctypes.c_int() for _ in range(3)]
    for kind, number in enumerate(numbers):
        get_property(kind, ctypes.byref(number))
    return tuple(number.value for number in numbers)


@functools.cache
def nvrtc() -> tuple[str, str]:
    """NVRTC's version and path."""
    library, path = load_library("nvrtc", "NVRTC")
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    require_match("NVRTC", major.value, path)
    return f"{major.value}.{minor.value}", path


def headers() -> str:
    """The folder of cuda_fp16.h. Our kernels include nothing, but CuPy looks for it to compile."""
    cupy()
    from cuda import pathfinder

    folder = pathfinder.find_nvidia_header_directory("cudart")
    if folder is None:
        raise broken("headers", "The CUDA headers were not found")
    return str(folder)


def headers_version(folder: str) -> int:
    """As 1000 * major + 10 * minor."""
    header = Path(folder, "cuda_runtime_api.h")
    text = header.read_text(errors="replace") if header.is_file() else ""
    if not (match := re.search(r"#define\s+CUDART_VERSION\s+(\d+)", text)):
        raise broken("headers", f"The CUDA headers in {folder} are incomplete")
    return int(match[1])
