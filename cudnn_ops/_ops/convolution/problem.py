"""conv_transpose, conv and their gradients: each is a few tasks on one geometry."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from ..._core import checks
from ..._core.checks import integers
from ..._core.function import Spec
from ..._core.images import ImageAxes, image_order
from ..._core.layout import DType, Layout, Shape
from ..._core.operator import Call
from ..._core.program import Buffer
from .geometry import SAME_PADDINGS, Axis, conv_axes, transposed_axes

Kind = Literal["expand", "contract", "correlate"]


class Options(NamedTuple):
    """Until they are checked, they are in any form that the array functions take."""

    stride: Shape
    padding_name: str | None
    crops: checks.Pairs  # the padding, unless it has a name
    output_padding: Shape
    output_size: Shape | None
    dilation: Shape
    groups: int
    allow_tf32: bool | None  # None is for PyTorch's front, which puts its own setting there
    channels_last: bool


def keyed(
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    allow_tf32: Any,
    channels_last: Any,
    output_padding: Any = 0,
    output_size: Any = None,
) -> tuple[Any, ...]:
    is_named = isinstance(padding, str)
    return (
        integers("stride", stride),
        padding if is_named else None,
        0 if is_named else integers("padding", padding),
        integers("output_padding", output_padding),
        None if output_size is None else integers("output_size", output_size),
        integers("dilation", dilation),
        integers("groups", groups),
        allow_tf32,
        channels_last,
    )


class Task(NamedTuple):
    """Expanding writes `fine`, contracting `coarse`, and correlating `weight`.

    Images are (N, C, *spatial). The weight is (coarse channels, fine channels per group, *kernel).
    """

    kind: Kind
    coarse: Buffer
    fine: Buffer
    weight: Buffer
    bias: Buffer | None = None

    @property
    def target_name(self) -> str:
        return {"expand": "fine", "contract": "coarse", "correlate": "weight"}[self.kind]

    @property
    def target(self) -> Buffer:
        target: Buffer = getattr(self, self.target_name)
        return target

    @property
    def is_empty(self) -> bool:
        """Whether it has no product to compute."""
        return not (self.coarse.layout.size and self.fine.layout.size)


@dataclass(frozen=True)
class Convolution:
    axes: tuple[Axis, ...]
    groups: int
    input_channels: int
    dtype: DType
    allow_tf32: bool
    channels_last: bool
    deterministic: bool
    results: tuple[Layout | None, ...]  # with the caller's axes
    tasks: tuple[Task, ...]
    bias_gradient: tuple[Buffer, Buffer] | None = None  # dy and dbias

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.input_channels

    @property
    def is_strided(self) -> bool:
        return any(axis.stride > 1 for axis in self.axes)


def forward(
    transposed: bool, call: Call, x: Layout, w: Layout, bias: Layout | None, out: Layout | None
) -> Convolution:
    problem, image, y = _describe(transposed, call, x, w, bias)
    slots, axes = call.slots, ImageAxes(problem.channels_last)
    y = axes.target(y, out)
    buffers = Buffer(slots["x"], image), Buffer(slots["y"], y), Buffer(slots["w"], w)
    task = _apply(transposed, *buffers)._replace(bias=bias and Buffer(slots["bias"], bias))
    return replace(problem, results=(axes.outward(y),), tasks=(task,))


def backward(
    transposed: bool,
    call: Call,
    dy: Layout,
    x: checks.Operand,
    w: checks.Operand,
    bias: checks.Operand | None,
) -> Convolution:
    slots, wanted = call.slots, call.wrt
    checks.require_float("dy", dy)
    if "x" in wanted:
        checks.require_values("w", w, "for the gradient of x")
    if "w" in wanted:
        checks.require_values("x", x, "for the gradient of w")
    x_layout = checks.stand_in("x", x, dy.dtype)
    w_layout = checks.stand_in("w", w, x_layout.dtype)
    bias = None if bias is None else checks.stand_in("bias", bias, x_layout.dtype)
    problem, image, y = _describe(transposed, call, x_layout, w_layout, bias)
    axes = ImageAxes(problem.channels_last)
    upstream, dx = Buffer(slots["dy"], axes.matched("dy", dy, y)), axes.gradient(x, dy)

    dw = Layout.dense(w_layout.shape, dy.dtype, image_order(w_layout))
    dbias = Layout.dense(y.shape[1:2], dy.dtype)
    tasks = []
    if "x" in wanted:
        buffers = upstream, Buffer(slots["dx"], dx), Buffer(slots["w"], w_layout)
        tasks.append(_apply(not transposed, *buffers))
    if "w" in wanted:
        buffers = Buffer(slots["x"], image), upstream, Buffer(slots["dw"], dw)
        tasks.append(_apply(transposed, *buffers)._replace(kind="correlate"))
    results = {"x": axes.outward(dx), "w": dw, "bias": dbias}
    return replace(
        problem,
        results=tuple(layout if name in wanted else None for name, layout in results.items()),
        tasks=tuple(tasks),
        bias_gradient=(upstream, Buffer(slots["dbias"], dbias)) if "bias" in wanted else None,
    )


def results(transposed: bool, options: Options, x: Spec, w: Spec, bias: Any) -> tuple[Spec]:
    """Each option must be given per axis."""

    def size(a: int) -> int:
        inputs, stride = x.shape[2 + a], options.stride[a]
        if options.output_size is not None:
            return options.output_size[a]
        if options.padding_name in SAME_PADDINGS:
            return inputs * stride if transposed else (inputs + stride - 1) // stride
        axis = Axis(inputs, 0, w.shape[2 + a], stride, options.dilation[a])
        padding = sum(options.crops[a])
        if transposed:
            outputs = axis.high + options.output_padding[a] - padding
        else:
            outputs = (inputs + padding - axis.span) // stride + 1
        # Only an empty axis can come out negative. A symbolic size is left as simple as it is.
        return max(outputs, 0) if isinstance(outputs, int) else outputs

    channels = w.shape[1] * options.groups if transposed else w.shape[0]
    return (Spec((x.shape[0], channels, *map(size, range(len(x.shape) - 2))), x.dtype),)


def _apply(transposed: bool, source: Buffer, target: Buffer, weight: Buffer) -> Task:
    if transposed:
        return Task("expand", source, target, weight)
    return Task("contract", target, source, weight)


def _describe(
    transposed: bool, call: Call, x: Layout, w: Layout, bias: Layout | None
) -> tuple[Convolution, Layout, Layout]:
    """The problem without tasks, then x and a fresh y, both as (N, C, *spatial)."""
    options = call.options
    axes = ImageAxes(checks.flag("channels_last", options.channels_last))
    axes.require_spatial_axes(x)
    checks.require_float("x", x)
    for name, array in (("w", w), ("bias", bias)):
        if array is not None and array.type_name != x.type_name:
            raise TypeError(f"{name} must have x's type {x.dtype}, got {array.dtype}")
    image = axes.inward(x)
    channels = _output_channels(transposed, image.shape, w.shape, options.groups)
    checks.require_bias(bias, channels)

    padding = options.crops if options.padding_name is None else options.padding_name
    common = (image.shape[2:], w.shape[2:], options.stride, padding, options.dilation)
    if transposed:
        geometry = transposed_axes(*common, options.output_padding, options.output_size)
    else:
        geometry = conv_axes(*common)
    size = (axis.fine if transposed else axis.coarse for axis in geometry)
    shape = (image.shape[0], channels, *size)
    checks.addressable("stride, dilation or padding", shape, x.dtype)
    problem = Convolution(
        axes=tuple(geometry),
        groups=options.groups,
        input_channels=image.shape[1],
        dtype=x.dtype,
        allow_tf32=checks.flag("allow_tf32", options.allow_tf32),
        channels_last=axes.channels_last,
        deterministic=call.deterministic,
        results=(),
        tasks=(),
    )
    return problem, image, axes.result(shape, x.dtype, like=image)


def _output_channels(transposed: bool, x: Shape, w: Shape, groups: Any) -> int:
    if not isinstance(groups, int) or not 1 <= groups <= checks.MAX_STEP or x[1] % groups:
        raise ValueError(
            f"groups must be a positive divisor of x's {x[1]} channels, got {groups!r}"
        )
    channels = f"{x[1]}, C_out / groups" if transposed else f"C_out, {x[1] // groups}"
    form = f"({channels}, *kernel)"
    if len(w) != len(x) or 0 in w[2:] or x[1] != (w[0] if transposed else w[1] * groups):
        raise ValueError(
            f"w must have shape {form}, with {len(x) - 2} kernel sizes of 1 or more; got {w}"
        )
    if w[0] % groups:
        raise ValueError(f"groups must divide w's {w[0]} output channels, got {groups}")
    return w[1] * groups if transposed else w[0]
