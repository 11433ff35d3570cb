"""The operators behind `cudnn_ops.ndimage`. Their options are the fields of problem.Options."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..._core.operator import Argument, Operator
from . import kernels, problem, reference
from .kernels import axes, points

_IMAGE = Argument("x")


def _interpolation(
    name: str, compute: Callable[..., None], add: Callable[..., Any], may_be_on_host: bool
) -> Operator:
    arguments = _IMAGE, Argument("positions", may_be_on_host=may_be_on_host)
    backends = {"native": partial(kernels.plan_interpolation, add)}
    return Operator(name, arguments, problem.interpolation, compute, backends)


PREFILTER = Operator(
    "spline_filter",
    (_IMAGE,),
    problem.filtering,
    reference.spline_filter,
    {"native": kernels.plan_prefilter},
)

# The positions are an array with a component for each axis of x, and then the result's axes.
AT_COORDINATES = _interpolation(
    "map_coordinates", reference.at_coordinates, points.add_at_coordinates, may_be_on_host=False
)

# They are a float64 matrix, with a row for each axis of x. Its last column is the offset.
BY_MATRIX = _interpolation(
    "affine_transform", reference.by_matrix, points.add_by_matrix, may_be_on_host=True
)

# They are dense float64 rows of (before, step, after, most), one for each axis. Output i lies at
# min((i + before) * step + after, most).
BY_AXIS = _interpolation("zoom", reference.by_axis, axes.add_by_axis, may_be_on_host=True)
