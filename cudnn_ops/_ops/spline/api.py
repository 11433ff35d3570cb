"""The operators behind `cudnn_ops.ndimage`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..._core.function import Function
from ..._core.operator import Argument
from . import kernels, problem, reference
from .kernels import axes, points
from .samples import SAMPLES

_IMAGE = Argument("x", has_gradient=False)


def _interpolation(
    name: str, compute: Callable[..., None], add: Callable[..., Any], may_be_on_host: bool
) -> Function:
    arguments = _IMAGE, Argument("positions", may_be_on_host=may_be_on_host, has_gradient=False)
    backends = {"native": partial(kernels.plan_interpolation, add)}
    passes = (problem.interpolation,), (compute,), backends
    return Function(name, arguments, problem.Options, *passes, samples=SAMPLES[name])


PREFILTER = Function(
    "spline_filter",
    (_IMAGE,),
    problem.Options,
    describe=(problem.filtering,),
    reference=(reference.spline_filter,),
    backends={"native": kernels.plan_prefilter},
    samples=SAMPLES["spline_filter"],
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
