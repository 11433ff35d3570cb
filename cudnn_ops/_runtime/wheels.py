"""The GPU stack's two sets of wheels, and the pip command that leaves exactly one of them."""

import importlib.metadata
import importlib.util
import shlex
import sys

from packaging.requirements import Requirement

MIN_CUPY = "14.2"
PATHFINDER = Requirement("cuda-pathfinder>=1.8.1")  # older ones do not find cuDNN
# As in pyproject.toml. Before 12.8, NVRTC and cuBLAS do not know Blackwell GPUs.
_SETS = {
    12: "cupy-cuda12x>=14.2 nvidia-cudnn-cu12>=9.1,==9.* nvidia-cuda-nvrtc-cu12>=12.8 "
    "nvidia-cublas-cu12>=12.8 nvidia-cuda-runtime-cu12",
    13: "cupy-cuda13x>=14.2 nvidia-cudnn-cu13>=9.1,==9.* nvidia-cuda-nvrtc==13.* "
    "nvidia-cublas==13.* nvidia-cuda-runtime==13.*",
}
SETS = {major: list(map(Requirement, text.split())) for major, text in _SETS.items()}
CUPY, CUDNN, NVRTC = range(3)  # their places in a set


def _distribution(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)


def installed(major: int) -> list[str]:
    return [wheel.name for wheel in SETS[major] if _distribution(wheel.name)]


def cupy_builds() -> list[int]:
    return [major for major in SETS if _distribution(SETS[major][CUPY].name)]


def pytorch_build() -> tuple[int, str] | None:
    """The CUDA release and the version of an installed GPU build of PyTorch."""
    torch = _distribution("torch")
    needed = {Requirement(text).name for text in (torch and torch.requires) or ()}
    majors = [major for major in SETS if SETS[major][CUDNN].name in needed]
    return (majors[0], torch.version) if torch and majors else None


def command(major: int) -> str:
    """Both sets go first, since they share files. PyTorch then gets back the versions it pins."""
    cupy, *libraries = SETS[major]
    add = list(map(str, libraries))
    if (pytorch := pytorch_build()) and pytorch[0] == major:
        add = [*(wheel.name for wheel in libraries), f"torch=={pytorch[1]}"]
    return pip(
        [name for own in SETS for name in installed(own)], [str(cupy), str(PATHFINDER), *add]
    )


def pip(remove: list[str], add: list[str]) -> str:
    """It names the interpreter, since the pip on the PATH may belong to another."""
    steps = [] if importlib.util.find_spec("pip") else [["ensurepip"]]
    steps += [["pip", "uninstall", "-y", *remove]] if remove else []
    steps += [["pip", "install", *add]]
    return " && ".join(shlex.join([sys.executable, "-m", *step]) for step in steps)
