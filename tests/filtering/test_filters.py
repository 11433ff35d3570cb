"""The filters' edge cases, memory and errors."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.ndimage
from backends import Gpu, to_gpu
from devices import DEVICES
from emulator import kernels_of, launches_of
from numpy.testing import assert_allclose, assert_array_equal
from splines import MODES

from cudnn_ops import ndimage

LOWEST = np.finfo("f4").min
IMAGE = np.random.default_rng(0).random((20, 30, 12), np.float32)


@pytest.fixture
def run(anywhere):
    """A function of ndimage by its name, on NumPy arrays, in each place in turn."""

    def call(name, image, *arguments, **keywords):
        function = partial(getattr(ndimage, name), **keywords)
        if isinstance(anywhere, Gpu):
            return function(to_gpu(np.asarray(image)), *arguments).get()
        return anywhere.call(function, np.asarray(image), *arguments)

    return call


def test_an_integer_mean_is_truncated(run):
    assert run("uniform_filter", np.array([0, 0, 255, 0, 0], "u1"), 2).tolist() == [
        0,
        0,
        127,
        127,
        0,
    ]


@pytest.mark.parametrize("mode", MODES)
def test_a_filter_may_pass_both_ends_many_times(run, mode):
    for image in (np.array([1.0, 2, 3]), np.array([5.0])):
        want = scipy.ndimage.gaussian_filter(image, 10, mode=mode, cval=4)
        assert_array_equal(run("gaussian_filter", image, 10, mode=mode, cval=4), want)


def test_flat_integer_images_are_scipys_after_each_axis(run):
    """Whether a level stays or drops by one hangs on the last bit of each sum."""
    levels = np.broadcast_to(np.arange(256, dtype="u1")[:, None, None], (256, 3, 9))
    want = scipy.ndimage.gaussian_filter(levels, (0, 1.7, 2))
    assert 0 < (want != levels).mean() < 1
    assert_array_equal(run("gaussian_filter", levels, (0, 1.7, 2)), want)


@pytest.mark.parametrize("poison", [np.nan, np.inf, LOWEST])
@pytest.mark.parametrize("taps", [3, 19, 41])
@pytest.mark.parametrize("name", ["uniform_filter1d", "correlate1d"])
def test_a_pixel_acts_only_as_far_as_the_filter_reaches(run, name, taps, poison):
    line = np.ones(200, "f4")
    line[70] = poison
    got = run(name, line, taps if name.startswith("uniform") else np.full(taps, 1 / taps))
    is_reached = abs(np.arange(200) - 70) <= taps // 2
    assert_allclose(got, np.where(is_reached, poison / taps, 1), rtol=1e-6)


@pytest.mark.parametrize("level", [LOWEST, 1e-36])
def test_a_flat_image_of_extreme_values_keeps_them(run, level):
    image = np.full((4, 50), level, "f4")
    for name, amount in (("gaussian_filter1d", 3), ("uniform_filter1d", 21)):
        assert_allclose(run(name, image, amount), image, rtol=1e-6)
        assert_allclose(run(name, image, amount, mode="constant", cval=level), image, rtol=1e-6)


def test_the_mean_of_equal_whole_numbers_is_that_number(run):
    image = np.repeat(np.arange(1, 60, dtype="f4")[:, None], 60, 1)
    for size in (3, 7, 41, 49):
        assert_array_equal(run("uniform_filter1d", image, size), image)


def test_smoothing_in_float32_keeps_an_images_sum(run):
    x = np.arange(10000, dtype="f4").reshape(100, 100)
    for sigma in (0.7, 1, 2, 3):
        total = run("gaussian_filter", x, sigma).sum(dtype="f8")
        assert total == pytest.approx(x.sum(dtype="f8"), rel=1e-8)


def test_a_long_box_keeps_a_flat_line_flat(run):
    x = np.random.default_rng(0).uniform(1, 200, (200, 1)).astype("f4")
    np.testing.assert_allclose(run("uniform_filter1d", x, 2500), x, rtol=8e-7)


def test_a_cval_that_float32_cannot_hold(run):
    got = run("correlate1d", np.zeros(3, "f4"), [1e-5, 1, 0], mode="constant", cval=1e40)
    assert_allclose(got, [1e35, 0, 0], rtol=1e-6)


def test_thousands_of_taps_keep_their_digits(run):
    """One running float32 sum would be 1e-4 off."""
    line = np.full(40, 0.1, "f4")
    assert_allclose(run("gaussian_filter1d", line, 1000), line, rtol=2e-6)
    assert_allclose(run("uniform_filter1d", line, 9001), line, rtol=2e-6)


@pytest.mark.parametrize("sigma", [(0, 0, 1), (1, 0, 1), 1, 0])
def test_output_may_be_the_input_or_overlap_it(xp, sigma):
    want = scipy.ndimage.gaussian_filter(IMAGE, sigma)
    for view in (lambda a: a, xp.flip):
        image = xp.array(IMAGE)
        out = view(image)
        assert ndimage.gaussian_filter(image, sigma, output=out) is out
        assert abs(out - xp.asarray(want)).max() < 1e-6


def test_either_byte_order_and_no_axes():
    swapped, out = IMAGE.astype(">f4"), np.empty(IMAGE.shape, ">f8")
    assert_array_equal(ndimage.gaussian_filter(swapped, 1), scipy.ndimage.gaussian_filter(IMAGE, 1))
    assert ndimage.uniform_filter(swapped, 3, out) is out
    assert_allclose(out, scipy.ndimage.uniform_filter(IMAGE, 3, "f8"))
    assert ndimage.gaussian_filter(np.float32(2), 1) == 2


@pytest.mark.parametrize("in_place", [False, True])
def test_scratch_is_one_array_at_most(xp, in_place):
    image = xp.ones((40, 50, 60, 10), "f8")
    call = partial(ndimage.gaussian_filter, image, (1, 1, 1, 0), output=image if in_place else None)
    if xp is np:
        tracemalloc.start()
        call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    else:
        pool = xp.cuda.MemoryPool()
        with xp.cuda.using_allocator(pool.malloc):
            call()
        peak = pool.total_bytes()
    assert 0.9 < peak / image.nbytes - (not in_place) < 1.3


def test_new_sizes_and_weights_compile_nothing():
    def kernels(n):
        image = np.zeros((n, n + 9, n + 20), "f4")
        return kernels_of(
            lambda: (ndimage.gaussian_filter(image, n / 9), ndimage.uniform_filter(image, n))
        )

    assert kernels(20) == kernels(47) == kernels(90)


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_any_length_fits_the_shared_memory(name, dtype):
    line = np.zeros(3000, dtype)

    def calls():
        for taps in (*range(1, 600, 14), 3001, 10**5):
            ndimage.uniform_filter1d(line, taps), ndimage.correlate1d(line, np.ones(taps))

    shared = [launch.shared for launch in launches_of(calls, DEVICES[name])]
    assert len(shared) == 90 and max(shared) <= DEVICES[name].shared_per_block


@pytest.mark.gpu
def test_a_shorter_filter_does_not_break_the_plan_of_a_longer_one(cupy):
    """They share a kernel, whose limit on shared memory must serve both."""
    line = cupy.ones(5000, "f4")
    for size in (700, 3, 700):
        assert (ndimage.uniform_filter1d(line, size) == 1).all()


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("shape", [(2**31 + 99,), (40000, 60000)])
def test_arrays_past_2_to_the_31_elements(cupy, shape):
    image, corner = cupy.zeros(shape, "f2"), (slice(-9, None),) * len(shape)
    image[(-3,) * len(shape)] = 1
    got = ndimage.gaussian_filter(image, 1)
    assert_allclose(got[corner].get(), ndimage.gaussian_filter(image[corner].get(), 1), atol=2e-4)
    got[corner] = 0
    assert not got.any()


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        *(
            (name, {"sigma": sigma}, ValueError, "^sigma must be finite and not negative")
            for name in ("gaussian_filter", "gaussian_filter1d")
            for sigma in (-1, np.nan, np.inf)
        ),
        ("gaussian_filter1d", {"sigma": 0}, ZeroDivisionError, "^sigma must be positive"),
        ("gaussian_filter", {"sigma": 1e12}, ValueError, r"^truncate \* sigma is the radius"),
        ("gaussian_filter", {"sigma": 1, "truncate": np.nan}, ValueError, "^truncate"),
        ("gaussian_filter", {"sigma": 1, "radius": 10**12}, ValueError, "^radius must be"),
        ("gaussian_filter", {"sigma": 1, "radius": 1.5}, ValueError, "^radius must be"),
        ("gaussian_filter", {"sigma": 1, "order": -1}, ValueError, "^order must be"),
        ("gaussian_filter", {"sigma": (1, 2)}, RuntimeError, "^sigma must be one value"),
        ("gaussian_filter", {"sigma": 1, "axes": (0, -3)}, ValueError, "^axes must be unique"),
        ("uniform_filter", {"size": 10**12}, RuntimeError, "^size must be"),
        ("uniform_filter1d", {"size": 0}, RuntimeError, "^size must be"),
        ("uniform_filter", {"origin": 2}, ValueError, "^origin must be from -1 to 1"),
        ("correlate1d", {"weights": []}, RuntimeError, "^weights must be"),
        ("convolve1d", {"weights": [1], "mode": "edge"}, RuntimeError, "^mode must be"),
    ],
)
def test_bad_arguments_are_named_at_once_and_nothing_is_written(name, arguments, error, message):
    out, start = np.zeros_like(IMAGE), time.process_time()
    with pytest.raises(error, match=message):
        getattr(ndimage, name)(IMAGE, output=out, **arguments)
    assert time.process_time() - start < 0.5 and not out.any()


def test_arguments_as_people_pass_them(xp):
    image = xp.asarray(IMAGE)
    want = ndimage.gaussian_filter(image, (1, 2), axes=(0, 2), radius=3)
    for sigma in ([1, 2], xp.array([1.0, 2.0]), iter((1, 2)), (np.int8(1), xp.array(2.0))):
        got = ndimage.gaussian_filter(image, sigma, axes=xp.array([0, -1]), radius=np.uint8(3))
        assert (got == want).all()
    by_list = ndimage.correlate1d(image, [1, 2], np.int8(1))
    assert (ndimage.correlate1d(image, xp.array([2, 0, 1])[::-2], 1) == by_list).all()
