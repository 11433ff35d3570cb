"""Deformable convolution beside torchvision and `deformops`, through PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import cudnn_ops.torch as layer

from .rows import Calls, Row, Target, relative_error

F32, BF16 = torch.float32, torch.bfloat16
OFFSET_SPREAD = 2  # pixels: the standard deviation of each offset, apart from all the others
MAX_UNROLLED_KERNEL = 3  # at 7, deformops takes minutes to compile each of its 40 candidate kernels
TOLERANCE = {F32: 1e-4, BF16: 1e-2}


class Workload(NamedTuple):
    shape: tuple[int, ...]
    outputs: int
    kernel: int
    offset_groups: int = 1
    float32_backward: float = 4  # the target, which is lower where the matrix products decide

    def __str__(self) -> str:
        groups = f", {self.offset_groups} offset groups" * (self.offset_groups > 1)
        return f"k{self.kernel}, {'x'.join(map(str, self.shape))} to {self.outputs}{groups}"

    def tensors(self, dtype: torch.dtype) -> list[Tensor]:
        """As autocast leaves them: x, offset, w, bias, mask, and then dy."""
        (batch, channels, *size), points = self.shape, self.offset_groups * self.kernel**2
        images = [
            torch.randn(batch, count, *size, device="cuda", dtype=dtype)
            for count in (channels, 2 * points, points, self.outputs)
        ]
        x, offset, mask, dy = images
        w = torch.randn(self.outputs, channels, self.kernel, self.kernel, device="cuda")
        w, bias = w / w[0].norm(), torch.randn(self.outputs, device="cuda")
        leaves = x, OFFSET_SPREAD * offset, w, bias, mask.sigmoid()
        return [*[t.requires_grad_() for t in leaves], dy]


WORKLOADS = [
    Workload((4, 128, 100, 152), 128, 3),
    Workload((1, 128, 180, 320), 64, 3, offset_groups=16),
    Workload((1, 64, 256, 256), 256, 7, float32_backward=2.5),
]


def rows() -> Iterator[Row]:
    for own in WORKLOADS:
        for dtype, targets in ((BF16, (4, 9, 1)), (F32, (1.3, own.float32_backward, 1))):
            passes = "forward", "backward", "deterministic backward"
            for name, target in zip(passes, targets, strict=True):
                title = f"deform {own}, {str(dtype).removeprefix('torch.')}: {name}"
                yield Row(
                    title, Target(peer=target, of="torchvision"), partial(prepare, own, dtype, name)
                )


def _peers() -> dict[str, Callable[..., Tensor]]:
    from deformops.integrations import torchvision as deformops
    from torchvision.ops import deform_conv2d  # no other family of rows needs these two

    def by_deformops(x: Tensor, offset: Tensor, w: Tensor, bias: Tensor, **options: Any) -> Tensor:
        """It has no rule for autocast."""
        return deformops.deform_conv2d(x, offset, w.to(x.dtype), bias.to(x.dtype), **options)

    return {"torchvision": deform_conv2d, "deformops": by_deformops}


def prepare(workload: Workload, dtype: torch.dtype, name: str, compiled: bool) -> Calls:
    *tensors, dy = workload.tensors(dtype)

    def timed(function: Callable[..., Tensor], leaves: list[Tensor] = tensors) -> Callable:
        def forward() -> tuple[Tensor]:
            with torch.autocast("cuda", BF16, enabled=dtype == leaves[0].dtype == BF16):
                return (function(*leaves[:4], padding=workload.kernel // 2, mask=leaves[4]),)

        if name == "forward":
            return forward
        (y,) = forward()
        return partial(torch.autograd.grad, y, leaves, dy.to(y.dtype), retain_graph=True)

    ours = timed(partial(layer.deform_conv2d, deterministic="deterministic" in name))

    def check() -> float:
        wanted = timed(
            _peers()["torchvision"], [t.detach().float().requires_grad_() for t in tensors]
        )()
        pairs = zip(ours(), wanted, strict=True)
        return max(
            relative_error(got.detach(), want.detach().double(), TOLERANCE[dtype])
            for got, want in pairs
        )

    peers = _peers()
    if not compiled or workload.kernel > MAX_UNROLLED_KERNEL:
        del peers["deformops"]
    return Calls(ours, check, None, {peer: timed(function) for peer, function in peers.items()})
