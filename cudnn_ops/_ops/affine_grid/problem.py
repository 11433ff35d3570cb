"""affine_grid and its gradient."""

from dataclasses import dataclass

from ..._core import checks
from ..._core.coordinates import half_extent, position_type
from ..._core.layout import DType, Layout, Shape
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
    def operands(self) -> int:
        return 3 if self.backward else 2

    @property
    def results(self) -> tuple[Layout]:
        return ((self.theta if self.backward else self.grid).layout,)

    @property
    def size(self) -> Shape:
        return self.grid.layout.shape[1:-1]

    @property
    def half_extents(self) -> tuple[float, ...]:
        """What divides a site's distance from the centre. Never 0."""
        return tuple(half_extent(size, self.align_corners) or 1.0 for size in self.size)

    @property
    def position_type(self) -> DType:
        return position_type((self.theta.layout.dtype,), self.size)


def forward(
    theta: Layout, out: Layout | None, size: Shape, align_corners: object, deterministic: object
) -> AffineGrid:
    checks.require_float("theta", theta)
    shape = _grid_shape(theta.shape, size, theta.dtype)
    if out is not None:
        checks.require_like("out", out, shape, theta.dtype)
    return AffineGrid(
        theta=Buffer(0, theta),
        grid=Buffer(1, out or Layout.dense(shape, theta.dtype)),
        align_corners=checks.flag("align_corners", align_corners),
        deterministic=checks.flag("deterministic", deterministic),
        backward=False,
    )


def backward(
    dy: Layout, theta: checks.Operand, size: Shape, align_corners: object, deterministic: object
) -> AffineGrid:
    checks.require_float("dy", dy)
    theta = checks.stand_in("theta", theta, dy.dtype)
    checks.require_float("theta", theta)
    shape = _grid_shape(theta.shape, size, theta.dtype)
    checks.require_like("dy", dy, shape, theta.dtype)
    return AffineGrid(
        theta=Buffer(2, Layout.dense(theta.shape, theta.dtype)),
        grid=Buffer(0, dy),
        align_corners=checks.flag("align_corners", align_corners),
        deterministic=checks.flag("deterministic", deterministic),
        backward=True,
    )


def _grid_shape(theta: Shape, size: Shape, dtype: DType) -> Shape:
    if theta[1:] not in ((2, 3), (3, 4)):
        raise ValueError(f"theta must have shape (N, 2, 3) or (N, 3, 4), got {theta}")
    batch, rank, _ = theta
    if len(size) != rank and (len(size) != rank + 2 or size[0] != batch):
        raise ValueError(
            f"size must be {rank} spatial sizes, or ({batch}, C) followed by them, "
            f"for a theta of shape {theta}; got {size}"
        )
    return checks.addressable("size", (batch, *size[-rank:], rank), dtype)
