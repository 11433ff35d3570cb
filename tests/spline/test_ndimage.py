"""ndimage's known values, its arguments and errors, and its memory."""

import enum
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.ndimage
from backends import to_gpu
from emulator import programs_of

import cudnn_ops as ops
from cudnn_ops import ndimage

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.random((20, 30)).astype("f4")
TURN = np.array([[0.9, 0.2, -0.1], [-0.15, 0.95, 0.25], [0.1, -0.3, 0.9]])


def host(array):
    return array if isinstance(array, np.ndarray) else array.get()


@pytest.fixture(params=["reference", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request):
    """Calls a function on NumPy arrays, in each place in turn."""
    if request.param == "emulated":
        with request.getfixturevalue("emulator").active():
            yield lambda function, *arguments, **keywords: function(*arguments, **keywords)
        return

    def call(function, *arguments, **keywords):
        if request.param == "gpu":
            arguments = [to_gpu(a) if isinstance(a, np.ndarray) else a for a in arguments]
        return host(function(*arguments, **keywords))

    yield call


def test_the_last_sample_of_a_zoom_is_inside(run):
    np.testing.assert_allclose(run(ndimage.zoom, np.ones(8), 26 / 8), np.ones(26), rtol=1e-13)


def test_constant_mode_does_not_blend_past_the_edge(run):
    x = np.full(3, 8.0)
    assert run(ndimage.shift, x, 0.25, order=1).tolist() == [0, 8, 8]
    assert run(ndimage.shift, x, 0.25, order=1, mode="grid-constant").tolist() == [6, 8, 8]


def test_each_mode_has_its_own_spline(run):
    """That of "reflect" is 85 / 56. SciPy gives 1.517861 before its release 1.18."""
    x, middle = np.array([0.0, 10, 40, 20]), np.array([[0.5]])
    values = {"nearest": 1.447096, "reflect": 1.517857, "grid-constant": 1.59138}
    for mode, value in (values | {"grid-wrap": 0.3125, "mirror": 1.25}).items():
        assert run(ndimage.map_coordinates, x, middle, mode=mode) == pytest.approx(
            [value], abs=1e-6
        )


@pytest.mark.parametrize("length", [2, 3, 7])
def test_the_spline_goes_through_a_short_reflected_line(run, length):
    x = RANDOM.random(length)
    got = run(ndimage.map_coordinates, x, np.arange(length)[None], order=5, mode="reflect")
    np.testing.assert_allclose(got, x, atol=1e-14)


def test_ties_round_as_in_scipy(run):
    x, halves = np.array([0, 1, 4, 5], "u1"), np.array([[0.5, 1.5, 2.5]])
    assert run(ndimage.map_coordinates, x, halves, order=1).tolist() == [1, 3, 5]
    assert run(ndimage.map_coordinates, x, halves, order=0).tolist() == [1, 4, 5]
    assert run(ndimage.map_coordinates, -x.astype("i2"), halves, order=1).tolist() == [-1, -3, -5]


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "u8"])
def test_integer_results_saturate(run, dtype):
    x, limits = np.array([-1e30, -0.4, 0.5, np.nan, 1e30]), np.iinfo(dtype)
    got = run(ndimage.shift, x, 0, output=dtype, order=0)
    assert got.tolist() == [limits.min, 0, 1, 0, limits.max]


def test_a_label_map_equals_scipys(run):
    labels = RANDOM.integers(9, size=(14, 15, 16)).astype("u1")
    tenths = np.array([[0.5, 0.1, 0], [-0.3, 0.7, 0.1], [0.2, 0, 0.9]])
    for matrix in (np.eye(3) / 2, tenths):
        arguments = labels, matrix, (0.1, 0.5, -0.2), (28, 30, 32)
        want = scipy.ndimage.affine_transform(*arguments, order=0, cval=9)
        assert np.array_equal(run(ndimage.affine_transform, *arguments, order=0, cval=9), want)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("mode", ["constant", "nearest", "grid-wrap"])
def test_positions_beside_ties_and_edges_fall_as_scipys(run, mode, order):
    """They are nearer than the kernel's fixed point can tell, or too large for it."""
    x = RANDOM.random((40, 9, 11)).astype("f4")
    thirds = np.array([[1 / 3, 0, 2 / 3], [0.1, 2 / 3, 0], [0, 1e-11, 1]])
    huge = np.array([[1, 0, 0], [0, 1, 0], [0, 2.0**40, 1]])
    for matrix, offset in (
        *((thirds, (1 / 6 + nudge, nudge, -nudge)) for nudge in (0, 1e-15, -1e-12, 3e-10, -1e-6)),
        (huge, (0.5, 0, -(2.0**41))),
    ):
        arguments, keywords = (x, matrix, offset, (70, 25, 13)), {"order": order, "mode": mode}
        want = scipy.ndimage.affine_transform(*arguments, cval=5, **keywords)
        got = run(ndimage.affine_transform, *arguments, cval=5, **keywords)
        np.testing.assert_allclose(got, want, rtol=0, atol=order * 1e-6)


