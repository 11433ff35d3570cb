"""deformable_attention and its gradients: one record for both."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from ..._core import checks
from ..._core.function import Spec
from ..._core.layout import Layout, Shape
from ..._core.operator import Call
from ..._core.program import NULL, Buffer

DIFFERENTIABLE = ("value", "locations", "weights")


class Options(NamedTuple):
    sizes: checks.Pairs | None  # the levels' shapes, or None where those are an array
    points: Shape | None


@dataclass(frozen=True)
class Attention:
    """Going backward, `y` is its gradient."""

    value: Buffer
    shapes: Buffer | None
    locations: Buffer
    weights: Buffer
    y: Buffer
    sizes: tuple[Shape, ...] | None
    points: Shape  # of each level
    deterministic: bool
    gradients: tuple[Buffer | None, ...] = ()  # in the order of DIFFERENTIABLE

    @property
    def results(self) -> tuple[Layout | None, ...]:
        return tuple(own and own.layout for own in self.gradients or (self.y,))


def forward(
    call: Call,
    value: Layout,
    shapes: Layout | None,
    locations: Layout,
    weights: Layout,
    out: Layout | None,
) -> Attention:
    problem = _describe(call, value, shapes, locations, weights)
    return replace(problem, y=Buffer(call.slots["y"], checks.result_layout(problem.y.layout, out)))


def backward(
    call: Call,
    dy: Layout,
    value: checks.Operand,
    shapes: Layout | None,
    locations: checks.Operand,
    weights: checks.Operand,
) -> Attention:
    checks.require_float("dy", dy)
    locations = checks.require_values("locations", locations, "for any gradient")
    for name, operand in (("value", value), ("weights", weights)):
        if call.wrt - {name}:
            checks.require_values(name, operand, "for the other arguments' gradients")
    value = checks.stand_in("value", value, dy.dtype)
    weights = checks.stand_in("weights", weights, dy.dtype)
    problem = _describe(call, value, shapes, locations, weights)
    checks.require_like("dy", dy, problem.y.layout.shape, value.dtype)
    gradients = [
        Buffer(call.slots[f"d{name}"], own.packed()) if name in call.wrt else None
        for name, own in zip(DIFFERENTIABLE, (value, locations, weights), strict=True)
    ]
    return replace(problem, y=Buffer(call.slots["dy"], dy), gradients=tuple(gradients))


def results(options: Options, value: Any, shapes: Any, locations: Any, weights: Any) -> tuple[Spec]:
    batch, _, heads, channels = value.shape
    return (Spec((batch, locations.shape[1], heads * channels), value.dtype),)


def check_sizes(sizes: Any, pixels: int) -> None:
    is_pairs = isinstance(sizes, tuple) and all(
        isinstance(pair, tuple) and len(pair) == 2 and all(type(n) is int and n >= 0 for n in pair)
        for pair in sizes
    )
    if not is_pairs:
        raise ValueError(f"shapes must have a height and a width for each level, got {sizes!r}")
    if sum(map(prod, sizes)) != pixels:
        raise ValueError(
            f"shapes must add up to the {pixels} pixels of value, "
            f"got {sizes} with {sum(map(prod, sizes))}"
        )


def _describe(
    call: Call,
    value: Layout,
    shapes: Layout | None,
    locations: Layout,
    weights: Layout,
) -> Attention:
    """With a fresh y, which has no slot yet."""
    for name, array in zip(DIFFERENTIABLE, (value, locations, weights), strict=True):
        checks.require_float(name, array)
    if value.ndim != 4:
        raise ValueError(f"value must have shape (N, S, heads, D), got {value.shape}")
    levels = _count_levels(shapes, call.options.sizes, value.shape[1])
    points = _points(call.options.points, levels, value.shape, locations.shape)
    if weights.shape != locations.shape[:-1]:
        raise ValueError(
            f"weights must have shape {locations.shape[:-1]}, one for each location; "
            f"got {weights.shape}"
        )
    (y,) = results(call.options, value, shapes, locations, weights)
    return Attention(
        value=Buffer(call.slots["value"], value),
        shapes=shapes and Buffer(call.slots["shapes"], shapes),
        locations=Buffer(call.slots["locations"], locations),
        weights=Buffer(call.slots["weights"], weights),
        y=Buffer(NULL, Layout.dense(checks.addressable("locations", *y), y.dtype)),
        sizes=call.options.sizes,
        points=points,
        deterministic=call.deterministic,
    )


def _count_levels(shapes: Layout | None, sizes: Any, pixels: int) -> int:
    if shapes is None:
        check_sizes(sizes, pixels)
        return len(sizes)
    if shapes.dtype.kind not in "iu":
        raise TypeError(f"shapes must consist of integers, got {shapes.dtype}")
    if shapes.shape[1:] != (2,):
        raise ValueError(f"shapes must have shape (L, 2), got {shapes.shape}")
    return shapes.shape[0]


def _points(given: Any, levels: int, value: Shape, locations: Shape) -> Shape:
    """The count for each level."""
    axes: tuple[Any, ...]
    if given is None:
        axes = (levels, locations[4] if len(locations) == 6 else "P")
        points, meaning = locations[4:5] * levels, "(N, Q, heads, L, P, 2)"
    else:
        is_counts = isinstance(given, tuple) and all(type(n) is int and n >= 0 for n in given)
        if not is_counts or len(given) != levels:
            raise ValueError(f"points must be a count for each of {levels} levels, got {given!r}")
        axes, points, meaning = (sum(given),), given, "(N, Q, heads, sum(points), 2)"
    due = (value[0], locations[1] if len(locations) > 1 else "Q", value[2], *axes, 2)
    if locations != due:
        raise ValueError(
            f"locations must have shape {meaning}, which is ({', '.join(map(str, due))}) for this "
            f"value and these shapes; got {locations}"
        )
    return points
