"""affine_grid and its gradient. Sums are float64."""

import numpy as np

from ..._core.chunks import OutputPoints, add_rows, output_chunks
from ..._core.coordinates import centre
from ..._core.layout import Array
from .problem import AffineGrid


def _homogeneous(problem: AffineGrid, outputs: OutputPoints) -> Array:
    """The outputs' normalised coordinates, as rows of (x, y[, z], 1)."""
    axes = zip(outputs[1:], problem.size, problem.half_extents, strict=True)
    columns = [(at - centre(size)) / half_extent for at, size, half_extent in axes]
    return np.column_stack([*columns[::-1], np.ones(len(outputs[0]))])


def forward(problem: AffineGrid, theta: Array, grid: Array) -> None:
    theta = theta.astype(np.float64)
    for outputs in output_chunks(grid.shape[:-1]):
        grid[outputs] = np.einsum("pij,pj->pi", theta[outputs[0]], _homogeneous(problem, outputs))


def backward(problem: AffineGrid, dgrid: Array, theta: Array | None, dtheta: Array) -> None:
    batch, rows, columns = dtheta.shape
    sums = np.zeros((batch, rows * columns))
    for outputs in output_chunks(dgrid.shape[:-1]):
        upstream = dgrid[outputs].astype(np.float64)
        products = upstream[:, :, None] * _homogeneous(problem, outputs)[:, None, :]
        add_rows(sums, outputs[0], products)
    dtheta[...] = sums.reshape(dtheta.shape)
