"""Kinds of fault that samplers are known for. Each runs on the reference and on the kernels."""

import numpy as np
import pytest
from arrays import FLOATS, assert_close, bfloat16, innermost, shifted, values
from numpy.testing import assert_array_equal

nan, inf = np.nan, np.inf
MODES = ("nearest", "linear", "cubic")
ROW = np.array([[[[1, 2, 4, 8]]]], np.float32)


def along_row(*xs, dtype=np.float32):
    return np.array([[[(x, 0) for x in xs]]], dtype)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection", "wrap"])
def test_non_finite_and_huge_coordinates(anywhere, mode, padding):
    options = {"mode": mode, "padding_mode": padding, "align_corners": True, "fill": 5}
    grid = along_row(nan, inf, -inf, 3e38, -3e38, 1e10)
    y = anywhere.grid_sample(ROW, grid, **options).ravel()
    dx, dgrid = anywhere.grid_sample_backward(
        np.ones((1, 1, 1, 6), np.float32), ROW, grid, **options
    )
    periodic = padding in ("reflection", "wrap")
    undefined = np.arange(6) < (3 if periodic else 1)
    assert_array_equal(np.isnan(y), undefined)
    assert_array_equal(np.isnan(dgrid[0, 0]), np.stack([undefined] * 2, 1))
    assert dx.sum() == (0 if padding == "zeros" else (~undefined).sum())
    if periodic:
        assert np.isin(y[3:], ROW).all()
    else:
        assert y[1:].tolist() == ([5] * 5 if padding == "zeros" else [8, 1, 8, 1, 8])
        assert not dgrid[0, 0, 1:].any()


def test_an_infinite_coordinate_on_an_axis_of_one_pixel_is_outside(anywhere):
    grid = np.array([[[(-1, inf), (-1, 3e38)]]], np.float32)
    assert anywhere.grid_sample(ROW, grid, align_corners=True).ravel().tolist() == [0, 1]


def test_a_nan_matrix_spoils_its_own_image_only(anywhere):
    x, theta = np.ones((2, 1, 4, 4), np.float32), np.stack([np.eye(2, 3, dtype=np.float32)] * 2)
    theta[0, 1, 2] = nan
    y = anywhere.spatial_transformer(x, theta)
    dx, dtheta = anywhere.spatial_transformer_backward(x, x, theta)
    assert np.isnan(y[0]).all() and np.isnan(dtheta[0]).all() and not dx[0].any()
    assert (y[1] == 1).all() and (dx[1] == 1).all() and np.isfinite(dtheta[1]).all()


@pytest.mark.parametrize("options", [{"padding_mode": "border"}, {"fill": 0.3}])
@pytest.mark.parametrize("slope", [-0.25, -0.25001])
def test_cubic_sites_near_the_horizon_add_no_rounding_residue(anywhere, options, slope):
    x, dy = values(np.random.default_rng(0), (2, 1, 3, 6, 6))
    theta = np.array([[1, 0, 0.5], [0, 1, 0.5], [slope, 0, 1]], np.float32)
    options = {"mode": "cubic", "coords": "pixel", "wrt": "theta", **options}
    _, got = anywhere.spatial_transformer_backward(dy, x, theta, **options)
    dy[..., 4] = 0  # the column at the horizon
    assert_close(got, anywhere.spatial_transformer_backward(dy, x, theta, **options)[1], 0)


@pytest.mark.parametrize("mode", [*MODES, "bspline"])
@pytest.mark.parametrize("fill", [-inf, 0.3])
def test_far_outside_is_exactly_the_fill(anywhere, mode, fill):
    y = anywhere.grid_sample(
        ROW, along_row(-2.3, -3.5, -10.5, 40), coords="pixel", mode=mode, fill=fill
    )
    assert (y == np.float32(fill)).all()


def test_deterministic_gradients_do_not_depend_on_alignment(anywhere):
    random = np.random.default_rng(0)
    x, dy = values(random, (2, 1, 6, 6, 16))
    grid, options = (
        values(random, (1, 6, 6, 2)),
        {"channels_last": True, "wrt": "grid", "deterministic": True},
    )
    runs = [anywhere.grid_sample_backward(dy, image, grid, **options) for image in (x, shifted(x))]
    assert_close(*runs, tolerance=0)


def test_reflection_on_an_axis_whose_period_passes_2_to_the_31(anywhere):
    x = np.broadcast_to(np.array([10, 20], np.uint8)[:, None], (1, 1, 2, 2**30 + 8))
    grid = np.array([[[(2, 0), (-2, 1), (2**31, 1)]]], np.float64)
    y = anywhere.grid_sample(x, grid, coords="pixel", padding_mode="reflection", mode="cubic")
    assert y.ravel().tolist() == [10, 20, 20]


