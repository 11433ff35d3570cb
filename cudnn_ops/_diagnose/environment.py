"""The environment check: the parts of the GPU stack, and a small call on each backend."""

import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cudnn_ops as ops

from .._cudnn.library import library
from .._runtime import cublas, diagnosis, libraries, sources, stack, wheels
from ..errors import SetupError

TOLERANCES = {"float32": 1e-4, "float16": 4e-3}  # of the largest value
BOTH, NATIVE = ("native", "cudnn"), ("native",)


class Finding(dict[str, Any]):
    """Its keys are name, ok and detail: what was found, or what is wrong and how to fix it."""

    def __init__(self, name: str, ok: bool, detail: str | SetupError) -> None:
        super().__init__(name=name, ok=ok, detail=str(detail))
        self.text, self.remedy = str(detail), ""
        if isinstance(detail, SetupError):
            self.text, self.remedy = f"{detail.problem}.", detail.remedy


def _cupy() -> str:
    if len(wheels.cupy_builds()) > 1:
        raise diagnosis.broken("CuPy", "Two builds of CuPy are installed")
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


class SmallCall(NamedTuple):
    function: Callable[..., Any]
    arguments: list[Any]
    keywords: dict[str, Any]
    backends: tuple[str, ...]
    variant: str = ""  # tells it from the function's other calls

    @property
    def name(self) -> str:
        return self.function.__name__ + (f" ({self.variant})" if self.variant else "")


def small_calls() -> list[SmallCall]:
    random = np.random.default_rng(0)

    def values(*shapes: tuple[int, ...]) -> list[Any]:
        return [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]

    x, dy, grid, theta = values((2, 3, 5, 6), (2, 3, 5, 6), (2, 5, 6, 2), (2, 2, 3))
    (w,) = values((3, 1, 3, 3))
    aligned, depthwise = {"align_corners": True}, {"padding": 1, "groups": 3}
    repeatable = {"deterministic": True}
    # The kernel is the stride. Natively, float32 goes through cuBLAS and float16 to tensor cores.
    dense, strided = values((2, 16, 4, 8), (16, 8, 2, 2), (8,)), {"stride": 2}
    halves = [array.astype(np.float16) for array in dense]
    value, attended, *of_points = values(
        (2, 10, 2, 4), (2, 5, 8), (2, 5, 2, 2, 3, 2), (2, 5, 2, 2, 3)
    )
    attention = [value, ((2, 3), (2, 2)), *of_points]
    return [
        SmallCall(ops.grid_sample, [x, grid], aligned, BOTH),
        SmallCall(ops.grid_sample_backward, [dy, x, grid], aligned, BOTH),
        SmallCall(ops.grid_sample_backward, [dy, x, grid], repeatable, NATIVE, "deterministic"),
        SmallCall(ops.affine_grid, [theta, (5, 6)], aligned, BOTH),
        SmallCall(ops.affine_grid_backward, [grid, theta, (5, 6)], aligned, BOTH),
        SmallCall(ops.spatial_transformer, [x, theta], aligned, BOTH),
        SmallCall(ops.spatial_transformer_backward, [dy, x, theta], aligned, BOTH),
        SmallCall(ops.conv_transpose, [x, w], depthwise, BOTH),
        SmallCall(ops.conv_transpose, dense, strided, BOTH, "dense"),
        SmallCall(ops.conv_transpose, halves, strided, BOTH, "dense, float16"),
        SmallCall(ops.conv_transpose_backward, [dy, x, w], depthwise, BOTH),
        SmallCall(ops.conv, [x, w], depthwise, BOTH),
        SmallCall(ops.conv_backward, [dy, x, w], depthwise, BOTH),
        SmallCall(ops.deformable_attention, attention, {}, NATIVE),
        SmallCall(ops.deformable_attention_backward, [attended, *attention], {}, NATIVE),
        SmallCall(ops.space_to_depth, [x, (1, 2)], {}, NATIVE),
        SmallCall(ops.depth_to_space, [x, (1, 3)], {}, NATIVE),
        SmallCall(ops.resize_nearest, [x, (7, 4)], {}, NATIVE),
        SmallCall(ops.resize_nearest_backward, [dy, (2, 3, 4, 4), (5, 6)], {}, NATIVE),
        SmallCall(ops.resize, [x, (7, 4)], {}, NATIVE),
        SmallCall(ops.resize_backward, [dy, (2, 3, 4, 4), (5, 6)], {}, NATIVE),
        SmallCall(ops.ndimage.zoom, [x, (1, 1, 1.5, 2)], {}, NATIVE),
        SmallCall(ops.ndimage.rotate, [x, 20, (2, 3)], {"mode": "nearest"}, NATIVE),
    ]


def agreement(call: SmallCall, got: Any) -> str:
    """Compares what a backend gave, as NumPy arrays, with the CPU's result."""
    want = call.function(*call.arguments, **call.keywords)
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    error = np.max([np.abs(g - w).max() / np.abs(w).max() for g, w in pairs if w is not None])
    if not error <= TOLERANCES[call.arguments[0].dtype.name]:
        raise RuntimeError(f"the result differs from the CPU's by {error:.1e}")
    return f"within {error:.0e} of the CPU"


def _compare(call: SmallCall, backend: str) -> str:
    on_gpu = [stack.cupy().asarray(a) if isinstance(a, np.ndarray) else a for a in call.arguments]
    has_choice = call.function.__name__ not in ops.ndimage.__all__
    got = call.function(*on_gpu, **call.keywords, **({"backend": backend} if has_choice else {}))
    if isinstance(got, tuple):
        return agreement(call, [None if result is None else result.get() for result in got])
    return agreement(call, got.get())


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
    calls = [
        _finding(f"{call.name}, {backend}", _compare, call, backend)
        for call in (small_calls() if found["GPUs"]["ok"] else ())
        for backend in call.backends
    ]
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
