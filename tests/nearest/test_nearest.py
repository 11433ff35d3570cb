"""Nearest resize against its definition, and its known kinds of fault."""

import time
from fractions import Fraction

import numpy as np
import pytest
from arrays import FLOATS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cudnn_ops as ops
from cudnn_ops.compat import caffe2


def sources(size, /, **options):
    return ops.resize_nearest(np.arange(size)[None, None], **options).ravel().tolist()


@given(size=st.integers(1, 60), out=st.integers(1, 90), centre=st.booleans())
def test_a_size_gives_exact_indices(size, out, centre):
    expected = [int((i + Fraction(centre, 2)) * size / out) for i in range(out)]
    assert sources(size, size=out, rule="center" if centre else "floor") == expected


@given(
    size=st.integers(1, 60),
    scale=st.fractions(Fraction(1, 9), 5, max_denominator=60),
    kind=st.sampled_from([float, np.float32, Fraction]),
)
def test_a_scale_counts_as_the_fraction_that_it_rounds_from(size, scale, kind):
    assert sources(size, scale=kind(scale)) == [int(i / scale) for i in range(int(size * scale))]


def test_scales_whose_fractions_are_huge():
    assert sources(3, scale=np.nextafter(2, 3)) == [0, 0, 0, 1, 1, 2]
    assert sources(3, scale=Fraction(2 * 10**30 - 1, 10**30)) == [0, 0, 1, 1, 2]
    assert sources(3, scale=5e-324) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [float, np.float16, np.float32, np.int8, Fraction])
def test_caffe2_takes_any_kind_of_real_scale(kind):
    assert caffe2.resize_nearest_3d(np.ones((1, 1, 3, 1, 1)), kind(2)).shape == (1, 1, 6, 1, 1)


def test_caffe2_rounds_in_float32():
    x = np.arange(10.0).reshape(1, 1, 1, 1, 10)
    assert caffe2.resize_nearest_3d(x, width_scale=1.1).shape[-1] == 11
    x = np.arange(100.0).reshape(1, 1, 1, 1, 100)
    assert caffe2.resize_nearest_3d(x, width_scale=1.2).ravel()[30] == 24
    assert sources(100, scale=1.2)[30] == 25


@pytest.mark.parametrize("rule", ["floor", "center"])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        (5, {"scale": 1.5}),
        (5, {"scale": 1.15}),
        (26, {"size": 22}),
        (6, {"size": 2}),
        (7, {"scale": 0.5}),
    ],
)
def test_the_gradient_is_the_adjoint(anywhere, size, options, rule):
    read = sources(size, rule=rule, **options)
    dy = np.arange(1, len(read) + 1, dtype=np.float32)
    dx = anywhere.resize_nearest_backward(dy[None, None], (1, 1, size), rule=rule, **options)
    assert_array_equal(dx.ravel(), np.bincount(read, dy, size))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_half_gradients_are_summed_in_float32(anywhere, dtype):
    dx = anywhere.resize_nearest_backward(np.ones((1, 1, 64, 128), dtype), (1, 1, 1, 2), scale=64)
    assert dx.ravel().tolist() == [4096, 4096]


@pytest.mark.parametrize(
    "scale", [0, -1, np.nan, np.inf, 1e300, 10**5000, 1e8, (1e4, 1e4, 1e4)], ids=range(8)
)
def test_a_bad_scale_is_refused_quickly(xp, scale):
    x, start = xp.ones((2, 8, 20, 20, 20)), time.process_time()
    with pytest.raises(ValueError, match=r"^scale "):
        ops.resize_nearest(x, scale=scale)
    with pytest.raises(ValueError, match=r"^\w+_scale "):
        caffe2.resize_nearest_3d(x, *(scale if isinstance(scale, tuple) else [scale] * 3))
    assert time.process_time() - start < 0.5
