"""The positions that a spatial transformer's matrix stands for, for its second derivative."""

import torch
from torch import Tensor

from .._ops.sampling.problem import Sampling


class Positions:
    """`grid` is in pixels and array order, and `direction` is how it moves along `vtheta`.

    The arithmetic is the kernels', so an identity lands on whole pixels here too, on the same side
    of the linear mode's kinks. No matrix product is used: TF32 or autocast would round it.
    """

    def __init__(self, problem: Sampling, theta: Tensor, vtheta: Tensor) -> None:
        self._rank, self._theta = problem.rank, theta
        self._dtype = getattr(torch, problem.position_type.name)
        self._ratio, centre, origin = problem.matrix_scaling()
        self._order = [*problem.components, problem.rank]  # its own inverse
        self._sites = [
            (torch.arange(size, dtype=self._dtype, device=theta.device) - middle).view(
                -1, *[1] * (self._rank - axis - 1)
            )
            for axis, (size, middle) in enumerate(zip(problem.points, centre, strict=True))
        ]
        rows, moves = self._rows(theta), self._rows(vtheta)
        if problem.is_perspective:
            w, w_move = rows.pop(), moves.pop()
            rows = [row / w for row in rows]
            # A site on the horizon is far outside. It stands still, and adds no 0 / 0.
            self._inverse = torch.where(w == 0, 0, 1 / w)[..., None]
            self._quotient = torch.where(w[..., None] == 0, 0, torch.stack(rows, -1))
            self._growth = w_move[..., None] * self._inverse
            self.direction = torch.stack(moves, -1) * self._inverse - self._quotient * self._growth
        else:
            self.direction = torch.stack(moves, -1)
        self.grid = torch.stack([row + o for row, o in zip(rows, origin, strict=True)], -1)

    def _rows(self, matrix: Tensor) -> list[Tensor]:
        """Each row of the matrix, applied to every site."""
        entries = matrix.to(self._dtype).reshape(-1, *[1] * self._rank, *matrix.shape[-2:])
        rows = []
        for row, ratios in zip(self._order, self._ratio, strict=False):
            factors = [entries[..., row, c] * r for c, r in zip(self._order, ratios, strict=True)]
            value = factors[-1]
            for axis in reversed(range(self._rank)):
                value = torch.addcmul(value, factors[axis], self._sites[axis])
            rows.append(value)
        return rows

    def gradient(self, dgrid: Tensor, slopes: Tensor | None) -> Tensor:
        """The gradient of theta, given that of `grid`.

        A perspective matrix also bends `direction`, whose gradient is `slopes`.
        """
        drows = dgrid
        if slopes is not None:
            dquotient = dgrid - slopes * self._growth
            dw = -(dquotient * self._quotient + slopes * self.direction).sum(-1, keepdim=True)
            drows = torch.cat([dquotient, dw], -1) * self._inverse
        points = tuple(range(1, self._rank + 1))
        sums = [*((drows * site[..., None]).sum(points) for site in self._sites), drows.sum(points)]
        rows = [
            torch.stack([sums[c][:, row] * self._ratio[row][c] for c in self._order], -1)
            for row in self._order[: len(self._ratio)]
        ]
        return torch.stack(rows, -2).reshape(self._theta.shape).to(self._theta.dtype)
