"""affine_grid and its gradient. Sums are float64."""

import numpy as np

from ..._core.chunks import Sites, add_rows, site_chunks
from ..._core.coordinates import centre
from ..._core.layout import Array
from .problem import AffineGrid


def _homogeneous(problem: AffineGrid, sites: Sites) -> Array:
    """The sites' normalised coordinates, as rows of (x, y[, z], 1)."""
    axes = zip(sites[1:], problem.size, problem.half_extents, strict=True)
    columns = [(at - centre(size)) / half_extent for at, size, half_extent in axes]
    return np.column_stack([*columns[::-1], np.ones(len(sites[0]))])


def forward(problem: AffineGrid, theta: Array, grid: Array) -> None:
    theta = theta.astype(np.float64)
    for sites in site_chunks(grid.shape[:-1]):
        grid[sites] = np.einsum("pij,pj->pi", theta[sites[0]], _homogeneous(problem, sites))


def backward(problem: AffineGrid, dgrid: Array, theta: Array | None, dtheta: Array) -> None:
    batch, rows, columns = dtheta.shape
    sums = np.zeros((batch, rows * columns))
    for sites in site_chunks(dgrid.shape[:-1]):
        upstream = dgrid[sites].astype(np.float64)
        add_rows(sums, sites[0], upstream[:, :, None] * _homogeneous(problem, sites)[:, None, :])
    dtheta[...] = sums.reshape(dtheta.shape)