def test_sites_on_the_horizon_are_outside_and_have_no_gradient(anywhere):
    x, theta = (
        np.ones((1, 1, 2, 3), np.float32),
        np.array([[1, 0, 0], [0, 1, 0.5], [-1, 0, 2]], np.float32),
    )
    assert not anywhere.spatial_transformer(x, theta, coords="pixel")[..., 2].any()
    assert np.isfinite(anywhere.spatial_transformer_backward(x, x, theta, coords="pixel")[1]).all()


def test_non_finite_pixels_reach_only_the_points_that_tap_them(anywhere):
    x = np.array([[[[inf, 2, 4, nan]]]], np.float32)
    y = anywhere.grid_sample(x, along_row(-2, -0.5, 1, 1.5, 2, 4), coords="pixel")
    assert_array_equal(y.ravel(), [0, inf, 2, 3, nan, 0])  # a tap of weight zero still counts
    y = anywhere.grid_sample(x[..., ::-1], along_row(3, 9), coords="pixel", padding_mode="border")
    assert y.ravel().tolist() == [inf, inf]


def test_a_non_finite_gradient_reaches_only_its_own_taps(anywhere):
    dy = np.array([[[[inf, 1]]]], np.float32)
    dx, _ = anywhere.grid_sample_backward(dy, ROW, along_row(0.5, 2.5), coords="pixel")
    assert dx.ravel().tolist() == [inf, inf, 0.5, 0.5]


def test_half_coordinates_are_widened_before_they_are_scaled(anywhere):
    x = (np.arange(2000) % 2).astype(np.float16).reshape(1, 1, 1, -1)
    at = np.float16(0.7)
    want = ((float(at) + 1) * 2000 - 1) / 2 % 2
    assert anywhere.grid_sample(x, along_row(at, dtype=np.float16)).item() == pytest.approx(
        min(want, 2 - want), abs=1e-3
    )


def test_a_float32_grid_keeps_its_precision_on_a_bfloat16_image(anywhere):
    x = (np.arange(1025) == 1001).astype(bfloat16).reshape(1, 1, 1, -1)
    assert anywhere.grid_sample(x, along_row(1001 / 512 - 1), align_corners=True).item() == 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_update_is_lost_when_all_points_hit_one_pixel(anywhere, dtype):
    x, dy = np.ones((1, 1, 2, 2), dtype), np.ones((1, 1, 64, 64), dtype)
    dx, _ = anywhere.grid_sample_backward(dy, x, np.zeros((1, 64, 64, 2), dtype))
    assert dx.ravel().tolist() == [1024] * 4


def test_nearest_ties_go_to_even(anywhere):
    y = anywhere.grid_sample(
        ROW, along_row(-0.5, 0.5, 1.5, 2.5, 3.5), mode="nearest", coords="pixel"
    )
    assert y.ravel().tolist() == [1, 1, 4, 4, 0]


@pytest.mark.parametrize(
    ("padding", "slopes"),
    [
        ("zeros", [1, 1, 2, -8, 0]),
        ("border", [0, 0, 2, 0, 0]),
        ("reflection", [-2, 0, 2, 0, -4]),
        ("wrap", [-7, 1, 2, -7, 1]),
    ],
)
def test_slopes_at_whole_positions(anywhere, padding, slopes):
    options = {"coords": "pixel", "padding_mode": padding, "align_corners": True, "wrt": "grid"}
    _, dgrid = anywhere.grid_sample_backward(
        np.ones((1, 1, 1, 5), np.float32), ROW, along_row(-1, 0, 1, 3, 4), **options
    )
    assert dgrid[..., 0].ravel().tolist() == slopes


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_identities_return_the_image_exactly(anywhere, mode, align):
    x = values(np.random.default_rng(0), (1, 3, 7, 1001))
    x[0, 0, 3, 500] = 1e-41  # subnormal
    options = {"mode": mode, "align_corners": align}
    assert_array_equal(
        anywhere.spatial_transformer(x, np.eye(2, 3, dtype=np.float32), **options), x
    )
    assert_array_equal(
        anywhere.grid_sample(x, np.zeros((1, 7, 1001, 2), np.float32), coords="flow", **options), x
    )


def test_a_bspline_smooths_at_whole_positions_and_on_an_axis_of_one_pixel(anywhere):
    options, grid = {"mode": "bspline", "coords": "pixel"}, along_row(-1, 1, 4, nan)
    y = anywhere.grid_sample(ROW, grid, **options)
    assert_close(y.ravel(), np.float32([1, 13, 8, nan]) / 6 * 4 / 6)
    _, dgrid = anywhere.grid_sample_backward(np.ones_like(y), ROW, grid, **options)
    assert_close(dgrid[0, 0], np.float32([(1, 0), (3, 0), (-8, 0), (nan, nan)]) / 2 * 4 / 6)


def test_aligned_corners_are_exactly_on_the_edge_pixels(anywhere):
    for size in (1, 2, 42, 48, 56):
        grid = anywhere.affine_grid(
            np.eye(2, 3, dtype=np.float32)[None], (1, size), align_corners=True
        )
        assert grid[0, 0, [0, -1]].tolist() == [[-(size > 1), 0], [size > 1, 0]]


