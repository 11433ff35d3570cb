"""PaddlePaddle's operators."""

from typing import Unpack

from .._layout import Array
from .._ops.sampling import Gradients, grid_sample, grid_sample_backward
from ._common import BackwardKeywords, ForwardKeywords

__all__ = ["grid_sampler", "grid_sampler_backward"]


def grid_sampler(x: Array, grid: Array, **keywords: Unpack[ForwardKeywords]) -> Array:
    """``fluid.layers.grid_sampler``: linear, zero padding, aligned corners.

    ``x`` is ``(N, C, H, W)`` and ``grid`` is ``(N, H_out, W_out, 2)``.

    >>> import numpy as np
    >>> grid_sampler(np.array([[[[1.0, 3.0]]]]), np.zeros((1, 1, 1, 2))).tolist()
    [[[[2.0]]]]
    """
    return grid_sample(x, grid, mode="linear", padding_mode="zeros", align_corners=True, **keywords)


def grid_sampler_backward(
    dy: Array, x: Array, grid: Array, **keywords: Unpack[BackwardKeywords]
) -> Gradients:
    """The gradients ``(dx, dgrid)`` of `grid_sampler`."""
    return grid_sample_backward(
        dy, x, grid, mode="linear", padding_mode="zeros", align_corners=True, **keywords
    )
