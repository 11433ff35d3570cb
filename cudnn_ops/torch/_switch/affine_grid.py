"""The switch's hook for affine_grid, which takes only its gradient."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from .. import _affine_grid, _autograd, _private
from .._autograd import Options
from .._symbolic import is_known
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Hook, Offer, elements, has_zero

# Its gradient is a long, thin product. For a batch, cuBLAS goes through a grid's points in turn.
AFFINE_GRID = Rate(0, 40, Compiled.IN_TRAINING, backward_step=0.007)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Offer | str:
    rank = len(size) - 2
    if rank not in (2, 3) or theta.dim() != 3 or has_zero(size):
        return BAD_ARGUMENTS
    if not all(
        is_known(a == b) for a, b in zip(theta.shape, (size[0], rank, rank + 1), strict=True)
    ):
        return BAD_ARGUMENTS
    if theta.dtype not in FLOATS:
        return OTHER_TYPE
    if not (theta.requires_grad and _private.is_recording()) or _private.is_transformed():
        return "only its gradient runs here, since the grid's last bits decide ties"
    run = partial(_pytorchs_grid, (tuple(size), align_corners, *COMMON))
    batch, points = elements(size[:1]), elements(size[2:])
    return Offer(run, Work(AFFINE_GRID, batch * points * rank, points if batch > 1 else 0))


def _generate(tensors: tuple[Tensor], options: Options) -> Tensor:
    """PyTorch's own grid, whose rounding is that of whichever matrix product its BLAS chooses."""
    with _private.FRONT.below_autograd():  # and so below our hook
        grid = torch.affine_grid_generator(*tensors, *options[:2])
    own: Tensor = _private.reshaped_in_place(grid, grid.shape)  # a view could not be changed
    return own


_with_our_gradient = _autograd.eager("affine_grid", _generate, _affine_grid.generate.gradient)


def _pytorchs_grid(options: Options, theta: Tensor) -> Tensor:
    grid: Tensor = _with_our_gradient(theta, options)
    return grid


HOOKS = (Hook("affine_grid", affine_grid, operator="affine_grid_generator.default"),)
