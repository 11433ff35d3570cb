"""SciPy's interpolation, beside cupyx.scipy.ndimage."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cupy
import cupyx.scipy.ndimage
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from cudnn_ops import ndimage

from .rows import Calls, Row, Target, relative_error

VOLUME, IMAGE = (512, 512, 512), (4096, 4096)
TURN = 20  # degrees
COPIES_PER_AXIS = 1.6
# The peer works in float64 for the check. It may still put a tie or an edge on the other side.
TOLERANCE = 1e-3


def oblique(x: cupy.ndarray, degrees: float = TURN) -> tuple[cupy.ndarray, list[float]]:
    """A turn about the centre, and about an axis that lies along none of the array's."""
    axis = np.array([1, 2, 3] if x.ndim == 3 else [0, 0, 1])
    turn = Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)
    matrix, centre = turn.as_matrix()[: x.ndim, : x.ndim], np.subtract(x.shape, 1) / 2
    return cupy.asarray(matrix), (centre - matrix @ centre).tolist()


def smooth(x: cupy.ndarray) -> tuple[cupy.ndarray]:
    """Each point moves by up to 6 pixels, in waves 130 pixels long."""
    indices = cupy.indices(x.shape, "float32")
    return (indices + 6 * cupy.sin(cupy.roll(indices, 1, axis=0) / 20.7 + 1),)


ARGUMENTS: dict[str, Callable[[cupy.ndarray], tuple[Any, ...]]] = {
    "spline_filter": lambda x: (),
    "affine_transform": oblique,
    "map_coordinates": smooth,
    "zoom": lambda x: (1.25,),
    "rotate": lambda x: (TURN, (1, 0), False),
    "shift": lambda x: ((2.3, -4.6, 7.1)[: x.ndim],),
}


class Workload(NamedTuple):
    function: str
    shape: tuple[int, ...]
    order: int
    speed_up: float = 1
    dtype: str = "float32"

    def __str__(self) -> str:
        size = "x".join(map(str, self.shape))
        return f"{self.function}, order {self.order}, {size} {self.dtype}"

    def image(self) -> cupy.ndarray:
        return cupy.from_dlpack(torch.rand(self.shape, device="cuda") * 4096).astype(self.dtype)

    def call(self, module: Any, x: cupy.ndarray, arguments: tuple[Any, ...]) -> cupy.ndarray:
        return getattr(module, self.function)(x, *arguments, order=self.order, output=x.dtype)


WORKLOADS = [
    Workload("spline_filter", VOLUME, 3),
    Workload("spline_filter", IMAGE, 3),
    Workload("affine_transform", VOLUME, 3, 4),
    Workload("affine_transform", IMAGE, 3, 12),
    Workload("map_coordinates", VOLUME, 3, 4),
    Workload("zoom", VOLUME, 3, 6),
    Workload("zoom", IMAGE, 3, 12),
    Workload("rotate", VOLUME, 3, 6),
    Workload("shift", VOLUME, 3, 6),
    Workload("affine_transform", VOLUME, 5, 3),
    Workload("affine_transform", VOLUME, 1, 2),
    Workload("affine_transform", VOLUME, 1, 2, "uint16"),
    *(Workload(function, VOLUME, 0) for function in list(ARGUMENTS)[1:]),
]


def rows() -> Iterator[Row]:
    for workload in WORKLOADS:
        target = Target(peer=workload.speed_up)
        if workload.function == "spline_filter":
            target = Target(floor=COPIES_PER_AXIS * len(workload.shape))
        yield Row(f"ndimage {workload}", target, partial(prepare, workload))


def prepare(workload: Workload, compiled: bool) -> Calls:
    x = workload.image()
    arguments = ARGUMENTS[workload.function](x)
    on_host = [a.get() if isinstance(a, cupy.ndarray) and a.ndim < 3 else a for a in arguments]
    ours = partial(workload.call, ndimage, x, on_host)  # each side has its matrix where it is best

    def check() -> float:
        want = workload.call(cupyx.scipy.ndimage, x.astype("float64"), arguments)
        within = (slice(None, -1),) * x.ndim  # the peer's last sample of a zoom may fall outside
        got = ours()[within].astype("float64")
        return relative_error(got, torch.from_dlpack(want[within]), TOLERANCE)

    coordinates = arguments[0].nbytes if workload.function == "map_coordinates" else 0
    peer = partial(workload.call, cupyx.scipy.ndimage, x, arguments)
    return Calls(ours, check, x.nbytes + ours().nbytes + coordinates, {"cupyx": peer})
