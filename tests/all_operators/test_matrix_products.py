"""Long sums in matrix products keep their last terms, which cuBLAS alone can lose."""

import numpy as np
import pytest
from arrays import bfloat16, innermost
from backends import Gpu
from emulator import programs_of

import cudnn_ops as ops
from cudnn_ops._core.program import MatrixProduct

any_type = pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
LAST_TERMS = 70


def terms(shape, axis, dtype, seed):
    """-1, 0 and 1. Nearly all but the last ones are 0, so that sums are exact in any type."""
    random = np.random.default_rng(seed)
    array = random.integers(-1, 2, shape)
    early = np.moveaxis(array, axis, 0)[:-LAST_TERMS]
    early[random.random(len(early)) > 0.02] = 0
    return array.astype(dtype)


def deformable_dw(place, pixels, inputs, outputs, dtype):
    """A 1x1 layer without offsets, with the sum that it should give."""
    x, dy = (terms((1, n, 1, pixels), 3, dtype, 0) for n in (inputs, outputs))
    offset, w = np.zeros((1, 2, 1, pixels), dtype), np.zeros((outputs, inputs, 1, 1), dtype)
    dw = place.deform_conv_backward(dy, x, offset, w, wrt="w", allow_tf32=True)[2]
    return dw[..., 0, 0], dy[0, :, 0].astype(float) @ x[0, :, 0].astype(float).T


@any_type
@pytest.mark.parametrize("sizes", [(12100, 32, 256), (11528, 64, 64), (11521, 8, 8)], ids=str)
def test_a_sum_over_pixels(anywhere, sizes, dtype):
    np.testing.assert_array_equal(*deformable_dw(anywhere, *sizes, dtype))


@any_type
@pytest.mark.parametrize("arranged", [np.asarray, innermost])
@pytest.mark.parametrize("channels", [11528, 11521])
def test_a_sum_over_channels(anywhere, channels, arranged, dtype):
    x, w = (
        arranged(terms((1, channels, 4, 8), 1, dtype, 1)),
        terms((channels, 8, 2, 2), 0, dtype, 2),
    )
    want = np.einsum("ncyx,coij->noyixj", x.astype(float), w.astype(float)).reshape(1, 8, 8, 16)
    np.testing.assert_array_equal(anywhere.conv_transpose(x, w, stride=2, allow_tf32=True), want)

    w = np.ascontiguousarray(w.reshape(channels, 32, 1, 1).swapaxes(0, 1))
    want = np.einsum("ncyx,ocij->noyx", x.astype(float), w.astype(float))
    got = anywhere.deform_conv(x, np.zeros((1, 2, 4, 8), dtype), w, allow_tf32=True)
    np.testing.assert_array_equal(got, want)


@pytest.mark.gpu
@any_type
@pytest.mark.parametrize("arranged", [np.asarray, innermost])
@pytest.mark.parametrize("deterministic", [False, True])
def test_cudnns_pointwise_layers(deterministic, arranged, dtype):
    """Its favourite engines for these call cuBLAS."""
    cudnn, options = Gpu("cudnn"), {"deterministic": deterministic, "allow_tf32": True}
    x, dy = (arranged(terms((1, 64, 8, 1441), 3, dtype, seed)) for seed in (3, 4))
    w = np.zeros((64, 64, 1, 1), dtype)
    got = cudnn.conv_backward(dy, x, w, wrt="w", **options)[1]
    np.testing.assert_array_equal(got, ops.conv_backward(dy, x, w, wrt="w")[1])

    x, w = arranged(terms((1, 11528, 4, 8), 1, dtype, 5)), terms((11528, 8, 1, 1), 0, dtype, 6)
    want = ops.conv_transpose(x, w)
    np.testing.assert_array_equal(cudnn.conv_transpose(x, w, **options), want)
    np.testing.assert_array_equal(cudnn.conv(x, w.swapaxes(0, 1), **options), want)


@pytest.mark.parametrize(
    ("pixels", "channels", "dtype", "depths"),
    [
        (12100, 32, np.float16, [12096, 4]),
        (12100 + 32, 32, np.float32, [12128, 4]),
        (12096, 32, np.float16, [12096]),
        (12100, 32, np.float64, [12100]),
        (4 * 64 + 4, 32, np.float16, [260]),  # too short for five blocks
        (4100, 1400, np.float16, [4100]),  # five blocks' results would not fit in the workspace
    ],
)
def test_only_terms_at_risk_get_a_product_of_their_own(pixels, channels, dtype, depths):
    (program,) = programs_of(lambda: deformable_dw(ops, pixels, channels, channels, dtype))
    products = [step for step in program.steps if isinstance(step, MatrixProduct)]
    assert [step.left.layout.shape[2] for step in products] == depths
