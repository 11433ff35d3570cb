"""space_to_depth and depth_to_space: a copy between two views of one shape."""

from dataclasses import dataclass
from math import prod
from typing import Any

from ..._core import checks
from ..._core.images import ImageAxes
from ..._core.layout import Layout, Shape
from ..._core.program import Buffer


@dataclass(frozen=True)
class Shuffle:
    """Both views are (N, C, *coarse sizes, *block), with C the channels on the spatial side."""

    source: Buffer
    target: Buffer
    results: tuple[Layout]


def describe(
    to_depth: bool,
    x: Layout,
    out: Layout | None,
    block: Any,
    order: Any,
    channels_last: Any,
    deterministic: Any,
) -> Shuffle:
    axes = ImageAxes(checks.flag("channels_last", channels_last))
    checks.flag("deterministic", deterministic)
    checks.choice("order", order, ("DCR", "CRD"))
    axes.require_spatial_axes(x)
    checks.require_plain_bytes("x", x)
    image = axes.inward(x)
    blocks = checks.per_axis("block", block, x.ndim - 2, 1)
    batch, channels, *size = image.shape
    if to_depth:
        if any(n % b for n, b in zip(size, blocks, strict=True)):
            raise ValueError(f"block must divide x's spatial sizes {tuple(size)}, got {block}")
        shape = (
            batch,
            channels * prod(blocks),
            *(n // b for n, b in zip(size, blocks, strict=True)),
        )
    else:
        if channels % prod(blocks):
            raise ValueError(
                f"block must have a product over the axes that divides x's {channels} channels, "
                f"got {blocks}"
            )
        shape = (
            batch,
            channels // prod(blocks),
            *(n * b for n, b in zip(size, blocks, strict=True)),
        )
    y = axes.target(
        axes.result(checks.addressable("block", shape, x.dtype), x.dtype, like=image), out
    )
    space, depth = (image, y) if to_depth else (y, image)
    views = _split_space(space, blocks), _split_depth(depth, blocks, order)
    source, target = views if to_depth else views[::-1]
    return Shuffle(Buffer(0, source), Buffer(1, target), (axes.outward(y),))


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
    channel, offset = (
        (stride, stride * channels) if order == "DCR" else (stride * prod(blocks), stride)
    )
    offsets = [offset * prod(blocks[a + 1 :]) for a in range(len(blocks))]
    return image._replace(
        shape=(batch, channels, *coarse, *blocks), strides=(image_stride, channel, *steps, *offsets)
    )
