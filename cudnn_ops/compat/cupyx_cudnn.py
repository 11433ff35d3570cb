"""The convolutions of ``cupyx.cudnn``, which CuPy 14 removed, with CuPy 13's signatures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._arrays.arguments import as_array, in_memory
from .._core import checks, overlap
from .._core.layout import Array
from .._ops.convolution import api as convolutions
from .._ops.shuffle import api as shuffles
from . import _stand_ins

__all__ = [
    "CUDNN_TENSOR_NCHW",
    "CUDNN_TENSOR_NHWC",
    "convolution_backward_data",
    "convolution_backward_filter",
    "convolution_forward",
    "install",
]

CUDNN_TENSOR_NCHW = 0
CUDNN_TENSOR_NHWC = 1


def convolution_forward(
    x: Array,
    W: Array,
    b: Array | None,
    y: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int] | None,
    groups: int,
    *,
    auto_tune: bool,
    tensor_core: str,
    d_layout: int = CUDNN_TENSOR_NCHW,
    w_layout: int = CUDNN_TENSOR_NCHW,
) -> None:
    """Writes the cross-correlation of ``x`` with ``W``, plus the bias, into ``y``.

    Args:
        x: ``(N, C_in, *spatial)``, with one to three spatial axes.
        W: ``(C_out, C_in / groups, *kernel)``.
        b: ``C_out`` values in any shape, or None.
        y: ``(N, C_out, *out)``. Its old values are not read.
        pad, stride, dilation: One integer per axis. A dilation of None is 1.
        groups: Divides both channel counts.
        auto_tune: Has no effect, since the first call with a signature times cuDNN's engines.
        tensor_core: ``"always"`` lets float32 products be rounded to TF32, and ``"auto"`` and
            ``"never"`` do not. The 16-bit types may use tensor cores under all three.
        d_layout, w_layout: `CUDNN_TENSOR_NHWC` says that the images, or the weight, have the
            second axis last. It needs two spatial axes.

    >>> import numpy as np
    >>> x, W, y = np.array([[[1.0, 2.0, 4.0]]]), np.array([[[-1.0, 1.0]]]), np.empty((1, 1, 2))
    >>> convolution_forward(x, W, None, y, (0,), (1,), (1,), 1, auto_tune=True, tensor_core="auto")
    >>> y.tolist()
    [[[1.0, 2.0]]]
    """
    options = _options(pad, stride, dilation, groups, tensor_core)
    x, W, b, y = _operands(x, W, b, y, d_layout, w_layout)
    with _renamed("w is W, bias is b, out is y and padding is pad"):
        convolutions.conv(x, W, b, out=y, **options)


def convolution_backward_data(
    W: Array,
    x: Array,
    b: Array | None,
    y: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int] | None,
    groups: int,
    *,
    deterministic: bool,
    auto_tune: bool,
    tensor_core: str,
    d_layout: int = CUDNN_TENSOR_NCHW,
    w_layout: int = CUDNN_TENSOR_NCHW,
) -> None:
    """Writes the transposed convolution of ``x`` with ``W``, plus the bias, into ``y``.

    This is the adjoint of `convolution_forward` with the same ``W`` and options. So ``x`` is
    ``(N, C_out, *out)``, ``y`` is ``(N, C_in, *spatial)``, and ``b`` has ``C_in`` values. Where
    the stride leaves a choice of sizes, the shape of ``y`` decides.

    >>> import numpy as np
    >>> x, W, y = np.array([[[1.0, 2.0]]]), np.ones((1, 1, 3)), np.empty((1, 1, 6))
    >>> options = {"deterministic": False, "auto_tune": True, "tensor_core": "auto"}
    >>> convolution_backward_data(W, x, None, y, (0,), (2,), (1,), 1, **options)
    >>> y.tolist()
    [[[1.0, 1.0, 3.0, 2.0, 2.0, 0.0]]]
    """
    options = _options(pad, stride, dilation, groups, tensor_core)
    x, W, b, y = _operands(x, W, b, y, d_layout, w_layout)
    with _renamed("w is W, bias is b, out is y, output_size is y's size and padding is pad"):
        convolutions.conv_transpose(
            x, W, b, output_size=y.shape[2:], deterministic=deterministic, out=y, **options
        )


def convolution_backward_filter(
    x: Array,
    gy: Array,
    gW: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int] | None,
    groups: int,
    *,
    deterministic: bool,
    auto_tune: bool,
    tensor_core: str,
    d_layout: int = CUDNN_TENSOR_NCHW,
    w_layout: int = CUDNN_TENSOR_NCHW,
) -> None:
    """Writes the gradient of `convolution_forward`'s weight into ``gW``.

    ``x`` is ``(N, C_in, *spatial)``, ``gy`` is the result's gradient ``(N, C_out, *out)``, and
    ``gW`` is ``(C_out, C_in / groups, *kernel)``.

    >>> import numpy as np
    >>> x, gy, gW = np.array([[[1.0, 2.0, 4.0]]]), np.ones((1, 1, 2)), np.empty((1, 1, 2))
    >>> options = {"deterministic": False, "auto_tune": True, "tensor_core": "auto"}
    >>> convolution_backward_filter(x, gy, gW, (0,), (1,), (1,), 1, **options)
    >>> gW.tolist()
    [[[3.0, 6.0]]]
    """
    options = _options(pad, stride, dilation, groups, tensor_core)
    x = _channels_first("x", x, "d_layout", d_layout)
    gy = _channels_first("gy", gy, "d_layout", d_layout)
    gW = _channels_first("gW", gW, "w_layout", w_layout, writable=True)
    with _renamed("dy is gy, w and out are gW, and padding is pad"):
        for name, array in (("x", x), ("gy", gy)):
            overlap.check_apart(*in_memory(gW), name, *in_memory(array))
        # As w, gW has its shape, type and device checked. Its values are not read.
        gradient = convolutions.conv_backward(
            gy, x, gW, wrt="w", deterministic=deterministic, **options
        )[1]
        # A block of 1 is a copy, which unlike an assignment can write to any library's array.
        shuffles.depth_to_space(gradient, 1, out=gW)


def install() -> None:
    """Makes the three convolutions importable from ``cupyx.cudnn`` and ``cupy.cudnn``.

    It also adds ``cupy.cuda.cudnn``, by which SigPy detects cuDNN, with only ``available`` and the
    two layouts in it. A module that exists is never replaced, so this does nothing under CuPy 13
    or when called again. It may come before or after ``import sigpy``.

    Raises:
        SetupError: If CuPy cannot be imported. No GPU is needed.

    >>> install()  # doctest: +SKIP
    >>> from cupyx import cudnn  # doctest: +SKIP
    >>> cudnn.convolution_forward is convolution_forward  # doctest: +SKIP
    True
    """
    functions = (convolution_forward, convolution_backward_data, convolution_backward_filter)
    high_level = {function.__name__: function for function in functions}
    low_level = {
        "available": True,
        "CUDNN_TENSOR_NCHW": CUDNN_TENSOR_NCHW,
        "CUDNN_TENSOR_NHWC": CUDNN_TENSOR_NHWC,
    }
    _stand_ins.add(
        {"cupyx.cudnn": high_level, "cupy.cudnn": high_level, "cupy.cuda.cudnn": low_level}
    )


def _options(pad: Any, stride: Any, dilation: Any, groups: Any, tensor_core: Any) -> dict[str, Any]:
    tensor_core = checks.choice("tensor_core", tensor_core, ("always", "auto", "never"))
    return {
        "padding": checks.integers("pad", pad),
        "stride": stride,
        "dilation": 1 if dilation is None else dilation,
        "groups": groups,
        "allow_tf32": tensor_core == "always",
    }


def _operands(x: Any, W: Any, b: Any, y: Any, d_layout: Any, w_layout: Any) -> tuple[Array, ...]:
    return (
        _channels_first("x", x, "d_layout", d_layout),
        _channels_first("W", W, "w_layout", w_layout),
        None if b is None else as_array("b", b).reshape((-1,)),
        _channels_first("y", y, "d_layout", d_layout, writable=True),
    )


def _channels_first(
    name: str, value: Any, keyword: str, layout: Any, writable: bool = False
) -> Array:
    """A view of an image or a weight, with its axes in the operators' order."""
    if checks.integers(keyword, layout) not in (CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC):
        raise ValueError(
            f"{keyword} must be CUDNN_TENSOR_NCHW (0) or CUDNN_TENSOR_NHWC (1), got {layout!r}"
        )
    array = as_array(name, value, writable)
    if layout == CUDNN_TENSOR_NCHW:
        return array
    if array.ndim != 4:  # CuPy did not move their axes, so either reading could surprise
        raise ValueError(
            f"{keyword}=CUDNN_TENSOR_NHWC needs two spatial axes, but {name} has shape "
            f"{array.shape}. Pass a view with the channels second instead"
        )
    return array.transpose((0, 3, 1, 2))


@contextmanager
def _renamed(names: str) -> Iterator[None]:
    """An operator's error has that operator's names for the arguments."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(f"Here {names}. Shapes are given with the channels second.")
        raise
