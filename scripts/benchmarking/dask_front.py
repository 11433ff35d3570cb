"""A volume in NumPy chunks through cudnn_ops.dask, beside dask-image on the host's cores."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np

from cudnn_ops import ndimage

from .ndimage import oblique

SHAPE, CHUNK = (1024, 1024, 1024), 256
SPEED_UPS = {3: 5, 1: 2}  # the target for each order
RUNS = 3


def run() -> Iterator[dict[str, Any]]:
    import dask.array as da
    from dask_image import ndinterp

    import cudnn_ops.dask

    volume = np.random.default_rng(0).integers(4096, size=SHAPE, dtype=np.uint16)
    chunked = da.from_array(volume, CHUNK, name=False)
    matrix, offset = oblique(volume)
    for order, target in SPEED_UPS.items():
        given = {"matrix": matrix.get(), "offset": offset, "order": order, "prefilter": True}
        ours = partial(cudnn_ops.dask.affine_transform, chunked, **given)
        peer = partial(ndinterp.affine_transform, chunked, output_chunks=CHUNK, **given)
        _check(ours().compute(), ndimage.affine_transform(cupy.asarray(volume), **given))
        times = {"ours": statistics.median(_seconds(ours) for _ in range(RUNS))}
        times["peer"] = _seconds(peer)
        name = f"affine_transform, order {order}, {'x'.join(map(str, SHAPE))} uint16"
        yield {
            "name": name,
            **times,
            "target": target,
            "met": times["peer"] >= target * times["ours"],
        }


def _check(got: np.ndarray, want: cupy.ndarray) -> None:
    """A sum next to a tie may round the other way."""
    difference = int(abs(cupy.asarray(got).astype("int32") - want).max())
    if difference > 1:
        raise AssertionError(f"wrong result: it differs from the call in memory by {difference}")


def _seconds(build: Callable[[], Any]) -> float:
    start = time.perf_counter()
    build().compute()
    return time.perf_counter() - start
