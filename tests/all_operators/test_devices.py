"""Plans for GPUs that the tests do not run on stay within those GPUs' limits."""

from math import prod
from unittest import mock

import numpy as np
import pytest
from arrays import bfloat16, planned_array, unbacked
from backends import Reference
from cases import ALL
from devices import DEVICES

import cudnn_ops as ops
from cudnn_ops._arrays import host
from cudnn_ops._core.program import Launch, MatrixProduct
from cudnn_ops._runtime import cublas

MAX_BLOCK, MAX_GRID, MAX_THREADS, MAX_PARAMETER_BYTES = (
    (1024, 1024, 64),
    (2**31 - 1, 65535, 65535),
    1024,
    4096,
)
FROM_AMPERE = {"patch_product", "pack_weights", "patch_correlate", "sample_staged"}


def large_calls():
    for queries in (500, 21504):
        axes, shapes = (16, queries, 8, 3, 4), ((128, 128), (64, 64), (32, 32))
        value, weights = planned_array((16, 21504, 8, 32), bfloat16), planned_array(axes, bfloat16)
        arguments = value, shapes, planned_array((*axes, 2), np.float32), weights
        ops.deformable_attention_backward(ops.deformable_attention(*arguments), *arguments)
    for dtype, last in ((np.float32, False), (np.float16, True), (bfloat16, False)):
        for shape in ((16, 3, 1024, 1024), (16, 64, 256, 256), (2, 4, 160, 192, 224)):
            x, rank, channels = planned_array(shape, dtype, last), len(shape) - 2, shape[1]
            grid = planned_array((shape[0], *shape[2:], rank), np.float32)
            for deterministic in (False, True):
                dy = ops.grid_sample(x, grid)
                ops.grid_sample_backward(dy, x, grid, deterministic=deterministic)
            ops.resize_nearest_backward(ops.resize_nearest(x, scale=1.5), x, scale=1.5)
            for scale, mode in ((2, "linear"), (0.3, "lanczos")):
                ops.resize_backward(
                    ops.resize(x, scale=scale, mode=mode), x, scale=scale, mode=mode
                )
            for outputs, kernel, groups in ((32, 2, 1), (1, 4, channels)):
                w = planned_array((channels, outputs, *[kernel] * rank), dtype)
                options = {"stride": 2, "groups": groups, "allow_tf32": True}
                dy = ops.conv_transpose(x, w, **options)
                ops.conv_transpose_backward(dy, x, w, (dy.shape[1],), **options)


@pytest.fixture(scope="module", params=DEVICES)
def planned(request):
    """A device's name, and the steps of its native programs."""
    device, steps = DEVICES[request.param], []

    def record(operator, problem, operands):
        program = operator.backends["native"](problem, device)
        if not isinstance(program, str):  # which leaves the call to cuDNN
            steps.extend(program.steps)

    cases = [case for case in ALL if "native" in case.backends and case.inputs]
    with mock.patch.object(host, "compute", record), mock.patch.object(cublas, "library"):
        for case in cases:
            case.run(Reference())
        with mock.patch.object(host, "_allocate", unbacked):
            large_calls()
    return request.param, steps


def test_every_launch_is_within_the_limits(planned):
    name, steps = planned
    launches = [step for step in steps if isinstance(step, Launch)]
    assert len(launches) > 2000
    for launch in launches:
        sizes = zip((*launch.block, *launch.grid), (*MAX_BLOCK, *MAX_GRID), strict=True)
        assert all(1 <= size <= limit for size, limit in sizes), launch
        assert prod(launch.block) <= MAX_THREADS, launch
        assert launch.shared <= DEVICES[name].shared_per_block, launch
        assert 8 * len(launch.slots) + len(launch.params) <= MAX_PARAMETER_BYTES, launch


def test_a_gpu_gets_the_kernels_that_it_can_run_and_no_others(planned):
    name, steps = planned
    kernels = {step.kernel.name.partition("<")[0] for step in steps if isinstance(step, Launch)}
    lacking = FROM_AMPERE if name == "T4" else {"sample_staged"} if "RTX" in name else set()
    assert FROM_AMPERE - kernels == lacking
    products = {step.left.layout.dtype.name for step in steps if isinstance(step, MatrixProduct)}
    assert ("bfloat16" in products) == (name != "T4")
