"""Says why a part of the GPU stack does not work, and how to fix it."""

import os
import sys
from pathlib import Path

from ..errors import SetupError
from . import driver, wheels

INSTALL_DRIVER = "install NVIDIA's driver (on Ubuntu: sudo ubuntu-drivers install)"


def dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"


def _cupy_major() -> int | None:
    """The CUDA release of the CuPy that has been imported, if one has."""
    try:
        return int(sys.modules["cupy"].cuda.runtime.runtimeGetVersion()) // 1000
    except (KeyError, AttributeError, RuntimeError):
        return None


def _release_to_keep() -> int:
    """The driver decides, then PyTorch, then CuPy."""
    newest, pytorch, builds = driver.version(), wheels.pytorch_build(), wheels.cupy_builds()
    if newest is not None and newest // 1000 < max(wheels.SETS):
        return min(wheels.SETS)
    known = [pytorch and pytorch[0], len(builds) == 1 and builds[0], _cupy_major()]
    default = max(wheels.SETS) if newest else min(wheels.SETS)
    return next((major for major in known if major and major in wheels.SETS), default)


def broken(problem: str) -> SetupError:
    """The error for a part that is absent, damaged or mismatched. It ends with the command."""
    major, sentences = _release_to_keep(), [problem]
    if not wheels.cupy_builds() and not _cupy_major():
        sentences.append(f"This package's extra 'cu{major}' is not installed")
    if all(map(wheels.installed, wheels.SETS)):
        sentences.append("Wheels for CUDA 12 and 13 are mixed")
    if (pytorch := wheels.pytorch_build()) and pytorch[0] != major:
        sentences.append(f"PyTorch will need a build for CUDA {major} too")
    elif pytorch and major != _cupy_major():
        sentences.append(f"PyTorch needs CUDA {major}")
    return SetupError(". ".join(sentences), wheels.command(major))


def driver_release() -> str:
    """The newest CUDA that the driver runs, if that is enough for CuPy."""
    version = driver.version()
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
        raise broken(f"{found}, but CuPy is for CUDA {needed}, which needs a newer driver")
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
