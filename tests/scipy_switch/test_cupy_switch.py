"""The switch for cupyx.scipy.ndimage."""

import inspect

import numpy as np
import pytest
from scipy_switching import counts, leaving, taking
from splines import MODES

from cudnn_ops import ndimage
from cudnn_ops._switching.names import OF_NDIMAGE

X = np.random.default_rng(0).random((20, 30, 25)) * 200
TURN = [[0.91, 0.213, -0.117], [-0.153, 0.957, 0.259], [0.101, -0.307, 0.903]]


@pytest.fixture
def C(cupy):
    import cupyx.scipy.ndimage

    return cupyx.scipy.ndimage


def test_its_functions_are_taken_over_and_keep_their_signatures(C):
    def state():
        functions = [getattr(C, name) for name in OF_NDIMAGE]
        return list(map(inspect.signature, functions)), [f.__code__ for f in functions]

    signatures, codes = state()
    with ndimage.enable():
        assert state()[0] == signatures and not set(state()[1]) & set(codes)
    assert state()[1] == codes


def arguments(cupy, name):
    """No position is near a tie or an edge, where CuPy's float32 positions would differ."""
    points = cupy.asarray(np.random.default_rng(1).integers(-30, 60, (3, 40, 50)) + 0.3, "f4")
    weights = cupy.asarray([0.1, 0.5, 0.2, 0.15])
    return {
        "map_coordinates": (points,),
        "affine_transform": (cupy.asarray(TURN), 0.3137, (9, 8, 7)),
        "shift": ((0.3, -2.2, 7.4),),
        "zoom": ((1.95, 0.1, 3.88),),
        "rotate": (23,),
        "gaussian_filter": ((1, 0, 2),),
        "gaussian_filter1d": (2,),
        "uniform_filter": ((3, 4, 1),),
        "uniform_filter1d": (4,),
        "correlate1d": (weights,),
        "convolve1d": (weights, 0),
    }.get(name, ())


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", OF_NDIMAGE)
def test_results_are_cupys(cupy, C, name, mode):
    if mode == "grid-constant" and name in OF_NDIMAGE[7:]:  # the filters
        with taking(0), pytest.raises(RuntimeError, match="boundary mode not supported"):
            getattr(C, name)(cupy.asarray(X), *arguments(cupy, name), mode=mode)
        return
    turn = OF_NDIMAGE.index(name) + MODES.index(mode)
    x = cupy.asarray(X.astype(("f4", "f8", "i2")[turn % 3], order="CF"[turn % 2]))
    for options in [{"order": 1}, {"order": 3}] if name in OF_NDIMAGE[:5] else [{}]:
        given = (x, *arguments(cupy, name)), {"mode": mode, **options}
        want = getattr(C, name)(*given[0], **given[1])
        with taking():
            got = getattr(C, name)(*given[0], **given[1])
        assert (type(got), got.dtype, got.strides) == (type(want), want.dtype, want.strides)
        np.testing.assert_allclose(got.get(), want.get(), atol=2 if got.dtype == "i2" else 0.01)


@pytest.mark.gpu
def test_its_own_options_and_ways_are_left(cupy, C):
    x, turn = cupy.asarray(X, "f4"), cupy.asarray(TURN, "f4")
    with leaving("only this library has"):
        C.zoom(x, 2, order=1, mode="opencv")
        C.affine_transform(x, cupy.eye(4, dtype="f4"), order=1, texture_memory=True)
    with leaving("is not SciPy's"):
        C.zoom(x, 2, order=1, mode="grid-constant", cval=3)
        C.correlate1d(x, cupy.asarray([-1.0, 0, 1]))
        C.gaussian_filter(x, (0.1, 1, 1), order=(1, 0, 0))
    with leaving("unusual"), pytest.raises((TypeError, ValueError)):
        C.affine_transform(x, turn.get(), order=1)
    with leaving("too small", always=False):
        C.gaussian_filter(x, 1)
    assert counts() == (0, 1) and "left to CuPy" in ndimage.report()


@pytest.mark.gpu
def test_the_output_may_be_the_input(cupy, C):
    x = cupy.asarray(X, "f4")
    want = C.gaussian_filter(x, 2)
    with taking():
        assert C.gaussian_filter(x, 2, output=x) is x
    np.testing.assert_allclose(x.get(), want.get(), atol=1e-3)
