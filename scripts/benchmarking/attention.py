"""Deformable attention's workloads. The rival is `deformops`, with its Triton kernels."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import cupy
import torch
import torch.nn.functional as F

import cudnn_ops as ops

from .rows import Calls, Row, Target, relative_error, stock_forms

HEADS, CHANNELS, POINTS = 8, 32, 4
F32, BF16 = torch.float32, torch.bfloat16
TOLERANCE = {F32: 2e-5, BF16: 4e-3}  # a float32 position is rounded by up to 8e-6 of a pixel
SPREAD = 2.5  # of a query's locations, in each level's pixels
# A location next to a pixel's centre may round to its other side, where the slope is another.
SLOPE_TOLERANCE = 5e-3


class Workload(NamedTuple):
    name: str
    batch: int
    shapes: tuple[tuple[int, int], ...]
    queries: int | None  # scattered ones, or else one at each pixel
    speed_ups: dict[torch.dtype, tuple[float, float]]  # the targets, forward and backward

    def positions(self) -> torch.Tensor:
        if self.queries:
            return torch.rand(self.batch, self.queries, 2, device="cuda")
        centres = [[(torch.arange(n, device="cuda") + 0.5) / n for n in own] for own in self.shapes]
        return torch.cat([torch.cartesian_prod(*own).flip(1) for own in centres])[None]

    def tensors(self, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
        """value, locations, weights and dy."""
        pixels, positions = sum(map(prod, self.shapes)), self.positions()
        axes = (self.batch, positions.shape[1], HEADS, len(self.shapes), POINTS)
        extents = torch.tensor(self.shapes, device="cuda").flip(1)[:, None]
        offsets = SPREAD * torch.randn(*axes, 2, device="cuda") / extents
        weights = torch.randn(axes, device="cuda").flatten(-2).softmax(-1).view(axes).to(dtype)
        value = torch.randn(self.batch, pixels, HEADS, CHANNELS, dtype=dtype, device="cuda")
        dy = torch.randn(*axes[:2], HEADS * CHANNELS, dtype=dtype, device="cuda")
        return value, positions[:, :, None, None, None] + offsets, weights, dy


DENSE = {F32: (1.2, 1.3), BF16: (1.1, 1.1)}
WORKLOADS = [
    Workload("encoder", 2, ((100, 167), (50, 84), (25, 42), (13, 21)), None, DENSE),
    Workload("Mask2Former", 4, ((128, 128), (64, 64), (32, 32)), None, DENSE),
    Workload("decoder", 16, ((80, 80), (40, 40), (20, 20)), 500, {F32: (1, 1), BF16: (1, 1 / 1.3)}),
]


def rows() -> Iterator[Row]:
    for workload in WORKLOADS:
        for dtype, speed_ups in workload.speed_ups.items():
            name = f"attention {workload.name}, {str(dtype).removeprefix('torch.')}"
            for prepare, speed_up in zip((forward, backward), speed_ups, strict=True):
                own = partial(prepare, workload, dtype)
                yield Row(f"{name}: {prepare.__name__}", Target(peer=speed_up), own)
            own = partial(backward, workload, dtype, deterministic=True)
            yield Row(f"{name}: deterministic backward", Target(peer=1.5), own)


def by_grid_sample(
    shapes: tuple[tuple[int, int], ...],
    value: torch.Tensor,
    locations: torch.Tensor,
    weights: torch.Tensor,
) -> torch.Tensor:
    """As models run it without an extension. Values take the type of the locations."""
    batch, queries = weights.shape[:2]
    levels = value.to(locations.dtype).split([h * w for h, w in shapes], dim=1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).unbind(2)
    samples = [
        F.grid_sample(level.movedim(1, -1).reshape(-1, CHANNELS, *size), grid, align_corners=False)
        for level, size, grid in zip(levels, shapes, grids, strict=True)
    ]
    by_head = weights.transpose(1, 2).reshape(batch * HEADS, 1, queries, -1)
    sums = (torch.cat(samples, dim=-1) * by_head).sum(-1)
    return sums.view(batch, -1, queries).transpose(1, 2).to(value.dtype).contiguous()


def _peers(workload: Workload, compiled: bool) -> dict[str, Callable]:
    """The rival runs as it chooses, and with each of its two types of sums."""
    from deformops.registry import Backend, msda  # which no other family of rows needs

    shapes = torch.tensor(workload.shapes, device="cuda")
    starts = torch.tensor([0, *accumulate(map(prod, workload.shapes[:-1]))], device="cuda")

    def rival(value: torch.Tensor, *of_points: torch.Tensor, **options: object) -> torch.Tensor:
        return msda(value, shapes, starts, *of_points, **options)

    peers = {"eager": partial(by_grid_sample, workload.shapes), "deformops": rival}
    for sums, fp32acc in (("float32", True), ("native", False)):
        peers[f"deformops, {sums} sums"] = partial(rival, backend=Backend.TRITON, fp32acc=fp32acc)
    if compiled:
        torch._functorch.config.donated_buffer = False  # a backward pass is timed many times
    return peers | stock_forms(peers["eager"], compiled)


def forward(workload: Workload, dtype: torch.dtype, compiled: bool) -> Calls:
    *tensors, dy = workload.tensors(dtype)
    value, *of_points = map(cupy.from_dlpack, tensors)
    ours = partial(ops.deformable_attention, value, workload.shapes, *of_points)

    def check() -> float:
        want = by_grid_sample(workload.shapes, *(t.double() for t in tensors))
        return relative_error(ours(), want, TOLERANCE[dtype])

    peers = {name: partial(peer, *tensors) for name, peer in _peers(workload, compiled).items()}
    return Calls(ours, check, sum(t.nbytes for t in (*tensors, dy)), peers)


def backward(
    workload: Workload, dtype: torch.dtype, compiled: bool, deterministic: bool = False
) -> Calls:
    """The deterministic one is compared with eager PyTorch's, which is not deterministic."""
    *tensors, dy = workload.tensors(dtype)
    upstream, value, *of_points = map(cupy.from_dlpack, (dy, *tensors))
    arguments = upstream, value, workload.shapes, *of_points
    ours = partial(ops.deformable_attention_backward, *arguments, deterministic=deterministic)

    def check() -> float:
        wide = [t.detach().double().requires_grad_() for t in tensors]
        wanted = torch.autograd.grad(by_grid_sample(workload.shapes, *wide), wide, dy.double())
        tolerances = TOLERANCE[dtype], SLOPE_TOLERANCE, TOLERANCE[dtype]
        return max(map(relative_error, ours(), wanted, tolerances))

    leaves = [t.detach().requires_grad_() for t in tensors]
    peers = {
        name: partial(torch.autograd.grad, peer(*leaves), leaves, dy, retain_graph=True)
        for name, peer in _peers(workload, compiled).items()
        if name == "eager" or not deterministic
    }
    return Calls(ours, check, dy.nbytes + 2 * sum(t.nbytes for t in tensors), peers)
