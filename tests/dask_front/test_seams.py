"""Chunk by chunk, every order and mode gives what the call in memory gives."""

from contextlib import nullcontext

import dask
import dask.array as da
import filters
import numpy as np
import pytest
from splines import FUNCTIONS, MODES, Call, draw, pick

import cudnn_ops.dask as lazy
from cudnn_ops import ndimage

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.random((230, 190)).astype("f4")


def assert_same(call, got, want):
    assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype), str(call)
    if call.keywords["order"] == 0:
        assert (got == want).all(), str(call)
    elif want.dtype.kind in "iu":
        assert abs(got.astype("i8") - want).max() <= 1, str(call)
    else:
        tolerance = 2e-6 if want.real.dtype == np.float32 else 1e-11
        assert abs(got - want).max() <= tolerance * max(abs(want).max(), 1), str(call)


def check(call, chunks, result_chunks, xp=np):
    image, *others = call.arguments
    image = xp.asarray(image)
    want = call._replace(arguments=(image, *others)).on(ndimage)
    arguments = (da.from_array(image, chunks), *others)
    result = Call(call.name, arguments, call.keywords | {"chunks": result_chunks}).on(lazy)
    assert result.chunks == da.empty(want.shape, chunks=result_chunks).chunks
    assert_same(call, result.compute(), want)


def long_calls(order, mode):
    """The boxes are far smaller than the image, and the positions go several periods outside."""
    own = {"order": order, "mode": mode, "cval": 2}
    yield Call(
        "affine_transform", (IMAGE, [[2.5, 0.3], [-0.1, 1.5]], (-300, -200), (350, 330)), own
    )
    yield Call("shift", (IMAGE, (95.5, -400.5 if order % 2 else -20.5)), own)
    yield Call("zoom", (IMAGE, (0.5, 1.3)), own | {"grid_mode": order % 2 == 0})


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_no_seam_shows(xp, order, mode):
    for call in long_calls(order, mode):
        check(call, (64, 50), (41, 67), xp)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"map_coordinates"}))
@pytest.mark.parametrize("order", range(6))
def test_random_calls(name, order):
    random = np.random.default_rng([len(name), order])
    for mode in MODES[2:] if name == "rotate" else MODES:
        call = draw(random, name, order, mode)
        if call.arguments[0].ndim < 4 or mode not in ("nearest", "grid-constant"):
            check(call, pick(random, 4, 9), pick(random, 7, 12))


@pytest.mark.parametrize(
    "place", ["reference", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def test_cval_stays_at_the_edges_of_the_whole_image(request, place):
    xp = request.getfixturevalue("cupy") if place == "gpu" else np
    own = {"mode": "grid-constant", "cval": np.nan}
    with request.getfixturevalue("emulator").active() if place == "emulated" else nullcontext():
        got = lazy.shift(da.from_array(xp.asarray(IMAGE), 100), 0.3, **own).compute(
            scheduler="sync"
        )
    inner = xp.asarray(ndimage.shift(IMAGE, 0.3)[70:-70, 70:-70])
    assert abs(got[70:-70, 70:-70] - inner).max() < 2e-6
    assert xp.isnan(got[[0, -1]]).all() and xp.isnan(got[:, [0, -1]]).all()


def test_further_axes_are_smoothed_across_their_seams():
    matrix = np.eye(4)
    matrix[2:, 2:] = [[0.9, 0.2], [-0.2, 0.9]]
    own = {"order": 3, "prefilter": False}
    check(Call("affine_transform", (RANDOM.random((9, 7, 12, 13)), matrix), own), 4, (3, 3, 7, 7))


@pytest.mark.parametrize("mode", ["grid-constant", "reflect", "wrap", "constant"])
def test_the_kernels_keep_to_their_boxes(emulator, mode):
    """Under AddressSanitizer, where a chunk's box is an allocation of its own."""
    own = {"mode": mode, "cval": 2, "prefilter": False}
    volume, turn = IMAGE[:80].reshape(20, 20, 38), np.eye(3) + RANDOM.normal(0, 0.1, (3, 3))
    with emulator.active(), dask.config.set(scheduler="sync"):
        for order in (1,) if mode == "constant" else (0, 3):
            check(Call("shift", (volume, (3.5, -9.5, 22.5)), own | {"order": order}), 9, (7, 20, 9))
            arguments = volume, turn, (-3, 9, -8)
            check(Call("affine_transform", arguments, own | {"order": order}), 9, (9, 19, 12))


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize("sigma", [(1, 2.5), (0, 20), (70, 0)])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_a_gaussian_has_the_bits_of_the_call_in_memory(xp, mode, sigma, dtype):
    """The filter is shorter than a chunk, longer than one, or longer than the axis."""
    image, own = xp.asarray((IMAGE * 255).astype(dtype)), {"mode": mode, "cval": 9}
    result = lazy.gaussian_filter(da.from_array(image, (64, 50)), sigma, chunks=(41, 67), **own)
    got, want = result.compute(), ndimage.gaussian_filter(image, sigma, **own)
    assert (type(got), got.dtype) == (type(want), want.dtype)
    # On a worker with a GPU, NumPy chunks get float32 sums, and the call in memory does not.
    tolerance = 2e-4 if xp is np and dtype == "f4" else 0
    assert abs(got.astype("f8") - want).max() <= tolerance


def test_random_gaussians():
    random = np.random.default_rng(1)
    for _ in range(25):
        call = filters.draw(random, "gaussian_filter")
        chunks = [max(n // pick(random, 1, 2, 3), 1) for n in call.arguments[0].shape]
        chunked = call._replace(arguments=(da.from_array(call.arguments[0], chunks),))
        filters.assert_like_scipy(call, chunked.on(lazy).compute())


@pytest.mark.parametrize("shape", [(0, 5), (), (4, 5)])
def test_a_gaussian_that_has_nothing_to_do(shape):
    image = np.full(shape, 2.5)
    got = lazy.gaussian_filter(da.from_array(image, 3), int(0 in shape), output="i2").compute()
    assert got.dtype == "i2" and np.array_equal(got, image.astype("i2"))
