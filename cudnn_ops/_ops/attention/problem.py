"""deformable_attention and its gradients: one record for both."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from ..._core import checks
from ..._core.layout import Layout, Shape
from ..._core.program import NULL, Buffer, Slots

DIFFERENTIABLE = ("value", "locations", "weights")


class Options(NamedTuple):
    sizes: Any  # the levels' shapes, or None where those are an array
    points: Any
    deterministic: Any
    wrt: Any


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
    slots: Slots,
    value: Layout,
    shapes: Layout | None,
    locations: Layout,
    weights: Layout,
    out: Layout | None,
    *options: Any,
) -> Attention:
    problem = _describe(slots, value, shapes, locations, weights, Options(*options))
    if out is not None:
        checks.require_like("out", out, problem.y.layout.shape, value.dtype)
    return replace(problem, y=Buffer(slots["y"], out or problem.y.layout))


def backward(
    slots: Slots,
    dy: Layout,
    value: checks.Operand,
    shapes: Layout | None,
    locations: checks.Operand,
    weights: checks.Operand,
    *given: Any,
) -> Attention:
    options = Options(*given)
    checks.require_float("dy", dy)
    wanted = checks.wanted_gradients(options.wrt, DIFFERENTIABLE)
    locations = checks.require_values("locations", locations, "for any gradient")
    for name, operand in (("value", value), ("weights", weights)):
        if wanted - {name}:
            checks.require_values(name, operand, "for the other arguments' gradients")
    value = checks.stand_in("value", value, dy.dtype)
    weights = checks.stand_in("weights", weights, dy.dtype)
    problem = _describe(slots, value, shapes, locations, weights, options)
    checks.require_like("dy", dy, problem.y.layout.shape, value.dtype)
    gradients = [
        Buffer(slots[f"d{name}"], own.packed()) if name in wanted else None
        for name, own in zip(DIFFERENTIABLE, (value, locations, weights), strict=True)
    ]
    return replace(problem, y=Buffer(slots["dy"], dy), gradients=tuple(gradients))


def result_shape(value: Shape, locations: Shape) -> Shape:
    """For a valid call. Sizes may be symbolic."""
    return value[0], locations[1], value[2] * value[3]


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
    slots: Slots,
    value: Layout,
    shapes: Layout | None,
    locations: Layout,
    weights: Layout,
    options: Options,
) -> Attention:
    """With a fresh y, which has no slot yet."""
    for name, array in zip(DIFFERENTIABLE, (value, locations, weights), strict=True):
        checks.require_float(name, array)
    if value.ndim != 4:
        raise ValueError(f"value must have shape (N, S, heads, D), got {value.shape}")
    levels = _count_levels(shapes, options.sizes, value.shape[1])
    points = _points(options.points, levels, value.shape, locations.shape)
    if weights.shape != locations.shape[:-1]:
        raise ValueError(
            f"weights must have shape {locations.shape[:-1]}, one for each location; "
            f"got {weights.shape}"
        )
    shape = checks.addressable("locations", result_shape(value.shape, locations.shape), value.dtype)
    return Attention(
        value=Buffer(slots["value"], value),
        shapes=shapes and Buffer(slots["shapes"], shapes),
        locations=Buffer(slots["locations"], locations),
        weights=Buffer(slots["weights"], weights),
        y=Buffer(NULL, Layout.dense(shape, value.dtype)),
        sizes=options.sizes,
        points=points,
        deterministic=checks.flag("deterministic", options.deterministic),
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
