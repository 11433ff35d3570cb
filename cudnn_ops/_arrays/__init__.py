"""From a public call to its result: on the reference for NumPy arrays, else on a cached plan."""

from typing import Any

from .._core.layout import Array
from .._core.operator import Operator
from . import arguments, gpu, host


def call(
    operator: Operator, backend: str, arrays: tuple[Any, ...], out: Array, options: tuple[Any, ...]
) -> Any:
    """Runs an operator. Gives a tuple if it has several results, else the one."""
    if out is None:
        key, addresses = gpu.signature((operator, backend, options), arrays)
        try:
            planned = gpu.calls[key]
        except (KeyError, TypeError):  # a new signature, another library's array, or a list
            pass
        else:
            return planned.run(addresses)
    adopted, target, on_gpu = arguments.adopt(operator, arrays, out)
    results = (gpu if on_gpu else host).run(operator, backend, adopted, target, options)
    return results if out is None else out