def test_a_mask_stays_true_where_it_was_true_all_round(run):
    assert run(ndimage.zoom, np.ones((5, 20), bool), 1.7).all()


def test_a_long_axis_keeps_its_positions_in_float32_sums(run):
    x = RANDOM.random((10, 100_000)).astype("f4")
    arguments = x, [[1, 0.001], [0.37, 1.0003]], (0.5, 99_000.123), (8, 64)
    want = scipy.ndimage.affine_transform(*arguments, order=1)
    np.testing.assert_allclose(run(ndimage.affine_transform, *arguments, order=1), want, atol=1e-6)


@pytest.mark.parametrize("mode", ["constant", "grid-constant", "nearest", "mirror", "grid-wrap"])
def test_any_coordinate_is_safe(run, mode):
    wild = np.array([[np.nan, np.inf, -np.inf, 3e300, -3e300]])
    got = run(ndimage.map_coordinates, np.array([2.0, 2, 2]), wild, mode=mode, cval=-1)
    want = {
        "nearest": [-1, 2, 2, 2, 2],
        "mirror": [-1, -1, -1, 2, 2],
        "grid-wrap": [-1, -1, -1, 2, 2],
    }
    np.testing.assert_allclose(got, want.get(mode, [-1] * 5))


def test_a_nan_spreads_as_in_scipy_but_less_far_through_the_prefilter(run):
    x = RANDOM.random((3, 400)).astype("f4")
    x[1, 200] = np.nan
    want = scipy.ndimage.shift(x, (0, 0.5), order=1)
    assert np.array_equal(np.isnan(run(ndimage.shift, x, (0, 0.5), order=1)), np.isnan(want))
    coefficients = run(ndimage.spline_filter1d, x, output="f4")
    assert np.isnan(coefficients[1, 190:210]).all()
    assert np.isfinite(np.delete(coefficients, range(100, 300), axis=1)).all()


def test_a_complex_zoom_keeps_its_grid_mode(xp):
    got = ndimage.zoom(xp.asarray([0, 4j]), 2, order=1, mode="nearest", grid_mode=True)
    assert got.tolist() == [0, 1j, 3j, 4j]


def test_further_axes_must_map_to_themselves(xp):
    x = RANDOM.random((2, 5, 6, 7))
    coordinates = np.indices(x.shape) + RANDOM.normal(size=(4, *x.shape)) * (
        np.arange(4) > 0
    ).reshape(4, 1, 1, 1, 1)
    for prefilter in (True, False):
        got = ndimage.map_coordinates(xp.asarray(x), xp.asarray(coordinates), prefilter=prefilter)
        want = scipy.ndimage.map_coordinates(x, coordinates, prefilter=prefilter)
        np.testing.assert_allclose(host(got), want, atol=1e-12)
    with pytest.raises(ops.UnsupportedError, match="at most 8 .* map to themselves"):
        ndimage.affine_transform(xp.ones([2] * 9), np.eye(9) + 0.1)


def test_a_fourth_axis_may_be_read_at_whole_indices(run):
    x, point = np.arange(8.0).reshape(2, 2, 2, 1), np.array([[0.5], [0.5], [0.5], [0]])
    assert run(ndimage.map_coordinates, x, point, order=1).tolist() == [3.5]


@pytest.mark.parametrize(("order", "mode"), [(0, "constant"), (1, "nearest"), (3, "reflect")])
def test_a_turn_of_a_series_may_crop_pick_flip_or_blend_frames(run, order, mode):
    x, matrix = RANDOM.random((5, 6, 7, 8)), np.eye(4)
    matrix[1:, 1:] = TURN
    for step, first, frames in ((1, 1, 3), (0, 2, 1), (-1, 4, 5), (2, -2, 5), (0.5, 0.25, 4)):
        matrix[0, 0] = step
        arguments = x, matrix, (first, 0.31, 0.52, 0.73), (frames, 6, 7, 8)
        got = run(ndimage.affine_transform, *arguments, order=order, mode=mode)
        want = scipy.ndimage.affine_transform(*arguments, order=order, mode=mode)
        np.testing.assert_allclose(got, want, atol=1e-5 if order == 3 else 1e-12)


