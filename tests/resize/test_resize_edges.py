"""The filtered resize's known kinds of fault, its extreme sizes, and its errors."""

import time
from collections import namedtuple

import numpy as np
import pytest
from arrays import assert_close, bfloat16, innermost, values
from numpy.testing import assert_allclose, assert_array_equal
from resizes import FILTERS, every_filter, place  # noqa: F401

import cudnn_ops as ops
from cudnn_ops._arrays import call
from cudnn_ops._ops.resize import api, weights


def row(numbers, dtype=np.float32):
    return np.array(numbers, dtype)[None, None]


@pytest.mark.parametrize(
    ("x", "size", "options", "want"),
    [
        (row(range(3000)), 2, {"antialias": True}, [892.357175, 2106.642825]),
        (row([0, 30, 90]), 2, {"mode": "area"}, [10, 70]),
        (row([0, 30]), 3, {"mode": "area"}, [0, 15, 30]),
        (row([0, 0, 255, 255], np.uint8), 8, {"mode": "cubic"}, [0, 0, 0, 58, 197, 255, 255, 255]),
        (row([7]), 2, {}, [7, 7]),
        (row([1, 2, 6]), 1, {}, [2]),
        (row([1, 2, 6]), 1, {"align_corners": True}, [1]),
    ],
)
def test_known_values(anywhere, x, size, options, want):
    assert_allclose(anywhere.resize(x, size, **options).ravel(), want, rtol=2e-7)


def test_a_known_gradient(anywhere):
    dx = anywhere.resize_backward(row([1, 10, 100, 1000]), (1, 1, 2), 4)
    assert dx.ravel().tolist() == [33.5, 1077.5]


@every_filter
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_half_gradients_are_summed_in_float32(place, options, dtype):
    dx = place.resize_backward(np.ones((1, 1, 80, 80), dtype), (1, 1, 1, 1), 80, **options)
    assert dx.item() == 6400


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_integers_round_once_to_even_and_saturate(place, dtype):
    ramp = np.tile(np.arange(0, 32, 2, dtype), (1, 2, 4, 1))
    halves = np.clip(np.arange(32) - 0.5, 0, 30)
    assert (place.resize(ramp, (8, 32)) == np.rint(halves)).all()
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    step = np.tile(np.repeat(np.array([low, high], dtype), 8), (1, 2, 4, 1))
    y = place.resize(step, (8, 32), mode="cubic")
    assert (y[..., :15] == low).all() and (y[..., 17:] == high).all()


def test_a_tie_survives_inexact_weights_on_the_cpu():
    x = np.repeat(np.arange(12, dtype=np.uint8), 6)[None, None, 3:-3]
    assert ops.resize(x, 11, mode="area").ravel().tolist() == [round(n + 0.5) for n in range(11)]


@pytest.mark.parametrize("weighting", [weights.LINEAR, weights.CUBIC])
def test_a_float32_position_past_the_end_reads_the_edge(anywhere, weighting):
    """PyTorch's positions round so on a signal of some minutes."""
    inputs, step = 40_000_003, float(np.float32(40_000_002 / 99))
    own = weights.AxisFilter("size", 100, inputs, weighting, step, 0, in_float32=True)
    assert own.positions()[-1] >= inputs + 1
    rounded = api.function("rounded", namedtuple("Options", "channels_last"), lambda *_: [own])

    def resize(x, backend="auto"):
        return call(rounded.forward, (x,), (False,), backend)

    assert_allclose(anywhere.call(resize, np.broadcast_to(row([1]), (1, 1, inputs))), 1, rtol=1e-6)


def distances(inputs, outputs, pixel, options):
    """Of a pixel from each output, past the end of that output's filter."""
    step, index = inputs / outputs, np.arange(outputs)
    centres = (index + 0.5) * step - 0.5
    if options.get("align_corners"):
        centres = index * (inputs - 1) / (outputs - 1)
    mode = options.get("mode", "linear")
    radius = {"linear": 1, "cubic": 2, "lanczos": 3, "area": (step + 1) / 2}[mode]
    widens = options.get("antialias") or mode == "lanczos"
    return abs(centres - pixel) - radius * (max(step, 1) if widens else 1)


