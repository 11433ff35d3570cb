"""The sampler's second derivative, which the PyTorch layer needs. It is not public."""

from ..._arrays import Operator
from . import second_problem as problems
from .kernels import second as native
from .reference import second as reference

SECOND = Operator(
    "grid_sample_second",
    ("dy", "x", "grid", "direction"),
    problems.describe,
    reference.compute,
    {"native": native.plan},
)