def test_the_output_may_be_the_input(xp):
    for function, arguments in ((ndimage.spline_filter, ()), (ndimage.shift, (2.5,))):
        x = xp.array(IMAGE)
        want = function(x, *arguments, output="f4")
        assert function(x, *arguments, output=x) is x
        assert (x == want).all()


def test_arguments_as_people_pass_them(xp):
    x, Mode = xp.asarray(IMAGE), enum.StrEnum("Mode", ["nearest"])
    want = ndimage.shift(x, (1.5, 2), order=2, mode="nearest", cval=1)
    own = {"order": np.int8(2), "mode": Mode.nearest, "cval": xp.float32(1), "prefilter": np.True_}
    for shift in (xp.asarray([1.5, 2], "f2"), [xp.asarray(1.5), np.uint8(2)], [Fraction(3, 2), 2]):
        assert (ndimage.shift(x, shift, **own) == want).all()
    assert (ndimage.rotate(x, np.int16(30), np.array([-1, 0])) == ndimage.rotate(x, 30)).all()
    rows = xp.meshgrid(xp.arange(20), xp.arange(30), indexing="ij")
    assert (ndimage.map_coordinates(x, rows, order=0) == x).all()
    flat = ndimage.affine_transform(x, xp.asarray([0, 1]), (3, 0), np.array([2, 30]), order=0)
    assert (flat == x[3]).all()


def test_any_iterable_serves_as_in_scipy(xp):
    for name, *arguments in (("zoom",), ("shift",), ("affine_transform", np.eye(2))):
        want = getattr(scipy.ndimage, name)(IMAGE, *arguments, [1.5, 2], order=0)
        for given in ((n for n in (1.5, 2)), {"y": 1.5, "x": 2}.values(), map(float, ("1.5", "2"))):
            got = getattr(ndimage, name)(xp.asarray(IMAGE), *arguments, given, order=0)
            assert np.array_equal(host(got), want)
    column = np.array([[1.5], [2]])
    got = ndimage.shift(xp.asarray(IMAGE), column, order=0)
    assert np.array_equal(host(got), scipy.ndimage.shift(IMAGE, column, order=0))


@pytest.mark.parametrize("angle", [np.float32(45), np.array(-135, "f4"), np.float32(30)])
def test_a_float32_angle_gives_scipys_labels(run, angle):
    labels = np.random.default_rng(0).integers(256, size=(201, 200), dtype="u1")
    for shape in (np.s_[:, :], np.s_[1:], np.s_[:60, :51]):
        want = scipy.ndimage.rotate(labels[shape], angle, order=0)
        assert np.array_equal(run(ndimage.rotate, labels[shape], angle, order=0), want)


def test_a_float32_factor_gives_scipys_shape(xp):
    x = np.ones((25, 175, 155))
    for zoom in (
        np.float32([0.1, 0.9, 1.1]),
        [0.1, np.float32(0.9), 1],
        np.float32(0.1),
        np.float16(0.9),
    ):
        want = scipy.ndimage.zoom(x, zoom, order=0).shape
        assert ndimage.zoom(xp.asarray(x), zoom, order=0).shape == want
    assert ndimage.zoom(xp.ones(70000), np.float16(0.5), order=0).shape == (35000,)
    assert ndimage.zoom(xp.ones(4), [np.array(1.5, "f4")], order=0).shape == (6,)


def test_a_mask_is_ignored_and_cupys_own_options_are_refused():
    masked = np.ma.masked_less(IMAGE, 0.5)
    assert np.array_equal(ndimage.zoom(masked, 2), ndimage.zoom(IMAGE, 2))
    with pytest.raises(TypeError, match="texture_memory"):
        ndimage.affine_transform(IMAGE, np.eye(2), texture_memory=True)
    with pytest.raises(RuntimeError, match="mode must be one of"):
        ndimage.zoom(IMAGE, 2, mode="opencv")


def test_an_output_that_cannot_be_written_in_place_is_refused():
    with pytest.raises(TypeError, match="output must be a NumPy array or"):
        ndimage.shift([1.0, 2], 1, output=[0, 0])


