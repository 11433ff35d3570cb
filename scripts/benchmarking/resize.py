"""The filtered resize's workloads."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cupy
import torch
import torch.nn.functional as F

import cudnn_ops as ops

from .rearranging import TOLERANCE
from .rows import Calls, Row, Target, as_channels_last, relative_error, stock_forms

F32, BF16, U8 = torch.float32, torch.bfloat16, torch.uint8
BYTE_TOLERANCE = 4e-3  # rounding alone gives 2.3e-3 on noise
LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


class Workload(NamedTuple):
    filter: str  # a mode, after "antialiased" or before "corners"
    shape: tuple[int, ...]
    to: float | tuple[int, ...]  # a scale or a size
    dtype: torch.dtype
    floors: tuple[float | None, ...]  # the targets forward and backward; None is the best peer
    last: bool = False

    def __str__(self) -> str:
        shape, dtype = "x".join(map(str, self.shape)), str(self.dtype).removeprefix("torch.")
        to = f"to {'x'.join(map(str, self.to))}" if isinstance(self.to, tuple) else f"x{self.to}"
        return f"{self.filter}, {shape} {to}, {dtype}{' channels-last' * self.last}"

    @property
    def size(self) -> tuple[int, ...]:
        is_size = isinstance(self.to, tuple)
        return self.to if is_size else tuple(int(n * self.to) for n in self.shape[2:])

    @property
    def options(self) -> dict[str, Any]:
        words = self.filter.split()
        mode = words["antialiased" in words]
        flags = {"antialias": "antialiased" in words, "align_corners": "corners" in words}
        return {"size": self.size, "mode": mode} | {k: True for k in flags if flags[k]}

    @property
    def stock(self) -> Callable[[torch.Tensor], torch.Tensor]:
        """PyTorch has no kernel for bytes on a GPU, so they go through float32."""
        names = {"linear": LINEAR_MODES[len(self.size)], "cubic": "bicubic", "area": "area"}
        options = self.options | {"mode": names[self.options["mode"]]}

        def resize(x: torch.Tensor) -> torch.Tensor:
            if x.dtype == U8:
                return F.interpolate(x.float(), **options).round().clamp(0, 255).to(U8)
            return F.interpolate(x, **options)

        return resize

    def random(self, shape: tuple[int, ...]) -> torch.Tensor:
        if self.dtype == U8:
            values = torch.randint(256, shape, dtype=U8, device="cuda")
        else:
            values = torch.randn(shape, dtype=self.dtype, device="cuda")
        return as_channels_last(values) if self.last else values


FEATURES, LOGITS, VOLUME = (8, 256, 128, 128), (8, 150, 128, 128), (2, 32, 64, 64, 64)
FRAMES = (32, 3, 1080, 1920)
WORKLOADS = [
    Workload("linear", FEATURES, 2, F32, (1.15, 1.2)),
    Workload("linear", FEATURES, 2, BF16, (1.3, 1.6)),
    Workload("linear", FEATURES, 2, BF16, (1.15, 1.15), last=True),
    Workload("linear", LOGITS, 4, F32, (1.15, 1.2)),
    Workload("linear", LOGITS, 4, BF16, (1.15, 1.6)),
    Workload("linear", (16, 21, 64, 64), 8, F32, (1.15, 1.3)),
    Workload("linear corners", (8, 128, 296, 296), (518, 518), BF16, (1.15, 1.15), last=True),
    Workload("linear", VOLUME, 2, F32, (1.4, 1.6)),
    Workload("linear", VOLUME, 2, BF16, (1.4, 1.6), last=True),
    Workload("cubic", (16, 3, 384, 512), 4, F32, (1.15, 2.5)),
    Workload("antialiased linear", FRAMES, (224, 224), F32, (1.4, 1.15)),
    Workload("antialiased cubic", (16, 3, 1024, 1024), 0.5, F32, (1.8, 1.25)),
    Workload("area", (16, 64, 256, 256), 0.25, F32, (1.1, 1.15)),
    Workload("antialiased linear", FRAMES, (224, 224), U8, (2,), last=True),
    Workload("linear", FRAMES, (720, 1280), U8, (2,), last=True),
    Workload("linear", (32, 3, 540, 960), 2, U8, (2,), last=True),
    Workload("cubic", (1, 1152, 16, 16), (27, 27), F32, (None, None)),
    Workload("cubic", (1, 1152, 16, 16), (27, 27), F32, (None, None), last=True),
    # Odd widths have 35% more room than their even neighbours.
    Workload("linear corners", (16, 21, 65, 65), (513, 513), F32, (1.35 * 1.15, 1.35 * 1.3)),
    Workload("linear corners", (8, 256, 129, 129), (257, 257), BF16, (1.35 * 1.3, 1.35 * 1.6)),
]


def rows() -> Iterator[Row]:
    for workload in WORKLOADS:
        for prepare, floor in zip((forward, backward), workload.floors, strict=False):
            target = Target(floor=floor) if floor else Target(peer=1)
            yield Row(
                f"filtered {workload}: {prepare.__name__}", target, partial(prepare, workload)
            )


def forward(workload: Workload, compiled: bool) -> Calls:
    x = workload.random(workload.shape)
    ours = partial(ops.resize, cupy.from_dlpack(x), **workload.options)
    tolerance = BYTE_TOLERANCE if x.dtype == U8 else TOLERANCE[x.dtype]

    def check() -> float:
        return relative_error(ours(), workload.stock(x.double()), tolerance)

    peers = {
        name: partial(stock, x) for name, stock in stock_forms(workload.stock, compiled).items()
    }
    return Calls(ours, check, x.nbytes + ours().nbytes, peers)


def backward(workload: Workload, compiled: bool) -> Calls:
    x = workload.random(workload.shape).requires_grad_()
    dy = workload.random((*x.shape[:2], *workload.size))
    ours = partial(ops.resize_backward, cupy.from_dlpack(dy), workload.shape, **workload.options)

    def check() -> float:
        wide = x.detach().double().requires_grad_()
        (want,) = torch.autograd.grad(workload.stock(wide), wide, dy.double())
        return relative_error(ours(), want, TOLERANCE[x.dtype])

    peers = {
        name: partial(torch.autograd.grad, stock(x), x, dy, retain_graph=True)
        for name, stock in stock_forms(workload.stock, compiled).items()
    }
    return Calls(ours, check, x.nbytes + dy.nbytes, peers)
