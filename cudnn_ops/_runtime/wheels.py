"""Which of the GPU stack's wheels are installed, and the pip command that makes them one set."""

import importlib.metadata
import importlib.util
import re
import shlex
import sys
from typing import NamedTuple

MIN_CUPY = "14.2"
MIN_CUDNN = "9.1"
MIN_CUDA_12 = "12.8"  # older releases of NVRTC and cuBLAS do not know Blackwell GPUs
MIN_PATHFINDER = "1.8.1"  # older ones do not find cuDNN


class Wheel(NamedTuple):
    name: str
    least: str = ""
    series: str = ""  # the major version

    @property
    def requirement(self) -> str:
        bounds = [self.least and f">={self.least}", self.series and f"=={self.series}.*"]
        return self.name + ",".join(filter(None, bounds))

    def accepts(self, version: str) -> bool:
        return not is_older(version, self.least) and version.startswith(self.series)


SETS = {
    12: {
        "CuPy": Wheel("cupy-cuda12x", MIN_CUPY),
        "cuDNN": Wheel("nvidia-cudnn-cu12", MIN_CUDNN, series="9"),
        "cuBLAS": Wheel("nvidia-cublas-cu12", MIN_CUDA_12),
        "NVRTC": Wheel("nvidia-cuda-nvrtc-cu12", MIN_CUDA_12),
        "headers": Wheel("nvidia-cuda-runtime-cu12"),
    },
    13: {
        "CuPy": Wheel("cupy-cuda13x", MIN_CUPY),
        "cuDNN": Wheel("nvidia-cudnn-cu13", MIN_CUDNN, series="9"),
        "cuBLAS": Wheel("nvidia-cublas", series="13"),
        "NVRTC": Wheel("nvidia-cuda-nvrtc", series="13"),
        "headers": Wheel("nvidia-cuda-runtime", series="13"),
    },
}
PATHFINDER = Wheel("cuda-pathfinder", MIN_PATHFINDER)
# Both builds of these have the same files, so removing one leaves the other in pieces.
SHARED_FILES = ("CuPy", "cuDNN")


def is_older(version: str, least: str) -> bool:
    own, needed = ([int(n) for n in re.findall(r"\d+", v)[:3]] for v in (version, least))
    return own < needed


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
    for requirement in (torch and torch.requires) or ():
        if match := re.match(r"nvidia-cudnn-cu(12|13)[ (]*==([\d.]+)", requirement):
            return int(match[1]), match[2]
    return None


def release_to_keep(driver: int | None, loaded: int | None) -> int:
    """The CUDA release to mend towards, given the driver's and that of an imported CuPy."""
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
    strays = {
        part: SETS[other][part].name
        for other in SETS
        if other != major
        for part in installed(other)
    }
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