def test_the_reference_takes_little_memory():
    tracemalloc.start()
    ndimage.spline_filter(np.ones((1, 2, 400, 400), "f4"), output="f4")
    ndimage.zoom(np.ones(1000, "u1"), 1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_empty_arrays(xp):
    x = xp.asarray(IMAGE)
    assert ndimage.zoom(x, (0, 2)).shape == ndimage.spline_filter(xp.ones((0, 60))).shape == (0, 60)
    assert ndimage.map_coordinates(x, xp.ones((2, 0))).shape == (0,)
    assert ndimage.map_coordinates(x[:0], xp.ones((2, 2)), cval=4).tolist() == [4, 4]
    with pytest.raises(ValueError, match="input must have a pixel"):
        ndimage.map_coordinates(x[:0], xp.ones((2, 2)), mode="wrap")


LIKE_SCIPY = {
    "order": lambda n, x: n.shift(x, 1, order=6),
    "order must be from 2": lambda n, x: n.spline_filter(x, 1),
    "order must consist": lambda n, x: n.zoom(x, 2, order=2.0),
    "order must be an integer": lambda n, x: n.zoom(x, 2, order=None),
    "mode": lambda n, x: n.rotate(x, 1, mode="edge"),
    "cval": lambda n, x: n.shift(x, 1, cval=1j),
    "shift must be one number": lambda n, x: n.shift(x, (1, 2, 3)),
    "shift must consist": lambda n, x: n.shift(x, "a"),
    "input must have at least one": lambda n, x: n.shift(x[0, 0], 1),
    "input must have at least 2": lambda n, x: n.rotate(x[0], 1),
    "axes": lambda n, x: n.rotate(x, 1, (0, 2)),
    "axis 2": lambda n, x: n.spline_filter1d(x, axis=2),
    "reshape": lambda n, x: n.rotate(x, 1, reshape=np.ones(2)),
    "zoom must be finite": lambda n, x: n.zoom(x, np.inf),
    "zoom .* got nan": lambda n, x: n.zoom(x, np.nan),
    "zoom .* not negative": lambda n, x: n.zoom(x, -1),
    "no memory can hold": lambda n, x: n.zoom(x, 1e12),
    "coordinates must be real": lambda n, x: n.map_coordinates(x, x[:2] * 1j),
    "coordinates must have shape": lambda n, x: n.map_coordinates(x, x),
    "matrix must have a row": lambda n, x: n.affine_transform(x, np.eye(4)),
    "homogeneous": lambda n, x: n.affine_transform(x, np.ones((3, 3))),
    "offset": lambda n, x: n.affine_transform(x, np.eye(2), (1, 2, 3)),
    "output must have the result's shape": lambda n, x: n.zoom(x, 2, output=x),
    "output must be complex": lambda n, x: n.shift(x * 1j, 1, output=x),
}


@pytest.mark.parametrize("message", LIKE_SCIPY)
def test_a_bad_argument_raises_what_scipy_raises(xp, message):
    with pytest.raises(Exception) as scipys:
        LIKE_SCIPY[message](scipy.ndimage, IMAGE)
    x = xp.array(IMAGE)
    with pytest.raises(scipys.type, match=message):
        LIKE_SCIPY[message](ndimage, x)
    assert np.array_equal(host(x), IMAGE)


def test_what_scipy_would_make_nonsense_of_is_refused(xp):
    x = xp.asarray(IMAGE)
    for name, call in {
        "matrix": lambda: ndimage.affine_transform(x, xp.asarray([[1, np.nan], [0, 1]])),
        "offset": lambda: ndimage.affine_transform(x, np.eye(2), np.inf),
        "shift": lambda: ndimage.shift(x, np.nan),
        "angle": lambda: ndimage.rotate(x, np.inf),
    }.items():
        with pytest.raises(ValueError, match=f"{name} must be finite"):
            call()
    with pytest.raises(ValueError, match="two different axes"):
        ndimage.rotate(x, 1, (0, -2))


@pytest.mark.unsanitized  # without its pool, CuPy reports a failed allocation as CUDARuntimeError
def test_a_result_too_large_for_any_memory_raises_memory_error(xp):
    with pytest.raises(MemoryError):
        ndimage.zoom(xp.asarray(IMAGE), 1e7)


def test_scratch_is_the_coefficients_and_one_intermediate():
    def memory(function, x, *arguments, **keywords):
        (program,) = programs_of(lambda: function(x, *arguments, **keywords))
        return program.memory / (4 * x.size)

    volume = np.empty((300, 300, 300), "u2")
    assert memory(ndimage.affine_transform, volume, TURN, order=1) == 0
    assert memory(ndimage.zoom, volume, 0.5, order=0) == 0
    assert memory(ndimage.spline_filter, volume, output="f4") < 0.03
    assert 1 <= memory(ndimage.affine_transform, volume, TURN) < 1.03
    assert 1 <= memory(ndimage.zoom, volume, 1.2) < 1.03
    assert 2 <= memory(ndimage.shift, np.empty((40,) * 4, "u2"), 0.5) < 2.03


def test_the_samplers_bspline_interpolates_after_the_prefilter(xp):
    x, points = xp.asarray(IMAGE), xp.asarray(RANDOM.uniform(0, 19, (2, 50)), "f4")
    coefficients = ndimage.spline_filter(x, output="f4")[None, None]
    own = {"coords": "pixel", "indexing": "ij", "padding_mode": "reflection", "align_corners": True}
    got = ops.grid_sample(coefficients, points.T[None], mode="bspline", **own)[0, 0]
    np.testing.assert_allclose(host(got), host(ndimage.map_coordinates(x, points)), atol=1e-5)


@pytest.mark.gpu
def test_arrays_must_be_in_one_place(cupy):
    with pytest.raises(TypeError, match="input is on a GPU and coordinates is a NumPy array"):
        ndimage.map_coordinates(cupy.asarray(IMAGE), [[0], [0]])
    with pytest.raises(TypeError, match="output is on a GPU and input is a NumPy array"):
        ndimage.shift(IMAGE, 1, output=cupy.asarray(IMAGE))
    assert type(ndimage.affine_transform(IMAGE, cupy.eye(2))) is np.ndarray


@pytest.mark.gpu
def test_tensors_are_read_and_written_in_place(cupy, torch):
    x = torch.from_numpy(IMAGE).cuda()
    out = torch.empty_like(x)
    assert ndimage.affine_transform(x, torch.eye(2).cuda(), (1, 0), output=out, order=1) is out
    assert torch.equal(out[:-1], x[1:])
    assert type(ndimage.zoom(x * 1j, 2)) is cupy.ndarray
    ndimage.shift(x[:-1], 0, output=x[1:], order=0)
    assert np.array_equal(x[1:].cpu(), IMAGE[:-1])


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["spline_filter", "spline_filter1d", "map_coordinates"])
def test_a_captured_call_reads_new_values(cupy, name):
    others = [RANDOM.uniform(0, 19, (2, 50)).astype("f4")] if name == "map_coordinates" else []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, *given = map(cupy.asarray, (0 * IMAGE, *others))
        out = getattr(ndimage, name)(x, *given)
        stream.begin_capture()
        try:
            getattr(ndimage, name)(x, *given, output=out)
        finally:
            graph = stream.end_capture()
        x.set(IMAGE)
        graph.launch(stream)
        want = getattr(scipy.ndimage, name)(IMAGE, *others)
        np.testing.assert_allclose(out.get(), want, atol=5e-6)


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("mode", ["constant", "grid-wrap", "nearest"])
def test_the_kernels_of_real_sizes_agree_with_scipy(cupy, mode):
    volume, image = RANDOM.random((130, 140, 270), "f4"), RANDOM.random((700, 4500), "f4")
    wavy = np.indices(volume.shape, "f4") + 3 * np.sin(np.indices(volume.shape, "f4")[::-1] / 9)
    for name, *arguments in (
        ("affine_transform", volume, TURN, (3, -9, 20)),
        ("map_coordinates", volume, wavy),
        ("shift", volume, (20.3, -0.5, 7)),
        ("rotate", image, 3),
        ("zoom", image[:699, :4497], (350 / 699, 5621 / 4497)),  # whose steps are exact
    ):
        given = [to_gpu(a) if isinstance(a, np.ndarray) else a for a in arguments]
        got = getattr(ndimage, name)(*given, mode=mode).get()
        want = getattr(scipy.ndimage, name)(*arguments, mode=mode)
        np.testing.assert_allclose(got, want, atol=5e-6, err_msg=name)


@pytest.mark.gpu
@pytest.mark.huge
def test_a_volume_past_2_to_the_31(cupy):
    """It repeats along its first axis, so its last slices give what a few of them give."""
    few = cupy.asarray(RANDOM.integers(256, size=(20, 1000, 1030), dtype="u1"))
    volume, own = cupy.tile(few, (110, 1, 1)), {"mode": "grid-wrap"}
    assert volume.size > 2**31
    matrix = [[1, 0.01, 0.02], [0, 0.9, 0.1], [0, -0.1, 0.9]]
    for function, argument, order in (
        (ndimage.affine_transform, matrix, 1),
        (ndimage.affine_transform, matrix, 3),
        (ndimage.shift, (0.3, 1.6, -2.2), 3),
    ):
        got = function(volume, argument, order=order, **own)[-20:].astype("i2")
        assert abs(got - function(few, argument, order=order, **own)).max() <= 1
        del got
        cupy.get_default_memory_pool().free_all_blocks()
