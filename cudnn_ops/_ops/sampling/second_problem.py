"""The sampler's second derivative: the gradients of <dgrid, direction>.

`dgrid` is grid_sample_backward's, so it is a function of dy, x and the grid.
"""

from dataclasses import dataclass

from ..._core import checks
from ..._core.images import ImageAxes
from ..._core.layout import Layout
from ..._core.operator import Call
from ..._core.program import Buffer
from . import problem as sampling


@dataclass(frozen=True)
class SecondDerivative:
    first: sampling.Sampling  # the backward problem, with this one's `dx` and `dsource`
    direction: Buffer  # like the grid
    ddy: Buffer | None
    results: tuple[Layout | None, ...]  # with the caller's axes


def describe(
    call: Call, dy: Layout, x: Layout, grid: Layout, direction: Layout
) -> SecondDerivative:
    slots, wanted, first = call.slots, call.wrt, sampling.backward(call, dy, x, grid)
    checks.require_like("direction", direction, grid.shape, grid.dtype)
    axes = ImageAxes(first.channels_last)
    ddy = axes.result(first.y.layout.shape, dy.dtype, like=first.y.layout)
    return SecondDerivative(
        first=first,
        direction=Buffer(slots["direction"], direction),
        ddy=Buffer(slots["ddy"], ddy) if "dy" in wanted else None,
        results=(axes.outward(ddy) if "dy" in wanted else None, *first.results),
    )
