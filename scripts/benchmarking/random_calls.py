"""Seeded calls of the sizes that models use, for every operator, type and layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import cudnn_ops.torch as layer

from . import attention, sampler
from .rows import as_channels_last

Shape = tuple[int, ...]

# Each choice is listed as often as it should be drawn.
TYPES = (*[torch.float32] * 8, *[torch.float16] * 5, *[torch.bfloat16] * 6, torch.float64)
BATCHES = (1, 1, 2, 2, 4, 4, 8, 16, 32)
FEW_CHANNELS = (1, 2, 3, 3, 4)
MANY_CHANNELS = (8, 16, 19, 21, 24, 32, 32, 48, 64, 64, 96, 128, 192, 256, 320, 512, 768)
SIDES = {1: (100, 100_000), 2: (14, 1024), 3: (8, 160)}  # the range for each rank
ELEMENTS = (2**15, 2**26)  # the range for a call's largest array
OFF_CENTRE = 0.0137  # in normalised coordinates
MAX_PRODUCTS = 2**36  # in a convolution
MAX_DEPTHWISE_PRODUCTS = 2**32
MAX_COLUMNS = 2**28  # values, in a deformable one
DEPTHWISE_KERNELS = {
    1: (3, 4, 7, 12, 31, 63),
    2: (3, 3, 3, 3, 5, 5, 7, 7, 11, 31),
    3: (3, 3, 3, 5, 7),
}


@dataclass(frozen=True)
class Call:
    family: str
    details: str
    ours: Callable[..., Tensor]
    eager: Callable[..., Tensor]
    tensors: Callable[[], list[Tensor]]  # the arguments, as contiguous float32
    largest: int  # elements
    dtype: torch.dtype = torch.float32
    channels_last: bool = False  # of the first argument
    with_steps: Shape = ()  # which of the result and the gradients jump as a position moves
    exact: Callable[..., Tensor] | None = None  # to check against, where `eager` is not right

    @property
    def name(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{self.family} {self.details}, {dtype}{' last' * self.channels_last}"

    def arguments(self) -> list[Tensor]:
        torch.manual_seed(0)
        first, *others = (tensor.to(self.dtype) for tensor in self.tensors())
        if self.channels_last:
            first = as_channels_last(first)
        return [tensor.requires_grad_() for tensor in (first, *others)]


def draw(seed: int, index: int) -> Call:
    random = Random(f"{seed} {index}")
    family = FAMILIES[index % len(FAMILIES)]
    while True:
        call = family(random)
        if call and ELEMENTS[0] <= call.largest <= ELEMENTS[1]:
            return call


def _call(
    random: Random, name: str, shape: Shape, largest: int, tensors: Callable, **keywords: Any
) -> Call:
    """Of a function that PyTorch has too. `shape` is the image's."""
    details = " ".join([_text(shape), *(f"{key}={value}" for key, value in keywords.items())])
    ours, eager = (partial(getattr(module, name), **keywords) for module in (layer, F))
    is_last = len(shape) > 3 and random.random() < 0.4
    largest = max(largest, math.prod(shape))
    with_steps = (0, 1, 2) if keywords.get("mode") == "nearest" else (2,)
    call = Call(name, details, ours, eager, tensors, largest, random.choice(TYPES), is_last)
    return replace(call, with_steps=with_steps) if name == "grid_sample" else call


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _normal(*shapes: Shape) -> list[Tensor]:
    return [torch.randn(shape, device="cuda") for shape in shapes]


def _image(random: Random, rank: int) -> Shape:
    low, high = SIDES[rank]
    side = math.exp(random.uniform(math.log(low), math.log(high)))
    is_square, multiple = random.random() < 0.6, random.choice((1, 1, 8))
    sides = [side * (1 if is_square else random.uniform(0.7, 1.4)) for _ in range(rank)]
    channels = random.choice(FEW_CHANNELS if random.random() < 0.3 else MANY_CHANNELS)
    return random.choice(BATCHES), channels, *(math.ceil(s / multiple) * multiple for s in sides)


def _sampling_options(random: Random, rank: int) -> dict[str, Any]:
    return {
        "mode": random.choice((*["bilinear"] * 5, "nearest", *["bicubic"] * (rank == 2))),
        "padding_mode": random.choice(("zeros", "zeros", "border", "reflection")),
        "align_corners": random.random() < 0.5,
    }


def _rescaled(random: Random, shape: Shape) -> Shape:
    scale = random.choice((1, 1, 1, 1, 1 / 3, 1 / 2, 0.8, 2))
    return *shape[:2], *(round(size * scale) for size in shape[2:])


