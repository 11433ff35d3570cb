"""Parameters of the sources of positions. The host side of coordinates.cuh."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...._core.coordinates import scaling_limit
from ...._core.layout import DType, Layout
from ...._core.program import Buffer, Kernel, Program
from ...._planning.launches import MAX_THREADS, WARP, launch, next_power_of_two, template
from ...._planning.tiling import grid_strides
from ..problem import Sampling


def source_type(problem: Sampling, index: str) -> str:
    source = problem.source.layout
    common = (problem.rank, source.dtype.name, problem.position_type.name, index)
    if problem.is_matrix:
        return template("Matrix", *common, problem.is_perspective)
    paired = (
        problem.components == [1, 0]
        and source.steps[-1] == 1
        and source.is_aligned_to(2 * source.dtype.itemsize, except_axis=source.ndim - 1)
    )
    return template("Grid", *common, problem.coords == "flow", paired)


def source_words(problem: Sampling) -> tuple[Any, ...]:
    position = problem.position_type
    if problem.is_matrix:
        scaling = problem.matrix_scaling()
        return matrix_words(problem.source.layout, problem.components, position, *scaling)
    shift, scales, origin = problem.grid_scaling()
    limits = [scaling_limit(scale, position) for scale in scales]
    numbers = np.array([shift, *scales, origin, *limits], position)
    return (grid_addressing(problem.source.layout, problem.components), numbers)


def grid_addressing(grid: Layout, components: Sequence[int]) -> tuple[int, ...]:
    """Strides whose `inner` walks the components in array order, and the first one's offset."""
    image, inner, *axes = grid_strides(grid)
    return (image, inner * (components[1] - components[0]), *axes, inner * components[0])


def matrix_words(
    theta: Layout, components: Sequence[int], position: DType, *scaling: Sequence[Any]
) -> tuple[Any, ...]:
    """`scaling` is the ratios, the centre and the origin."""
    numbers = [np.array(part, position).ravel() for part in scaling]
    return (theta.steps[0], _entry_offsets(theta, components), numbers)


def _entry_offsets(theta: Layout, components: Sequence[int]) -> list[int]:
    _, row_step, column_step = theta.steps
    order = [*components, len(components)]
    return [
        row * row_step + column * column_step for row in order[: theta.shape[1]] for column in order
    ]


@contextmanager
def partial_sums(
    program: Program, dtheta: Buffer, components: Sequence[int], position: DType, blocks: int
) -> Iterator[Buffer]:
    """Gives scratch for each block's share of a matrix gradient, then adds it up into `dtheta`."""
    matrices, rows, columns = dtheta.layout.shape
    entries, parts = rows * columns, blocks // matrices
    sums = program.allocate(Layout.dense((entries, blocks), position))
    yield sums
    name = template("sum_matrix_gradient", position.name, dtheta.layout.dtype.name, entries)
    threads = min(max(next_power_of_two(parts), WARP), MAX_THREADS)
    program.steps.append(
        launch(
            Kernel("affine_grid/matrix_gradient.cu", name),
            entries * matrices,
            (threads, 1, 1),
            (sums, dtheta),
            (matrices, parts, dtheta.layout.steps[0]),
            _entry_offsets(dtheta.layout, components),
        )
    )
