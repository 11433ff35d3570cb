"""Sources of positions. They come as (points, rank) arrays, in pixels and array order."""

import numpy as np

from ...._core.chunks import OutputPoints, add_rows, own_batch
from ...._core.coordinates import scaling_limit
from ...._core.layout import Array
from ..problem import Sampling


class Grid:
    """Positions have the type that the kernels use, so that ties fall on the same pixel."""

    def __init__(self, problem: Sampling, grid: Array, dgrid: Array | None) -> None:
        self.problem, self.grid, self.dgrid = problem, grid, dgrid
        self.shift, scale, self.origin = problem.grid_scaling()
        self.scale = np.array(scale, problem.position_type)
        self.limit = np.array([scaling_limit(s, problem.position_type) for s in scale])
        shared = dgrid is not None and len(grid) != problem.batch
        self.sums = np.zeros(grid.shape, problem.position_type) if shared else None

    def locate(self, outputs: OutputPoints) -> Array:
        stored = self.grid[(own_batch(self.grid, outputs[0]), *outputs[1:])]
        stored = stored[:, self.problem.components].astype(self.scale.dtype)
        if self.problem.coords == "flow":
            return stored + np.stack(outputs[1:], axis=1).astype(stored.dtype)
        if self.problem.like_pytorch:  # whose product is not rounded before the sum
            wide = np.float64 if stored.itemsize == 4 else np.longdouble
            exact: Array = (stored + self.shift).astype(wide) * self.scale + self.origin
            return exact.astype(stored.dtype)
        scaled = (stored + self.shift) * self.scale + self.origin
        return np.where(np.abs(stored) < self.limit, scaled, stored)

    def add_gradient(self, outputs: OutputPoints, dposition: Array) -> None:
        assert self.dgrid is not None
        gradient = (dposition * self.scale)[:, self.problem.components]
        if self.sums is None:
            self.dgrid[outputs] = gradient
        else:
            rows = np.ravel_multi_index(outputs[1:], self.problem.points)
            add_rows(self.sums.reshape(-1, self.problem.rank), rows, gradient)

    def finish_gradient(self) -> None:
        if self.sums is not None and self.dgrid is not None:
            self.dgrid[...] = self.sums


class Matrix:
    def __init__(self, problem: Sampling, theta: Array, dtheta: Array | None) -> None:
        self.rank, self.is_perspective = problem.rank, problem.is_perspective
        self.dtheta = dtheta
        self.ratio, self.centre, self.origin = map(np.array, problem.matrix_scaling())
        order = [*problem.components, problem.rank]  # its own inverse
        self.reorder = (slice(None), *np.ix_(order[: len(self.ratio)], order))
        theta = theta.reshape(problem.source.layout.shape).astype(np.float64)
        self.matrices = theta[self.reorder] * self.ratio
        self.sums = np.zeros((len(theta), self.ratio.size))

    def _apply(self, outputs: OutputPoints) -> tuple[Array, Array]:
        u = np.ones((len(outputs[0]), self.rank + 1))
        u[:, :-1] = np.stack(outputs[1:], axis=1) - self.centre
        return u, np.einsum("pij,pj->pi", self.matrices[own_batch(self.matrices, outputs[0])], u)

    def locate(self, outputs: OutputPoints) -> Array:
        _, values = self._apply(outputs)
        return (values[:, :-1] / values[:, -1:] if self.is_perspective else values) + self.origin

    def add_gradient(self, outputs: OutputPoints, dposition: Array) -> None:
        u, values = self._apply(outputs)
        gradient = dposition
        if self.is_perspective:
            # An output on the horizon is far outside, and adds no 0 / 0.
            w, moves = values[:, -1:], dposition != 0
            gradient = np.where(moves, dposition / w, 0)
            dw = np.where(moves, -gradient * (values[:, :-1] / w), 0).sum(axis=1)
            gradient = np.column_stack([gradient, dw])
        outer = gradient[:, :, None] * u[:, None, :]
        add_rows(self.sums, own_batch(self.sums, outputs[0]), outer)

    def finish_gradient(self) -> None:
        if self.dtheta is not None:
            sums = self.sums.reshape(self.matrices.shape) * self.ratio
            self.dtheta[...] = sums[self.reorder].reshape(self.dtheta.shape)
