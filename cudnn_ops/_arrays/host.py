"""The NumPy front."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import overlap
from .._core.layout import Array, Layout
from .._core.operator import Call, Operator
from .._runtime import stack
from ..errors import SetupError, UnsupportedError


def run(call: Call, arrays: Sequence[Any], out: Array) -> Any:
    layouts = [Layout.of(a, a.ctypes.data) if isinstance(a, np.ndarray) else a for a in arrays]
    target = None if out is None else Layout.of(out, out.ctypes.data)
    operator, problem = call.operator, call.problem(layouts, target)
    require_reference(call.backend)
    if target is None:
        results = [layout and _allocate(layout) for layout in problem.results]
    else:
        for name, array in zip(operator.names, arrays, strict=True):
            if array is not None:
                layout = Layout.of(array)
                overlap.check_apart(target, out.ctypes.data, name, layout, array.ctypes.data)
        results = [out]
    operator.log_choice("reference")
    compute(operator, problem, [None if isinstance(a, tuple) else a for a in arrays] + results)
    return results[0] if len(results) == 1 else tuple(results)


def require_reference(backend: str) -> None:
    if backend == "auto":
        return
    message = f"backend {backend!r} needs GPU arrays; those on the CPU run with backend='auto'"
    try:
        stack.gpu_count()
    except SetupError as error:  # the likely reason why the arrays are on the CPU
        message += f". {error}"
    raise UnsupportedError(message)


def compute(operator: Operator, problem: Any, operands: list[Array]) -> None:
    with np.errstate(all="ignore"):  # non-finite values have defined results
        operator.reference(problem, *operands)


def _allocate(layout: Layout) -> Array:
    in_memory = np.empty(layout.transpose(layout.order).shape, layout.dtype)
    return in_memory.transpose(np.argsort(layout.order))
