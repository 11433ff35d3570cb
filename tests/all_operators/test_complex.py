"""Complex images in the samplers and the resizes."""

from functools import partial

import numpy as np
import pytest
import scipy.ndimage
from arrays import VIEWS, assert_close, innermost, values
from emulator import programs_of

import cudnn_ops as ops

IMAGE = (2, 3, 5, 6)
nan, inf = np.nan, np.inf


def operators(random, batch=2):
    """Each function's name, and its arguments after the image."""
    return {
        "grid_sample": (random.uniform(-1.3, 1.3, (batch, 4, 7, 2)),),
        "spatial_transformer": (np.eye(2, 3) + random.uniform(-0.3, 0.3, (batch, 2, 3)), (4, 7)),
        "resize": ((4, 7),),
        "resize_nearest": ((4, 7),),
    }


every_operator = pytest.mark.parametrize("name", operators(np.random.default_rng(0)))


@pytest.mark.parametrize(("order", "mode"), [(0, "nearest"), (1, "linear"), (3, "bspline")])
def test_complex_samples_are_scipys(order, mode):
    random, fill = np.random.default_rng(0), 1.5 - 2j
    image, points = values(random, (7, 9), np.complex128), random.uniform(-4, 12, (300, 2))
    theirs = {"order": order, "mode": "grid-constant", "cval": fill, "prefilter": False}
    ours = {"mode": mode, "coords": "pixel", "indexing": "ij", "fill": fill}
    got = ops.grid_sample(image[None, None], points[None], **ours)
    assert_close(got[0, 0], scipy.ndimage.map_coordinates(image, points.T, **theirs))


@every_operator
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_image_is_its_two_parts(name, dtype):
    random = np.random.default_rng(1)
    x, others, function = values(random, IMAGE, dtype), operators(random)[name], getattr(ops, name)
    x[0, 0, 2, 2], x[1, 1, 2, 2] = complex(inf, 1), complex(1, nan)
    y = function(x, *others)
    assert y.dtype == dtype
    assert_close((y.real, y.imag), (function(x.real, *others), function(x.imag, *others)), 0)


@every_operator
def test_a_complex_dx_is_the_adjoint(name):
    random = np.random.default_rng(2)
    x, others = values(random, IMAGE, np.complex128), operators(random)[name]
    y = getattr(ops, name)(x, *others)
    dy, backward = values(random, y.shape, y.dtype), getattr(ops, f"{name}_backward")
    dx = backward(dy, IMAGE, *others) if "resize" in name else backward(dy, x, *others)[0]
    assert np.vdot(dy, y) == pytest.approx(np.vdot(dx, x), abs=1e-10)


@pytest.mark.parametrize("name", ["grid_sample", "spatial_transformer"])
@pytest.mark.parametrize("fill", [0, 1 - 2j])
def test_the_gradient_of_positions_in_a_complex_image_is_real(name, fill):
    random = np.random.default_rng(3)
    x, (source, *size) = values(random, IMAGE, np.complex128), operators(random)[name]
    step, options = 1e-7 * values(random, source.shape, float), {"mode": "cubic", "fill": fill}
    ahead, behind = (getattr(ops, name)(x, source + s, *size, **options) for s in (step, -step))
    dy = values(random, ahead.shape, ahead.dtype)
    _, gradient = getattr(ops, f"{name}_backward")(dy, x, source, *size, **options)
    assert gradient.dtype == source.dtype
    assert np.vdot(gradient, step) == pytest.approx(np.vdot(dy, ahead - behind).real / 2, rel=1e-5)


def test_the_fill_and_undefined_points_of_a_complex_image(anywhere):
    x, grid = np.ones((1, 3, 2, 2), np.complex64), np.float32([[[(9, 0), (nan, 0)]]])
    for fill in (0, 2.5, complex(-0.0, inf), np.complex64(3 + 3j)):
        y = anywhere.grid_sample(x, grid, fill=fill)[0, 1, 0]
        assert y[0].tobytes() == np.complex64(fill).tobytes()
        assert np.isnan(y[1].real) and np.isnan(y[1].imag)


def test_deterministic_complex_gradients_do_not_depend_on_strides(anywhere):
    random = np.random.default_rng(4)
    x, dy = values(random, (2, 1, 2, 5, 6), np.complex64)
    backward = partial(anywhere.grid_sample_backward, deterministic=True)
    grid = values(random, (1, 5, 6, 2))
    for view in (innermost, VIEWS[3]):
        assert_close(backward(view(dy), view(x), grid), backward(dy, x, grid), tolerance=0)


def test_empty_complex_arrays(anywhere):
    x, grid = np.ones(IMAGE, np.complex64), np.zeros((2, 0, 3, 2), np.float32)
    y = anywhere.grid_sample(x, grid, fill=1j)
    assert_close(anywhere.grid_sample_backward(y, x, grid, fill=1j), (0 * x, grid))
    assert_close(anywhere.resize_backward(y, IMAGE, (0, 3)), 0 * x)


@every_operator
@pytest.mark.parametrize(
    ("shape", "view", "batch"),
    [((2, 1, 5, 6), np.asarray, 2), (IMAGE, innermost, 2), (IMAGE, np.asarray, 1)],
)
def test_the_usual_complex_images_are_not_copied(name, shape, view, batch):
    x, others = view(np.ones(shape, np.complex128)), operators(np.random.default_rng(5), batch)
    function, backward = getattr(ops, name), getattr(ops, f"{name}_backward")
    programs = programs_of(lambda: backward(function(x, *others[name]), x, *others[name]))
    assert all(program.memory < x.nbytes / 2 for program in programs)


@every_operator
def test_wider_complex_types_are_refused(name):
    dy, others = np.ones((2, 3, 4, 7), np.clongdouble), operators(np.random.default_rng(6))[name]
    if dy.itemsize == np.complex128().itemsize:
        pytest.skip("NumPy has no wider type here")
    with pytest.raises(TypeError, match=r"^dy must be"):
        getattr(ops, f"{name}_backward")(dy, IMAGE, *others)