def _grid_sample(random: Random) -> Call:
    rank = random.choice((2, 2, 2, 3))
    shape = _image(random, rank)
    kind = random.choice(("smooth", "smooth", "turned", "scattered"))
    if kind == "scattered":
        points = (*[1] * (rank - 2), round(2 ** random.uniform(8, 16)), random.choice((1, 4)))
        grid = partial(sampler.scattered, points, shape)
    else:
        result = _rescaled(random, shape)
        points, grid = result[2:], partial(sampler.smooth if kind == "smooth" else _turned, result)
    largest = shape[0] * max(shape[1], rank) * math.prod(points)
    options = _sampling_options(random, rank)
    call = _call(
        random, "grid_sample", shape, largest, lambda: [*_normal(shape), grid()], **options
    )
    return replace(call, details=f"{call.details} at {_text(points)} {kind}")


def _matrix(shape: Shape) -> Tensor:
    """Moved a little, or the points on its axis would lie where the slope jumps."""
    return sampler.turned(shape) + F.pad(torch.full((1,), OFF_CENTRE), (len(shape) - 2, 0)).cuda()


def _turned(shape: Shape) -> Tensor:
    return F.affine_grid(_matrix(shape), shape, False)


def _transformer(random: Random) -> Call:
    rank = random.choice((2, 2, 3))
    shape = _image(random, rank)
    result, options = _rescaled(random, shape), _sampling_options(random, rank)

    def eager(x: Tensor, theta: Tensor) -> Tensor:
        return F.grid_sample(x, F.affine_grid(theta, result, options["align_corners"]), **options)

    def tensors() -> list[Tensor]:
        return [*_normal(shape), _matrix(shape)]

    largest = math.prod(result) * max(1, rank // shape[1])
    call = _call(random, "grid_sample", shape, largest, tensors, **options)
    ours = partial(layer.spatial_transformer, size=result, **options)
    details = f"{call.details} to {_text(result[2:])}"
    return replace(call, family="spatial_transformer", details=details, ours=ours, eager=eager)


def _affine_grid(random: Random) -> Call:
    shape = _image(random, random.choice((2, 2, 3)))
    options = {"size": shape, "align_corners": random.random() < 0.5}
    largest = shape[0] * math.prod(shape[2:]) * (len(shape) - 2)
    return _call(
        random, "affine_grid", shape[:1], largest, lambda: [sampler.turned(shape)], **options
    )


def _convolution(random: Random) -> Call | None:
    rank = random.choice((1, 2, 2, 2, 3))
    shape = _image(random, rank)
    channels = shape[1]
    stride = random.choice({1: (2, 2, 4, 5, 8), 2: (1, 2, 2, 2, 2, 4), 3: (1, 2, 2, 2)}[rank])
    kernel = random.choice((stride, 2 * stride, stride + 1) if stride > 1 else (3,))
    groups = random.choice((1, 1, 1, 1, channels, channels, 4))
    outputs = random.choice((channels, channels, channels // 2, channels // 2, 2 * channels, 3))
    outputs = channels if groups == channels > 1 else outputs
    if not outputs or channels % groups or outputs % groups:
        return None
    weight = (channels, outputs // groups, *[kernel] * rank)
    pixels = shape[0] * math.prod(shape[2:])
    if pixels * math.prod(weight) > MAX_PRODUCTS:
        return None
    padding = (kernel - stride + 1) // 2
    options = {"stride": stride, "padding": padding, "groups": groups}
    options["output_padding"] = 2 * padding - (kernel - stride)
    shapes = [shape, weight, *[(outputs,)] * (random.random() < 0.6)]
    largest = max(pixels * outputs * stride**rank, math.prod(weight))
    tensors = partial(_normal, *shapes)
    call = _call(random, f"conv_transpose{rank}d", shape, largest, tensors, **options)
    details = f"{call.details} by {_text(weight)}{' with bias' * (len(shapes) == 3)}"
    return replace(call, family="conv_transpose", details=details)


def _depthwise(random: Random) -> Call | None:
    """PyTorch's side is a layer's method, which is how the switch gets both passes."""
    rank = random.choice((1, 2, 2, 2, 2, 3, 3))
    shape, kernel = _image(random, rank), random.choice(DEPTHWISE_KERNELS[rank])
    stride, dilation = random.choice((*[(1, 1)] * 6, (2, 1), (2, 1), (1, 2)))
    if math.prod(shape) * kernel**rank > MAX_DEPTHWISE_PRODUCTS:
        return None
    channels, padding = shape[1], (kernel - 1) // 2 * dilation
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": channels}
    shapes = [shape, (channels, 1, *[kernel] * rank), *[(channels,)] * (random.random() < 0.5)]
    call = _call(random, f"conv{rank}d", shape, 0, partial(_normal, *shapes), **options)
    module = getattr(torch.nn, f"Conv{rank}d")(channels, channels, kernel, **options, device="meta")

    def eager(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        return module._conv_forward(x, w, bias)

    details = f"{call.details} by {_text(shapes[1])}{' with bias' * (len(shapes) == 3)}"
    # cuDNN's float32 dw for one channel loses digits, in a sum of up to 2^26 terms.
    exact = partial(_in_float64, call.eager) if channels == 1 else None
    return replace(call, family="depthwise_conv", details=details, eager=eager, exact=exact)


def _deformable(random: Random) -> Call | None:
    """torchvision has bfloat16 only under autocast."""
    from torchvision.ops import deform_conv2d

    shape, kernel = _image(random, 2), random.choice((1, 3, 3, 3, 3, 5, 7))
    (batch, channels, *sides), stride = shape, random.choice((1, 1, 1, 2))
    groups, offset_groups = (
        random.choice((*[1] * 6, 4, channels)),
        random.choice((1, 1, 1, 2, 8, 16)),
    )
    outputs = channels if groups > 1 else random.choice((channels, channels, 64, 256))
    size, points = [(side - 1) // stride + 1 for side in sides], offset_groups * kernel**2
    weight, pixels = (outputs, channels // groups, kernel, kernel), batch * math.prod(size)
    is_large = (
        pixels * math.prod(weight) > MAX_PRODUCTS or pixels * channels * kernel**2 > MAX_COLUMNS
    )
    if channels % groups or channels % offset_groups or is_large:
        return None

    def run(
        function: Callable[..., Tensor], x: Tensor, offset: Tensor, w: Tensor, mask: Tensor
    ) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=x.dtype == torch.bfloat16):
            return function(x, offset, w, None, stride, kernel // 2, 1, mask)

    return Call(
        "deform_conv",
        f"{_text(shape)} stride={stride} offset_groups={offset_groups} by {_text(weight)}",
        partial(run, layer.deform_conv2d),
        partial(run, deform_conv2d),
        partial(_normal, shape, (batch, 2 * points, *size), weight, (batch, points, *size)),
        max(math.prod(shape), pixels * max(outputs, 2 * points)),
        random.choice(TYPES),
        random.random() < 0.4,
    )


def _in_float64(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    return function(*(t.double() for t in tensors)).to(tensors[0].dtype)


def _interpolate(random: Random) -> Call | None:
    rank = random.choice((1, 2, 2, 2, 2, 3))
    shape = _image(random, rank)
    linear = ("linear", "bilinear", "trilinear")[rank - 1]
    modes = ("nearest", "nearest", "nearest-exact", linear, linear, linear, "area")
    mode = random.choice((*modes, *["bicubic"] * (rank == 2)))
    scale = random.choice((2, 2, 2, 4, 8, 0.5, 0.25, *(random.uniform(0.2, 3) for _ in range(3))))
    size = tuple(max(round(n * scale), 2) for n in shape[2:])
    if mode == "area" and max(size) * max(shape[2:]) >= 2**31:
        return None  # PyTorch's indices overflow, and it crashes (pytorch/pytorch#176784)
    options: dict[str, Any] = {"mode": mode}
    options |= {"scale_factor": scale} if scale in (2, 4, 8, 0.5) else {"size": size}
    if mode in (linear, "bicubic"):
        options["align_corners"] = random.random() < 0.3
        options["antialias"] = rank == 2 and scale < 1 and random.random() < 0.5
    largest = math.prod((*shape[:2], *size))
    call = _call(random, "interpolate", shape, largest, partial(_normal, shape), **options)
    return replace(call, exact=partial(_by_index, call.eager)) if "nearest" in mode else call


def _by_index(resize: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """On a long axis, PyTorch's own gradient rounds some indices the other way than its result."""
    pixels = torch.arange(x[0, 0].numel(), dtype=torch.float64, device=x.device)
    return x.flatten(2)[:, :, resize(pixels.view(1, 1, *x.shape[2:]))[0, 0].long()]


def _shuffle(random: Random) -> Call:
    (batch, channels, *sides), factor = _image(random, 2), random.choice((2, 2, 2, 3, 4, 8))
    if random.random() < 0.6:
        name, keyword = "pixel_shuffle", "upscale_factor"
        shape = (batch, channels * factor**2, *sides)
    else:
        name, keyword = "pixel_unshuffle", "downscale_factor"
        shape = (batch, channels, *(side * factor for side in sides))
    call = _call(random, name, shape, 0, partial(_normal, shape), **{keyword: factor})
    return replace(call, family="shuffle")


def _attention(random: Random) -> Call:
    batch, _, height, width = _image(random, 2)
    levels = tuple((-(-height >> i), -(-width >> i)) for i in range(random.choice((1, 3, 4))))
    workload = attention.Workload("", batch, levels, random.choice((None, 100, 300, 900)), {})
    pixels = max(sum(map(math.prod, levels)), (workload.queries or 0))
    return Call(
        "deformable_attention",
        f"{batch} of {', '.join(map(_text, levels))} by {workload.queries or 'every pixel'}",
        lambda value, *of_points: layer.deformable_attention(value, levels, *of_points),
        partial(attention.by_grid_sample, levels),
        lambda: list(workload.tensors(torch.float32)[:3]),
        batch * pixels * attention.HEADS * attention.CHANNELS * attention.POINTS,
        random.choice(TYPES),
        with_steps=(2,),
    )


FAMILIES = (
    *[_grid_sample, _convolution, _interpolate] * 5,
    *[_depthwise] * 4,
    *[_deformable] * 2,
    *(_convolution, _shuffle, _transformer, _affine_grid, _attention),
)
