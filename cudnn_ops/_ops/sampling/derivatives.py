"""The samplers' second derivatives, in terms of three operators."""

from typing import Any

from ..._core.function import Function
from ..._core.layout import Array
from ..._core.operator import Operator
from ..._core.transforms import Caller, Framework, Gradients, add
from .problem import Sampling

ONLY_SOURCE = (False, True)


def second(by_grid: Function, curvature: Operator, caller: Caller, *given: Any) -> Gradients:
    """The gradients of <dx, vx> + <dsource, vsource> by dy, x and the source."""
    needs, (dy, x, source), (vx, vsource) = given
    ddy = dx = dsource = None
    backend = "auto" if caller.backend == "cudnn" else caller.backend
    on_grid = caller._replace(function=by_grid, backend=backend).of(curvature, needs)
    if vsource is not None and caller.function is by_grid:
        ddy, dx, dsource = on_grid.run(dy, x, source, vsource)
    elif vsource is not None:
        problem = caller.xp.problem(caller.of(caller.function.backward), (dy, x, source))
        options = caller.options._replace(size=None, coords="pixel", indexing="ij")
        at = Positions(caller.xp, problem, source, vsource)
        ddy, dx, dsource = _by_matrix(on_grid._replace(options=options), dy, x, at)
    if vx is not None:  # <dx, vx> is <dy, the samples of vx>, where the fill is a constant
        unfilled = caller._replace(options=caller.options._replace(fill="0"))
        if needs[0]:
            ddy = add(ddy, unfilled.forward(vx, source))
        if needs[2]:
            dsource = add(dsource, unfilled.backward(ONLY_SOURCE, dy, vx, source)[1])
    return ddy, dx, dsource


def _by_matrix(curvature: Caller, dy: Array, x: Array, at: "Positions") -> Gradients:
    """By way of the grid of pixel positions that the matrix stands for."""
    ddy, dx, dgrid = curvature.run(dy, x, at.grid, at.direction)
    if dgrid is None:
        return ddy, dx, None
    slopes = curvature.backward(ONLY_SOURCE, dy, x, at.grid)[1] if at.is_perspective else None
    return ddy, dx, at.gradient(dgrid, slopes)


class Positions:
    """`grid` is in pixels and array order, and `direction` is how it moves along `vtheta`.

    The arithmetic is the kernels', so an identity lands on whole pixels here too, on the same side
    of the linear mode's kinks. No matrix product is used: TF32 or autocast would round it.
    """

    def __init__(self, xp: Framework, problem: Sampling, theta: Array, vtheta: Array) -> None:
        self._xp, self._rank, self._theta = xp, problem.rank, theta
        self._module = module = xp.module
        self.is_perspective = problem.is_perspective
        theta, vtheta = (xp.astype(matrix, problem.position_type) for matrix in (theta, vtheta))
        self._ratio, centre, origin = problem.matrix_scaling()
        self._order = [*problem.components, problem.rank]  # its own inverse
        self._outputs = [
            (xp.arange(size, theta) - middle).reshape(-1, *[1] * (self._rank - axis - 1))
            for axis, (size, middle) in enumerate(zip(problem.points, centre, strict=True))
        ]
        rows, moves = self._rows(theta), self._rows(vtheta)
        if problem.is_perspective:
            w, w_move = rows.pop(), moves.pop()
            rows = [row / w for row in rows]
            # An output on the horizon is far outside. It stands still, and adds no 0 / 0.
            self._inverse = module.where(w == 0, 0, 1 / w)[..., None]
            self._quotient = module.where(w[..., None] == 0, 0, module.stack(rows, -1))
            self._growth = w_move[..., None] * self._inverse
            self.direction = module.stack(moves, -1) * self._inverse - self._quotient * self._growth
        else:
            self.direction = module.stack(moves, -1)
        self.grid = module.stack([row + o for row, o in zip(rows, origin, strict=True)], -1)

    def _rows(self, matrix: Array) -> list[Array]:
        """Each row of the matrix, applied to every output."""
        entries = matrix.reshape(-1, *[1] * self._rank, *matrix.shape[-2:])
        rows = []
        for row, ratios in zip(self._order, self._ratio, strict=False):
            factors = [entries[..., row, c] * r for c, r in zip(self._order, ratios, strict=True)]
            value = factors[-1]
            for axis in reversed(range(self._rank)):
                value = self._xp.multiply_add(value, factors[axis], self._outputs[axis])
            rows.append(value)
        return rows

    def gradient(self, dgrid: Array, slopes: Array | None) -> Array:
        """The gradient of theta, given that of `grid`.

        A perspective matrix also bends `direction`, whose gradient is `slopes`.
        """
        drows = dgrid
        if slopes is not None:
            dquotient = dgrid - slopes * self._growth
            dw = -(dquotient * self._quotient + slopes * self.direction).sum(-1)[..., None]
            drows = self._module.concatenate([dquotient, dw], -1) * self._inverse
        points = tuple(range(1, self._rank + 1))
        sums = [(drows * output[..., None]).sum(points) for output in self._outputs]
        sums.append(drows.sum(points))
        rows = [
            self._module.stack([sums[c][:, row] * self._ratio[row][c] for c in self._order], -1)
            for row in self._order[: len(self._ratio)]
        ]
        dtheta = self._module.stack(rows, -2).reshape(self._theta.shape)
        return self._xp.astype(dtheta, self._theta.dtype)
