"""space_to_depth and depth_to_space: a copy between two views of one shape."""

from dataclasses import dataclass
from math import prod
from operator import floordiv, mul
from typing import NamedTuple

from ..._core import checks
from ..._core.function import Spec
from ..._core.images import ImageAxes
from ..._core.layout import Layout, Shape
from ..._core.operator import Call
from ..._core.program import Buffer


@dataclass(frozen=True)
class Shuffle:
    """Both views are (N, C, *coarse sizes, *block), with C the channels on the spatial side."""

    source: Buffer
    target: Buffer
    results: tuple[Layout]


class Options(NamedTuple):
    to_depth: bool
    block: Shape  # or one integer, until it is checked
    order: str
    channels_last: bool | None  # None is for PyTorch's front, whose result then follows x


def inverse(options: Options) -> Options:
    return Options(not options.to_depth, *options[1:])


def describe(call: Call, x: Layout, out: Layout | None) -> Shuffle:
    options, slots, to_depth = call.options, call.slots, call.options.to_depth
    axes = ImageAxes(checks.flag("channels_last", options.channels_last))
    order = checks.choice("order", options.order, ("DCR", "CRD"))
    axes.require_spatial_axes(x)
    checks.require_plain_bytes("x", x)
    image, blocks = axes.inward(x), checks.per_axis("block", options.block, x.ndim - 2, 1)
    channels, size = image.shape[1], image.shape[2:]
    if to_depth and any(n % b for n, b in zip(size, blocks, strict=True)):
        raise ValueError(f"block must divide x's spatial sizes {size}, got {options.block}")
    if not to_depth and channels % prod(blocks):
        raise ValueError(
            f"block must have a product over the axes that divides x's {channels} channels, "
            f"got {blocks}"
        )
    (fresh,) = results(options._replace(block=blocks), Spec(image.shape, x.dtype))
    y = axes.target(axes.result(checks.addressable("block", *fresh), x.dtype, like=image), out)
    space, depth = (image, y) if to_depth else (y, image)
    views = _split_space(space, blocks), _split_depth(depth, blocks, order)
    source, target = views if to_depth else views[::-1]
    return Shuffle(Buffer(slots["x"], source), Buffer(slots["y"], target), (axes.outward(y),))


def results(options: Options, x: Spec) -> tuple[Spec]:
    (batch, channels, *size), blocks = x.shape, options.block
    if options.to_depth:
        return (Spec((batch, channels * prod(blocks), *map(floordiv, size, blocks)), x.dtype),)
    return (Spec((batch, channels // prod(blocks), *map(mul, size, blocks)), x.dtype),)


def _split_space(image: Layout, blocks: Shape) -> Layout:
    coarse = [n // b for n, b in zip(image.shape[2:], blocks, strict=True)]
    steps = [stride * b for stride, b in zip(image.strides[2:], blocks, strict=True)]
    return image._replace(
        shape=(*image.shape[:2], *coarse, *blocks),
        strides=(*image.strides[:2], *steps, *image.strides[2:]),
    )


def _split_depth(image: Layout, blocks: Shape, order: str) -> Layout:
    (batch, depth, *coarse), (image_stride, stride, *steps) = image.shape, image.strides
    channels = depth // prod(blocks)
    channel = stride if order == "DCR" else stride * prod(blocks)
    offset = stride * channels if order == "DCR" else stride
    offsets = [offset * prod(blocks[a + 1 :]) for a in range(len(blocks))]
    strides = (image_stride, channel, *steps, *offsets)
    return image._replace(shape=(batch, channels, *coarse, *blocks), strides=strides)
