"""The host time of small calls, and the cost of a first call."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import torch
import torch.nn.functional as F

import cudnn_ops as ops
import cudnn_ops.torch as layer

from .timing import host_microseconds

SMALL = (2, 3, 16, 16)
HOST_TIME_LIMIT = {"native": 1.25, "cudnn": 1.75, "torch layer": 2}  # times PyTorch eager's
FIRST_CALL_LIMIT = 2.0  # seconds

# Prints the seconds of a first call, and the kernels that it and then other sizes compile.
FIRST_CALL = """
import json, os, time, cupy, numpy, cudnn_ops
def call(n, h, w):
    x, grid = (cupy.asarray(numpy.ones(s, "float32")) for s in ((n, 3, h, w), (n, h, w, 2)))
    before, start = len(os.listdir(os.environ["CUPY_CACHE_DIR"])), time.perf_counter()
    cudnn_ops.grid_sample(x, grid)
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start, len(os.listdir(os.environ["CUPY_CACHE_DIR"])) - before
seconds, compiled = call(2, 64, 64)
others = sum(call(*size)[1] for size in ((1, 7, 9), (5, 33, 301), (4, 1080, 1920)))
print(json.dumps({"seconds": seconds, "compiled": compiled, "compiled_for_other_sizes": others}))
"""


def small_calls() -> Iterator[dict[str, Any]]:
    x, dy = torch.randn(SMALL, device="cuda"), torch.randn(SMALL, device="cuda")
    theta = 0.9 * torch.eye(2, 3, device="cuda").repeat(len(x), 1, 1)
    grid = F.affine_grid(theta, SMALL, False)
    our_x, our_dy, our_theta, our_grid = map(cupy.from_dlpack, (x, dy, theta, grid))
    gradients = torch.ops.aten.grid_sampler_2d_backward.default
    calls = {
        "grid_sample": (
            partial(ops.grid_sample, our_x, our_grid),
            partial(F.grid_sample, x, grid, align_corners=False),
        ),
        "grid_sample_backward": (
            partial(ops.grid_sample_backward, our_dy, our_x, our_grid),
            partial(gradients, dy, x, grid, 0, 0, False, [True, True]),
        ),
        "affine_grid": (
            partial(ops.affine_grid, our_theta, SMALL),
            partial(F.affine_grid, theta, SMALL, False),
        ),
        "spatial_transformer": (
            partial(ops.spatial_transformer, our_x, our_theta),
            lambda: F.grid_sample(x, F.affine_grid(theta, SMALL, False), align_corners=False),
        ),
    }
    for name, (ours, peer) in calls.items():
        yield _small_call(name, "native", ours, peer)
        yield _small_call(name, "cudnn", partial(ours, backend="cudnn", align_corners=True), peer)
    for backend, groups in (("native", 3), ("cudnn", 1)):
        w, bias = torch.randn(3, 3 // groups, 4, 4, device="cuda"), torch.randn(3, device="cuda")
        arrays, options = map(cupy.from_dlpack, (x, w, bias)), {"stride": 2, "groups": groups}
        ours = partial(ops.conv_transpose, *arrays, allow_tf32=True, **options)
        yield _small_call(
            "conv_transpose", backend, ours, partial(F.conv_transpose2d, x, w, bias, **options)
        )
    yield _small_call(
        "space_to_depth",
        "native",
        partial(ops.space_to_depth, our_x, 2),
        partial(F.pixel_unshuffle, x, 2),
    )
    yield _small_call(
        "resize_nearest",
        "native",
        partial(ops.resize_nearest, our_x, scale=2),
        partial(F.interpolate, x, scale_factor=2),
    )
    yield from _through_the_layer(x, theta, grid)


def _through_the_layer(
    x: torch.Tensor, theta: torch.Tensor, grid: torch.Tensor
) -> Iterator[dict[str, Any]]:
    """The same call on cudnn_ops.torch and on torch.nn.functional."""
    w, bias = torch.randn(3, 3, 4, 4, device="cuda"), torch.randn(3, device="cuda")
    calls = [
        ("grid_sample", (x, grid), {"align_corners": False}),
        ("affine_grid", (theta, SMALL, False), {}),
        ("conv_transpose2d", (x, w, bias), {"stride": 2, "padding": 1}),
        ("pixel_shuffle", (F.pixel_unshuffle(x, 2), 2), {}),
        ("pixel_unshuffle", (x, 2), {}),
        ("interpolate", (x,), {"scale_factor": 2}),
    ]
    for name, arguments, keywords in calls:
        both = (partial(getattr(module, name), *arguments, **keywords) for module in (layer, F))
        yield _small_call(name, "torch layer", *both)


def _small_call(name: str, backend: str, *calls: Callable[[], object]) -> dict[str, Any]:
    (ours, peer), limit = host_microseconds(*calls), HOST_TIME_LIMIT[backend]
    return {
        "name": f"{name}, {backend}",
        "ours": ours,
        "eager": peer,
        "limit": limit,
        "met": ours <= limit * peer,
    }


def first_calls() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as cache:
        root = str(Path(ops.__file__).parents[1])
        environment = os.environ | {"CUPY_CACHE_DIR": cache, "PYTHONPATH": root}
        for name, may_compile in (("empty kernel cache", 1), ("next process", 0)):
            result = json.loads(
                subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            )
            met = (
                result["seconds"] < FIRST_CALL_LIMIT
                and result["compiled"] == may_compile
                and not result["compiled_for_other_sizes"]
            )
            yield {"name": name, **result, "met": met}
