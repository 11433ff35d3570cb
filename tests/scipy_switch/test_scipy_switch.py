"""The switch for SciPy: what it takes, what it leaves, and that a program works as without it."""

import enum
import inspect
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import scipy.ndimage as S
from processes import python
from scipy.ndimage import zoom as imported_early
from scipy_switching import counts, leaving, taking

from cudnn_ops import SetupError, ndimage
from cudnn_ops._runtime import guest
from cudnn_ops._switching.names import OF_NDIMAGE
from cudnn_ops.ndimage import _placing
from cudnn_ops.ndimage._switch import gains, router

X = np.random.default_rng(0).random((20, 30), "f4")
CALLS = {
    "zoom": lambda x, **k: S.zoom(x, (1, 1 + 1e-9), **k),
    "shift": lambda x, **k: S.shift(x, 0.3, **k),
    "rotate": lambda x, **k: S.rotate(x, 20, reshape=False, **k),
    "affine_transform": lambda x, **k: S.affine_transform(x, [[1, 0.1], [0.13, 0.9]], **k),
    "map_coordinates": lambda x, **k: S.map_coordinates(x, list(np.indices(x.shape) * 0.9), **k),
    "spline_filter": S.spline_filter,
    "spline_filter1d": S.spline_filter1d,
    "gaussian_filter": lambda x, **k: S.gaussian_filter(x, 2, **k),
    "gaussian_filter1d": lambda x, **k: S.gaussian_filter1d(x, 2, **k),
    "uniform_filter": S.uniform_filter,
    "uniform_filter1d": lambda x, **k: S.uniform_filter1d(x, 4, **k),
    "correlate1d": lambda x, **k: S.correlate1d(x, [1, 2, 0.5], **k),
    "convolve1d": lambda x, **k: S.convolve1d(x, [1, 2, 0.5], **k),
}
every_function = pytest.mark.parametrize("name", OF_NDIMAGE)


@pytest.fixture(params=["reference", pytest.param("gpu", marks=pytest.mark.gpu)])
def place(request):
    """Without a GPU, `always` takes calls on the reference."""
    if request.param == "gpu":
        with mock.patch.object(_placing, "_compute", wraps=_placing._compute) as compute:
            yield
        assert compute.called
    else:
        with mock.patch.object(guest, "start", side_effect=SetupError("no GPU")):
            yield


def assert_as_scipys(got, want):
    assert (type(got), got.dtype, got.strides) == (type(want), want.dtype, want.strides)
    assert got.flags.writeable
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-6)


