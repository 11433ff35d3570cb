"""Kinds of fault that convolutions are known for. Each runs on the reference and on the kernels."""

import numpy as np
import pytest
from arrays import assert_close, shifted, values
from emulator import kernels_of

import cudnn_ops as ops
from cudnn_ops.compat import paddle

X, W = np.array([[[1, 10]]], np.float32), np.array([[[1, 2, 3]]], np.float32)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stride": 2}, [1, 2, 13, 20, 30]),
        ({"stride": 2, "padding": "same"}, [1, 2, 13, 20]),
        ({"stride": 2, "padding": "same_lower"}, [2, 13, 20, 30]),
        ({"stride": 4, "padding": "same_lower"}, [1, 2, 3, 0, 10, 20, 30, 0]),
        ({"stride": 2, "padding": 1, "output_padding": 1}, [2, 13, 20, 30]),
        ({"stride": 2, "padding": 1, "output_size": [4]}, [2, 13, 20, 30]),
        ({"dilation": 3, "output_padding": 2}, [1, 10, 0, 2, 20, 0, 3, 30, 0, 0]),
    ],
)
def test_where_padding_crops_and_extends(anywhere, options, expected):
    y = anywhere.conv_transpose(X, W, np.array([100], np.float32), **options)
    assert (y.ravel() - 100).tolist() == expected


@pytest.mark.parametrize(("padding", "expected"), [("same", [6, 3]), ("same_lower", [5, 6])])
def test_the_odd_pad_of_conv(anywhere, padding, expected):
    y = anywhere.conv(np.ones((1, 1, 4), np.float32), W, stride=2, padding=padding)
    assert y.ravel().tolist() == expected


def test_output_channels_are_ordered_by_group(anywhere):
    y = anywhere.conv_transpose(
        X.reshape(1, 2, 1), np.array([[[1], [2]], [[3], [4]]], np.float32), groups=2
    )
    assert y.ravel().tolist() == [1, 2, 30, 40]


@pytest.mark.parametrize("channels_last", [False, True])
def test_an_infinity_reaches_only_the_sites_that_its_taps_do(anywhere, channels_last):
    x, w = np.ones((1, 3, 4, 4, 2), np.float32), np.ones((2, 1, 3, 3, 3), np.float32)
    x[0, 1, 1, 1, 0] = np.inf
    x = x if channels_last else np.moveaxis(x, -1, 1).copy()
    options = {"stride": 2, "groups": 2, "channels_last": channels_last}
    y = anywhere.conv_transpose(x, w, **options)
    assert (np.isinf(y).sum(), np.isnan(y).sum()) == (27, 0)
    back = anywhere.conv(y, w, **options)
    assert (np.isinf(back).sum(), np.isnan(back).sum()) == (27, 0)


def test_half_gradients_are_summed_in_float32(anywhere):
    x, dy = np.ones((1, 2, 64, 64), np.float16), np.ones((1, 2, 128, 128), np.float16)
    _, dw, dbias = anywhere.conv_transpose_backward(
        dy, x, (2, 1, 2, 2), (2,), stride=2, groups=2, wrt=("w", "bias")
    )
    assert (dw == 4096).all() and (dbias == 16384).all()


def test_deterministic_gradients_do_not_depend_on_alignment(anywhere):
    random, options = (
        np.random.default_rng(0),
        {"stride": 2, "padding": 1, "groups": 2, "deterministic": True},
    )
    arrays = [values(random, shape) for shape in ((2, 2, 16, 16), (2, 2, 8, 8), (2, 1, 4, 4), (2,))]
    runs = [
        anywhere.conv_transpose_backward(*map(view, arrays), **options)
        for view in (np.asarray, shifted)
    ]
    assert_close(*runs, tolerance=0)


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("conv_transpose", (0, 2, 3), (0, 2, 7)),
        ("conv_transpose", (2, 2, 0), (2, 2, 1)),
        ("conv", (0, 2, 7), (0, 2, 3)),
        ("conv", (2, 2, 0), (2, 2, 0)),
    ],
)
def test_empty_inputs_give_the_bias(anywhere, name, x, y):
    x, w, bias, dy = np.ones(x), np.ones((2, 1, 3)), np.array([5.0, 7.0]), np.ones(y)
    assert_close(anywhere.call(name, x, w, bias, stride=2, groups=2), dy * bias[:, None])
    gradients = anywhere.call(f"{name}_backward", dy, x, w, bias, stride=2, groups=2)
    assert_close(gradients, (0 * x, 0 * w, dy.sum((0, 2))))


@pytest.mark.parametrize("shape", [(4, 32769, 1), (2, 65538, 1), (600, 221, 1)])
def test_the_bias_gradient_of_many_odd_channels(anywhere, shape):
    dy, channels = values(np.random.default_rng(0), shape), shape[1]
    gradients = anywhere.conv_backward(
        dy, shape, (channels, 1, 1), (channels,), groups=channels, wrt="bias"
    )
    assert_close(gradients[2], dy.sum((0, 2)))


def test_more_threads_than_elements_still_widen_the_index():
    x, w = np.broadcast_to(np.float16(1), (2**19, 1024, 1, 1)), np.ones((1024, 1, 2, 2), np.float16)
    kernels = kernels_of(
        lambda: ops.conv_transpose(x, w, stride=4, padding=[(0, 1)] * 2, groups=1024)
    )
    assert ["int64" in k.name for k in kernels if k.name.startswith("expand")] == [True]


def test_no_input_channels_give_the_bias(xp):
    y = paddle.conv2d_transpose(xp.ones((1, 0, 1, 2)), xp.ones((0, 2, 1, 1)), xp.array([5.0, 7.0]))
    assert y.tolist() == [[[[5, 5]], [[7, 7]]]]


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"padding": 1}, (7, 9)),
        ({"padding": [1, 2]}, (7, 7)),
        ({"padding": [0, 1, 2, 3]}, (8, 6)),
        ({"padding": [[0, 0], [0, 0], [0, 1], [2, 3]]}, (8, 6)),
        ({"padding": "VALID", "output_size": [10, 11]}, (10, 11)),
        ({"padding": "SAME", "dilation": 3}, (8, 9)),
        ({"padding": "same", "output_padding": 1}, (9, 10)),
    ],
)
def test_paddles_padding(options, shape):
    y = paddle.conv2d_transpose(np.ones((1, 1, 4, 5)), np.ones((1, 1, 3, 3)), stride=2, **options)
    assert y.shape[2:] == shape
