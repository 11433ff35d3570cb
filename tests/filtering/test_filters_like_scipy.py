"""The filters against SciPy: its own tests, and seeded random calls."""

import numpy as np
import pytest
from filters import NAMES, assert_like_scipy, draw
from scipy_plugin import passed_of_scipys
from splines import on_gpu

from cudnn_ops import ndimage

# The tests that reach these functions, directly or through sobel, laplace and the like.
CHOSEN = "correlate convolve gauss uniform sobel prewitt laplace gradient origins modes axes orders"
DRAWS = 150


@pytest.mark.parametrize(
    "place", [(), pytest.param(("--on-gpu",), marks=[pytest.mark.gpu, pytest.mark.unsanitized])]
)
def test_scipys_own_tests_pass(place, tmp_path):
    """All but the one that wants float16 refused."""
    chosen = f"({' or '.join(CHOSEN.split())}) and not gaussian_filter_float16 and not Vectorized"
    assert passed_of_scipys(["scipy.ndimage.tests.test_filters"], chosen, place, tmp_path) > 1400


def calls(name, seed=0, draws=DRAWS):
    random = np.random.default_rng([NAMES.index(name), seed])
    return [draw(random, name) for _ in range(draws)]


@pytest.mark.parametrize("name", NAMES)
def test_random_calls_on_the_cpu(name):
    for call in calls(name):
        assert_like_scipy(call, call.on(ndimage))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", NAMES)
def test_random_calls_on_a_gpu(name, seed):
    for call in calls(name, seed, DRAWS // 10):
        assert_like_scipy(call, on_gpu(call))