@every_filter
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("size", [(60, 96), (9, 14), (24, 41), (50, 13)])
def test_a_non_finite_value_stays_within_the_filter(place, options, bad, size):
    shape = (1, 64, 24, 32)
    for layout, pixel in ((np.copy, (11, 14)), (np.copy, (23, 30)), (innermost, (0, 31))):
        x = np.ones(shape, np.float32)
        x[0, 0, *pixel] = bad
        y = place.resize(layout(x), size, **options)
        down, across = map(distances, shape[2:], size, pixel, [options] * 2)
        is_reached = np.zeros(y.shape, bool)
        is_reached[0, 0] = (down[:, None] < 0) & (across < 0)
        assert_allclose(y[~is_reached], 1, rtol=1e-5)
        assert_array_equal(np.isfinite(y), np.isfinite(ops.resize(x, size, **options)))

        dy = np.ones(y.shape, np.float32)
        dy[0, 0, -1, size[1] // 2] = bad
        dx = place.resize_backward(layout(dy), shape, size, **options)
        want = ops.resize_backward(dy, shape, size, **options)
        assert_array_equal(np.isfinite(dx), np.isfinite(want))
        assert 0 < (~np.isfinite(dx)).sum() < dx[0, 0].size / 4


@every_filter
@pytest.mark.parametrize(
    ("before", "after"),
    [((9000,), (1,)), ((1,), (9000,)), ((9000, 1), (1, 300)), ((2, 1, 9000), (1, 5, 3))],
)
def test_extreme_ratios_keep_a_constant_and_have_an_adjoint(place, options, before, after):
    random = np.random.default_rng(0)
    x, dy = (values(random, (1, 2, *size), np.float64) for size in (before, after))
    assert_allclose(place.resize(np.ones_like(x), after, **options), 1, rtol=1e-11)
    y, dx = place.resize(x, after, **options), place.resize_backward(dy, x, after, **options)
    assert_close(y, ops.resize(x, after, **options))
    assert_allclose(np.vdot(y, dy), np.vdot(x, dx), rtol=1e-9)


def test_empty_arrays(place):
    assert place.resize(np.ones((0, 2, 3)), scale=2).shape == (0, 2, 6)
    assert place.resize(np.ones((1, 2, 3)), scale=5e-324).shape == (1, 2, 0)
    dx = place.resize_backward(np.ones((1, 2, 0)), (1, 2, 3), scale=0.1)
    assert_array_equal(dx, np.zeros((1, 2, 3)))


def test_channels_last_arrays_and_a_result_in_place(place):
    x = values(np.random.default_rng(0), (2, 5, 6, 3))
    want = np.moveaxis(ops.resize(np.moveaxis(x, -1, 1), (8, 4)), 1, -1)
    out = np.zeros_like(want)
    assert place.resize(x, (8, 4), channels_last=True, out=out) is out
    assert_close(out, want)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"size": None}, ValueError, "exactly one of size and scale"),
        ({"scale": 2}, ValueError, "exactly one of size and scale"),
        ({"size": -1}, ValueError, "^size "),
        ({"size": (2, 2, 2)}, ValueError, "^size "),
        ({"size": 2.0}, TypeError, "^size "),
        ({"size": 2**30}, ValueError, "^size asks for"),
        *(({"size": None, "scale": s}, ValueError, "^scale ") for s in (0, np.nan, 1e8, 10**5000)),
        ({"mode": "nearest"}, ValueError, "resize_nearest"),
        ({"mode": "box"}, ValueError, "^mode must be one of"),
        ({"mode": "bspline"}, ValueError, "^mode must be one of"),
        ({"antialias": "yes"}, TypeError, "^antialias "),
        *(
            (FILTERS[name] | {"align_corners": True}, ValueError, "^align_corners ")
            for name in ("antialiased linear", "antialiased cubic", "lanczos", "area")
        ),
    ],
)
def test_a_bad_call_is_refused_quickly_by_name(xp, keywords, error, message):
    x, start = xp.ones((2, 8, 20, 20)), time.process_time()
    with pytest.raises(error, match=message):
        ops.resize(x, **{"size": 3} | keywords)
    with pytest.raises(error, match=message):
        ops.resize_backward(x, x.shape, **{"size": 3} | keywords)
    assert time.process_time() - start < 0.5


def test_bad_arrays_are_refused(xp):
    with pytest.raises(TypeError, match=r"^x must be one of"):
        ops.resize(xp.ones((1, 1, 4), np.int32), 2)
    with pytest.raises(TypeError, match=r"^dy "):
        ops.resize_backward(xp.ones((1, 1, 2), np.uint8), (1, 1, 4), 2)
    with pytest.raises(ValueError, match=r"^dy "):
        ops.resize_backward(xp.ones((1, 1, 3)), (1, 1, 4), 2)
    with pytest.raises(ValueError, match=r"^x must have a pixel"):
        ops.resize(xp.ones((1, 1, 0)), 2)
