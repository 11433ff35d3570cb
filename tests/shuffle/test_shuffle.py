"""The shuffles against their definitions."""

import numpy as np
import pytest
from arrays import innermost, values
from backends import Reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cudnn_ops as ops

RAMP = np.arange(16, dtype=np.float32).reshape(1, 4, 2, 2)


@given(block=st.integers(1, 4), channels=st.integers(1, 3))
def test_crd_is_pytorchs_pixel_shuffle(torch, block, channels):
    x = values(np.random.default_rng(0), (2, channels, 2 * block, 3 * block))
    packed = torch.nn.functional.pixel_unshuffle(torch.tensor(x), block).numpy()
    assert_array_equal(ops.space_to_depth(x, block, order="CRD"), packed)
    assert_array_equal(ops.depth_to_space(packed, block, order="CRD"), x)


@given(block=st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_dcr_stacks_the_blocks_offsets_along_the_channels(block):
    x = values(np.random.default_rng(0), (2, 3, *(2 * b for b in block)))
    parts = [x[(..., *map(slice, offset, [None] * 3, block))] for offset in np.ndindex(*block)]
    packed = np.concatenate(parts, axis=1)
    assert_array_equal(ops.space_to_depth(x, block), packed)
    assert_array_equal(ops.depth_to_space(packed, block), x)


def test_paddles_and_darknets_permutations(anywhere):
    paddle = anywhere.call("compat.paddle.space_to_depth", RAMP, 2)
    darknet = anywhere.call("compat.darknet.reorg", RAMP, 2)
    assert paddle.shape == darknet.shape == (1, 16, 1, 1)
    assert paddle.ravel().tolist() == [0, 4, 1, 5, 8, 12, 9, 13, 2, 6, 3, 7, 10, 14, 11, 15]
    assert_array_equal(darknet.ravel(), np.argsort(paddle.ravel()))
    for name, y in (("paddle.space_to_depth", paddle), ("darknet.reorg", darknet)):
        assert_array_equal(anywhere.call(f"compat.{name}_backward", y, RAMP.shape, 2), RAMP)


@pytest.mark.parametrize("name", ["paddle.space_to_depth", "darknet.reorg"])
def test_a_permutations_gradient_is_laid_out_like_dy_where_x_is_a_shape(anywhere, name):
    x = values(np.random.default_rng(0), (2, 4, 4, 6))
    dy = innermost(Reference().call(f"compat.{name}", x, 2))
    dx = anywhere.call(f"compat.{name}_backward", dy, x.shape, 2)
    assert_array_equal(dx, x)
    assert dx.strides == innermost(x).strides
