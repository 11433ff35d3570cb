"""affine_grid and its gradient."""

from collections.abc import Sequence

from ..._arrays import call
from ..._core.function import Function
from ..._core.layout import Array
from ..._core.operator import Argument
from ..._core.transforms import linear
from . import cudnn, reference
from . import kernels as native
from . import problem as problems
from .samples import SAMPLES

THETA = Argument(
    "theta",
    may_be_on_host=True,
    is_linear=True,
    shape_from_dy=lambda dy: (dy[0], len(dy) - 2, len(dy) - 1),
)
AFFINE_GRID = Function(
    "affine_grid",
    (THETA,),
    problems.Options,
    describe=(problems.forward, problems.backward),
    reference=(reference.forward, reference.backward),
    backends={"native": native.plan, "cudnn": cudnn.plan},
    keyed=problems.keyed,
    results=problems.results,
    second=linear,
    for_any_batch=problems.for_any_batch,
    samples=SAMPLES,
)


def affine_grid(
    theta: Array,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """The normalised sampling grid that affine matrices describe.

    Args:
        theta: ``(N, 2, 3)`` or ``(N, 3, 4)``. Maps output coordinates to input coordinates.
        size: The output's spatial shape, or ``(N, C, *spatial)``.
        align_corners: Whether -1 and 1 are the edge pixels' centres, not their outer edges.
        backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, *spatial, d)`` in ``theta``'s type. An axis of size 1 has coordinate 0.

    >>> affine_grid([[[1, 0, 0], [0, 1, 0]]], (1, 3), align_corners=True)[0, 0].tolist()
    [[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]]
    """
    options = problems.keyed(size, align_corners)
    return call(AFFINE_GRID.forward, (theta,), options, backend, deterministic, out)


def affine_grid_backward(
    dy: Array,
    theta: Array,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Array:
    """The gradient of ``theta``, given that of `affine_grid`'s result.

    ``dy`` is ``(N, *spatial, d)``. Only the shape of ``theta`` is needed, and may stand in for it.

    >>> import numpy as np
    >>> affine_grid_backward(np.ones((1, 2, 2, 2)), (1, 2, 3), (2, 2))[0].tolist()
    [[0.0, 0.0, 4.0], [0.0, 0.0, 4.0]]
    """
    options = problems.keyed(size, align_corners)
    return call(AFFINE_GRID.backward, (dy, theta), options, backend, deterministic)