def mapped(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return np.load(tmp_path / "x.npy", mmap_mode="r")


@every_function
def test_any_array_gives_scipys_result(place, name, tmp_path):
    read_only = np.broadcast_to(X[:1], X.shape)
    views = X.astype(">f4"), np.asfortranarray(X), X[::-1, ::2], read_only, mapped(tmp_path)
    for x in (X, *views, np.ma.masked_less(X, 0.5), X.view(np.matrix)):
        want = CALLS[name](x)
        with taking():
            assert_as_scipys(CALLS[name](x), want)


@every_function
def test_output_may_be_a_type_a_view_or_the_input(place, name):
    def outputs():
        x, whole = X.copy(), np.zeros((60, 20), ">f8")
        view = whole.T[:, ::-2]
        assert CALLS[name](X, output=view) is view and CALLS[name](x, output=x) is x
        return whole, x, CALLS[name](X, output="f8")

    want = outputs()
    with taking(3):
        got = outputs()
    for pair in zip(got, want, strict=True):
        assert_as_scipys(*pair)


def test_a_call_that_reads_what_it_has_written_is_left():
    def outputs():
        x, y = X.copy(), X.copy()
        S.shift(x, 1, x, order=1), S.gaussian_filter1d(y[:-1], 1, output=y[1:])
        return x, y

    want = outputs()
    with leaving("output overlaps"):
        np.testing.assert_array_equal(outputs(), want)


def test_it_reaches_early_imports_other_threads_and_other_functions():
    with taking(4), ThreadPoolExecutor(1) as pool:
        imported_early(X, 2), pool.submit(S.zoom, X, 2).result(), S.sobel(X)
    assert "correlate1d: 2 taken" in ndimage.report()


def test_a_call_that_is_left_is_counted_once_with_its_time():
    with leaving("too small", always=False):
        S.gaussian_filter(X, 2), S.rotate(np.stack([X, X]), 9)
    assert (
        counts() == (0, 2) and "gaussian_filter: 0 taken, 1 left to SciPy (0.0" in ndimage.report()
    )


def test_only_and_nested_blocks():
    with ndimage.enable("zoom", always=True):
        S.shift(X, 1), S.zoom(X, 2)
        with ndimage.enable(iter(["shift"]), always=True):
            S.shift(X, 1), S.zoom(X, 2, order=1)
        S.zoom(X, 2)
    assert "zoom: 2 taken" in ndimage.report() and "shift: 1 taken" in ndimage.report()
    with pytest.raises(ValueError, match="^only must be one of"):
        ndimage.enable("label")


def test_the_functions_look_the_same_and_disable_leaves_no_trace():
    def state():
        functions = [getattr(S, name) for name in OF_NDIMAGE]
        looks = [(inspect.signature(f), inspect.getsource(f), pickle.dumps(f)) for f in functions]
        return looks, [f.__code__ for f in functions], set(vars(S._filters)), sys.meta_path[:]

    before = state()
    with ndimage.enable():
        assert state()[0] == before[0] and state()[1] != before[1]
    assert state() == before


def test_a_function_that_the_program_has_replaced_stays_its_own():
    with mock.patch.object(S, "zoom", lambda x, zoom: "mine"), taking(0):
        assert S.zoom(X, 2) == "mine"


@pytest.mark.parametrize(
    "call",
    [
        lambda: S.zoom(X, 2, order=7),
        lambda: S.zoom(X.astype("f2"), 2),
        lambda: S.zoom(X, 2, output="f2"),
        lambda: S.zoom(X, (1, 2, 3)),
        lambda: S.zoom(X),
        lambda: S.shift(X, 1, output=np.broadcast_to(X, X.shape)),
        lambda: S.gaussian_filter(X, 1, mode="opencv"),
        lambda: S.map_coordinates(X, np.ones((3, 5))),
    ],
)
def test_bad_arguments_get_scipys_own_error(call):
    with pytest.raises((RuntimeError, TypeError, ValueError)) as want:
        call()
    with taking(0), pytest.raises(want.type) as got:
        call()
    assert str(got.value) == str(want.value) and got.value.__context__ is want.value.__context__


@pytest.mark.parametrize(
    "call",
    [
        lambda: S.zoom(X, (n for n in (2, 3))),
        lambda: S.gaussian_filter(X, iter([1, 2]), mode="nearest"),
        lambda: S.gaussian_filter(X, -1),
        lambda: S.uniform_filter((X > 0.9) * np.uint8(255), 5, output=bool),
        lambda: S.shift(X, np.nan, order=0),
        lambda: S.uniform_filter(X, 3, origin=iter([1, 0])),
    ],
)
def test_what_only_scipy_accepts_is_left_to_it(call):
    want = call()
    with taking(0):
        np.testing.assert_array_equal(call(), want)


def test_arguments_as_people_pass_them(place):
    mode = enum.StrEnum("Mode", ["nearest"]).nearest
    want = S.zoom(X, [2, 1.5], order=1, mode="nearest")
    with taking(2):
        assert_as_scipys(S.zoom(X, np.array([2, 1.5]), None, np.int8(1), mode), want)
        assert_as_scipys(
            S.zoom(input=X.tolist(), zoom=(2, 1.5), output="f4", order=1, mode=mode), want
        )


def test_a_lazy_image_is_read_once_though_the_call_is_left():
    class Lazy:
        shape, dtype, reads = X.shape, X.dtype, 0

        def __array__(self, dtype=None, copy=None):
            self.reads += 1
            return X

    with taking(0):
        S.gaussian_filter(image := Lazy(), -1)
    assert image.reads == 1


def test_a_subclass_as_output_comes_back_as_from_scipy():
    want = S.shift(X, 1, np.ma.zeros(X.shape))
    with taking():
        assert type(S.shift(X, 1, np.ma.zeros(X.shape))) is type(want)


@pytest.mark.parametrize(
    "program",
    [
        "import atexit; from scipy.ndimage import zoom; atexit.register(work)",
        "from scipy.ndimage import zoom; sys.modules['queue'] = None; work()",
        "with mock.patch.dict(sys.modules): from scipy.ndimage import zoom\nwork()",
    ],
)
def test_a_large_call_works_where_importing_is_hard(program):
    start = "import sys, numpy; from unittest import mock\n"
    work = "def work(): print(zoom(numpy.ones((600, 600)), 2).shape)\n"
    done = python("-m", "cudnn_ops", "run", sys.executable, "-c", start + work + program)
    assert done.stdout == "(1200, 1200)\n", done.stderr


def test_scipys_warning_keeps_its_words():
    def message():
        with pytest.warns(UserWarning) as caught:
            S.zoom(X, 2, grid_mode=True)
        return [str(warning.message) for warning in caught]

    want = message()
    with taking():
        assert message() == want


def test_toggling_beside_calls_never_fails():
    want, stop = S.shift(X, 1, order=0), threading.Event()

    def calls():
        while not stop.is_set():
            assert np.array_equal(S.shift(X, 1, order=0), want)

    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(calls) for _ in range(2)]
        for _ in range(500):
            with ndimage.enable():
                S.shift(X, 1, order=0)
        stop.set()
    assert [own.result() for own in running] == [None, None]


