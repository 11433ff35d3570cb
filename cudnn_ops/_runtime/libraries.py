"""Finds NVIDIA's libraries and headers, for the CUDA release that CuPy was built for."""

import ctypes
import functools
import re
from pathlib import Path
from typing import Any

from ..errors import SetupError
from . import wheels
from .diagnosis import broken
from .stack import cupy, device

LAST_NVRTC_12 = "12.9"


def load(name: str, part: str) -> tuple[ctypes.CDLL, str]:
    """An NVIDIA library and its path. A copy that the process has loaded already is reused."""
    cupy()  # brings cuda.pathfinder
    from cuda import pathfinder

    try:
        path = str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
        return ctypes.CDLL(path), path
    except (RuntimeError, OSError, LookupError, ValueError) as error:
        if not wheels.PATHFINDER.specifier.contains(pathfinder.__version__, prereleases=True):
            problem = f"cuda-pathfinder {pathfinder.__version__} cannot find {part}"
            raise SetupError(problem, wheels.pip([], [str(wheels.PATHFINDER)])) from error
        reason = str(error).partition("\n")[0].partition(": No such file")[0]
        raise broken(f"{part} cannot be loaded ({reason})") from error


def require_match(part: str, major: int, path: str) -> None:
    """Raises unless the part at `path` is for the same CUDA release as CuPy."""
    expected = cupy().cuda.runtime.runtimeGetVersion() // 1000
    if major != expected:
        raise broken(f"CuPy is for CUDA {expected}, but found {part} for {major} at {path}")


def library_version(get_property: Any) -> tuple[int, ...]:
    """Major, minor and patch, from a function such as cublasGetProperty."""
    numbers = [ctypes.c_int() for _ in range(3)]
    for kind, number in enumerate(numbers):
        get_property(kind, ctypes.byref(number))
    return tuple(number.value for number in numbers)


@functools.cache
def nvrtc() -> tuple[str, str]:
    """NVRTC's version and path."""
    library, path = load("nvrtc", "NVRTC")
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    require_match("NVRTC", major.value, path)
    return f"{major.value}.{minor.value}", path


def blame_old_nvrtc(error: Exception) -> None:
    """Raises a SetupError if NVRTC does not know the current GPU, which would explain `error`."""
    capability = device(cupy().cuda.runtime.getDevice()).capability
    if capability in cupy().cuda.nvrtc.getSupportedArchs():
        return
    version, _ = nvrtc()
    upgrade = ["--upgrade", str(wheels.SETS[int(version.partition(".")[0])][wheels.NVRTC])]
    remedy = wheels.command(13) if version == LAST_NVRTC_12 else wheels.pip([], upgrade)
    raise SetupError(f"This GPU (sm_{capability}) is newer than NVRTC {version}", remedy) from error


def headers() -> str:
    """The folder of cuda_fp16.h. Our kernels include nothing, but CuPy looks for it to compile."""
    cupy()
    from cuda import pathfinder

    folder = pathfinder.find_nvidia_header_directory("cudart")
    if folder is None:
        raise broken("The CUDA headers were not found")
    return str(folder)


def require_compiler(gpu: int) -> None:
    """Raises a SetupError unless kernels can be compiled for that GPU."""
    device(gpu), nvrtc(), headers()


def headers_version(folder: str) -> int:
    """As 1000 * major + 10 * minor."""
    header = Path(folder, "cuda_runtime_api.h")
    text = header.read_text(errors="replace") if header.is_file() else ""
    if not (match := re.search(r"#define\s+CUDART_VERSION\s+(\d+)", text)):
        raise broken(f"The CUDA headers in {folder} are incomplete")
    return int(match[1])
