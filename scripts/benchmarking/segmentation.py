"""The fused loss and argmax beside PyTorch's two steps, and resize_labels beside the copy floor."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import cudnn_ops.torch as layer

from .rearranging import TOLERANCE
from .resize import LINEAR_MODES
from .rows import Calls, Row, Target, as_channels_last, relative_error, stock_forms

Shape = tuple[int, ...]

F32, BF16 = torch.float32, torch.bfloat16
IGNORED, IGNORED_SHARE = 255, 0.05
STRUCTURES, REGION_SIDE = 8, 32  # of a label map, whose regions are about that many pixels across
MAX_NEAR_TIES = 1e-4  # of the outputs, where rounding may choose another class


class Workload(NamedTuple):
    shape: Shape
    size: Shape
    dtype: torch.dtype = F32
    last: bool = False
    aligned: bool = False

    def __str__(self) -> str:
        shape, size = ("x".join(map(str, own)) for own in self[:2])
        kind = str(self.dtype).removeprefix("torch.") + " channels-last" * self.last
        return f"{shape} to {size}{' corners' * self.aligned}, {kind}"

    def scores(self) -> Tensor:
        scores = 3 * torch.randn(self.shape, dtype=self.dtype, device="cuda")
        return as_channels_last(scores) if self.last else scores

    def resized(self, scores: Tensor) -> Tensor:
        mode = LINEAR_MODES[len(self.size)]
        return F.interpolate(scores, self.size, mode=mode, align_corners=self.aligned)


ADE, CT = (8, 150, 128, 128), (256, 320, 320)
LOSSES = [
    Workload(ADE, (512, 512)),
    Workload(ADE, (512, 512), BF16, last=True),
    Workload((8, 19, 256, 256), (1024, 1024)),
    Workload((8, 19, 256, 256), (1024, 1024), BF16, last=True),
    Workload((4, 150, 256, 256), (512, 512)),
    Workload((16, 21, 65, 65), (513, 513), aligned=True),
    Workload((8, 150, 32, 32), (512, 512), BF16),
    Workload((2, 14, 48, 48, 48), (96, 96, 96)),
]
ARGMAXES = [
    Workload((1, 150, 128, 128), (1080, 1920)),
    Workload((1, 25, 128, 128, 128), CT),
    Workload(ADE, (512, 512), BF16, last=True),
    Workload((8, 19, 512, 512), (1024, 1024)),
    Workload((16, 21, 65, 65), (513, 513), aligned=True),
]
LABELS = [
    Workload((1, 256, 256, 256), (512, 512, 512), torch.uint8),
    Workload((1, 256, 256, 256), (512, 640, 640), torch.int16),
    Workload((1, 512, 512, 512), CT, torch.uint8),
    Workload((32, 512, 1024), (1024, 2048), torch.uint8),
    Workload((32, 256, 256), (1024, 1024), torch.int64),
]


def rows() -> Iterator[Row]:
    for own in LOSSES:
        yield Row(f"fused loss, {own}: both passes", Target(peer=8), partial(loss, own))
    for own in ARGMAXES:
        yield Row(f"fused argmax, {own}", Target(peer=3), partial(argmax, own))
    for own in LABELS:
        yield Row(f"fused labels, {own}", Target(floor=3), partial(labels, own))


def loss(workload: Workload, compiled: bool) -> Calls:
    logits = workload.scores().requires_grad_()
    target = torch.randint(logits.shape[1], (len(logits), *workload.size), device="cuda")
    target[torch.rand(target.shape, device="cuda") < IGNORED_SHARE] = IGNORED

    def stock(x: Tensor, target: Tensor) -> Tensor:
        with torch.autocast("cuda", BF16, enabled=x.dtype == BF16):
            return F.cross_entropy(workload.resized(x), target, ignore_index=IGNORED)

    def both(function: Callable[..., Tensor], x: Tensor = logits) -> tuple[Tensor, Tensor]:
        result = function(x, target)
        return result.detach(), torch.autograd.grad(result, x)[0]

    fused = partial(
        layer.resize_cross_entropy, align_corners=workload.aligned, ignore_index=IGNORED
    )

    def check() -> float:
        pairs = zip(
            both(fused), both(stock, logits.detach().double().requires_grad_()), strict=True
        )
        return max(relative_error(got, want, TOLERANCE[got.dtype]) for got, want in pairs)

    peers = {name: partial(both, own) for name, own in stock_forms(stock, compiled).items()}
    return Calls(partial(both, fused), check, 3 * logits.nbytes + 2 * target.nbytes, peers)


def _differing_share(got: Tensor, want: Tensor) -> float:
    share = float((got != want).sum()) / got.numel()
    if share > MAX_NEAR_TIES:
        raise AssertionError(f"wrong result: {share:.1e} of the labels differ")
    return share


def argmax(workload: Workload, compiled: bool) -> Calls:
    scores = workload.scores()
    ours = partial(layer.resize_argmax, scores, workload.size, align_corners=workload.aligned)

    def stock(x: Tensor) -> Tensor:
        return workload.resized(x).argmax(1)

    def check() -> float:
        return _differing_share(ours(), stock(scores.double()))

    peers = {name: partial(own, scores) for name, own in stock_forms(stock, compiled).items()}
    return Calls(ours, check, scores.nbytes + ours().nbytes, peers)


def label_map(shape: Shape, dtype: torch.dtype) -> Tensor:
    """Smooth regions of several structures, with no empty background."""
    coarse = torch.randn(
        shape[0], STRUCTURES, *[n // REGION_SIDE for n in shape[1:]], device="cuda"
    )
    return layer.resize_argmax(coarse, shape[1:], dtype=dtype)


def labels(workload: Workload, compiled: bool) -> Calls:
    """The peer resizes one mask for each label."""
    x = label_map(workload.shape, workload.dtype)
    ours = partial(layer.resize_labels, x, workload.size)

    def stock(real: torch.dtype = F32) -> Tensor:
        masks = [workload.resized((x[:, None] == label).to(real)) for label in range(STRUCTURES)]
        sums = torch.cat(masks, 1)
        if real == torch.float64:  # or rounding would decide the ties
            sums.round_(decimals=9)
        return sums.argmax(1).to(x.dtype)

    def check() -> float:
        return _differing_share(ours(), stock(torch.float64))

    return Calls(ours, check, x.nbytes + ours().nbytes, {"eager": stock})
