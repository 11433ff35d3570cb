"""Pixels at the end of their type's range, and sums of very many taps."""

import ml_dtypes
import numpy as np
import pytest
import scipy.ndimage
from arrays import TOLERANCE, bfloat16, innermost
from backends import Emulated, Gpu, Reference, to_gpu
from cases import ALL
from cases.case import limited
from cases.resize import IN_BANDS
from cases.spline import CASES as SPLINES

import cudnn_ops as ops

WIDE_TYPES = ("bfloat16", "float32", "float64")
SCALE = 2.0**-20  # of the oracle's pixels, which are then far from overflowing
LOWEST = np.finfo(np.float32).min


def with_no_data(case):
    """The case's arguments, with the lowest value in most of the image. None if it has no such."""
    x, *others = case.arguments(np.random.default_rng(0))
    if x.dtype.name not in WIDE_TYPES or not x.flags.writeable or not x.size:
        return None
    x[..., : (2 * x.shape[-1] + 2) // 3] = ml_dtypes.finfo(x.dtype).min
    return x, *others


INTERPOLATIONS = [
    case
    for case in ALL
    if case in SPLINES or case.function in ("resize", "grid_sample", "spatial_transformer")
    if "native" in case.backends
    if np.dtype(case.keywords.get("output", "f4")).name in WIDE_TYPES and with_no_data(case)
]


def assert_finite_where_exact(got, scaled_exact):
    largest = SCALE * float(ml_dtypes.finfo(got.dtype).max)
    fits, overflows = abs(scaled_exact) <= largest * (1 + 1e-13), abs(scaled_exact) > 1.01 * largest
    atol = 10 * TOLERANCE[got.dtype.name] * abs(scaled_exact[fits]).max(initial=SCALE)
    np.testing.assert_allclose(SCALE * got[fits].astype(float), scaled_exact[fits], 0, atol)
    assert np.isinf(got[overflows].astype(float)).all()


@pytest.mark.thinned
@pytest.mark.parametrize("case", INTERPOLATIONS, ids=lambda case: case.name)
@pytest.mark.parametrize(
    "place", ["reference", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def test_a_no_data_marker_stays_finite_in_every_kernel(request, place, case):
    backend = {"reference": Reference(), "gpu": Gpu("native")}.get(place)
    backend = backend or Emulated(request.getfixturevalue("emulator"))
    x, *others = with_no_data(case)
    if case.name.startswith("spline_filter"):  # whose coefficients overflow next to a step
        x[...] = x.min()
    plain = {k: v for k, v in case.keywords.items() if k != "output"}
    plain |= {name: SCALE * plain[name] for name in ("fill", "cval") if name in plain}
    with limited(case.limits):
        got = backend.call(case.function, x, *others, **case.keywords)
        exact = Reference().call(case.function, SCALE * x.astype(float), *others, **plain)
    assert_finite_where_exact(got, exact)


@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos", "area"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16])
def test_a_resized_no_data_marker_keeps_its_value(anywhere, mode, dtype):
    lowest = ml_dtypes.finfo(dtype).min
    y = anywhere.resize(np.full((1, 1, 30, 30), lowest), 77, mode=mode)
    np.testing.assert_allclose(y.astype(float) / float(lowest), 1, rtol=2e-6)


@pytest.mark.parametrize("place", ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("mode", ["constant", "grid-constant"])
@pytest.mark.parametrize("prefilter", [False, True])
def test_a_turned_image_is_finite_wherever_scipys_is(request, place, mode, prefilter):
    x = np.random.default_rng(0).random((200, 200), "f4")
    x[:, :60] = LOWEST
    options = {"reshape": False, "mode": mode, "cval": float(LOWEST), "prefilter": prefilter}
    if place == "gpu":
        got = ops.ndimage.rotate(to_gpu(x), 10, **options).get()
    else:
        got = Emulated(request.getfixturevalue("emulator")).call("ndimage.rotate", x, 10, **options)
    want = scipy.ndimage.rotate(x, 10, **options)
    finite = np.isfinite(want)
    assert finite.mean() > 0.8 and not np.isnan(got).any()
    np.testing.assert_allclose(got[finite].astype(float), want[finite], atol=-2e-6 * float(LOWEST))


def test_tiny_pixels_keep_their_digits(anywhere):
    x = 1e-34 * np.random.default_rng(0).uniform(1, 2, (1, 1, 9, 8, 20)).astype("f4")
    for function, *arguments in (("resize", 15), ("spatial_transformer", 0.9 * np.eye(3, 4))):
        got = anywhere.call(function, x, *arguments, mode="cubic")
        want = getattr(ops, function)(x.astype(float), *arguments, mode="cubic")
        np.testing.assert_allclose(got, want, rtol=3e-6)


@pytest.mark.parametrize("shape", [(4194307,), (1500, 1501)])
def test_a_long_mean_of_one_integer_is_that_integer(anywhere, shape):
    assert anywhere.resize(np.full((1, 1, *shape), 60001, "u2"), 1, mode="area").item() == 60001


@pytest.mark.parametrize(
    ("shape", "size", "view"),
    [
        ((1, 2, 4000, 16), (2, 8), np.copy),
        ((1, 2, 8, 900), (4, 2), np.copy),
        ((1, 16, 4, 4000), (2, 2), innermost),
        ((1, 1, 4000, 4, 8), (2, 2, 4), np.copy),
    ],
)
def test_long_sums_of_the_kernels_with_tables_keep_their_digits(anywhere, shape, size, view):
    with limited(IN_BANDS | {"cudnn_ops._ops.resize.kernels.bands.IDLE_FILL": 0}):
        y = anywhere.resize(view(np.full(shape, 0.9, "f4")), size, mode="area")
    np.testing.assert_allclose(y, 0.9, rtol=1e-6)


@pytest.mark.parametrize("function", ["resize_backward", "resize_nearest_backward"])
@pytest.mark.parametrize("shape", [(2**22,), (2**11, 2**11), (2**18, 4)])
def test_the_gradient_of_one_pixel_keeps_its_digits(anywhere, function, shape):
    dy = np.full((1, 1, *shape), 0.1, "f4")
    dx = anywhere.call(function, dy, (1, 1, *[1] * len(shape)), shape)
    np.testing.assert_allclose(dx.item(), 0.1 * dy.size, rtol=1e-6)


@pytest.mark.parametrize("function", ["resize_backward", "resize_nearest_backward"])
@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_a_long_sum_keeps_an_infinity_or_a_nan(anywhere, function, odd):
    dy = np.ones((1, 1, 9000), "f4")
    dy[..., 5] = odd
    np.testing.assert_equal(anywhere.call(function, dy, (1, 1, 1), 9000).item(), odd)


@pytest.mark.parametrize("points", [(2**18,), (2**9, 2**9)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_many_points_on_one_pixel_keep_their_digits(anywhere, points, deterministic):
    dy, grid = np.full((1, 1, *points), 0.1, "f4"), np.zeros((1, *points, 2), "f4")
    dx, _ = anywhere.grid_sample_backward(
        dy, (1, 1, 1, 1), grid, wrt="x", deterministic=deterministic
    )
    np.testing.assert_allclose(dx.item(), 0.1 * dy.size, rtol=1e-5)
