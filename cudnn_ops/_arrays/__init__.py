"""From a public call to its result: on the reference for NumPy arrays, else on a cached plan."""

from typing import Any

from .._core.layout import Array
from .._core.operator import Operator
from . import arguments, gpu, host


def call(
    operator: Operator, backend: str, arrays: tuple[Any, ...], out: Array, options: tuple[Any, ...]
) -> Any:
    """Runs an operator. Gives a tuple if it has several results, else the one."""
    key = [operator, backend, options]
    if out is None and (addresses := gpu.signature(key, arrays)):
        try:
            planned = gpu.calls[tuple(key)]
        except (KeyError, TypeError):  # a new signature, or an option in a list
            pass
        else:
            return planned.run(addresses)
    adopted, target, on_gpu = arguments.adopt(operator, arrays, out)
    results = (gpu if on_gpu else host).run(operator, backend, adopted, target, options)
    return results if out is None else out
