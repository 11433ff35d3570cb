"""The parameters and the gradient of a matrix that gives positions. See coordinates.cuh."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core.layout import DType, Layout
from .._core.program import Buffer, Program
from .launches import MAX_THREADS, WARP, kernel, launch, next_power_of_two


def matrix_params(
    theta: Layout, components: Sequence[int], position: DType, *scaling: Sequence[Any]
) -> tuple[Any, ...]:
    """`scaling` is the ratios, the centre and the origin."""
    numbers = [np.array(part, position).ravel() for part in scaling]
    return (theta.steps[0], _entry_offsets(theta, components), numbers)


def _entry_offsets(theta: Layout, components: Sequence[int]) -> list[int]:
    _, row_step, column_step = theta.steps
    order = [*components, len(components)]
    rows = order[: theta.shape[1]]
    return [row * row_step + column * column_step for row in rows for column in order]


@contextmanager
def partial_sums(
    program: Program, dtheta: Buffer, components: Sequence[int], position: DType, blocks: int
) -> Iterator[Buffer]:
    """Gives scratch for each block's share of a matrix gradient, then adds it up into `dtheta`."""
    matrices, rows, columns = dtheta.layout.shape
    entries, parts = rows * columns, blocks // matrices
    sums = program.allocate(Layout.dense((entries, blocks), position))
    yield sums
    types = position, dtheta.layout.dtype
    own = kernel("common/matrix_gradient.cu", *types, entries, name="sum_matrix_gradient")
    threads = min(max(next_power_of_two(parts), WARP), MAX_THREADS)
    params = (matrices, parts, dtheta.layout.steps[0]), _entry_offsets(dtheta.layout, components)
    program.steps.append(launch(own, entries * matrices, (threads, 1, 1), (sums, dtheta), params))
