"""The sampler's second derivative, which the PyTorch layer needs. It is not public."""

from .._dispatch import Operator
from .._kernels import sampling_second as native
from .._problems import sampling_second as problems
from .._reference import sampling_second as reference

SECOND = Operator(
    "grid_sample_second",
    ("dy", "x", "grid", "direction"),
    problems.describe,
    reference.compute,
    {"native": native.plan},
)