def test_nearest_moves_bits(anywhere):
    bits = np.array([0x7F801234, 0x80000000, 1, 0xFFC00001], np.uint32)
    y = anywhere.grid_sample(
        bits.view(np.float32).reshape(ROW.shape),
        along_row(0, 1, 2, 3),
        mode="nearest",
        coords="pixel",
    )
    assert_array_equal(y.ravel().view(np.uint32), bits)
    labels = np.array([[[[2**62 + 1, -(2**62) - 1]]]])
    y = anywhere.grid_sample(
        labels, along_row(0, 1, 2, nan), mode="nearest", coords="pixel", fill=2**60 + 1
    )
    assert y.ravel().tolist() == [2**62 + 1, -(2**62) - 1, 2**60 + 1, 2**60 + 1]


def test_integers_round_to_even_and_saturate(anywhere):
    x = np.array([[[[0, 1, 2, 0, 0, 255, 255, 255]]]], np.uint8)
    y = anywhere.grid_sample(x, along_row(0.5, 1.5, nan), coords="pixel", fill=9)
    assert y.ravel().tolist() == [0, 2, 9]
    y = anywhere.grid_sample(
        x, along_row(3.6, 5.4), coords="pixel", mode="cubic", padding_mode="border"
    )
    assert y.ravel().tolist() == [0, 255]


def test_the_fill_blends_at_the_edge_and_keeps_its_sign(anywhere):
    y = anywhere.grid_sample(ROW, along_row(-0.5, 7.25), coords="pixel", fill=100)
    assert y.ravel().tolist() == [50.5, 100]
    for fill in (0.0, -0.0, nan):
        y = anywhere.grid_sample(ROW, along_row(9), mode="nearest", fill=fill)
        assert y.tobytes() == np.float32(fill).tobytes()


def test_an_axis_too_long_for_float32_positions(anywhere):
    x = np.zeros((1, 1, 1, 2**24 + 3), np.uint8)
    x[..., -1] = 7
    y = anywhere.grid_sample(
        x, along_row(1, 2), mode="nearest", padding_mode="border", align_corners=True
    )
    assert y.ravel().tolist() == [7, 7]


@pytest.mark.parametrize(("batch", "channels"), [(65537, 1), (1, 1030)])
def test_large_batches_and_channel_counts(anywhere, batch, channels):
    x = values(np.random.default_rng(0), (batch, channels, 2, 2))
    grid, dy = (
        np.zeros((batch, 1, 1, 2), np.float32),
        np.full((batch, channels, 1, 1), 4, np.float32),
    )
    assert_close(anywhere.grid_sample(x, grid), x.mean((2, 3), keepdims=True))
    dx, dgrid = anywhere.grid_sample_backward(dy, x, grid)
    assert (dx == 1).all()
    assert_close(dgrid[:, 0, 0, 0], 2 * np.diff(x, axis=3).sum((1, 2, 3)))


@pytest.mark.parametrize(
    ("x", "grid"),
    [
        ((0, 2, 3, 3), (0, 4, 5)),
        ((1, 2, 3, 3), (0, 4, 5)),
        ((2, 0, 3, 3), (2, 4, 5)),
        ((2, 2, 3, 3), (2, 0, 5)),
        ((2, 2, 0, 3), (2, 0, 5)),
    ],
)
def test_empty_arrays(anywhere, x, grid):
    x, theta, grid = np.ones(x), np.ones((grid[0], 2, 3)), np.zeros((*grid, 2))
    y, size = np.zeros((len(grid), x.shape[1], *grid.shape[1:3])), grid.shape[1:3]
    assert_close(anywhere.grid_sample(x, grid), y)
    assert_close(anywhere.grid_sample_backward(y, x, grid), (0 * x, grid))
    assert_close(anywhere.spatial_transformer(x, theta, size), y)
    assert_close(anywhere.spatial_transformer_backward(y, x, theta, size), (0 * x, 0 * theta))
    assert anywhere.affine_grid(theta, size).shape == grid.shape
    assert_close(anywhere.affine_grid_backward(grid, theta, size), 0 * theta)


def test_results_follow_the_images_memory_order(anywhere):
    x, grid = np.ones((2, 4, 5, 6), np.float32), np.zeros((2, 3, 3, 2), np.float32)
    for image, in_memory in ((x, lambda a: a), (innermost(x), lambda a: np.moveaxis(a, 1, -1))):
        y = anywhere.grid_sample(image, grid)
        dx, dgrid = anywhere.grid_sample_backward(y, image, grid)
        scatter, _ = anywhere.grid_sample_backward(y, image.shape, grid, wrt="x")
        assert (
            all(in_memory(a).flags.c_contiguous for a in (y, dx, scatter))
            and dgrid.flags.c_contiguous
        )
        assert_close(scatter, dx)
