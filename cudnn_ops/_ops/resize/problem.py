"""Nearest resize and its gradient, for any rule that maps indices axis by axis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.images import ImageAxes, require_pixels
from ..._core.layout import Array, Layout, Shape
from ..._core.program import Buffer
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


def forward(
    rules: Rules,
    x: Layout,
    out: Layout | None,
    channels_last: Any,
    deterministic: Any,
    *options: Any,
) -> Resize:
    axes = ImageAxes(checks.flag("channels_last", channels_last))
    checks.flag("deterministic", deterministic)
    axes.require_spatial_axes(x)
    checks.require_plain_bytes("x", x)
    image = axes.inward(x)
    per_axis = rules(image.shape[2:], *options)
    shape = _output_shape(image.shape, per_axis)
    y = axes.target(axes.result(shape, x.dtype, like=image), out)
    require_pixels(x, y)
    return Resize(
        Buffer(0, image), Buffer(1, y), per_axis, axes.channels_last, False, (axes.outward(y),)
    )


def backward(rules: Rules, dy: Layout, x: checks.Operand, *options: Any) -> Resize:
    checks.require_float("dy", dy)
    problem = forward(rules, checks.stand_in("x", x, dy.dtype), None, *options)
    axes = ImageAxes(problem.channels_last)
    upstream, dx = Buffer(0, axes.matched("dy", dy, problem.y.layout)), axes.gradient(x, dy)
    return replace(problem, x=Buffer(2, dx), y=upstream, backward=True, results=(axes.outward(dx),))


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
