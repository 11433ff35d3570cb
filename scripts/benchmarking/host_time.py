"""The host time of training calls: on a shape that is known, and on one that is new."""

import statistics
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import cudnn_ops.torch as layer

from .attention import by_grid_sample

Record = dict[str, Any]
Shape = tuple[int, ...]

CHAIN, CHAINED_SHAPE, CHAIN_ROUNDS = 20, (2, 16, 16, 16), 101
NEW_SHAPES = 40
MAX_NATIVE_PLANNING = 500  # microseconds
MAX_CUDNN_PLANNING = 1.5  # times PyTorch's


def _leaf(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", requires_grad=True)


def _sample(module: ModuleType, x: Tensor, grid: Tensor) -> Tensor:
    return module.grid_sample(x, grid, align_corners=False)


def _convolve(module: ModuleType, x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    function = module.conv_transpose1d if x.dim() == 3 else module.conv_transpose2d
    return function(x, w, bias, w.shape[-1] - 2, 1, groups=len(bias) // w.shape[1])


def _up_or_down(module: ModuleType, x: Tensor) -> Tensor:
    return module.interpolate(x, scale_factor=2 if x.shape[-1] == CHAINED_SHAPE[-1] else 0.5)


def training_calls() -> Iterator[Record]:
    batch, channels, *sides = CHAINED_SHAPE
    for name, limit, function, others in (
        ("grid_sample", 1.4, _sample, [_leaf(batch, *sides, 2)]),
        (
            "dense conv_transpose2d",
            1.5,
            _convolve,
            [_leaf(channels, channels, 3, 3), _leaf(channels)],
        ),
        (
            "depthwise conv_transpose2d",
            1.25,
            _convolve,
            [_leaf(channels, 1, 3, 3), _leaf(channels)],
        ),
        ("nearest interpolate", 1.6, _up_or_down, []),
    ):
        leaves = [_leaf(*CHAINED_SHAPE), *others]
        # They take turns, so that drift hits them alike.
        rounds = [[_chain(m, function, leaves) for m in (layer, F)] for _ in range(CHAIN_ROUNDS)]
        ours, eager = (1e6 * torch.tensor(rounds).median(0).values / CHAIN).tolist()
        met = sum(ours) <= limit * sum(eager)
        yield {"name": name, "ours": ours, "eager": eager, "limit": limit, "met": met}


def _chain(module: ModuleType, function: Callable, leaves: list[Tensor]) -> tuple[float, float]:
    """The seconds of the forward and the backward pass."""
    y, *others = leaves
    dy = torch.ones_like(y)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CHAIN):
        y = function(module, y, *others)
    middle = time.perf_counter()
    torch.autograd.grad(y, leaves, dy)
    return middle - start, time.perf_counter() - middle


def _attend(module: ModuleType, value: Tensor, *of_points: Tensor) -> Tensor:
    shapes = ((value.shape[1] // 32, 32),)
    if module is F:
        return by_grid_sample(shapes, value, *of_points)
    return module.deformable_attention(value, shapes, *of_points)


def _resize(**options: Any) -> Callable[[ModuleType, Tensor], Tensor]:
    return lambda module, x: module.interpolate(x, **options)


# A function, and its arguments' shapes for a size n.
VARYING: dict[str, tuple[Callable, Callable[[int], list[Shape]]]] = {
    "grid_sample": (_sample, lambda n: [(2, 16, n, 48), (2, n, 48, 2)]),
    "deformable_attention": (
        _attend,
        lambda n: [(2, 32 * n, 8, 32), (2, n, 8, 1, 4, 2), (2, n, 8, 1, 4)],
    ),
    "nearest interpolate": (_resize(size=(200, 150)), lambda n: [(2, 16, n, 48)]),
    "bilinear interpolate": (_resize(size=(200, 150), mode="bilinear"), lambda n: [(2, 16, n, 48)]),
    "nearest interpolate, to a million samples": (_resize(size=10**6), lambda n: [(1, 2, 999 * n)]),
    "linear interpolate, to a million samples": (
        _resize(size=10**6, mode="linear"),
        lambda n: [(1, 2, 999 * n)],
    ),
    "pixel_shuffle": (lambda module, x: module.pixel_shuffle(x, 2), lambda n: [(2, 16, n, 48)]),
    "depthwise conv_transpose2d": (_convolve, lambda n: [(2, 16, n, 48), (16, 1, 4, 4), (16,)]),
    "dense conv_transpose1d": (_convolve, lambda n: [(2, 64, 10 * n), (64, 32, 4), (32,)]),
    "dense conv_transpose2d": (_convolve, lambda n: [(2, 64, n, 48), (64, 32, 4, 4), (32,)]),
}


def new_shapes() -> Iterator[Record]:
    """What a first pass over a shape takes beyond a second one. PyTorch times no engines."""
    for name, (function, shapes) in VARYING.items():
        with torch.backends.cudnn.flags(enabled=True, benchmark=False):
            ours, eager = (
                statistics.median(_extra(m, function, shapes(50 + i)) for i in range(NEW_SHAPES))
                for m in (layer, F)
            )
        limit = MAX_CUDNN_PLANNING * eager if name.startswith("dense") else MAX_NATIVE_PLANNING
        yield {"name": name, "ours": ours, "eager": eager, "limit": limit, "met": ours <= limit}


def _extra(module: ModuleType, function: Callable, shapes: list[Shape]) -> float:
    leaves, times = [_leaf(*shape) for shape in shapes], []
    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        y = function(module, *leaves)
        torch.autograd.grad(y, leaves, y.detach())
        times.append(time.perf_counter() - start)
    return 1e6 * (times[0] - times[1])
