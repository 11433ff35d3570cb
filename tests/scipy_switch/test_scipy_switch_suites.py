"""Other libraries' calls, and seeded random ones, with the switch for SciPy on and off."""

from unittest import mock

import filters
import numpy as np
import pytest
import scipy.ndimage
import splines
from processes import ROOT, python
from scipy_switching import counts, taking
from skimage.transform import rescale, resize

from cudnn_ops import ndimage
from cudnn_ops._switching.names import OF_NDIMAGE
from cudnn_ops.ndimage import _placing

DRAWS = 12


def random_calls(name, draws=DRAWS):
    """Each with the function that compares a result with SciPy's."""
    random = np.random.default_rng([OF_NDIMAGE.index(name), 37])
    for _ in range(draws):
        if name in filters.NAMES:
            yield filters.draw(random, name), filters.assert_like_scipy
        else:
            order = int(random.integers(2 * name.startswith("spline"), 6))
            mode = splines.pick(random, *splines.MODES)
            yield splines.draw(random, name, order, mode), splines.assert_like_scipy


def assert_has_float64_sums(call, got):
    """Then a float32 result is SciPy's, or at worst its neighbour."""
    if got.dtype == np.float32 and call.name != "spline_filter":  # which SciPy rounds on each axis
        want = call.on(scipy.ndimage)
        np.testing.assert_allclose(got, want, rtol=3e-7, atol=1e-9, err_msg=str(call))


def test_scipys_own_tests_pass(tmp_path):
    """On the reference. Vectorized filters are slow, and call none of these functions."""
    own = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests/support'}", "CUDA_VISIBLE_DEVICES": ""}
    chosen = "-k", "not Vectorized and not morphology", "--pyargs", "scipy.ndimage"
    tests = "-m", "pytest", "-q", "-p", "scipy_switch_plugin", *chosen
    done = python("-m", "cudnn_ops", "run", "--report", *tests, cwd=tmp_path, **own)
    assert done.returncode == 0, done.stderr[-2000:] + done.stdout[-6000:]
    taken, left = counts(done.stderr)
    assert taken > 10 * left > 0


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i2", "?"])
@pytest.mark.parametrize("mode", ["constant", "edge", "symmetric", "reflect", "wrap"])
def test_scikit_images_resize_and_rescale(mode, dtype):
    x = (np.random.default_rng(0).random((24, 35, 18)) * 2 * 100 ** (dtype != "?")).astype(dtype)
    for order in (0, 1, 3)[: 1 if dtype == "?" else 3]:

        def results(own={"order": order, "mode": mode, "cval": 0.5}):  # noqa: B006
            return resize(x, (41, 20, 5), **own), rescale(x, 0.4, channel_axis=-1, **own)

        want = results()
        with ndimage.enable(always=True):
            got = results()
        assert counts()[0] >= 2 and counts()[1] == 0
        for own, stock in zip(got, want, strict=True):
            assert own.dtype == stock.dtype
            np.testing.assert_allclose(own, stock, rtol=0, atol=1e-4 if dtype == "f4" else 1e-11)


@pytest.mark.parametrize("name", OF_NDIMAGE)
def test_the_kernels_with_float64_sums(name, emulator):
    def run(job, image, output):
        return job._replace(is_wide=True).run(image, output)

    for call, assert_like_scipy in random_calls(name, 40):
        if call.arguments[0].dtype == np.float32 and call.arguments[0].ndim == 2:
            with mock.patch.object(_placing, "run", run), emulator.active():
                got = call.on(ndimage)
            assert_like_scipy(call, got), assert_has_float64_sums(call, got)


@pytest.mark.gpu
@pytest.mark.parametrize("name", OF_NDIMAGE)
def test_random_calls_through_a_gpu(name):
    for call, assert_like_scipy in random_calls(name):
        with taking():
            got = call.on(scipy.ndimage)
        assert_like_scipy(call, got), assert_has_float64_sums(call, got)
