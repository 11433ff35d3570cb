"""PaddlePaddle's operators."""

from typing import Unpack

from .._core.layout import Array
from .._ops.convolution import api as convolution
from .._ops.sampling import api as sampling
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

    ``x`` is ``(N, C, H, W)`` and ``grid`` is ``(N, H_out, W_out, 2)``. The result is
    ``(N, C, H_out, W_out)``.

    >>> import numpy as np
    >>> grid_sampler(np.array([[[[1.0, 3.0]]]]), np.zeros((1, 1, 1, 2))).tolist()
    [[[[2.0]]]]
    """
    return sampling.grid_sample(x, grid, **SAMPLER, **keywords)


def grid_sampler_backward(
    dy: Array, x: Array, grid: Array, **keywords: Unpack[BackwardKeywords]
) -> sampling.Gradients:
    """The gradients ``(dx, dgrid)`` of `grid_sampler`, in the shapes of ``x`` and ``grid``.

    ``dy`` is ``(N, C, H_out, W_out)``.

    >>> import numpy as np
    >>> x, centre = np.array([[[[1.0, 3.0]]]]), np.zeros((1, 1, 1, 2))
    >>> dx, dgrid = grid_sampler_backward(np.ones((1, 1, 1, 1)), x, centre)
    >>> dx.tolist(), dgrid[..., 0].tolist()
    ([[[[0.5, 0.5]]]], [[[1.0]]])
    """
    return sampling.grid_sample_backward(dy, x, grid, **SAMPLER, **keywords)


def conv2d_transpose(
    x: Array, w: Array, bias: Array | None = None, **options: Unpack[ForwardOptions]
) -> Array:
    """Paddle's transposed convolution. ``data_format`` is ``"NCHW"`` or ``"NHWC"``.

    Under the first, ``x`` is ``(N, C_in, H, W)`` and the result ``(N, C_out, H_out, W_out)``. Under
    both, ``w`` is ``(C_in, C_out / groups, kH, kW)`` and ``bias`` is ``(C_out,)``.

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
    """The gradients ``(dx, dw, dbias)`` of `conv2d_transpose`, in its arguments' shapes.

    ``dy`` is ``(N, C_out, H_out, W_out)``, with its axes in ``data_format`` order.

    >>> import numpy as np
    >>> dy, x, w = np.ones((1, 1, 2, 4)), np.array([[[[1.0, 2.0]]]]), np.ones((1, 1, 2, 2))
    >>> dx, dw, dbias = conv2d_transpose_backward(dy, x, w, np.zeros(1), stride=2)
    >>> dx.tolist(), dw.tolist(), dbias.tolist()
    ([[[[4.0, 4.0]]]], [[[[3.0, 3.0], [3.0, 3.0]]]], [8.0])
    """
    return convolution.conv_transpose_backward(dy, x, w, bias, **translated(x, w, options, 2))


def conv3d_transpose(
    x: Array, w: Array, bias: Array | None = None, **options: Unpack[ForwardOptions]
) -> Array:
    """As `conv2d_transpose`, in 3-D. ``data_format`` is ``"NCDHW"`` or ``"NDHWC"``.

    Under the first, ``x`` is ``(N, C_in, D, H, W)``.
    ``w`` is ``(C_in, C_out / groups, kD, kH, kW)``.

    >>> import numpy as np
    >>> x, w = np.ones((1, 3, 4, 5, 2)), np.ones((2, 7, 2, 2, 2))
    >>> conv3d_transpose(x, w, stride=2, data_format="NDHWC").shape
    (1, 6, 8, 10, 7)
    """
    return convolution.conv_transpose(x, w, bias, **translated(x, w, options, 3))


def conv3d_transpose_backward(
    dy: Array, x: Array, w: Array, bias: Array | None = None, **options: Unpack[BackwardOptions]
) -> convolution.Gradients:
    """The gradients ``(dx, dw, dbias)`` of `conv3d_transpose`, in its arguments' shapes.

    ``dy`` is ``(N, C_out, D_out, H_out, W_out)``, with its axes in ``data_format`` order.

    >>> import numpy as np
    >>> dy, w = np.ones((1, 1, 2, 2, 4)), np.ones((1, 1, 2, 2, 2))
    >>> conv3d_transpose_backward(dy, (1, 1, 1, 1, 2), w, stride=2, wrt="x")[0].tolist()
    [[[[[8.0, 8.0]]]]]
    """
    return convolution.conv_transpose_backward(dy, x, w, bias, **translated(x, w, options, 3))


def depthwise_conv2d_transpose(
    x: Array, w: Array, bias: Array | None = None, **options: Unpack[ForwardOptions]
) -> Array:
    """As `conv2d_transpose`, with ``groups`` equal to the channels of ``x``, its default.

    With ``w`` of ``(C, M, kH, kW)``, ``(N, C, H, W)`` becomes ``(N, C * M, H_out, W_out)``.

    >>> import numpy as np
    >>> x, w = np.array([[[[1.0]], [[10.0]]]]), np.array([[[[1.0, 2.0]]], [[[3.0, 4.0]]]])
    >>> depthwise_conv2d_transpose(x, w).tolist()
    [[[[1.0, 2.0]], [[30.0, 40.0]]]]
    """
    return convolution.conv_transpose(x, w, bias, **translated(x, w, options, 2, depthwise=True))


def depthwise_conv2d_transpose_backward(
    dy: Array, x: Array, w: Array, bias: Array | None = None, **options: Unpack[BackwardOptions]
) -> convolution.Gradients:
    """The gradients ``(dx, dw, dbias)`` of `depthwise_conv2d_transpose`, in its arguments' shapes.

    ``dy`` is ``(N, C * M, H_out, W_out)``, with its axes in ``data_format`` order.

    >>> import numpy as np
    >>> x, w = np.array([[[[1.0]], [[10.0]]]]), np.array([[[[1.0, 2.0]]], [[[3.0, 4.0]]]])
    >>> depthwise_conv2d_transpose_backward(np.ones((1, 2, 1, 2)), x, w)[0].tolist()
    [[[[3.0]], [[7.0]]]]
    """
    own = translated(x, w, options, 2, depthwise=True)
    return convolution.conv_transpose_backward(dy, x, w, bias, **own)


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
    """The gradient of `space_to_depth`, which is its inverse. The shape of ``x`` may stand in.

    ``dy`` is ``(N, C * b * b, H / b, W / b)``, and the result is ``(N, C, H, W)``.

    >>> import numpy as np
    >>> x = np.arange(16.0).reshape(1, 4, 2, 2)
    >>> np.array_equal(space_to_depth_backward(space_to_depth(x, 2), x.shape, 2), x)
    True
    """
    return _reorg.PADDLE.backward(dy, x, blocksize, backend, deterministic)
