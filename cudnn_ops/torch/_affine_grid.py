"""affine_grid."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._ops.affine_grid.api import AFFINE_GRID
from ._arguments import require_tensor, sizes
from ._register import register
from ._schema import Conventions


def affine_grid(
    theta: Tensor,
    size: Sequence[int],
    align_corners: bool | None = None,
    *,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """The normalised sampling grid that affine matrices describe.

    Args:
        theta: ``(N, 2, 3)`` or ``(N, 3, 4)``.
        size: ``(N, C, *spatial)``, or only the spatial sizes.
        align_corners: As for `grid_sample`. None is False.

    Returns:
        ``(N, *spatial, d)`` in ``theta``'s type. Under autocast it is float32 at least.

    >>> affine_grid(torch.eye(2, 3)[None], (1, 1, 1, 3), align_corners=True)[0, 0].tolist()
    [[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]]
    """
    require_tensor("theta", theta)
    align_corners = False if align_corners is None else align_corners
    options = (sizes("size", size), align_corners, deterministic, backend)
    grid: Tensor = generate((theta,), options)
    return grid


def _widened(theta: Tensor) -> Tensor:
    """A half-precision grid cannot tell the pixels of a large image apart."""
    return theta.float() if theta.dtype in (torch.float16, torch.bfloat16) else theta


generate = register(AFFINE_GRID, Conventions(autocast=_widened))
