"""The shuffles' and nearest resize's workloads. Results are checked bit for bit, sums by norm."""

import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import cupy
import torch
import torch.nn.functional as F

import cudnn_ops as ops

from .rows import Calls, Row, Target, as_channels_last, relative_error, stock_forms

ALIGNED, AWKWARD = Target(floor=1.1), Target(floor=1.5)
TOLERANCE = {torch.float32: 1e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}


class Workload(NamedTuple):
    shape: tuple[int, ...]  # a shuffle's spatial side, or a resize's input
    factor: int | tuple[float, ...]
    dtype: torch.dtype
    note: str = ""  # "channels-last", "odd width" or "misaligned"

    def __str__(self) -> str:
        words = ("x".join(map(str, self.shape)), str(self.dtype).removeprefix("torch."), self.note)
        return f"{self.factor}, {' '.join(words).strip()}"

    @property
    def target(self) -> Target:
        return ALIGNED if self.note in ("", "channels-last") else AWKWARD

    def random(self, shape: tuple[int, ...]) -> torch.Tensor:
        start = self.note == "misaligned"
        count = torch.Size(shape).numel() + start
        values = (
            torch.randn(count, device="cuda")
            if self.dtype.is_floating_point
            else torch.randint(256, (count,), device="cuda")
        )
        values = values.to(self.dtype)[start:].view(shape)
        return as_channels_last(values) if self.note == "channels-last" else values


FEATURES, VIDEO = (16, 64, 256, 256), (2, 128, 16, 64, 64)
SHUFFLES = [
    Workload(FEATURES, 2, torch.float32),
    Workload(FEATURES, 2, torch.float16),
    Workload(FEATURES, 2, torch.float16, "channels-last"),
    Workload((32, 3, 1080, 1920), 2, torch.uint8),
    Workload((8, 3, 2160, 3840), 4, torch.float16),
    Workload((8, 3, 1080, 1920), 3, torch.float32),
    Workload((16, 64, 254, 254), 2, torch.float32, "odd width"),
    Workload((16, 64, 254, 254), 2, torch.float16, "odd width"),
    Workload((32, 3, 1078, 1918), 2, torch.uint8, "odd width"),
    Workload(FEATURES, 2, torch.float16, "misaligned"),
    Workload((32, 3, 1080, 1920), 2, torch.uint8, "misaligned"),
]
RESIZES = [
    Workload(VIDEO, 2, torch.float32),
    Workload(VIDEO, 2, torch.float16, "channels-last"),
    Workload((1, 256, 16, 128, 128), (1, 2, 2), torch.bfloat16),
    Workload((2, 16, 96, 96, 96), (1.5, 1.3, 1.7), torch.float32),
    Workload((2, 128, 15, 63, 63), 2, torch.float16, "odd width"),
    Workload(VIDEO, 2, torch.float16, "misaligned"),
]


def rows() -> Iterator[Row]:
    for workload, to_depth, order in itertools.product(SHUFFLES, (True, False), ("DCR", "CRD")):
        name = f"shuffle {workload}: to {'depth' if to_depth else 'space'}, {order}"
        yield Row(name, workload.target, partial(shuffle, workload, to_depth, order))
    for workload in RESIZES:
        yield Row(f"resize {workload}: forward", workload.target, partial(resize, workload))
        yield Row(
            f"resize {workload}: backward", workload.target, partial(resize_backward, workload)
        )


def _copying(
    ours: Callable[[], object], peer: Callable, want: Callable, x: torch.Tensor, compiled: bool
) -> Calls:
    def check() -> float:
        if not torch.equal(torch.from_dlpack(ours()), want(x)):
            raise AssertionError("wrong result")
        return 0.0

    peers = {name: partial(own, x) for name, own in stock_forms(peer, compiled).items()}
    return Calls(ours, check, x.nbytes + ours().nbytes, peers)


def shuffle(workload: Workload, to_depth: bool, order: str, compiled: bool) -> Calls:
    (n, c, height, width), b = workload.shape, workload.factor
    h, w = height // b, width // b
    x = workload.random(workload.shape if to_depth else (n, c * b * b, h, w))

    def peer(x: torch.Tensor) -> torch.Tensor:
        if order == "CRD":
            return (F.pixel_unshuffle if to_depth else F.pixel_shuffle)(x, b)
        if to_depth:
            return x.view(n, c, h, b, w, b).permute(0, 3, 5, 1, 2, 4).reshape(n, c * b * b, h, w)
        return x.view(n, b, b, c, h, w).permute(0, 3, 4, 1, 5, 2).reshape(workload.shape)

    function = ops.space_to_depth if to_depth else ops.depth_to_space
    return _copying(partial(function, cupy.from_dlpack(x), b, order=order), peer, peer, x, compiled)


def _exact_resize(factor: int | tuple[float, ...], x: torch.Tensor) -> torch.Tensor:
    for axis, scale in enumerate(factor if isinstance(factor, tuple) else (factor,) * 3, start=2):
        ratio = Fraction(str(scale))
        outputs = torch.arange(int(x.shape[axis] * ratio), device="cuda")
        x = x.index_select(axis, outputs * ratio.denominator // ratio.numerator)
    return x


def resize(workload: Workload, compiled: bool) -> Calls:
    x, factor = workload.random(workload.shape), workload.factor
    ours = partial(ops.resize_nearest, cupy.from_dlpack(x), scale=factor)
    return _copying(
        ours,
        lambda x: F.interpolate(x, scale_factor=factor),
        partial(_exact_resize, factor),
        x,
        compiled,
    )


def resize_backward(workload: Workload, compiled: bool) -> Calls:
    x, factor = workload.random(workload.shape).requires_grad_(), workload.factor
    y = F.interpolate(x, scale_factor=factor)
    dy = workload.random(y.shape)
    ours = partial(ops.resize_nearest_backward, cupy.from_dlpack(dy), workload.shape, scale=factor)

    def check() -> float:
        wide = x.detach().double().requires_grad_()
        (want,) = torch.autograd.grad(_exact_resize(factor, wide), wide, dy.double())
        return relative_error(ours(), want, TOLERANCE[x.dtype])

    return Calls(
        ours,
        check,
        x.nbytes + dy.nbytes,
        {"eager": partial(torch.autograd.grad, y, x, dy, retain_graph=True)},
    )
