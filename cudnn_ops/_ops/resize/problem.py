"""Nearest resize and its gradient, for any rule that maps indices axis by axis."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.images import ImageAxes, require_pixels
from ..._core.layout import Array, Layout, Shape
from ..._core.program import Buffer, Slots
from .rules import AxisRule

MAX_ELEMENTS = 2**40  # more than any memory holds

# Takes the input's spatial sizes, then the options that follow the common ones.
Rules = Callable[..., list[AxisRule]]


@dataclass(frozen=True)
class Resize:
    """Images are (N, C, *spatial). Going backward, `x` and `y` are their gradients."""

    x: Buffer
    y: Buffer
    rules: list[AxisRule]
    channels_last: bool
    backward: bool
    results: tuple[Layout]

    def sources(self, axis: int) -> Array:
        """The input index of each output index."""
        rule, last = self.rules[axis], self.x.layout.shape[2 + axis] - 1
        return np.minimum(rule.sources(np.arange(rule.size)), last).astype(np.int64)

    def bounds(self, axis: int) -> Array:
        """Input index i is read by the output indices from entry i up to entry i + 1."""
        return np.searchsorted(self.sources(axis), np.arange(self.x.layout.shape[2 + axis] + 1))


def forward(rules: Rules, slots: Slots, x: Layout, out: Layout | None, *options: Any) -> Resize:
    axes, per_axis, fresh = _describe(rules, x, *options)
    y = axes.target(fresh, out)
    buffers = Buffer(slots["x"], axes.inward(x)), Buffer(slots["y"], y)
    return Resize(*buffers, per_axis, axes.channels_last, False, (axes.outward(y),))


def backward(rules: Rules, slots: Slots, dy: Layout, x: checks.Operand, *options: Any) -> Resize:
    checks.require_float("dy", dy)
    axes, per_axis, y = _describe(rules, checks.stand_in("x", x, dy.dtype), *options)
    upstream, dx = Buffer(slots["dy"], axes.matched("dy", dy, y)), axes.gradient(x, dy)
    buffers = Buffer(slots["dx"], dx), upstream
    return Resize(*buffers, per_axis, axes.channels_last, True, (axes.outward(dx),))


def _describe(
    rules: Rules, x: Layout, channels_last: Any, deterministic: Any, *options: Any
) -> tuple[ImageAxes, list[AxisRule], Layout]:
    """The last is a fresh y, as (N, C, *spatial)."""
    axes = ImageAxes(checks.flag("channels_last", channels_last))
    checks.flag("deterministic", deterministic)
    axes.require_spatial_axes(x)
    checks.require_plain_bytes("x", x)
    image = axes.inward(x)
    per_axis = rules(image.shape[2:], *options)
    y = axes.result(_output_shape(image.shape, per_axis), x.dtype, like=image)
    require_pixels(x, y)
    return axes, per_axis, y


def _output_shape(x: Shape, rules: list[AxisRule]) -> Shape:
    shape = (*x[:2], *(rule.size for rule in rules))
    largest = max(rules, key=lambda rule: rule.size)
    if largest.size > max(checks.MAX_STEP, *x) or prod(max(n, 1) for n in shape) > MAX_ELEMENTS:
        size = largest.size if largest.size < 2**63 else f"about 2**{largest.size.bit_length()}"
        raise ValueError(
            f"{largest.argument} asks for an axis of size {size}; a result may have up to "
            f"{checks.MAX_STEP} per axis, and 2**40 elements in all"
        )
    return shape
