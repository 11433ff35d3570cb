"""affine_grid and its gradient."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._core import checks
from ..._core.coordinates import half_extent, position_type
from ..._core.layout import DType, Layout, Shape
from ..._core.program import Buffer, Slots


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
    align_corners: Any
    deterministic: Any


def forward(slots: Slots, theta: Layout, out: Layout | None, *given: Any) -> AffineGrid:
    options = Options(*given)
    shape = _grid_shape(theta, options.size)
    if out is not None:
        checks.require_like("out", out, shape, theta.dtype)
    grid = Buffer(slots["y"], out or Layout.dense(shape, theta.dtype))
    return AffineGrid(Buffer(slots["theta"], theta), grid, *_flags(options), backward=False)


def backward(slots: Slots, dy: Layout, theta: checks.Operand, *given: Any) -> AffineGrid:
    options = Options(*given)
    checks.require_float("dy", dy)
    theta = checks.stand_in("theta", theta, dy.dtype)
    checks.require_like("dy", dy, _grid_shape(theta, options.size), theta.dtype)
    dtheta = Buffer(slots["dtheta"], theta.packed())
    return AffineGrid(dtheta, Buffer(slots["dy"], dy), *_flags(options), backward=True)


def result_shape(theta: Shape, size: Shape) -> Shape:
    """For a valid call. Sizes may be symbolic."""
    rank = 2 if theta[1] == 2 else 3
    return (theta[0], *size[-rank:], rank)


def _flags(options: Options) -> tuple[bool, bool]:
    align_corners = checks.flag("align_corners", options.align_corners)
    return align_corners, checks.flag("deterministic", options.deterministic)


def _grid_shape(matrices: Layout, size: Shape) -> Shape:
    checks.require_float("theta", matrices)
    theta = matrices.shape
    if theta[1:] not in ((2, 3), (3, 4)):
        raise ValueError(f"theta must have shape (N, 2, 3) or (N, 3, 4), got {theta}")
    batch, rank, _ = theta
    if len(size) != rank and (len(size) != rank + 2 or size[0] != batch):
        raise ValueError(
            f"size must be {rank} spatial sizes, or ({batch}, C) followed by them, "
            f"for a theta of shape {theta}; got {size}"
        )
    return checks.addressable("size", result_shape(theta, size), matrices.dtype)
