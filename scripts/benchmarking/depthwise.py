"""Depthwise convolutions and their gradients, beside eager PyTorch."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import cupy
import torch
from torch import Tensor

import cudnn_ops as ops

from .rows import Calls, Row, Target, as_channels_last, relative_error

PARTS = ("forward", "dx", "dw")
TARGET = Target(floor=3)
TOLERANCE = {torch.bfloat16: 4e-3, torch.float32: 1e-4}  # against float32


class Workload(NamedTuple):
    shape: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: int = 1
    dtype: torch.dtype = torch.bfloat16
    channels_last: bool = False

    @property
    def name(self) -> str:
        kernel, shape = ("x".join(map(str, sizes)) for sizes in (self.kernel, self.shape))
        notes = [f"stride {self.stride}"] * (self.stride > 1)
        notes += ["float32"] * (self.dtype == torch.float32) + [
            "channels-last"
        ] * self.channels_last
        return ", ".join([f"{kernel} on {shape}", *notes])


def in_both_layouts(*arguments: object) -> tuple[Workload, Workload]:
    return Workload(*arguments), Workload(*arguments, channels_last=True)


VOLUME = (1, 32, 128, 128, 128)
WORKLOADS = (
    *in_both_layouts((128, 144, 56, 56), (3, 3)),
    Workload((1, 288, 768, 768), (3, 3)),
    Workload((128, 672, 14, 14), (5, 5)),
    Workload((128, 1152, 7, 7), (5, 5)),
    *in_both_layouts((128, 96, 56, 56), (7, 7)),
    Workload((32, 128, 56, 56), (31, 31)),
    Workload((32, 128, 112, 112), (31, 31), 2),
    Workload((1, 3, 1080, 1920), (11, 11), dtype=torch.float32),
    *in_both_layouts(VOLUME, (3, 3, 3)),
    *in_both_layouts(VOLUME, (5, 5, 5)),
    Workload(VOLUME, (5, 5, 5), 2),
    Workload((1, 32, 96, 96, 96), (7, 7, 7)),
    Workload((1, 1, 168, 192, 224), (9, 1, 1), dtype=torch.float32),
    Workload((4, 96, 120011), (12,), 2),
    Workload((1, 256, 100000), (63,)),
)


def rows() -> Iterator[Row]:
    for workload in WORKLOADS:
        for part in PARTS:
            yield Row(
                f"depthwise {workload.name}: {part}", TARGET, partial(prepare, workload, part)
            )


def prepare(workload: Workload, part: str, compiled: bool) -> Calls:
    (batch, channels, *sides), kernel, stride = workload[:3]
    rank, padding = len(kernel), [(size - 1) // 2 for size in kernel]
    torch.manual_seed(0)

    def image(sides: list[int]) -> Tensor:
        values = torch.randn(batch, channels, *sides, dtype=workload.dtype, device="cuda")
        return as_channels_last(values) if workload.channels_last else values

    results = [
        (n + 2 * p - k) // stride + 1 for n, p, k in zip(sides, padding, kernel, strict=True)
    ]
    dy, x = image(results), image(sides)
    w = torch.randn(channels, 1, *kernel, dtype=workload.dtype, device="cuda")
    arrays = [cupy.from_dlpack(t) for t in (dy, x, w)]
    options = {"stride": stride, "padding": padding, "groups": channels}
    geometry = [stride] * rank, padding, [1] * rank, False, [0] * rank, channels

    def ours() -> object:
        if part == "forward":
            return ops.conv(*arrays[1:], **options)
        return ops.conv_backward(*arrays, wrt=part[1:], **options)[part == "dw"]

    def peer(dy: Tensor, x: Tensor, w: Tensor) -> Tensor:
        if part == "forward":
            return torch.convolution(x, w, None, *geometry)
        mask = [part == "dx", part == "dw", False]
        return torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, mask)[part == "dw"]

    def check() -> float:
        with torch.backends.cudnn.flags(enabled=channels == 1, benchmark=False, allow_tf32=False):
            want = peer(*(t.float().contiguous() for t in (dy, x, w)))
        return relative_error(ours(), want, TOLERANCE[workload.dtype])

    peers = {"eager": partial(peer, dy, x, w)}
    return Calls(ours, check, dy.nbytes + x.nbytes + w.nbytes, peers, dy.numel() * prod(kernel))
