"""Plans affine_grid and its gradient."""

import numpy as np

from ..._core.coordinates import centre
from ..._core.device import Device
from ..._core.program import Buffer, Launch, Program
from ..._planning.copy import aligned, written_aligned
from ..._planning.launches import index_type, kernel, template
from ..._planning.matrices import matrix_params, partial_sums
from ..._planning.tiling import Tiling, grid_strides, tile
from .problem import AffineGrid

POINTS = 8  # per thread


def plan(problem: AffineGrid, device: Device) -> Program:
    program = Program(device)
    theta, grid = problem.theta, problem.grid
    if grid.layout.size == 0:
        return program.zero([theta] if problem.backward else [])
    tiling = tile(grid.layout.shape[0], problem.size, points=POINTS)
    if problem.backward:
        grid = aligned(program, grid)
        components, position = _components(problem), problem.position_type
        with partial_sums(program, theta, components, position, tiling.blocks) as sums:
            program.steps.append(_launch(problem, tiling, theta, grid, sums))
    else:
        theta = aligned(program, theta)
        with written_aligned(program, grid) as grid:
            program.steps.append(_launch(problem, tiling, theta, grid, None))
    return program


def _components(problem: AffineGrid) -> range:
    return range(len(problem.size))[::-1]


def _launch(
    problem: AffineGrid, tiling: Tiling, theta: Buffer, grid: Buffer, sums: Buffer | None
) -> Launch:
    rank, position = len(problem.size), problem.position_type
    index = index_type([theta.layout, grid.layout])
    matrix = template("Matrix", rank, theta.layout.dtype, position, index, False)
    name = "affine_grid_backward" if problem.backward else "affine_grid_forward"
    scaling = ([1] * rank * (rank + 1), list(map(centre, problem.size)), [0] * rank)
    matrices = matrix_params(theta.layout, _components(problem), position, *scaling)
    of_grid = tiling.blocks, grid_strides(grid.layout), np.array(problem.half_extents, position)
    own = kernel("affine_grid/affine_grid.cu", matrix, POINTS, name=name)
    return tiling.launch(own, (theta, grid, sums), matrices, of_grid)
