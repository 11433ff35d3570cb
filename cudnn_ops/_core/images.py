"""The rules for an image's axes and for the layout of its results."""

import numpy as np

from . import checks
from .layout import (
    Array,
    DType,
    Layout,
    Shape,
    channels_first_order,
    channels_last_order,
    has_channels_innermost,
)
from .operator import Argument


def image_order(image: Layout, batch: int = 0) -> Shape | None:
    """The order of an array that is laid out like this one: channels-last, or None for plain.

    It ignores `batch`, which it takes so that it can be an Argument's `gradient_order`.
    """
    return channels_last_order(image.ndim) if has_channels_innermost(image) else None


IMAGE = Argument("x", is_linear=True, gradient_order=image_order)


class ImageAxes:
    """Translates between the caller's axes and (N, C, *spatial), which all lower layers use."""

    def __init__(self, channels_last: bool) -> None:
        self.channels_last = channels_last

    def describe(self, spatial: str) -> str:
        return f"(N, {spatial}, C)" if self.channels_last else f"(N, C, {spatial})"

    def require_spatial_axes(self, x: Layout, name: str = "x") -> None:
        if x.ndim not in (3, 4, 5):
            expected = f"{self.describe('*spatial')} with 1 to 3 spatial axes"
            raise ValueError(f"{name} must have shape {expected}, got {x.shape}")

    def inward(self, image: Layout) -> Layout:
        return image.transpose(channels_first_order(image.ndim)) if self.channels_last else image

    def outward(self, image: Layout) -> Layout:
        return image.transpose(channels_last_order(image.ndim)) if self.channels_last else image

    def result(self, shape: Shape, dtype: DType, like: Layout) -> Layout:
        """A dense (N, C, *spatial) result, its channels innermost if those of `like` are."""
        innermost = self.channels_last or has_channels_innermost(like)
        return Layout.dense(shape, dtype, channels_last_order(len(shape)) if innermost else None)

    def gradient(self, x: checks.Operand, dy: Layout) -> Layout:
        """A dense (N, C, *spatial) dx, from the caller's arrays. It is like dy if x is a shape."""
        image = self.inward(checks.stand_in("x", x, dy.dtype))
        like = image if isinstance(x, Layout) else self.inward(dy)
        return self.result(image.shape, dy.dtype, like)

    def matched(self, name: str, image: Layout, result: Layout) -> Layout:
        """The caller's image as (N, C, *spatial), if it has the shape and type of `result`."""
        checks.require_like(name, image, self.outward(result).shape, result.dtype)
        return self.inward(image)

    def target(self, fresh: Layout, out: Layout | None) -> Layout:
        """Where a result goes: to `out`, if there is one."""
        return fresh if out is None else self.matched("out", out, fresh)


def channels_last_view(image: Array | None, channels_last: bool) -> Array:
    """For a reference: the caller's NumPy image as (N, *spatial, C). None stays None."""
    return image if image is None or channels_last else np.moveaxis(image, 1, -1)


def require_pixels(x: Layout, result: Layout) -> None:
    """For an operator that reads each element of its result from some pixel."""
    if result.size and not x.size:
        raise ValueError(f"x must have a pixel on every spatial axis, got shape {x.shape}")
