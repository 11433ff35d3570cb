"""PaddlePaddle's operators."""

from typing import Unpack

from .._layout import Array
from .._ops import convolution
from .._ops.sampling import Gradients, grid_sample, grid_sample_backward
from . import _reorg
from ._common import SAMPLER, BackwardKeywords, ForwardKeywords
from ._paddle_convolution import BackwardOptions, ForwardOptions, translated

__all__ = [
    "conv2d_transpose",
    "conv2d_transpose_backward",
    "conv3d_transpose",
    "conv3d_transpose_backward",
    "depthwise_conv2d_transpose",
    "depthwise_conv2d_transpose_backward",
    "grid_sampler",
    "grid_sampler_backward",
    "space_to_depth",
    "space_to_depth_backward",
]


def grid_sampler(x: Array, grid: Array, **keywords: Unpack[ForwardKeywords]) -> Array:
    """``fluid.layers.grid_sampler``: linear, zero padding, aligned corners.

    ``x`` is ``(N, C, H, W)`` and ``grid`` is ``(N, H_out, W_out, 2)``.

    >>> import numpy as np
    >>> grid_sampler(np.array([[[[1.0, 3.0]]]]), np.zeros((1, 1, 1, 2))).tolist()
    [[[[2.0]]]]
    """
    return grid_sample(x, grid, **SAMPLER, **keywords)


def grid_sampler_backward(
    dy: Array, x: Array, grid: Array, **keywords: Unpack[BackwardKeywords]
) -> Gradients:
    """The gradients ``(dx, dgrid)`` of `grid_sampler`."""
    return grid_sample_backward(dy, x, grid, **SAMPLER, **keywords)


def conv2d_transpose(
    x: Array, w: Array, bias: Array | None = None, **options: Unpack[ForwardOptions]
) -> Array:
    """Paddle's transposed convolution. ``data_format`` is ``"NCHW"`` or ``"NHWC"``.

    ``padding`` is an integer, one per axis, low and high for each axis in a row, a pair for every
    axis of ``x``, ``"VALID"`` or ``"SAME"``. Paddle's "SAME" sets the dilation to 1, and does not
    always give ``in * stride``. The other keywords are `conv_transpose`'s.

    >>> import numpy as np
    >>> x, w = np.ones((1, 1, 4, 5)), np.ones((1, 1, 3, 3))
    >>> conv2d_transpose(x, w, stride=2, padding="SAME").shape
    (1, 1, 8, 9)
    """
    return convolution.conv_transpose(x, w, bias, **translated(x, w, options, 2))


def conv2d_transpose_backward(
    dy: Array, x: Array, w: Array, bias: Array | None = None, **options: Unpack[BackwardOptions]
) -> convolution.Gradients:
    """The gradients ``(dx, dw, dbias)`` of `conv2d_transpose`."""
    return convolution.conv_transpose_backward(dy, x, w, bias, **translated(x, w, options, 2))


def conv3d_transpose(
    x: Array, w: Array, bias: Array | None = None, **options: Unpack[ForwardOptions]
) -> Array:
    """As `conv2d_transpose`, in 3-D. ``data_format`` is ``"NCDHW"`` or ``"NDHWC"``."""
    return convolution.conv_transpose(x, w, bias, **translated(x, w, options, 3))


def conv3d_transpose_backward(
    dy: Array, x: Array, w: Array, bias: Array | None = None, **options: Unpack[BackwardOptions]
) -> convolution.Gradients:
    """The gradients ``(dx, dw, dbias)`` of `conv3d_transpose`."""
    return convolution.conv_transpose_backward(dy, x, w, bias, **translated(x, w, options, 3))


def depthwise_conv2d_transpose(
    x: Array, w: Array, bias: Array | None = None, **options: Unpack[ForwardOptions]
) -> Array:
    """As `conv2d_transpose`, with ``groups`` equal to the channels of ``x``, its default."""
    return convolution.conv_transpose(x, w, bias, **translated(x, w, options, 2, depthwise=True))


def depthwise_conv2d_transpose_backward(
    dy: Array, x: Array, w: Array, bias: Array | None = None, **options: Unpack[BackwardOptions]
) -> convolution.Gradients:
    """The gradients ``(dx, dw, dbias)`` of `depthwise_conv2d_transpose`."""
    return convolution.conv_transpose_backward(
        dy, x, w, bias, **translated(x, w, options, 2, depthwise=True)
    )


def space_to_depth(
    x: Array,
    blocksize: int,
    *,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """``fluid.layers.space_to_depth``, which is not the usual shuffle.

    It is a DCR depth-to-space of ``(N, C, H, W)``, whose buffer is then read as
    ``(N, C * b * b, H / b, W / b)``. ``b * b`` must divide C, and ``b`` must divide H and W.

    >>> import numpy as np
    >>> space_to_depth(np.arange(16).reshape(1, 4, 2, 2), 2).ravel()[:8].tolist()
    [0, 4, 1, 5, 8, 12, 9, 13]
    """
    return _reorg.PADDLE.forward(x, blocksize, backend, deterministic, out)


def space_to_depth_backward(
    dy: Array, x: Array, blocksize: int, *, backend: str = "auto", deterministic: bool = False
) -> Array:
    """The gradient of `space_to_depth`. The shape of ``x`` may stand in for it."""
    return _reorg.PADDLE.backward(dy, x, blocksize, backend, deterministic)
