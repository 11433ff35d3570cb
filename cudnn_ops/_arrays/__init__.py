"""From a public call to its result: on the reference for NumPy arrays, else on a cached plan."""

from typing import Any

from .._core.layout import Array
from .._core.operator import Call, Operator
from . import arguments, gpu, host


def call(
    operator: Operator,
    arrays: tuple[Any, ...],
    options: tuple[Any, ...],
    backend: str = "auto",
    deterministic: bool = False,
    out: Array = None,
    wrt: Any = None,
) -> Any:
    """Runs an operator. Gives a tuple if it has several results, else the one."""
    fields = operator, options, backend, deterministic, wrt  # of a Call
    if out is None:
        key, addresses = gpu.signature(fields, arrays)
        try:
            planned = gpu.calls[key]
        except (KeyError, TypeError):  # a new signature, another library's array, or a list
            pass
        else:
            return planned.run(addresses)
    adopted, target, on_gpu = arguments.adopt(operator, arrays, out)
    results = (gpu if on_gpu else host).run(Call(*fields), adopted, target)
    return results if out is None else out
