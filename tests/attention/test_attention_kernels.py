"""Deformable attention's kernels: repeatability, shapes on the GPU, memory and huge calls."""

import numpy as np
import pytest
from arrays import assert_close, bfloat16, values
from attentions import random_call
from backends import Emulated, Gpu
from cases.attention import arguments
from devices import H100

import cudnn_ops as ops
from cudnn_ops._arrays import call
from cudnn_ops._core.layout import Layout
from cudnn_ops._core.operator import Call
from cudnn_ops._ops.attention import api, kernels

either_route = pytest.mark.parametrize("deterministic", [False, True])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(100, 116))
def test_half_types_agree_with_the_reference(seed):
    half = (bfloat16, np.float16)[seed % 2]
    given, keywords = random_call(seed, (half, np.float32, (half, np.float32)[seed // 2 % 2]))
    y, gpu = ops.deformable_attention(*given, **keywords), Gpu("native")
    assert_close(gpu.deformable_attention(*given, **keywords), y)
    want = ops.deformable_attention_backward(y, *given, **keywords)
    for deterministic in (False, True):
        keywords["deterministic"] = deterministic
        assert_close(gpu.deformable_attention_backward(y, *given, **keywords), want)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "sizes",
    [
        {"batch": 65, "queries": 40},
        {"queries": 3000, "spread": 0},
        {"queries": 3000, "shapes": ((40, 50), (20, 25), (5, 6))},
    ],
    ids=["a batch of 65", "3,000 queries on one pixel", "pixels of every heat"],
)
def test_deterministic_gradients_have_the_same_bits_every_time(cupy, sizes):
    random = np.random.default_rng(0)
    value, shapes, *of_points = arguments(random, **sizes)
    of_points[0] += 0.01  # off the pixels' centres, where the slopes jump
    dy = values(random, (*of_points[1].shape[:2], 64))
    on_gpu = *map(cupy.asarray, (dy, value)), shapes, *map(cupy.asarray, of_points)
    runs = [ops.deformable_attention_backward(*on_gpu, deterministic=True) for _ in range(20)]
    assert all((a == b).all() for run in runs for a, b in zip(run, runs[0], strict=True))
    want = ops.deformable_attention_backward(dy, value, shapes, *of_points)
    for got in (runs[0], ops.deformable_attention_backward(*on_gpu)):
        assert_close(tuple(own.get() for own in got), want)


def with_shapes_unread(dy, value, shapes, *of_points, deterministic, backend="auto"):
    """The host does not look at these shapes, even if they are a NumPy array."""
    arrays, options = (value, shapes, *of_points), (None, None)
    y = call(api.ATTENTION.forward, arrays, options, backend, deterministic)
    return y, *call(api.ATTENTION.backward, (dy, *arrays), options, backend, deterministic)


@either_route
@pytest.mark.parametrize("where", ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "last", [(2, 3), (0, 3), (-2, -3), (3, 3), (2**32 + 2, 3), (2**62, 2**62), (-(2**63), 2)]
)
def test_a_level_on_the_gpu_that_does_not_fit_is_empty(request, where, deterministic, last):
    place = Gpu("native") if where == "gpu" else Emulated(request.getfixturevalue("emulator"))
    random, sizes = np.random.default_rng(0), {"queries": 26, "channels": 1}
    value, shapes, locations, weights = arguments(random, ((4, 5), (2, 3)), **sizes)
    dy = values(random, (2, 26, 2))
    given = dy, value, np.array([shapes[0], last]), locations, weights
    got = place.call(with_shapes_unread, *given, deterministic=deterministic)
    if last != shapes[1]:
        locations[:, :, :, 1] = -5
    y = ops.deformable_attention(value, shapes, locations, weights)
    assert_close(
        got, (y, *ops.deformable_attention_backward(dy, value, shapes, locations, weights))
    )


@pytest.mark.gpu
@pytest.mark.unsanitized
@either_route
def test_a_graph_follows_shapes_that_change_on_the_gpu(cupy, deterministic):
    """A capture would fail on a synchronisation."""
    value, shapes, *of_points = arguments(np.random.default_rng(0), queries=49)
    dy, turned = np.ones((2, 49, 64), np.float32), [size[::-1] for size in shapes]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        on_gpu = [cupy.asarray(a) for a in (dy, value, shapes, *of_points)]
        ops.deformable_attention_backward(*on_gpu, deterministic=deterministic)
        stream.begin_capture()
        got = ops.deformable_attention_backward(*on_gpu, deterministic=deterministic)
        graph = stream.end_capture()
        on_gpu[2][...] = cupy.asarray(turned)
        graph.launch(stream)
        got = tuple(own.get() for own in got)
    assert_close(got, ops.deformable_attention_backward(dy, value, turned, *of_points))


@either_route
@pytest.mark.parametrize(("batch", "queries"), [(2, 21504), (16, 500), (1, 10)])
def test_scratch_is_float32_sums_or_24_bytes_a_point(batch, queries, deterministic):
    shapes, axes = ((128, 128), (64, 64), (32, 32)), (batch, queries, 8, 3, 4)
    dy, value, weights = (
        Layout.dense(shape, np.dtype(bfloat16))
        for shape in ((batch, queries, 256), (batch, 21504, 8, 32), axes)
    )
    layouts = dy, value, None, Layout.dense((*axes, 2), np.dtype(np.float32)), weights
    problem = Call(api.ATTENTION.backward, (shapes, None), "auto", deterministic).problem(layouts)
    allowed = 4 * value.size + 24 * weights.size * deterministic
    assert kernels.plan(problem, H100).memory <= 1.01 * allowed


@pytest.mark.gpu
@pytest.mark.huge
@either_route
def test_values_past_2_to_the_31_elements(cupy, deterministic):
    """Only the last image is not zero."""
    random, sizes = np.random.default_rng(0), {"batch": 1, "heads": 4, "queries": 50}
    types, batch = (np.float16, np.float32, np.float32), 520
    value, shapes, *of_points = arguments(random, ((128, 256),), types=types, **sizes)
    dy = values(random, (1, 50, 128), np.float16)
    large = [cupy.zeros((batch, *a.shape[1:]), a.dtype) for a in (dy, value, *of_points)]
    for array, last in zip(large, (dy, value, *of_points), strict=True):
        array[-1:] = cupy.asarray(last)
    assert large[1].size > 2**31
    y = ops.deformable_attention(large[1], shapes, *large[2:])
    assert_close(y[-1:].get(), ops.deformable_attention(value, shapes, *of_points))
    got = ops.deformable_attention_backward(
        *large[:2], shapes, *large[2:], deterministic=deterministic
    )
    want = ops.deformable_attention_backward(dy, value, shapes, *of_points)
    assert_close(tuple(own[-1:].get() for own in got), want)
