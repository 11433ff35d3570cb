"""The environment check: the parts of the GPU stack, and a small call on each backend."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np

import cudnn_ops as ops

from .._cudnn.library import library
from .._runtime import cublas, diagnosis, libraries, sources, stack, wheels
from ..errors import SetupError
from .small_calls import CALLS, SmallCall

TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "int16": 0}  # of the largest value


class Finding(dict[str, Any]):
    """Its keys are name, ok and detail: what was found, or what is wrong and how to fix it."""

    def __init__(self, name: str, ok: bool, detail: str | SetupError) -> None:
        super().__init__(name=name, ok=ok, detail=str(detail))
        self.text, self.remedy = str(detail), ""
        if isinstance(detail, SetupError):
            self.text, self.remedy = f"{detail.problem}.", detail.remedy


def _cupy() -> str:
    if len(wheels.cupy_builds()) > 1:
        raise diagnosis.broken("Two builds of CuPy are installed")
    return str(stack.cupy().__version__)


def _gpus() -> str:
    runtime = stack.cupy().cuda.runtime
    gpus = map(runtime.getDeviceProperties, range(stack.gpu_count()))
    stack.device(runtime.getDevice())  # which raises if it is too old
    return ", ".join(f"{gpu['name'].decode()} (sm_{gpu['major']}{gpu['minor']})" for gpu in gpus)


def _cudnn() -> str:
    version = library().version
    return f"{version // 10000}.{version // 100 % 100}.{version % 100} at {library().path}"


def _cublas() -> str:
    version = libraries.library_version(cublas.library().cublasGetProperty)
    return f"{'.'.join(map(str, version))} at {cublas.library()._name}"


def _headers() -> str:
    """Another release's headers stop no call of ours, but CuPy's own kernels include them."""
    folder = libraries.headers()
    version = libraries.headers_version(folder)
    libraries.require_match("headers", version // 1000, folder)
    return f"{diagnosis.dotted(version)} at {folder}"


PARTS: dict[str, Callable[[], str]] = {
    "driver": lambda: f"runs CUDA up to {diagnosis.driver_release()}",
    "CuPy": _cupy,
    "GPUs": _gpus,
    "CUDA": lambda: diagnosis.dotted(stack.cupy().cuda.runtime.runtimeGetVersion()),
    "cuBLAS": _cublas,
    "cuDNN": _cudnn,
    "NVRTC": lambda: " at ".join(libraries.nvrtc()),
    "headers": _headers,
    "sources": lambda: str(sources.folder()),
}


def agreement(call: SmallCall, got: Any) -> str:
    """Compares what a backend gave, as NumPy arrays, with the CPU's results."""
    pairs = zip(got, call(call.arrays()), strict=True)
    error = np.max([np.abs(g - w).max() / np.abs(w).max() for g, w in pairs])
    if not error <= TOLERANCES[call.sample.dtype]:
        raise RuntimeError(f"the result differs from the CPU's by {error:.1e}")
    return f"within {error:.0e} of the CPU"


def _compare(call: SmallCall) -> str:
    results = call(list(map(stack.cupy().asarray, call.arrays())))
    return agreement(call, [result.get() for result in results])


def _finding(name: str, probe: Callable[..., str], *arguments: Any) -> Finding:
    try:
        return Finding(name, True, probe(*arguments))
    except SetupError as error:
        return Finding(name, False, error)
    except Exception as error:  # a report must come out whatever is broken
        return Finding(name, False, f"{type(error).__name__}: {error}")


def parts() -> dict[str, Finding]:
    return {name: _finding(name, probe) for name, probe in PARTS.items()}


def report() -> dict[str, Any]:
    found = parts()
    calls = [_finding(call.name, _compare, call) for call in CALLS if found["GPUs"]["ok"]]
    return {
        "cudnn_ops": ops.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "parts": list(found.values()),
        "calls": calls,
        "ok": bool(calls) and all(call["ok"] for call in calls),
    }


def render(report: dict[str, Any]) -> str:
    """Each cause and each remedy is given once, however many findings share it."""
    lines = [", ".join(f"{name} {report[name]}" for name in ("cudnn_ops", "python", "numpy"))]
    said: dict[str, str] = {}
    remedies: dict[str, list[str]] = {}
    for findings in filter(None, (report["parts"], report["calls"])):
        width = max(len(finding["name"]) for finding in findings)
        lines.append("")
        for finding in findings:
            name, detail = finding["name"], finding.text
            if not finding["ok"] and (first := said.setdefault(finding["detail"], name)) != name:
                detail = f"see {first}"
            elif finding.remedy:
                remedies.setdefault(finding.remedy, []).append(name)
            lines.append(f"{'ok' if finding['ok'] else 'FAIL':4}  {name:{width}}  {detail}")
    for remedy, names in remedies.items():
        lines += ["", f"To fix {', '.join(names)}:", f"  {remedy}"]
    verdict = "Not every GPU backend works. NumPy arrays still run, on the CPU."
    return "\n".join([*lines, "", "Every GPU backend works." if report["ok"] else verdict])
