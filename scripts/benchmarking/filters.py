"""The filters of ndimage, beside cupyx.scipy.ndimage."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import cupy
import cupyx.scipy.ndimage
import torch

from cudnn_ops import ndimage

from .ndimage import IMAGE, VOLUME
from .rows import Calls, Row, Target, relative_error

# Copies for each axis: for a box or a Gaussian of up to SHORT_TAPS taps, and for a longer one.
SHORT_TAPS, COPIES, COPIES_IF_LONG = 17, 1.5, 2.5
ODD_WIDTH = 1.35  # times as long, since its rows are not aligned
TOLERANCES = {"float32": 1e-6, "uint16": 1e-3}  # the peer truncates sums that it rounds otherwise


class Workload(NamedTuple):
    function: str
    shape: tuple[int, ...]
    amount: int  # sigma, or the size
    dtype: str = "float32"

    def __str__(self) -> str:
        name = "sigma" if self.function == "gaussian_filter" else "size"
        return (
            f"{self.function}, {name} {self.amount}, {'x'.join(map(str, self.shape))} {self.dtype}"
        )

    @property
    def target(self) -> Target:
        if self.dtype != "float32":
            return Target(peer=1)
        is_long = self.function == "gaussian_filter" and 8 * self.amount + 1 > SHORT_TAPS
        copies = len(self.shape) * (COPIES_IF_LONG if is_long else COPIES)
        return Target(floor=copies * (ODD_WIDTH if self.shape[-1] % 2 else 1))


WORKLOADS = [
    *(Workload("gaussian_filter", shape, s) for shape in (VOLUME, IMAGE) for s in (1, 2, 8)),
    *(Workload("uniform_filter", shape, n) for shape in (VOLUME, IMAGE) for n in (3, 25, 101, 501)),
    Workload("gaussian_filter", (301, 411, 397), 2),
    Workload("gaussian_filter", VOLUME, 2, "uint16"),
]


def rows() -> Iterator[Row]:
    for workload in WORKLOADS:
        yield Row(f"ndimage {workload}", workload.target, partial(prepare, workload))


def prepare(workload: Workload, compiled: bool) -> Calls:
    x = cupy.from_dlpack(torch.rand(workload.shape, device="cuda") * 4096).astype(workload.dtype)
    ours, peer = (
        partial(getattr(module, workload.function), x, workload.amount)
        for module in (ndimage, cupyx.scipy.ndimage)
    )

    def check() -> float:
        want = torch.from_dlpack(peer(output="float64"))
        return relative_error(ours().astype("float64"), want, TOLERANCES[workload.dtype])

    return Calls(ours, check, 2 * x.nbytes, {"cupyx": peer})
