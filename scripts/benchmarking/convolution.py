"""The transposed convolution's workloads. TF32 is allowed on both sides, and the peer is eager."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import cupy
import torch

import cudnn_ops as ops

from .rows import Calls, Row, Target, as_channels_last, relative_error

FORMATS = {
    "float32": (torch.float32, False),
    "float16": (torch.float16, False),
    "float16 channels-last": (torch.float16, True),
}
TOLERANCE = 1e-3  # against float64, for float16 and TF32
AS_FAST = Target(peer=1 / 1.05)
DEPTHWISE_GRADIENT = Target(floor=2.5)


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    channels: int
    kernel: int
    stride: int
    padding: int
    target: Target = AS_FAST
    groups: int = 1
    planar_gradient: Target = AS_FAST
    parts: tuple[str, ...] = ("forward", "with bias", "dx", "dw")

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.shape[1]


def depthwise(
    name: str, shape: tuple[int, ...], kernel: int, stride: int, floor: float
) -> Workload:
    return Workload(
        name, shape, shape[1], kernel, stride, (kernel - stride) // 2, Target(floor=floor), shape[1]
    )


U_NET = {"target": Target(floor=2), "planar_gradient": Target(peer=1.5)}
WORKLOADS = [
    Workload("DCGAN", (128, 256, 16, 16), 128, 4, 2, 1),
    Workload("3-D", (2, 64, 32, 32, 32), 32, 3, 2, 1),
    Workload("vocoder", (16, 256, 2048), 128, 16, 8, 4),
    Workload("8 groups", (32, 128, 64, 64), 128, 4, 2, 1, groups=8),
    Workload("U-Net", (16, 128, 128, 128), 64, 2, 2, 0, **U_NET),
    Workload("U-Net 3-D", (2, 64, 64, 64, 64), 32, 2, 2, 0, **U_NET),
    Workload("to RGB", (128, 64, 64, 64), 3, 4, 2, 1, Target(peer=2.5)),
    *(
        Workload(
            f"nnU-Net {size}^3",
            (2, inputs, size, size, size),
            outputs,
            2,
            2,
            0,
            Target(peer=1),
            parts=("with bias", "dx", "dw"),
        )
        for inputs, outputs, size in (
            (320, 320, 4),
            (320, 256, 8),
            (256, 128, 16),
            (128, 64, 32),
            (64, 32, 64),
        )
    ),
    depthwise("depthwise k4", (32, 64, 128, 128), 4, 2, 1.3),
    depthwise("depthwise k8", (16, 64, 64, 64), 8, 4, 1.3),
    depthwise("depthwise k16", (16, 21, 64, 64), 16, 8, 1.3),
    depthwise("depthwise 3-D", (2, 32, 48, 48, 48), 4, 2, 2),
    depthwise("depthwise 1-D", (16, 256, 16384), 12, 2, 1.5),
]


def rows() -> Iterator[Row]:
    for workload in WORKLOADS:
        for name, (_, channels_last) in FORMATS.items():
            if channels_last and len(workload.shape) == 3:
                continue
            dense = AS_FAST if channels_last else workload.planar_gradient
            gradient = DEPTHWISE_GRADIENT if workload.is_depthwise else dense
            for part in workload.parts:
                yield Row(
                    f"conv {workload.name}, {name}: {part}",
                    gradient if part in ("dx", "dw") else workload.target,
                    partial(prepare, workload, name, part),
                )
    for name in FORMATS:
        yield Row(
            f"conv U-Net, {name}: dbias",
            Target(floor=1.1),
            partial(prepare, WORKLOADS[4], name, "dbias"),
        )


def prepare(workload: Workload, format_name: str, part: str, compiled: bool) -> Calls:
    (dtype, channels_last), rank = FORMATS[format_name], len(workload.shape) - 2
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = True

    def random(*shape: int) -> torch.Tensor:
        values = torch.randn(shape, dtype=dtype, device="cuda")
        return as_channels_last(values) if channels_last and len(shape) > 1 else values

    x = random(*workload.shape)
    w = random(x.shape[1], workload.channels // workload.groups, *[workload.kernel] * rank)
    bias = random(workload.channels) if part in ("with bias", "dbias") else None
    size = [(n - 1) * workload.stride + workload.kernel - 2 * workload.padding for n in x.shape[2:]]
    dy = random(len(x), workload.channels, *size)
    geometry = (
        [workload.stride] * rank,
        [workload.padding] * rank,
        [1] * rank,
        True,
        [0] * rank,
        workload.groups,
    )
    options = {
        "stride": workload.stride,
        "padding": workload.padding,
        "groups": workload.groups,
        "allow_tf32": True,
    }
    tensors = (dy, x, w, bias)
    arrays = [t if t is None else cupy.from_dlpack(t) for t in tensors]
    gradients = ("dx", "dw", "dbias")

    def ours() -> object:
        if part not in gradients:
            return ops.conv_transpose(*arrays[1:], **options)
        return ops.conv_transpose_backward(*arrays, wrt=part[1:], **options)[gradients.index(part)]

    def peer(
        dy: torch.Tensor, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        if part not in gradients:
            return torch.convolution(x, w, bias, *geometry)
        mask = [part == name for name in gradients]
        return torch.ops.aten.convolution_backward(dy, x, w, [workload.channels], *geometry, mask)[
            gradients.index(part)
        ]

    def check() -> float:
        with torch.backends.cudnn.flags(enabled=not workload.is_depthwise, benchmark=False):
            want = peer(*(t if t is None else t.double().contiguous() for t in tensors))
        return relative_error(ours(), want, TOLERANCE)

    nbytes = dy.nbytes + (0 if part == "dbias" else x.nbytes + w.nbytes)
    return Calls(ours, check, nbytes, {"eager": partial(peer, *tensors)})
