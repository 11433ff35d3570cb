"""affine_grid and its gradient."""

from collections.abc import Sequence

from ..._arrays import call
from ..._core.checks import as_shape
from ..._core.layout import Array
from ..._core.operator import Argument, Operator
from . import cudnn, reference
from . import kernels as native
from . import problem as problems

THETA = Argument("theta", may_be_on_host=True)
_BACKENDS = {"native": native.plan, "cudnn": cudnn.plan}
FORWARD = Operator("affine_grid", (THETA,), problems.forward, reference.forward, _BACKENDS)
BACKWARD = FORWARD.backward(problems.backward, reference.backward)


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
    options = (as_shape("size", size), align_corners, deterministic)
    return call(FORWARD, backend, (theta,), out, options)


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
    options = (as_shape("size", size), align_corners, deterministic)
    return call(BACKWARD, backend, (dy, theta), None, options)
