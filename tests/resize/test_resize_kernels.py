"""The filtered resize's kernels on random and on huge calls, and what a new size costs."""

import time
from contextlib import nullcontext
from math import prod

import numpy as np
import pytest
from arrays import FLOATS, VIEWS, assert_close, bfloat16, innermost, values
from backends import Gpu
from cases.case import limited
from cases.resize import IN_BANDS
from devices import H100
from resizes import FILTERS, every_filter, random_sizes

import cudnn_ops as ops
from cudnn_ops._core.layout import Layout
from cudnn_ops._core.operator import Call
from cudnn_ops._ops.resize import api, kernels

CALLS_PER_SEED = 8


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(32))
def test_random_calls_agree_with_the_reference(seed):
    random, gpu = np.random.default_rng(seed), Gpu("native")

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    for _ in range(CALLS_PER_SEED):
        rank, options = one_of(1, 2, 2, 2, 3), one_of(*FILTERS.values())
        before, after = random_sizes(random, rank, (3000, 130, 18)[rank - 1])
        deep = 136 if max(prod(before), prod(after)) < 2000 else 32
        leading, dtype = (one_of(1, 3), one_of(1, 3, 4, 21, 32, deep)), one_of(*FLOATS, np.uint8)
        view = one_of(*[np.copy, innermost] * 4, *VIEWS)
        x, dy = (view(values(random, (*leading, *size), dtype)) for size in (before, after))
        with one_of(nullcontext(), limited(IN_BANDS)):
            assert_agrees(gpu.resize(x, after, **options), ops.resize(x, after, **options))
            if dtype in FLOATS:
                dx = gpu.resize_backward(dy, x.shape, after, **options)
                assert_close(dx, ops.resize_backward(dy, x.shape, after, **options))
                assert_close(gpu.resize_backward(dy, x.shape, after, **options), dx, 0)


def assert_agrees(got, want):
    """Simple ratios put many sums of bytes on a tie, which float32 may round either way."""
    if got.dtype == np.uint8:
        assert np.abs(got.astype(int) - want).max() <= 1
    else:
        assert_close(got, want)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("last", [False, True])
def test_results_past_2_to_the_31_elements(cupy, last):
    """The images are alike, so the last must equal the first, which is checked by itself."""
    image, count = values(np.random.default_rng(0), (1, 8, 512, 512), np.float16), 260
    x = cupy.asarray(innermost(image) if last else image)
    x = cupy.broadcast_to(x, (count, *x.shape[1:]))
    y = ops.resize(x, scale=2)
    dx, small = ops.resize_backward(y, x.shape, scale=2), ops.resize(y, 100, antialias=True)
    assert y.size > 2**31
    first = y[:1].get()
    assert_close(first, ops.resize(image, scale=2))
    assert_close(dx[:1].get(), ops.resize_backward(first, image.shape, scale=2))
    assert_close(small[:1].get(), ops.resize(first, 100, antialias=True))
    for result in (y, dx, small):
        assert (result[1:] == result[:1]).all()


@pytest.mark.gpu
@pytest.mark.huge
def test_the_longest_axis(cupy):
    size = 2**31 - 1
    y = ops.resize(cupy.array([[[0, 1]]], np.float32), size, align_corners=True)
    some = np.linspace(0, size - 1, 1001).astype(np.int64)
    np.testing.assert_allclose(y[0, 0, some].get(), some / (size - 1), atol=2e-7)


def planned(shape, size, backward, mode="linear", align_corners=False, antialias=False):
    x, y = (Layout.dense(own, np.dtype(bfloat16)) for own in (shape, (*shape[:2], *size)))
    operator, arguments = (
        (api.RESIZE.backward, [y, shape]) if backward else (api.RESIZE.forward, [x])
    )
    options = size, None, mode, align_corners, antialias, False
    return kernels.plan(Call(operator, options).problem(arguments), H100)


@every_filter
@pytest.mark.parametrize("backward", [False, True])
def test_new_sizes_of_one_kind_compile_nothing(options, backward):
    def kernels_for(n):
        program = planned(
            (4, 64, 100 + n, 200 + 8 * n), (333 + n, 640 + 24 * n), backward, **options
        )
        return {step.kernel for step in program.steps}

    first = kernels_for(0)
    assert all(kernels_for(n) == first for n in range(1, 40))


@every_filter
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("lengths", [(3000, 10**6), (10**6, 3000), (10**8, 10**9)])
def test_a_long_axis_is_planned_at_once(options, backward, lengths):
    start = time.process_time()
    program = planned((2, 16, lengths[0]), lengths[1:], backward, **options)
    assert time.process_time() - start < 0.05
    assert sum(len(step.params) for step in program.steps) < 4096