def test_a_compiled_function_may_call_scipy(place, torch):
    def function(t):
        return torch.from_numpy(S.gaussian_filter(S.zoom((t + 1).numpy(), 2), 1)) * 2

    want = function(torch.from_numpy(X))
    with taking(2), warnings.catch_warnings(action="ignore"):
        torch.testing.assert_close(torch.compile(function, backend="eager")(torch.tensor(X)), want)


def test_small_calls_import_no_operator_and_later_imports_are_reached():
    done = python(
        "-c",
        "import sys, numpy; from cudnn_ops.ndimage._switch import enable, report; enable()\n"
        "assert 'scipy' not in sys.modules\n"
        "from scipy.ndimage import zoom\n"
        "for _ in range(3000): zoom(numpy.ones((64, 64)), 2, order=1)\n"
        "assert not {'cupy', 'cudnn_ops._ops'} & sys.modules.keys()\n"
        "assert 'libcuda' not in open('/proc/self/maps').read()\n"
        "print(report())",
    )
    assert counts(done.stdout) == (0, 3000), done.stderr


def test_without_a_gpu_scipy_runs_after_one_warning():
    program = (
        "import numpy, scipy.ndimage as S; from cudnn_ops import ndimage\n"
        "x = numpy.ones((100, 100, 100)); want = S.zoom(x, 1.9); ndimage.enable()\n"
        "assert all((S.zoom(x, 1.9) == want).all() for _ in range(2)); print(ndimage.report())"
    )
    done = python("-W", "error", "-c", program, CUDA_VISIBLE_DEVICES="")
    assert counts(done.stdout) == (0, 2) and "2  the GPU stack is broken" in done.stdout, (
        done.stderr
    )
    assert done.stderr.count("leaves its work to SciPy") == done.stderr.count("To fix it") == 1


def test_a_large_direct_call_without_a_gpu_warns_once_on_the_logger():
    program = (
        "import numpy; from cudnn_ops import ndimage\n"
        "for side in (9, 600, 600): print(ndimage.uniform_filter(numpy.ones((side, side))).min())"
    )
    done = python("-c", program, CUDA_VISIBLE_DEVICES="")
    assert done.stdout.split() == ["1.0"] * 3 and done.stderr.count("computes on the CPU") == 1


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("a CUDA error"), guest.Unavailable("no")]
)
def test_a_failure_here_is_scipys_call(error):
    want = S.zoom(X, 2)
    failing = mock.patch.object(_placing, "_through_gpu", side_effect=error)
    forgetting = mock.patch.object(router.SCIPY, "lasting_reason")
    with mock.patch.object(guest, "start"), forgetting, failing, taking(0):
        np.testing.assert_array_equal(S.zoom(X, 2), want)


@pytest.mark.parametrize("error", [_placing.OutputSpoiled, KeyboardInterrupt])
def test_a_call_that_cannot_be_made_again_raises_and_is_reported_as_stopped(error):
    failing = mock.patch.object(_placing, "_through_gpu", side_effect=error)
    with mock.patch.object(guest, "start"), failing, leaving("stopped"), pytest.raises(error):
        S.zoom(X, 2)


def simulated(call_seconds, calls, our_seconds):
    """A program's time with the switch, and the calls that were taken."""
    clock, taken = mock.Mock(now=0.0), 0
    clock.monotonic, clock.thread_time = lambda: clock.now, lambda: 0
    with mock.patch.object(gains, "time", clock):
        account, expected = gains.Account(gains.START_SECONDS), 0.6 * call_seconds
        for _ in range(calls):
            if not account.can_afford(expected, gains.CALL_SECONDS):
                account.note_speed(expected, call_seconds)
                account.note_missed(expected, gains.CALL_SECONDS)
                clock.now += call_seconds
                continue
            clock.now += our_seconds + (0 if account.has_started else gains.START_SECONDS)
            with account.starting():
                account.note_gain(account.scaled(expected) - our_seconds)
            taken += 1
    return clock.now, taken


@pytest.mark.parametrize("call_seconds", [0.003, 0.05, 0.3, 2])
def test_no_program_is_slower_by_more_than_its_leeway(call_seconds):
    for calls in (1, 2, 5, 20, 50, 300, 5000):
        seconds, taken = simulated(call_seconds, calls, 0.001)
        assert seconds <= 1.05 * call_seconds * calls + 0.1
    assert taken or call_seconds * calls < 20


def test_a_gpu_that_others_keep_busy_is_used_sparingly():
    seconds, taken = simulated(0.01, 20000, 0.05)
    assert seconds < 1.07 * 200 and taken
