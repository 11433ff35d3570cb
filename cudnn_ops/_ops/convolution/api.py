"""conv_transpose, conv and their gradients."""

from collections.abc import Collection, Sequence
from functools import partial

from ..._arrays import call
from ..._core.function import Function, Sample
from ..._core.images import IMAGE, image_order
from ..._core.layout import Array
from ..._core.operator import Argument
from . import cudnn, derivatives, kernels, reference, samples
from . import problem as problems
from .problem import keyed

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Gradients = tuple[Array | None, Array | None, Array | None]


_WEIGHT = Argument("w", is_linear=True, is_shared=True, gradient_order=image_order)
_BIAS = Argument(
    "bias", may_be_none=True, is_added=True, is_shared=True, shape_from_dy=lambda dy: (dy[1],)
)


def _function(name: str, transposed: bool, calls: Sequence[Sample]) -> Function:
    return Function(
        name,
        (IMAGE, _WEIGHT, _BIAS),
        problems.Options,
        describe=(partial(problems.forward, transposed), partial(problems.backward, transposed)),
        reference=(reference.compute,),
        backends={"native": kernels.plan, "cudnn": cudnn.plan},
        order=kernels.backend_order,
        keyed=keyed,
        results=partial(problems.results, transposed),
        second=derivatives.second,
        samples=calls,
    )


TRANSPOSE = _function("conv_transpose", True, samples.TRANSPOSED)
CONV = _function("conv", False, samples.PLAIN)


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
    options = keyed(
        stride, padding, dilation, groups, allow_tf32, channels_last, output_padding, output_size
    )
    return call(TRANSPOSE.forward, (x, w, bias), options, backend, deterministic, out)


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
    options = keyed(
        stride, padding, dilation, groups, allow_tf32, channels_last, output_padding, output_size
    )
    arrays = dy, x, w, bias
    results: Gradients = call(TRANSPOSE.backward, arrays, options, backend, deterministic, wrt=wrt)
    return results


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
    options = keyed(stride, padding, dilation, groups, allow_tf32, channels_last)
    return call(CONV.forward, (x, w, bias), options, backend, deterministic, out)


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
    options = keyed(stride, padding, dilation, groups, allow_tf32, channels_last)
    arrays = dy, x, w, bias
    results: Gradients = call(CONV.backward, arrays, options, backend, deterministic, wrt=wrt)
    return results
