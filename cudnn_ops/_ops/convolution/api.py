"""conv_transpose, conv and their gradients."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from ..._arrays import call
from ..._core.checks import integers
from ..._core.images import IMAGE, image_order
from ..._core.layout import Array
from ..._core.operator import Argument, Operator
from . import cudnn, kernels, mixed, reference
from . import problem as problems

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Gradients = tuple[Array | None, Array | None, Array | None]


def _operators(name: str, transposed: bool) -> tuple[Operator, Operator]:
    arrays = (IMAGE, Argument("w", gradient_order=image_order), Argument("bias", may_be_none=True))
    describe = partial(problems.forward, transposed)
    backends = {"native": kernels.plan, "cudnn": cudnn.plan, mixed.NAME: mixed.plan}
    forward = Operator(name, arrays, describe, reference.compute, backends, mixed.backend_order)
    return forward, forward.backward(partial(problems.backward, transposed), reference.compute)


TRANSPOSE, TRANSPOSE_BACKWARD = _operators("conv_transpose", True)
_CONV, _CONV_BACKWARD = _operators("conv", False)


def keyed_geometry(
    stride: Any, padding: Any, output_padding: Any, output_size: Any, dilation: Any, groups: Any
) -> tuple[Any, ...]:
    return (
        integers("stride", stride),
        padding if isinstance(padding, str) else integers("padding", padding),
        integers("output_padding", output_padding),
        None if output_size is None else integers("output_size", output_size),
        integers("dilation", dilation),
        integers("groups", groups),
    )


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    dilation: PerAxis = 1,
    groups: int = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Transposed convolution over one to three spatial axes.

    Args:
        x: ``(N, C_in, *spatial)``.
        w: ``(C_in, C_out / groups, *kernel)``, of ``x``'s type.
        bias: ``(C_out,)``, of ``x``'s type.
        stride, dilation: One integer, or one per axis.
        padding: What to crop from the result: an integer, an integer or a ``(low, high)`` pair per
            axis, ``"valid"``, or ``"same"`` or ``"same_lower"``, which give ``in * stride``.
        output_padding: Extends the high side, by less than ``max(stride, dilation)``.
        output_size: The result's spatial shape, in place of ``output_padding``.
        groups: Divides both channel counts.
        allow_tf32: Let float32 products be rounded to TF32, which is much faster.
        channels_last, backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, C_out, *out)``, where ``out = (in - 1) * stride + (kernel - 1) * dilation + 1 - low
        - high + output_padding``.

    >>> import numpy as np
    >>> conv_transpose(np.array([[[1.0, 2.0]]]), np.ones((1, 1, 3)), stride=2).tolist()
    [[[1.0, 1.0, 3.0, 2.0, 2.0]]]
    """
    geometry = keyed_geometry(stride, padding, output_padding, output_size, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic)
    return call(TRANSPOSE, backend, (x, w, bias), out, options)


def conv_transpose_backward(
    dy: Array,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    dilation: PerAxis = 1,
    groups: int = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    wrt: str | Collection[str] | None = None,
) -> Gradients:
    """The gradients ``(dx, dw, dbias)``, given ``dy``, that of `conv_transpose`'s result.

    ``dy`` is ``(N, C_out, *out)``, and each gradient has its argument's shape.

    ``wrt`` names those to compute; the others are None. ``dx`` needs the values of ``w``, and
    ``dw`` those of ``x``. For anything else, a shape may stand in.

    >>> import numpy as np
    >>> dy, w = np.ones((1, 1, 5)), np.ones((1, 1, 3))
    >>> conv_transpose_backward(dy, (1, 1, 2), w, stride=2, wrt="x")[0].tolist()
    [[[3.0, 3.0]]]
    """
    geometry = keyed_geometry(stride, padding, output_padding, output_size, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, wrt)
    gradients: Gradients = call(TRANSPOSE_BACKWARD, backend, (dy, x, w, bias), None, options)
    return gradients


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Cross-correlation over one to three spatial axes: the adjoint of `conv_transpose`.

    ``x`` is ``(N, C_in, *spatial)`` and ``w`` is ``(C_out, C_in / groups, *kernel)``. The keywords
    are `conv_transpose`'s, except that ``padding`` adds zeros to ``x``, and that ``"same"`` and
    ``"same_lower"`` give ``ceil(in / stride)``. The result is ``(N, C_out, *out)``.

    >>> import numpy as np
    >>> conv(np.array([[[1.0, 2.0, 4.0]]]), np.array([[[-1.0, 1.0]]])).tolist()
    [[[1.0, 2.0]]]
    """
    geometry = keyed_geometry(stride, padding, 0, None, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic)
    return call(_CONV, backend, (x, w, bias), out, options)


def conv_backward(
    dy: Array,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    wrt: str | Collection[str] | None = None,
) -> Gradients:
    """The gradients ``(dx, dw, dbias)`` of `conv`. See `conv_transpose_backward`.

    ``dy`` is ``(N, C_out, *out)``, and each gradient has its argument's shape.

    >>> import numpy as np
    >>> x = np.array([[[1.0, 2.0, 4.0]]])
    >>> conv_backward(np.ones((1, 1, 2)), x, (1, 1, 2), wrt="w")[1].tolist()
    [[[3.0, 6.0]]]
    """
    geometry = keyed_geometry(stride, padding, 0, None, dilation, groups)
    options = (*geometry, allow_tf32, channels_last, deterministic, wrt)
    gradients: Gradients = call(_CONV_BACKWARD, backend, (dy, x, w, bias), None, options)
    return gradients
