"""Caffe2's operators."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays import call
from .._core import checks
from .._core.layout import Array, Shape
from .._ops.nearest.api import function
from .._ops.nearest.rules import AxisRule, Float32Map
from .._ops.nearest.scales import require_positive

__all__ = ["resize_nearest_3d", "resize_nearest_3d_backward"]

_SCALES = ("temporal_scale", "height_scale", "width_scale")


class _Options(NamedTuple):
    scales: tuple[float, ...]
    channels_last: bool


def _rules(inputs: Shape, options: _Options) -> list[AxisRule]:
    scales = options.scales
    if len(inputs) != len(scales):
        raise ValueError(f"x must have 3 spatial axes, got {inputs}")
    rules = []
    for name, size, scale in zip(_SCALES, inputs, np.array(scales, np.float32), strict=True):
        rules.append(AxisRule(name, int(np.float32(size) * scale), Float32Map(scale, divides=True)))
    return rules


_RESIZE = function("resize_nearest_3d", _Options, _rules)


def _options(order: str, *scales: float) -> tuple[Any, ...]:
    for name, scale in zip(_SCALES, scales, strict=True):
        require_positive(name, scale)
        if math.ceil(scale) > checks.MAX_STEP:  # in float16, the limit itself would overflow
            raise ValueError(f"{name} must be at most {checks.MAX_STEP}, got a larger one")
    channels_last = checks.choice("order", order, ("NCHW", "NHWC")) == "NHWC"
    return tuple(map(float, scales)), channels_last


def resize_nearest_3d(
    x: Array,
    temporal_scale: float = 1.0,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: str = "NCHW",
    *,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """``ResizeNearest3D`` of ``(N, C, T, H, W)``, or with ``order="NHWC"`` of ``(N, T, H, W, C)``.

    Sizes and indices are rounded in float32, as Caffe2 rounds them.

    >>> resize_nearest_3d(np.array([[[[[1, 2]]]]]), width_scale=2).tolist()
    [[[[[1, 1, 2, 2]]]]]
    """
    options = _options(order, temporal_scale, height_scale, width_scale)
    return call(_RESIZE.forward, (x,), options, backend, deterministic, out)


def resize_nearest_3d_backward(
    dy: Array,
    x: Array,
    temporal_scale: float = 1.0,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
    order: str = "NCHW",
    *,
    backend: str = "auto",
    deterministic: bool = False,
) -> Array:
    """The gradient of `resize_nearest_3d`. The shape of ``x`` may stand in for it.

    ``dy`` is ``(N, C, T_out, H_out, W_out)`` and the result is ``(N, C, T, H, W)``, both with their
    channels last under ``order="NHWC"``.

    >>> dy = np.array([[[[[1.0, 2.0, 3.0, 4.0]]]]])
    >>> resize_nearest_3d_backward(dy, (1, 1, 1, 1, 2), width_scale=2).tolist()
    [[[[[3.0, 7.0]]]]]
    """
    options = _options(order, temporal_scale, height_scale, width_scale)
    return call(_RESIZE.backward, (dy, x), options, backend, deterministic)
