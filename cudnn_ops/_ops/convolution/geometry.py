"""The sizes and padding of a convolution's spatial axes."""

from typing import Any, NamedTuple

from ..._core.checks import per_axis
from ..._core.layout import Shape

SAME_PADDINGS = ("same", "same_lower")
NAMED_PADDINGS = ("valid", *SAME_PADDINGS)


class Axis(NamedTuple):
    """fine index = coarse index * stride + tap * dilation - low.

    `conv_transpose` goes from the coarse side to the fine one, and `conv` the other way.
    """

    coarse: int
    fine: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    low: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def phase_taps(self) -> int:
        """The most taps that meet one fine pixel, where there is no dilation."""
        return -(-self.kernel // self.stride)

    @property
    def high(self) -> int:
        """How far the taps reach past the fine side's end. Negative where they stop short of it."""
        return (self.coarse - 1) * self.stride + self.span - self.low - self.fine


UNIT_AXIS = Axis(1, 1, 1)  # stands in for an axis that a layer lacks


def _pairs(padding: Any, rank: int) -> list[Shape]:
    if padding in NAMED_PADDINGS:
        return [(0, 0)] * rank
    items = padding if isinstance(padding, tuple) else (padding,) * rank
    pairs = [item if isinstance(item, tuple) else (item, item) for item in items]
    are_pairs = all(len(p) == 2 and all(isinstance(n, int) for n in p) for p in pairs)
    if len(pairs) != rank or not are_pairs:
        raise ValueError(
            f"padding must be an integer, an integer or a (low, high) pair for each of {rank} "
            f"axes, or one of {', '.join(map(repr, NAMED_PADDINGS))}; got {padding!r}"
        )
    return [per_axis("padding", pair, 2, 0) for pair in pairs]


def _centred(axis: Axis, padding: str) -> Axis:
    total = max(axis.high, 0)
    return axis._replace(low=total // 2 if padding == "same" else total - total // 2)


def _unpadded(kernel: Shape, stride: Any, dilation: Any) -> list[Axis]:
    strides = per_axis("stride", stride, len(kernel), 1)
    dilations = per_axis("dilation", dilation, len(kernel), 1)
    return [Axis(0, 0, *step) for step in zip(kernel, strides, dilations, strict=True)]


def conv_axes(size: Shape, kernel: Shape, stride: Any, padding: Any, dilation: Any) -> list[Axis]:
    axes = []
    unpadded, pairs = _unpadded(kernel, stride, dilation), _pairs(padding, len(size))
    for axis, fine, (low, high) in zip(unpadded, size, pairs, strict=True):
        if padding in SAME_PADDINGS:
            axes.append(_centred(axis._replace(coarse=-(-fine // axis.stride), fine=fine), padding))
            continue
        coarse = (fine + low + high - axis.span) // axis.stride + 1
        if coarse < 1 and fine:
            raise ValueError(
                f"padding must add at least {axis.span - fine} in all to axis {len(axes)}, where "
                f"x has size {fine} and w with its dilation spans {axis.span}; got {padding!r}"
            )
        axes.append(axis._replace(coarse=max(coarse, 0), fine=fine, low=low))
    return axes


def transposed_axes(
    size: Shape,
    kernel: Shape,
    stride: Any,
    padding: Any,
    dilation: Any,
    output_padding: Any,
    output_size: Any,
) -> list[Axis]:
    rank = len(size)
    extras, pairs = per_axis("output_padding", output_padding, rank, 0), _pairs(padding, rank)
    unpadded = _unpadded(kernel, stride, dilation)
    axes = [axis._replace(coarse=n) for axis, n in zip(unpadded, size, strict=True)]
    if output_size is not None and any(extras):
        raise ValueError(
            f"output_padding must be 0 when output_size is given, got {output_padding}"
        )
    if padding in SAME_PADDINGS:
        if output_size is not None or any(extras):
            name = "output_padding" if any(extras) else "output_size"
            raise ValueError(
                f"{name} cannot be combined with padding={padding!r}, which sets the size itself"
            )
        return [_centred(axis._replace(fine=axis.coarse * axis.stride), padding) for axis in axes]

    sizes = None if output_size is None else per_axis("output_size", output_size, rank, 0)
    for a, (axis, (low, high)) in enumerate(zip(axes, pairs, strict=True)):
        least, slack = axis.high - low - high, max(axis.stride, axis.dilation) - 1
        if extras[a] > slack:
            raise ValueError(
                f"output_padding must be from 0 to {slack} on axis {a}, below its stride or "
                f"dilation; got {output_padding}"
            )
        fine = least + extras[a] if sizes is None else sizes[a]
        if not least <= fine <= least + slack:
            raise ValueError(
                f"output_size must be from {least} to {least + slack} on axis {a}, "
                f"got {output_size}"
            )
        if fine < 1 and axis.coarse:
            raise ValueError(
                f"padding must crop from 0 to {fine + low + high - 1} in all from axis {a}, or "
                f"nothing is left of it; got {padding!r}"
            )
        axes[a] = axis._replace(fine=max(fine, 0), low=low)
    return axes
