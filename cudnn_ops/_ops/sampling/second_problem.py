"""The sampler's second derivative: the gradients of <dgrid, direction>.

`dgrid` is grid_sample_backward's, so it is a function of dy, x and the grid.
"""

from dataclasses import dataclass, replace
from typing import Any

from ..._core import checks
from ..._core.images import ImageAxes
from ..._core.layout import Layout
from ..._core.program import Buffer
from . import problem as sampling

NAMES = ("dy", "x", "grid")


@dataclass(frozen=True)
class SecondDerivative:
    first: sampling.Sampling  # the backward problem, with this one's `dx` and `dsource`
    direction: Buffer  # like the grid
    ddy: Buffer | None
    results: tuple[Layout | None, ...]  # with the caller's axes
    operands: int = 7


def describe(
    dy: Layout, x: checks.Operand, grid: checks.Operand, direction: checks.Operand, *given: Any
) -> SecondDerivative:
    options = sampling.Options(*given)
    wanted = checks.wanted_gradients(options.wrt, NAMES)
    x = checks.require_values("x", x, "for a second derivative")
    direction = checks.require_values("direction", direction, "for a second derivative")
    first = sampling.backward("grid", dy, x, grid, *options._replace(wrt=wanted - {"dy"}))
    checks.require_like(
        "direction", direction, first.source.layout.shape, first.source.layout.dtype
    )
    axes = ImageAxes(first.channels_last)
    ddy = axes.result(first.y.layout.shape, dy.dtype, like=first.y.layout)
    return SecondDerivative(
        first=replace(
            first,
            dx=first.dx and first.dx._replace(slot=5),
            dsource=first.dsource and first.dsource._replace(slot=6),
        ),
        direction=Buffer(3, direction),
        ddy=Buffer(4, ddy) if "dy" in wanted else None,
        results=(axes.outward(ddy) if "dy" in wanted else None, *first.results),
    )
