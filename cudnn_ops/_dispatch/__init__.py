"""From a public call to its result: on the reference for NumPy arrays, else on a cached plan."""

from typing import Any

from .._layout import Array
from . import arguments, gpu, host
from .operator import Operator

__all__ = ["Operator", "call"]


def call(
    operator: Operator, backend: str, arrays: tuple[Any, ...], out: Array, options: tuple[Any, ...]
) -> Any:
    """Runs an operator. Gives a tuple if it has several results, else the one."""
    if out is None:
        results = gpu.run_if_planned(operator, backend, arrays, options)
        if results is not None:
            return results
    adopted, target, on_gpu = arguments.adopt(operator, arrays, out)
    results = (gpu if on_gpu else host).run(operator, backend, adopted, target, options)
    return results if out is None else out
