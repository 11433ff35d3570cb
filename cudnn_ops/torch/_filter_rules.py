"""The weights of PyTorch's filtered resizes, which depend on the device and the type."""

from typing import NamedTuple

import numpy as np

from .._core import checks
from .._core.layout import Array, Shape
from .._ops.resize import reference
from .._ops.resize.problem import Problem, corner_step, weighting_of
from .._ops.resize.weights import WHOLE_PIXELS, AxisFilter, Family, Weighting

# On the CPU, a uint8 image's weights are 16-bit integers, with at most this many fractional bits.
MAX_FRACTION_BITS = 22


class Options(NamedTuple):
    size: Shape
    scales: tuple[float, ...] | None
    mode: str
    align_corners: bool
    antialias: bool
    channels_last: bool
    is_cuda: bool = False
    dtype: str = ""  # of the image's real numbers


def filters(inputs: Shape, options: Options) -> list[AxisFilter]:
    size, scales, mode, align_corners, antialias, _, is_cuda, dtype = options
    name = "size" if scales is None else "scale_factor"
    outputs = checks.per_axis(name, size, len(inputs), 0)
    weighting = WHOLE_PIXELS if mode == "area" else weighting_of(mode, antialias)
    is_float64 = dtype == "float64" or mode == "area" or (dtype == "uint8" and not is_cuda)
    real = np.float64 if is_float64 else np.float32
    align_corners = checks.flag("align_corners", align_corners)
    # Its antialiased kernels centre their outputs even if the corners are to align.
    half = 0 if align_corners and not antialias else 0.5
    in_float32 = not is_float64 and not (is_cuda and antialias)
    axes = []
    for a, (n, out) in enumerate(zip(inputs, outputs, strict=True)):
        is_copied = out == n and _copies_axis(weighting, is_cuda, dtype, outputs == inputs)
        if is_copied or not out:
            axes.append(AxisFilter(name, out, n, weighting))
            continue
        step = corner_step(n, out) if align_corners else 1 / scales[a] if scales else n / out
        axes.append(AxisFilter(name, out, n, weighting, float(real(step)), half, in_float32))
    return axes


def _copies_axis(weighting: Weighting, is_cuda: bool, dtype: str, keeps_every_size: bool) -> bool:
    """Whether an axis that keeps its size is copied, whatever its scale factor."""
    if is_cuda:
        return keeps_every_size and weighting.family is Family.INTERPOLATING
    is_float_cubic = weighting.filter == "Cubic" and dtype != "uint8"
    return not is_float_cubic


def compute(problem: Problem, x: Array, y: Array) -> None:
    """On the CPU, PyTorch resizes a uint8 image in fixed point, and rounds after each axis."""
    if (
        x.dtype != np.uint8
        or x.ndim != 4
        or not y.size
        or problem.rules[0].weighting == WHOLE_PIXELS
    ):
        return reference.compute(problem, x, y)
    for source, target in zip(x, y, strict=True):
        target[...] = _in_fixed_point(
            _in_fixed_point(source, problem.rules[1], 2), problem.rules[0], 1
        )


def _in_fixed_point(values: Array, own: AxisFilter, axis: int) -> Array:
    outputs, inputs, weights = own.entries()
    one = 2 ** min(int(np.ceil(np.log2((2**15 - 0.5) / weights.max()))) - 1, MAX_FRACTION_BITS)
    whole = np.trunc(weights * one + np.copysign(0.5, weights))
    bounds = np.searchsorted(outputs, np.arange(own.size + 1))
    sums = reference.weighted_sums(inputs, whole, bounds, values, axis)
    return np.clip(np.floor(sums / one + 0.5), 0, 255)
