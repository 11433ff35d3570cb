"""affine_grid and its gradient."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._core import checks
from ..._core.coordinates import half_extent, position_type
from ..._core.function import Spec
from ..._core.layout import DType, Layout, Shape
from ..._core.operator import Call
from ..._core.program import Buffer


@dataclass(frozen=True)
class AffineGrid:
    """Forward it reads `theta` and writes `grid`. Backward they are the two gradients."""

    theta: Buffer
    grid: Buffer
    align_corners: bool
    deterministic: bool
    backward: bool

    @property
    def results(self) -> tuple[Layout]:
        return ((self.theta if self.backward else self.grid).layout,)

    @property
    def size(self) -> Shape:
        return self.grid.layout.shape[1:-1]

    @property
    def half_extents(self) -> tuple[float, ...]:
        """What divides an output's distance from the centre. Never 0."""
        return tuple(half_extent(size, self.align_corners) or 1.0 for size in self.size)

    @property
    def position_type(self) -> DType:
        return position_type((self.theta.layout.dtype,), self.size)


class Options(NamedTuple):
    size: Shape
    align_corners: bool


def keyed(size: Any, align_corners: Any) -> tuple[Any, ...]:
    return checks.as_shape("size", size), align_corners


def for_any_batch(options: Options, y: Shape) -> Options:
    return options._replace(size=options.size and options.size[2 - len(y) :])


def forward(call: Call, theta: Layout, out: Layout | None) -> AffineGrid:
    fresh = Layout.dense(_grid_shape(theta, call.options), theta.dtype)
    grid = Buffer(call.slots["y"], checks.result_layout(fresh, out))
    return _describe(call, Buffer(call.slots["theta"], theta), grid, backward=False)


def backward(call: Call, dy: Layout, theta: checks.Operand) -> AffineGrid:
    checks.require_float("dy", dy)
    theta = checks.stand_in("theta", theta, dy.dtype)
    checks.require_like("dy", dy, _grid_shape(theta, call.options), theta.dtype)
    dtheta = Buffer(call.slots["dtheta"], theta.packed())
    return _describe(call, dtheta, Buffer(call.slots["dy"], dy), backward=True)


def results(options: Options, theta: Spec | Layout) -> tuple[Spec]:
    rank = 2 if theta.shape[1] == 2 else 3
    return (Spec((theta.shape[0], *options.size[-rank:], rank), theta.dtype),)


def _describe(call: Call, theta: Buffer, grid: Buffer, backward: bool) -> AffineGrid:
    align_corners = checks.flag("align_corners", call.options.align_corners)
    return AffineGrid(theta, grid, align_corners, call.deterministic, backward)


def _grid_shape(matrices: Layout, options: Options) -> Shape:
    checks.require_float("theta", matrices)
    theta, size = matrices.shape, options.size
    if theta[1:] not in ((2, 3), (3, 4)):
        raise ValueError(f"theta must have shape (N, 2, 3) or (N, 3, 4), got {theta}")
    batch, rank, _ = theta
    if len(size) != rank and (len(size) != rank + 2 or size[0] != batch):
        raise ValueError(
            f"size must be {rank} spatial sizes, or ({batch}, C) followed by them, "
            f"for a theta of shape {theta}; got {size}"
        )
    return checks.addressable("size", results(options, matrices)[0].shape, matrices.dtype)
