"""Which of the GPU stack's wheels are installed, and the pip command that makes them one set."""

import importlib.metadata
import importlib.util
import shlex
import sys
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

MIN_CUPY = "14.2"
CUDNN_9 = ">=9.1,==9.*"
CUDA_12 = ">=12.8"  # older releases of NVRTC and cuBLAS do not know Blackwell GPUs
CUDA_13 = "==13.*"  # for the wheels whose names do not say which CUDA they are for


class Wheel(NamedTuple):
    name: str
    versions: str = ""

    @property
    def requirement(self) -> str:
        return self.name + self.versions

    def accepts(self, version: str) -> bool:
        return SpecifierSet(self.versions).contains(version, prereleases=True)


SETS = {
    12: {
        "CuPy": Wheel("cupy-cuda12x", f">={MIN_CUPY}"),
        "cuDNN": Wheel("nvidia-cudnn-cu12", CUDNN_9),
        "cuBLAS": Wheel("nvidia-cublas-cu12", CUDA_12),
        "NVRTC": Wheel("nvidia-cuda-nvrtc-cu12", CUDA_12),
        "headers": Wheel("nvidia-cuda-runtime-cu12"),
    },
    13: {
        "CuPy": Wheel("cupy-cuda13x", f">={MIN_CUPY}"),
        "cuDNN": Wheel("nvidia-cudnn-cu13", CUDNN_9),
        "cuBLAS": Wheel("nvidia-cublas", CUDA_13),
        "NVRTC": Wheel("nvidia-cuda-nvrtc", CUDA_13),
        "headers": Wheel("nvidia-cuda-runtime", CUDA_13),
    },
}
PATHFINDER = Wheel("cuda-pathfinder", ">=1.8.1")  # older ones do not find cuDNN
# Both builds of these have the same files, so removing one leaves the other in pieces.
SHARED_FILES = ("CuPy", "cuDNN")


def _distribution(name: str) -> importlib.metadata.Distribution | None:
    try:
        return importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def installed(major: int) -> dict[str, str]:
    """The version of each part that has its wheel for this CUDA release."""
    found = {part: _distribution(wheel.name) for part, wheel in SETS[major].items()}
    return {part: wheel.version for part, wheel in found.items() if wheel}


def cupy_builds() -> list[int]:
    return [major for major in SETS if "CuPy" in installed(major)]


def pytorch_pin() -> tuple[int, str] | None:
    """The CUDA release and the cuDNN version that an installed GPU build of PyTorch requires."""
    torch = _distribution("torch")
    majors = {own["cuDNN"].name: major for major, own in SETS.items()}
    for requirement in map(Requirement, (torch and torch.requires) or ()):
        pins = [bound.version for bound in requirement.specifier if bound.operator == "=="]
        if requirement.name in majors and pins:
            return majors[requirement.name], pins[0]
    return None


def release_to_keep(driver: int | None, loaded: int | None) -> int:
    """The CUDA release to keep, given the driver's and that of an imported CuPy."""
    if driver is not None and driver < max(SETS):
        return min(SETS)
    if pin := pytorch_pin():
        return pin[0]
    builds = cupy_builds()
    if len(builds) == 1:
        return builds[0]
    if not builds and loaded is not None and loaded in SETS:  # from conda, or from source
        return loaded
    return max(SETS, key=lambda major: (len(installed(major)), major if driver else -major))


def command(major: int, faulty: str) -> str:
    """Removes the other release's wheels, and installs those that are then absent or damaged."""
    wheels, own = SETS[major], installed(major)
    others = SETS.keys() - {major}
    strays = {part: SETS[other][part].name for other in others for part in installed(other)}
    wanted = {part for part in strays if part in SHARED_FILES or part not in own}
    if faulty not in own or not strays.keys() & {faulty, "CuPy"}:  # else the mix is at fault
        wanted.add(faulty)
    if "CuPy" in wanted:  # the rest would only be found missing next
        wanted |= wheels.keys() - own.keys()

    # What is put back keeps its version, which other packages may have pinned.
    versions = dict(own)
    if (pin := pytorch_pin()) and pin[0] == major:
        versions["cuDNN"] = pin[1]
    remove, add = list(strays.values()), []
    for part, wheel in wheels.items():
        if part in wanted:
            remove += [wheel.name] * (part in own)
            keeps = part in versions and wheel.accepts(versions[part])
            add.append(f"{wheel.name}=={versions[part]}" if keeps else wheel.requirement)
    if "CuPy" in wanted:
        add.append(PATHFINDER.requirement)
    return pip(remove, add)


def pip(remove: list[str], add: list[str]) -> str:
    """It names the interpreter, since the pip on the PATH may belong to another."""
    steps = [] if importlib.util.find_spec("pip") else [["ensurepip"]]
    steps += [["pip", "uninstall", "-y", *remove]] if remove else []
    steps += [["pip", "install", *add]] if add else []
    return " && ".join(shlex.join([sys.executable, "-m", *step]) for step in steps)
