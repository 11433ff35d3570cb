"""The environment check: the parts of the GPU stack, and a small call on each backend."""

import platform
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cudnn_ops as ops

from . import _stack
from ._cudnn.library import library
from .errors import SetupError

Finding = dict[
    str, Any
]  # name, ok, and detail: what was found, or what is wrong and how to mend it

TOLERANCE = 1e-4
INSTALL_DRIVER = "To mend it: install an NVIDIA driver from https://www.nvidia.com/drivers"
GPU_BACKENDS = ("native", "cudnn")


def _driver() -> str:
    version = _stack.driver_version()
    if version is None:
        raise SetupError(f"No NVIDIA driver was found. {INSTALL_DRIVER}")
    found = f"runs CUDA up to {_dotted(version)}"
    if version // 1000 < _stack.cuda_major():
        raise SetupError(
            f"The driver {found}, but the packages are for CUDA {_stack.cuda_major()}. "
            f"{INSTALL_DRIVER}, or use the cu12 extra in a fresh environment"
        )
    return found


def _cupy() -> str:
    wheels = [wheels["CuPy"] for wheels in _stack.WHEELS.values()]
    if all(map(_stack.installed_version, wheels)):
        raise SetupError(
            f"Two builds of CuPy are installed. To mend it: pip uninstall -y {' '.join(wheels)} "
            f"&& pip install {wheels[0]}"
        )
    return str(_stack.cupy().__version__)


def _gpus() -> str:
    runtime = _stack.cupy().cuda.runtime
    try:
        gpus = [runtime.getDeviceProperties(i) for i in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        raise SetupError(
            f"No usable GPU ({error}). To mend it: see that nvidia-smi lists one, and that "
            "CUDA_VISIBLE_DEVICES does not hide it"
        ) from error
    return ", ".join(f"{gpu['name'].decode()} (sm_{gpu['major']}{gpu['minor']})" for gpu in gpus)


def _cudnn() -> str:
    version = library().version
    return f"{version // 10000}.{version // 100 % 100}.{version % 100} at {library().path}"


def _dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"


PARTS: dict[str, Callable[[], str]] = {
    "driver": _driver,
    "CuPy": _cupy,
    "GPUs": _gpus,
    "CUDA": lambda: _dotted(_stack.cupy().cuda.runtime.runtimeGetVersion()),
    "cuDNN": _cudnn,
    "NVRTC": lambda: " at ".join(_stack.nvrtc()),
    "headers": _stack.headers,
}


def _small_calls() -> Iterator[
    tuple[Callable[..., Any], list[Any], dict[str, Any], tuple[str, ...]]
]:
    """Each function, its arguments and keywords, and the backends that it has."""
    random = np.random.default_rng(0)
    x, dy, grid, theta = (
        random.uniform(-1, 1, shape).astype(np.float32)
        for shape in ((2, 3, 5, 6), (2, 3, 5, 6), (2, 5, 6, 2), (2, 2, 3))
    )
    aligned = {"align_corners": True}
    yield ops.grid_sample, [x, grid], aligned, GPU_BACKENDS
    yield ops.grid_sample_backward, [dy, x, grid], aligned, GPU_BACKENDS
    yield ops.affine_grid, [theta, (5, 6)], aligned, GPU_BACKENDS
    yield ops.affine_grid_backward, [grid, theta, (5, 6)], aligned, GPU_BACKENDS
    yield ops.spatial_transformer, [x, theta], aligned, GPU_BACKENDS
    yield ops.spatial_transformer_backward, [dy, x, theta], aligned, GPU_BACKENDS
    w, depthwise = x.reshape(3, 1, 5, 12)[..., :3, :3].copy(), {"padding": 1, "groups": 3}
    yield ops.conv_transpose, [x, w], depthwise, GPU_BACKENDS
    yield ops.conv_transpose_backward, [dy, x, w], depthwise, GPU_BACKENDS
    yield ops.conv, [x, w], depthwise, GPU_BACKENDS
    yield ops.conv_backward, [dy, x, w], depthwise, GPU_BACKENDS
    yield ops.space_to_depth, [x, (1, 2)], {}, ("native",)
    yield ops.depth_to_space, [x, (1, 3)], {}, ("native",)
    yield ops.resize_nearest, [x, (7, 4)], {}, ("native",)
    yield ops.resize_nearest_backward, [dy, (2, 3, 4, 4), (5, 6)], {}, ("native",)


def _compare(
    function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any], backend: str
) -> str:
    on_gpu = [_stack.cupy().asarray(a) if isinstance(a, np.ndarray) else a for a in arguments]
    got, want = function(*on_gpu, **keywords, backend=backend), function(*arguments, **keywords)
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    error = np.max([np.abs(g.get() - w).max() / np.abs(w).max() for g, w in pairs if w is not None])
    if not error <= TOLERANCE:
        raise RuntimeError(f"the result differs from the CPU's by {error:.1e}")
    return f"within {error:.0e} of the CPU"


def _finding(name: str, probe: Callable[..., str], *arguments: Any) -> Finding:
    try:
        return {"name": name, "ok": True, "detail": probe(*arguments)}
    except SetupError as error:
        return {"name": name, "ok": False, "detail": str(error)}
    except Exception as error:  # a report must come out whatever is broken
        return {"name": name, "ok": False, "detail": f"{type(error).__name__}: {error}"}


def report() -> dict[str, Any]:
    parts = {name: _finding(name, probe) for name, probe in PARTS.items()}
    calls = [
        _finding(
            f"{function.__name__}, {backend}", _compare, function, arguments, keywords, backend
        )
        for function, arguments, keywords, backends in _small_calls()
        for backend in backends
        if parts["GPUs"]["ok"]
    ]
    return {
        "cudnn_ops": ops.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "parts": list(parts.values()),
        "calls": calls,
        "ok": bool(calls) and all(call["ok"] for call in calls),
    }


def render(report: dict[str, Any]) -> str:
    lines = [", ".join(f"{name} {report[name]}" for name in ("cudnn_ops", "python", "numpy"))]
    said: dict[str, str] = {}
    for findings in filter(None, (report["parts"], report["calls"])):
        width = max(len(finding["name"]) for finding in findings)
        lines.append("")
        for finding in findings:
            name, detail = finding["name"], finding["detail"]
            if not finding["ok"] and said.setdefault(detail, name) != name:
                detail = f"see {said[detail]}"
            lines.append(f"{'ok' if finding['ok'] else 'FAIL':4}  {name:{width}}  {detail}")
    verdict = "Not every GPU backend works. NumPy arrays still run, on the CPU."
    return "\n".join([*lines, "", "Every GPU backend works." if report["ok"] else verdict])
