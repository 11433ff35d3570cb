"""A resize and its gradient, for any rule that works axis by axis: nearest, or with a filter."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Generic, Protocol, TypeVar

from ..._core import checks
from ..._core.images import ImageAxes, require_pixels
from ..._core.layout import Layout, Shape
from ..._core.operator import Call
from ..._core.program import Buffer

MAX_ELEMENTS = 2**40  # more than any memory holds


class SizedAxis(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def argument(self) -> str:
        """The one that set the size."""


Rule = TypeVar("Rule", bound=SizedAxis)

# Takes the input's spatial sizes and the options, which have a field `channels_last`.
Rules = Callable[[Shape, Any], list[Rule]]


@dataclass(frozen=True)
class Resize(Generic[Rule]):
    """Images are (N, C, *spatial). Going backward, `x` and `y` are their gradients."""

    x: Buffer
    y: Buffer
    rules: list[Rule]
    channels_last: bool
    backward: bool
    results: tuple[Layout]


def forward(rules: Rules[Rule], call: Call, x: Layout, out: Layout | None) -> Resize[Rule]:
    axes, per_axis, fresh = _describe(rules, x, call.options)
    y = axes.target(fresh, out)
    buffers = Buffer(call.slots["x"], axes.inward(x)), Buffer(call.slots["y"], y)
    return Resize(*buffers, per_axis, axes.channels_last, False, (axes.outward(y),))


def backward(rules: Rules[Rule], call: Call, dy: Layout, x: checks.Operand) -> Resize[Rule]:
    checks.require_gradient_type(x, dy)
    axes, per_axis, y = _describe(rules, checks.stand_in("x", x, dy.dtype), call.options)
    upstream, dx = Buffer(call.slots["dy"], axes.matched("dy", dy, y)), axes.gradient(x, dy)
    buffers = Buffer(call.slots["dx"], dx), upstream
    return Resize(*buffers, per_axis, axes.channels_last, True, (axes.outward(dx),))


def _describe(rules: Rules[Rule], x: Layout, options: Any) -> tuple[ImageAxes, list[Rule], Layout]:
    """The last is a fresh y, as (N, C, *spatial)."""
    axes = ImageAxes(checks.flag("channels_last", options.channels_last))
    axes.require_spatial_axes(x)
    checks.require_plain_bytes("x", x)
    image = axes.inward(x)
    per_axis = rules(image.shape[2:], options)
    y = axes.result(output_shape(image.shape, per_axis), x.dtype, like=image)
    require_pixels(x, y)
    return axes, per_axis, y


def output_shape(x: Shape, rules: list[Rule]) -> Shape:
    shape = (*x[:2], *(rule.size for rule in rules))
    largest = max(rules, key=lambda rule: rule.size)
    if largest.size > max(checks.MAX_STEP, *x) or prod(max(n, 1) for n in shape) > MAX_ELEMENTS:
        size = largest.size if largest.size < 2**63 else f"about 2**{largest.size.bit_length()}"
        raise ValueError(
            f"{largest.argument} asks for an axis of size {size}; a result may have up to "
            f"{checks.MAX_STEP} per axis, and 2**40 elements in all"
        )
    return shape
