"""Paddle's options for a transposed convolution, in `conv_transpose`'s terms."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict

from .._arrays.arguments import shape_of
from .._core import checks
from .._core.layout import Array, Shape
from .._ops.convolution.api import Padding, PerAxis

DATA_FORMATS = {2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class Options(TypedDict, total=False):
    stride: PerAxis
    padding: Padding
    output_padding: PerAxis
    output_size: int | Sequence[int] | None
    dilation: PerAxis
    groups: int | None
    data_format: str
    allow_tf32: bool
    backend: str
    deterministic: bool


class ForwardOptions(Options, total=False):
    out: Array


class BackwardOptions(Options, total=False):
    wrt: str | Collection[str] | None


def translated(
    x: Array, w: Array, given: Mapping[str, Any], rank: int, depthwise: bool = False
) -> dict[str, Any]:
    options, formats = dict(given), DATA_FORMATS[rank]
    if "channels_last" in options:
        raise TypeError(f"channels_last is spelled data_format={formats[1]!r} here")
    data_format = checks.choice("data_format", options.pop("data_format", formats[0]), formats)
    last = data_format == formats[1]
    x_shape, w_shape = shape_of("x", x), shape_of("w", w)
    for name, shape in (("x", x_shape), ("w", w_shape)):
        if len(shape) != rank + 2:
            raise ValueError(f"{name} must have {rank + 2} axes, got shape {shape}")
    channels, size = (x_shape[-1], x_shape[1:-1]) if last else (x_shape[1], x_shape[2:])

    if options.get("groups") is None:
        options["groups"] = channels if depthwise else 1
    elif depthwise and checks.integers("groups", options["groups"]) != channels:
        raise ValueError(f"groups must be x's {channels} channels, got {options['groups']!r}")
    padding = options.get("padding", 0)
    if not isinstance(padding, str):
        options["padding"] = _explicit(checks.integers("padding", padding), rank, last)
    elif checks.choice("padding", padding.upper(), ("SAME", "VALID")) == "VALID":
        options["padding"] = 0
    else:
        stride = checks.integers("stride", options.get("stride", 1))
        strides = checks.per_axis("stride", stride, rank, 1)
        options |= {"padding": list(map(_same, size, w_shape[2:], strides)), "dilation": 1}
    return options | {"channels_last": last}


def _same(size: int, kernel: int, stride: int) -> Shape:
    """Paddle pads as if the input were that of a forward convolution."""
    total = max((-(-size // stride) - 1) * stride + kernel - size, 0)
    return total // 2, total - total // 2


def _explicit(padding: Any, rank: int, channels_last: bool) -> Any:
    is_nested = isinstance(padding, tuple) and all(isinstance(p, tuple) for p in padding)
    if is_nested and len(padding) == rank + 2:
        batch, *others = padding
        channel = others.pop(-1 if channels_last else 0)
        if any(batch) or any(channel):
            raise ValueError(f"padding must be 0 on the batch and channel axes, got {padding}")
        return others
    if isinstance(padding, tuple) and len(padding) == 2 * rank:
        return list(zip(padding[::2], padding[1::2], strict=True))
    if isinstance(padding, tuple) and len(padding) != rank:
        raise ValueError(
            f"padding must be an integer, {rank} or {2 * rank} integers, {rank + 2} pairs, "
            f"'SAME' or 'VALID'; got {padding}"
        )
    return padding
