"""deform_conv and its gradients."""

from collections.abc import Collection
from typing import Any

from ..._arrays import call
from ..._core.checks import integers
from ..._core.function import Function
from ..._core.images import IMAGE, image_order
from ..._core.layout import Array
from ..._core.operator import Argument
from ..convolution.api import Padding, PerAxis
from . import kernels as native
from . import problem as problems
from . import reference
from .samples import SAMPLES

Gradients = tuple[Array | None, ...]


def _keyed(
    stride: Any, padding: Any, dilation: Any, allow_tf32: Any, channels_last: Any
) -> tuple[Any, ...]:
    paddings = (padding, 0) if isinstance(padding, str) else (None, integers("padding", padding))
    steps, spacings = integers("stride", stride), integers("dilation", dilation)
    return steps, *paddings, spacings, allow_tf32, channels_last


DEFORM = Function(
    "deform_conv",
    # Only x is marked as linear, since a shape in the place of another would lose its type.
    (
        IMAGE,
        Argument("offset", gradient_order=image_order),
        Argument("w", is_shared=True, gradient_order=image_order),
        Argument("bias", may_be_none=True, is_shared=True),
        Argument("mask", may_be_none=True, gradient_order=image_order),
    ),
    problems.Options,
    describe=(problems.forward, problems.backward),
    reference=(reference.forward, reference.backward),
    backends={"native": native.plan},
    keyed=_keyed,
    results=problems.results,
    samples=SAMPLES,
)


def deform_conv(
    x: Array,
    offset: Array,
    w: Array,
    bias: Array | None = None,
    *,
    mask: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """A convolution that reads each kernel element at an offset, linearly and with zeros outside.

    Args:
        x: ``(N, C_in, *spatial)``, with ``d`` = 2 or 3 spatial axes.
        offset: ``(N, G * K * d, *out)``, for ``G`` offset groups and ``K`` kernel elements. It is
            in pixels, and in the order of the array's axes. A non-finite offset is outside.
        w: ``(C_out, C_in / groups, *kernel)``.
        bias: ``(C_out,)``.
        mask: ``(N, G * K, *out)``, by which the samples are multiplied.
        stride, padding, dilation, allow_tf32: As for `conv`.
        channels_last, backend, deterministic, out: As for `grid_sample`. The first holds for
            ``offset`` and ``mask`` too.

    Returns:
        ``(N, C_out, *out)`` in ``x``'s type. The five arrays may each have any float type.

    >>> import numpy as np
    >>> x, offset = np.array([[[[0.0, 8.0, 4.0]]]]), np.zeros((1, 2, 1, 3))
    >>> offset[:, 1] = 0.25  # to the right
    >>> deform_conv(x, offset, np.ones((1, 1, 1, 1))).tolist()
    [[[[2.0, 7.0, 3.0]]]]
    """
    options = _keyed(stride, padding, dilation, allow_tf32, channels_last)
    return call(DEFORM.forward, (x, offset, w, bias, mask), options, backend, deterministic, out)


def deform_conv_backward(
    dy: Array,
    x: Array,
    offset: Array,
    w: Array,
    bias: Array | None = None,
    *,
    mask: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    wrt: str | Collection[str] | None = None,
    backend: str = "auto",
    deterministic: bool = False,
) -> Gradients:
    """The gradients ``(dx, doffset, dw, dbias, dmask)`` of `deform_conv`.

    ``dy`` is ``(N, C_out, *out)``, and each gradient has its argument's shape and type. ``wrt``
    names those to compute. The others are None, and a shape may stand in for an array that only
    they would read.

    >>> import numpy as np
    >>> x, offset = np.array([[[[0.0, 8.0, 4.0]]]]), np.zeros((1, 2, 1, 3))
    >>> gradients = deform_conv_backward(np.ones((1, 1, 1, 3)), x, offset, np.ones((1, 1, 1, 1)))
    >>> gradients[1][0, 1].tolist()
    [[8.0, -4.0, -4.0]]
    """
    arrays = dy, x, offset, w, bias, mask
    options = _keyed(stride, padding, dilation, allow_tf32, channels_last)
    results: Gradients = call(DEFORM.backward, arrays, options, backend, deterministic, wrt=wrt)
    return results
