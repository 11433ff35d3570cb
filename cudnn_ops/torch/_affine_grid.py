"""affine_grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.layout import Shape
from .._ops.affine_grid import problem
from .._ops.affine_grid.api import BACKWARD, FORWARD
from ._arguments import require_tensor, sizes
from ._autograd import Gradient, Options, Tensors
from ._op import Op, Signature
from ._request import Request


class _Options(NamedTuple):
    size: Shape
    align_corners: bool
    deterministic: bool
    backend: str

    def lowered(self, strict: bool) -> problem.Options:
        return problem.Options(self.size, self.align_corners, self.deterministic or strict)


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


def _lower(strict: bool, theta: Tensor, *options: Any) -> Request:
    named = _Options(*options)
    return Request(FORWARD, named.backend, (theta,), named.lowered(strict))


def _lower_backward(strict: bool, dy: Tensor, *options: Any) -> Request:
    named, theta = _Options(*options), (dy.shape[0], dy.dim() - 2, dy.dim() - 1)
    return Request(BACKWARD, named.backend, (dy, theta), named.lowered(strict), wanted=(True,))


def _shape(theta: Tensor, *options: Any) -> Shape:
    return problem.result_shape(theta.shape, _Options(*options).size)


def _widened(theta: Tensor) -> Tensor:
    """A half-precision grid cannot tell the pixels of a large image apart."""
    return theta.float() if theta.dtype in (torch.float16, torch.bfloat16) else theta


def _gradient(needs: Shape, options: Options, theta: Shape, dy: Tensor) -> Tensors:
    return (_backward((dy,), options),)


def _second_gradient(needs: Shape, options: Options, dy: Shape, vtheta: Tensor) -> Tensors:
    return (generate((vtheta,), options),)


_OF_THETA = Signature("affine_grid", ("theta",), _Options)
_OF_DY = Signature("affine_grid_backward", ("dy",), _Options)
GRADIENT = Gradient(_gradient, is_linear=True)
generate = Op(_OF_THETA, _lower, _shape, GRADIENT, autocast=_widened)
_backward = Op(_OF_DY, _lower_backward, BACKWARD, Gradient(_second_gradient, is_linear=True))
