"""The sampler's second derivative, which the PyTorch layer needs. It is not public."""

from typing import Any

from .._dispatch import Operator, call
from .._kernels import sampling_second as native
from .._layout import Array
from .._problems import sampling_second as problems
from .._problems.sampling import Options
from .._reference import sampling_second as reference

SECOND = Operator(
    "grid_sample_second",
    ("dy", "x", "grid", "direction"),
    problems.describe,
    reference.compute,
    {"native": native.plan},
)


def grid_sample_second(
    dy: Array, x: Array, grid: Array, direction: Array, *, options: Options, backend: str = "auto"
) -> Any:
    """The gradients by dy, x and the grid of <dgrid, direction>, or those that `options.wrt` names.

    `dgrid` is what `grid_sample_backward` gives for the other arguments.
    """
    return call(SECOND, backend, (dy, x, grid, direction), None, options)
