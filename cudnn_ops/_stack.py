"""Finds the parts of the GPU stack, and says how to mend those that are missing or mismatched."""

import ctypes
import functools
import importlib.metadata
import re
from typing import Any

from .errors import SetupError

MIN_CUPY = "14.2"
MIN_PATHFINDER = "1.8.1"  # older ones do not find cuDNN

WHEELS = {
    12: {
        "CuPy": "cupy-cuda12x",
        "cuDNN": "nvidia-cudnn-cu12",
        "cuBLAS": "nvidia-cublas-cu12",
        "NVRTC": "nvidia-cuda-nvrtc-cu12",
        "headers": "nvidia-cuda-runtime-cu12",
    },
    13: {
        "CuPy": "cupy-cuda13x",
        "cuDNN": "nvidia-cudnn-cu13",
        "cuBLAS": "'nvidia-cublas==13.*'",
        "NVRTC": "'nvidia-cuda-nvrtc==13.*'",
        "headers": "'nvidia-cuda-runtime==13.*'",
    },
}


def installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def driver_version() -> int | None:
    """The newest CUDA that the driver runs, as 1000 * major + 10 * minor."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    return version.value if driver.cuDriverGetVersion(ctypes.byref(version)) == 0 else None


def cuda_major() -> int:
    """The CUDA release to install parts for: CuPy's if it is there, else the driver's."""
    for major, wheels in WHEELS.items():
        if installed_version(wheels["CuPy"]):
            return major
    return 13 if (driver_version() or 0) >= 13000 else 12


def missing(part: str, problem: object) -> SetupError:
    wheel = WHEELS[cuda_major()][part]
    return SetupError(f"{problem}. To mend it: pip install --force-reinstall {wheel}")


def mismatched(part: str, found: int) -> SetupError:
    major = cuda_major()
    remove = f"pip uninstall -y {WHEELS[found][part]} && " if found in WHEELS else ""
    return SetupError(
        f"{part} is for CUDA {found}, but CuPy is for CUDA {major}. "
        f"To mend it: {remove}pip install --force-reinstall {WHEELS[major][part]}"
    )


@functools.cache
def cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise missing("CuPy", f"CuPy cannot be imported ({str(error).strip()})") from error
    if _is_older(cupy.__version__, MIN_CUPY):
        wheel = WHEELS[cuda_major()]["CuPy"]
        raise SetupError(
            f"CuPy {cupy.__version__} is too old. "
            f"To mend it: pip install --upgrade '{wheel}>={MIN_CUPY}'"
        )
    return cupy


def capability() -> int:
    """The current GPU's compute capability, as 10 * major + minor."""
    return int(cupy().cuda.Device().compute_capability)


def is_capturing(stream: int) -> bool:
    return bool(stream and cupy().cuda.runtime.streamIsCapturing(stream))


def _is_older(version: str, least: str) -> bool:
    own, needed = ([int(n) for n in re.findall(r"\d+", v)[:3]] for v in (version, least))
    return own < needed


def load_library(name: str, part: str) -> tuple[ctypes.CDLL, str]:
    """An NVIDIA library and its path. A copy that the process has loaded already is reused."""
    cupy()  # brings cuda.pathfinder
    from cuda import pathfinder

    try:
        path = str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
        return ctypes.CDLL(path), path
    except (RuntimeError, OSError, LookupError) as error:
        if _is_older(pathfinder.__version__, MIN_PATHFINDER):
            raise SetupError(
                f"cuda-pathfinder {pathfinder.__version__} cannot find {part}. "
                f"To mend it: pip install --upgrade 'cuda-pathfinder>={MIN_PATHFINDER}'"
            ) from error
        reason = str(error).splitlines()[0]
        raise missing(part, f"{part} cannot be loaded ({reason})") from error


@functools.cache
def nvrtc() -> tuple[str, str]:
    """NVRTC's version and path."""
    library, path = load_library("nvrtc", "NVRTC")
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    if major.value != cupy().cuda.runtime.runtimeGetVersion() // 1000:
        raise mismatched("NVRTC", major.value)
    return f"{major.value}.{minor.value}", path


def headers() -> str:
    """The folder of cuda_fp16.h. Our kernels include nothing, but CuPy looks for it to compile."""
    cupy()
    from cuda import pathfinder

    folder = pathfinder.find_nvidia_header_directory("cudart")
    if folder is None:
        raise missing("headers", "The CUDA headers were not found")
    return str(folder)
