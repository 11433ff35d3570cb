"""deform_conv and its gradients: one record for both. Images are (N, C, *spatial) in it."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from ..._core import checks
from ..._core.coordinates import position_type
from ..._core.function import Spec
from ..._core.images import ImageAxes, image_order
from ..._core.layout import DType, Layout, Shape
from ..._core.operator import Call
from ..._core.program import NULL, Buffer
from ..convolution.geometry import Axis, conv_axes

ARGUMENTS = ("x", "offset", "w", "bias", "mask")
IMAGES = ("x", "offset", "mask")


class Options(NamedTuple):
    """Until they are checked, they are in any form that the array functions take."""

    stride: Shape
    padding_name: str | None
    crops: checks.Pairs  # the padding, unless it has a name
    dilation: Shape
    allow_tf32: bool | None  # None in these two is for PyTorch's front, which then decides
    channels_last: bool | None


@dataclass(frozen=True)
class Deformation:
    """Going backward, `y` is its gradient."""

    x: Buffer
    offset: Buffer
    w: Buffer
    bias: Buffer | None
    mask: Buffer | None
    y: Buffer
    axes: list[Axis]
    allow_tf32: bool
    channels_last: bool
    deterministic: bool
    results: tuple[Layout | None, ...] = ()  # with the caller's axes
    gradients: tuple[Buffer | None, ...] = ()  # in the order of ARGUMENTS

    @property
    def elements(self) -> int:
        """Of the kernel."""
        return prod(self.w.layout.shape[2:])

    @property
    def weight_groups(self) -> int:
        return self.x.layout.shape[1] // self.w.layout.shape[1]

    @property
    def offset_groups(self) -> int:
        return self.offset.layout.shape[1] // (self.elements * len(self.axes))

    @property
    def group_channels(self) -> int:
        """Of an offset group."""
        return self.x.layout.shape[1] // self.offset_groups

    @property
    def position_type(self) -> DType:
        reaches = tuple(max(axis.fine, axis.low) for axis in self.axes)
        return position_type((self.x.layout.dtype, self.offset.layout.dtype), reaches)


def forward(
    call: Call,
    x: Layout,
    offset: Layout,
    w: Layout,
    bias: Layout | None,
    mask: Layout | None,
    out: Layout | None,
) -> Deformation:
    problem = _describe(call, x, offset, w, bias, mask)
    axes = ImageAxes(problem.channels_last)
    y = axes.target(problem.y.layout, out)
    return replace(problem, y=Buffer(call.slots["y"], y), results=(axes.outward(y),))


def backward(call: Call, dy: Layout, *operands: Any) -> Deformation:
    checks.require_float("dy", dy)
    given = dict(zip(ARGUMENTS, operands, strict=True))
    for name in ("x", "offset", "w", "mask"):
        readers = call.wrt - {"bias"} - ({name} if name != "offset" else set())
        if readers and given[name] is not None:
            checks.require_values(name, given[name], f"for the gradient of {min(readers)}")
    layouts: Any = [
        None if a is None else checks.stand_in(n, a, dy.dtype) for n, a in given.items()
    ]
    problem = _describe(call, *layouts)
    axes = ImageAxes(problem.channels_last)
    upstream = Buffer(call.slots["dy"], axes.matched("dy", dy, problem.y.layout))
    gradients, results = [], []
    for name, layout in zip(ARGUMENTS, layouts, strict=True):
        own = _gradient(name, layout, axes, given[name], dy) if name in call.wrt else None
        gradients.append(own and Buffer(call.slots[f"d{name}"], own))
        results.append(axes.outward(own) if own and name in IMAGES else own)
    return replace(problem, y=upstream, results=tuple(results), gradients=tuple(gradients))


def _gradient(name: str, layout: Layout, axes: ImageAxes, given: Any, dy: Layout) -> Layout:
    if name in IMAGES:
        return axes.gradient(given, dy._replace(dtype=layout.dtype))
    return layout.packed(image_order(layout) if name == "w" else None)


def results(options: Options, x: Spec, offset: Spec, w: Spec, *others: Any) -> tuple[Spec]:
    return (Spec((x.shape[0], w.shape[0], *offset.shape[2:]), x.dtype),)


def _describe(
    call: Call, x: Layout, offset: Layout, w: Layout, bias: Layout | None, mask: Layout | None
) -> Deformation:
    """With a fresh y, which has no slot yet."""
    options, arrays = call.options, dict(zip(ARGUMENTS, (x, offset, w, bias, mask), strict=True))
    axes = ImageAxes(checks.flag("channels_last", options.channels_last))
    for name, array in arrays.items():
        if array is not None:
            checks.require_float(name, array)
    if x.ndim not in (4, 5):
        expected = f"{axes.describe('*spatial')} with 2 or 3 spatial axes"
        raise ValueError(f"x must have shape {expected}, got {x.shape}")
    image = axes.inward(x)
    _check_weights(image.shape, w.shape)
    checks.require_bias(bias, w.shape[0])
    padding = options.crops if options.padding_name is None else options.padding_name
    geometry = conv_axes(image.shape[2:], w.shape[2:], options.stride, padding, options.dilation)
    size = tuple([axis.coarse for axis in geometry])
    _check_points(axes, image.shape, prod(w.shape[2:]), size, offset, mask)
    shape = checks.addressable("w", (image.shape[0], w.shape[0], *size), x.dtype)
    buffers: dict[str, Any] = {
        name: own and Buffer(call.slots[name], axes.inward(own) if name in IMAGES else own)
        for name, own in arrays.items()
    }
    return Deformation(
        **buffers,
        y=Buffer(NULL, axes.result(shape, x.dtype, like=image)),
        axes=geometry,
        allow_tf32=checks.flag("allow_tf32", options.allow_tf32),
        channels_last=axes.channels_last,
        deterministic=call.deterministic,
    )


def _check_weights(x: Shape, w: Shape) -> None:
    if len(w) != len(x) or 0 in w[1:] or not x[1] or x[1] % w[1]:
        raise ValueError(
            f"w must have shape (C_out, {x[1]} / groups, *kernel) for x's {x[1]} channels, with "
            f"{len(x) - 2} kernel sizes of 1 or more; got {w}"
        )
    if w[0] % (groups := x[1] // w[1]):
        raise ValueError(
            f"w must have shape (C_out, {w[1]}, *kernel) with C_out a multiple of its {groups} "
            f"groups, got {w}"
        )


def _check_points(
    axes: ImageAxes, x: Shape, elements: int, size: Shape, offset: Layout, mask: Layout | None
) -> None:
    def arranged(channels: Any) -> tuple[Any, ...]:
        return (x[0], *size, channels) if axes.channels_last else (x[0], channels, *size)

    per_group = elements * len(size)
    groups = axes.inward(offset).shape[1] // per_group if offset.ndim == len(x) else 0
    if not groups or x[1] % groups or offset.shape != arranged(groups * per_group):
        due = ", ".join(map(str, arranged(f"G * {per_group}")))
        raise ValueError(
            f"offset must have shape ({due}), where the number of offset groups G divides x's "
            f"{x[1]} channels; got {offset.shape}"
        )
    if mask is not None and mask.shape != arranged(groups * elements):
        raise ValueError(
            f"mask must have shape {arranged(groups * elements)}, one value for each of offset's "
            f"points; got {mask.shape}"
        )
