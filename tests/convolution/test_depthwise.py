"""Depthwise layers of any size reach a fast kernel, and the tiled ones agree with the reference."""

import itertools
from functools import partial
from random import Random
from unittest import mock

import numpy as np
import pytest
from arrays import FLOATS, assert_close, bfloat16, planned_array, unbacked, values
from backends import Emulated, Gpu, Reference
from cases.case import limited
from cases.convolution import ONE_MULTIPROCESSOR, TALL
from devices import DEVICES
from emulator import kernels_of, launches_of

import cudnn_ops as ops
from cudnn_ops._arrays import host

RANDOM_KERNELS = {1: (12, 33, 70), 2: (1, 3, 7, 13), 3: (1, 4, 5)}
KERNELS = {1: (3, 12, 33, 63, 255), 2: (3, 5, 7, 13, 31), 3: (3, 5, 7)}
SHAPES = {1: (4, 96, 12001), 2: (16, 96, 56, 56), 3: (1, 32, 64, 64, 64)}
LAYERS, LAYERS_ON_THE_CPU = 160, 24


def both_passes(function, x, w, **options):
    y = function(x, w, **options)
    getattr(ops, f"{function.__name__}_backward")(y, x, w, **options)


@pytest.mark.parametrize("device", ["T4", "RTX 4090", "H100"])
@pytest.mark.parametrize("rank", KERNELS)
def test_no_size_falls_to_the_direct_kernels(device, rank):
    forms = itertools.product(KERNELS[rank], (1, 2), (bfloat16, np.float32), (False, True))
    for (kernel, stride, dtype, last), function in zip(
        forms, itertools.cycle((ops.conv, ops.conv, ops.conv_transpose))
    ):
        x = planned_array(SHAPES[rank], dtype, last)
        w = planned_array((x.shape[1], 1, *[kernel] * rank), dtype)
        run = partial(both_passes, function, x, w, stride=stride, padding="same", groups=len(w))
        with mock.patch.object(host, "_allocate", unbacked):
            names = [launch.kernel.name for launch in launches_of(run, DEVICES[device])]
        assert not [name for name in names if "direct" in name], (kernel, stride, dtype, last)


def random_layer(seed):
    """A function that runs both of its passes on a backend."""
    draw, random = Random(seed), np.random.default_rng(seed)
    rank, last, dtype = draw.choice((1, 2, 2, 3)), draw.random() < 0.5, draw.choice(FLOATS)
    name, channels = draw.choice(("conv", "conv_transpose")), draw.choice((1, 3, 16, 20, 40))
    kernel = [draw.choice(RANDOM_KERNELS[rank]) for _ in range(rank)]
    stride = [draw.choice((1, 1, 1, 2, 2, 3)) for _ in kernel]
    dilation = [draw.choice((1, 1, 2)) if step == 1 else 1 for step in stride]
    padding = [(draw.choice((0, k // 2, k + 1)), draw.choice((0, k // 2))) for k in kernel]
    sides = [k * d + draw.choice((4, 7, 12)) for k, d in zip(kernel, dilation, strict=True)]
    x = values(random, (draw.choice((1, 2)), channels, *sides), dtype)
    x = np.moveaxis(x, 1, -1).copy() if last else x
    w, bias = values(random, (channels, 1, *kernel), dtype), values(random, (channels,), dtype)
    options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": channels}
    options["channels_last"] = last
    dy = values(random, Reference().call(name, x, w, **options).shape, dtype)
    limits = draw.choice(({}, ONE_MULTIPROCESSOR | TALL))

    def run(backend):
        with limited(limits):
            y = backend.call(name, x, w, bias, **options)
            return y, *backend.call(f"{name}_backward", dy, x, w, bias, **options)

    return run


def test_random_layers_on_the_cpu(emulator):
    layers = [random_layer(seed) for seed in range(LAYERS_ON_THE_CPU)]
    kernels = kernels_of(lambda: [run(Reference()) for run in layers])
    assert sum("_tiles<" in kernel.name for kernel in kernels) > LAYERS_ON_THE_CPU
    emulator.build(kernels)
    for run in layers:
        assert_close(run(Emulated(emulator)), run(Reference()))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(LAYERS))
def test_random_layers(seed):
    run = random_layer(seed)
    assert_close(run(Gpu("native")), run(Reference()))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("kernel", "stride"), [((11, 11), 1), ((7, 9), 2), ((1, 45), 1)])
def test_an_infinity_misses_the_taps_that_fill_up_a_group(anywhere, kernel, stride, channels_last):
    x, w = np.ones((1, 30, 100, 16), np.float32), np.ones((16, 1, *kernel), np.float32)
    x[0, 14, 50, 3] = np.inf
    x = x if channels_last else np.moveaxis(x, -1, 1).copy()
    options = {"stride": stride, "groups": 16, "channels_last": channels_last}
    for name in ("conv", "conv_transpose"):
        got, want = (place.call(name, x, w, **options) for place in (anywhere, Reference()))
        assert np.isinf(want).any()
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (7, 2), (7, 3), (8, 5)])
def test_a_nan_that_no_tap_reaches_stays_out_of_dw(anywhere, kernel, stride, channels_last):
    x = np.ones((2, 24, 24, 16), np.float32)
    x[:, -1], x[:, :, -1] = np.nan, np.nan
    x = x if channels_last else np.moveaxis(x, -1, 1).copy()
    options = {"stride": stride, "groups": 16, "channels_last": channels_last}
    y = ops.conv(x, np.ones((16, 1, kernel, kernel), np.float32), **options)
    dw = anywhere.conv_backward(np.ones_like(y), x, (16, 1, kernel, kernel), wrt="w", **options)[1]
    assert (dw == y.size // 16).all()


@pytest.mark.parametrize("option", ["stride", "dilation"])
def test_a_huge_step_does_not_multiply_the_blocks(option):
    x, w = planned_array((1, 4, 8, 8, 64), np.float32), planned_array((4, 1, 3, 3, 13), np.float32)
    options = {option: (2**20, 2**20, 1), "padding": "same", "groups": 4}
    with mock.patch.object(host, "_allocate", unbacked):
        launches = launches_of(partial(both_passes, ops.conv, x, w, **options))
    assert max(launch.grid[0] for launch in launches) <= x.size
