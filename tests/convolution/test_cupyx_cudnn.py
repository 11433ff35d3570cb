"""CuPy 13's convolutions, the modules that `install` adds, and SigPy on top of them."""

import importlib.util
import inspect
import itertools
import pickle
import re
import sys
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from arrays import assert_close, values
from processes import output, python, start
from scipy import signal

from cudnn_ops.compat import cupyx_cudnn
from cudnn_ops.compat.cupyx_cudnn import CUDNN_TENSOR_NCHW as NCHW
from cudnn_ops.compat.cupyx_cudnn import CUDNN_TENSOR_NHWC as NHWC

FORWARD, DATA, FILTER = FUNCTIONS = (
    cupyx_cudnn.convolution_forward,
    cupyx_cudnn.convolution_backward_data,
    cupyx_cudnn.convolution_backward_filter,
)
TARGETS = {FORWARD: "y", DATA: "y", FILTER: "gW"}
MODULES = ("cupyx.cudnn", "cupy.cudnn", "cupy.cuda.cudnn")
# The shapes of x and W, then pad, stride, dilation and groups.
LAYERS = {
    "1-D": ((2, 3, 12), (4, 3, 3), (1,), (2,), (1,), 1),
    "2-D": ((2, 3, 9, 10), (5, 3, 3, 2), (2, 0), (2, 3), (1, 1), 1),
    "grouped": ((2, 4, 9, 8), (6, 2, 3, 2), (1, 2), (1, 2), (2, 3), 2),
    "depthwise": ((1, 4, 7, 8), (4, 1, 3, 3), (1, 1), (1, 1), (1, 1), 4),
    "3-D": ((2, 2, 5, 6, 7), (3, 2, 2, 3, 2), (1, 0, 1), (1, 2, 2), (1, 1, 1), 1),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)


def by_scipy(random, x, W, pad, stride, dilation, groups):
    """The result without a bias, a random gradient for it, and the gradients of x and W."""
    steps, taps = (tuple(slice(None, None, n) for n in each) for each in (stride, dilation))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *zip(pad, pad, strict=True)])
    spread = np.zeros((*W.shape[:2], *(np.subtract(W.shape[2:], 1) * dilation + 1)))
    spread[..., *taps] = W
    y = np.zeros((len(x), len(W), *(np.subtract(padded.shape, spread.shape)[2:] + 1)))
    gy, gx, gW = np.zeros_like(y), np.zeros_like(padded), np.zeros_like(spread)
    gy[..., *steps] = values(random, gy[..., *steps].shape, x.dtype)
    for n, o, c in np.ndindex(len(x), *W.shape[:2]):
        i = o // (len(W) // groups) * W.shape[1] + c
        y[n, o] += signal.correlate(padded[n, i], spread[o, c], "valid")
        gx[n, i] += signal.convolve(gy[n, o], spread[o, c], "full")
        gW[o, c] += signal.correlate(padded[n, i], gy[n, o], "valid")
    inside = (slice(p, p + size) for p, size in zip(pad, x.shape[2:], strict=True))
    return y[..., *steps], gy[..., *steps].astype(x.dtype), gx[..., *inside], gW[..., *taps]


def prepared(xp, function, layer="2-D", dtype="float32", bias=True, d_layout=NCHW, w_layout=NCHW):
    """A call's arguments by name, with NaN in its target, and what it should write there."""
    random, (x_shape, w_shape, *geometry) = np.random.default_rng(0), LAYERS[layer]
    x, W = values(random, x_shape, dtype), values(random, w_shape, dtype)
    y, gy, gx, gW = by_scipy(random, x, W, *geometry)
    arrays, want = {
        FORWARD: ({"x": x, "W": W}, y),
        DATA: ({"W": W, "x": gy}, gx),
        FILTER: ({"x": x, "gy": gy}, gW),
    }[function]
    call = dict(zip(("pad", "stride", "dilation", "groups"), geometry, strict=True))
    call |= {"auto_tune": True, "tensor_core": "auto", "d_layout": d_layout, "w_layout": w_layout}
    if function is not FORWARD:
        call["deterministic"] = False
    if function is not FILTER:
        b = values(random, want.shape[1:2], dtype)
        call["b"] = xp.asarray(b) if bias else None
        want = want + bias * b.reshape(-1, *[1] * (want.ndim - 2))

    def arranged(name, array):
        layout = w_layout if "W" in name else d_layout
        return (np.moveaxis(array, 1, -1) if layout == NHWC else array).copy()

    arrays[TARGETS[function]] = np.full(want.shape, np.nan, dtype)
    call |= {name: xp.asarray(arranged(name, array)) for name, array in arrays.items()}
    return call, arranged(TARGETS[function], want.astype(dtype))


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def check(function, call, want, tolerance=None):
    assert function(**call) is None
    assert_close(on_host(call[TARGETS[function]]), want, tolerance)


def test_the_signatures_are_cupy_13s():
    common = "pad, stride, dilation, groups, *, {}auto_tune, tensor_core, d_layout=0, w_layout=0)"
    expected = {
        FORWARD: "(x, W, b, y, " + common.format(""),
        DATA: "(W, x, b, y, " + common.format("deterministic, "),
        FILTER: "(x, gy, gW, " + common.format("deterministic, "),
    }
    for function, text in expected.items():
        parameters = inspect.signature(function).parameters.values()
        assert str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])) == text


@every_function
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("dtype", "bias"), [("f2", True), ("f4", False), ("f8", True)])
def test_the_values_are_scipys(xp, function, layer, dtype, bias):
    check(function, *prepared(xp, function, layer, dtype, bias), 3e-3 if dtype == "f2" else None)


@every_function
@pytest.mark.parametrize("layouts", [(NHWC, NHWC), (NHWC, NCHW), (NCHW, NHWC)])
def test_images_and_weights_may_each_have_their_channels_last(xp, function, layouts):
    check(function, *prepared(xp, function, "grouped", "float32", True, *layouts))


@every_function
def test_any_array_may_be_a_view(xp, function):
    """SigPy passes flipped filters, and the parts of complex arrays."""
    call, want = prepared(xp, function)
    for name in call.keys() & {"x", "W", "b", "y", "gy", "gW"}:
        array = call[name]
        call[name] = xp.zeros((*array.shape, 2), array.dtype)[..., ::-1, 1]
        call[name][...] = array
    check(function, call, want)


@pytest.mark.parametrize("w_layout", [NCHW, NHWC])
def test_the_kernels_copy_the_gradient_into_either_layout(emulator, w_layout):
    call, want = prepared(np, FILTER, "depthwise", w_layout=w_layout)
    with emulator.active():
        check(FILTER, call, want)


@every_function
def test_the_other_spellings_and_options_give_the_same_values(xp, function):
    call, want = prepared(xp, function)
    call |= {"dilation": None, "auto_tune": False, "tensor_core": "never", "groups": np.int64(1)}
    if "b" in call:
        call["b"] = call["b"].reshape(1, -1, 1, 1)
    if "deterministic" in call:
        call["deterministic"] = True
    check(function, call, want)
    check(function, call | {"tensor_core": "always"}, want, 3e-3)


@pytest.mark.parametrize("tensor_core", ["always", "auto", "never"])
def test_the_options_reach_the_operators(tensor_core):
    for function, name in zip(FUNCTIONS, ("conv", "conv_transpose", "conv_backward"), strict=True):
        call = prepared(np, function)[0] | {"tensor_core": tensor_core}
        if function is not FORWARD:
            call["deterministic"] = True
        operator = getattr(cupyx_cudnn.convolutions, name)
        with mock.patch.object(cupyx_cudnn.convolutions, name, wraps=operator) as spy:
            function(**call)
        assert spy.call_args.kwargs["allow_tf32"] is (tensor_core == "always")
        assert spy.call_args.kwargs.get("deterministic") is call.get("deterministic")


@pytest.mark.gpu
@every_function
def test_the_target_may_be_another_librarys_array(cupy, function):
    call, want = prepared(cupy, function, d_layout=NHWC, w_layout=NHWC)
    name = TARGETS[function]
    other = SimpleNamespace(__cuda_array_interface__=call[name].__cuda_array_interface__)
    function(**call | {name: other})
    assert_close(call[name].get(), want)


@every_function
@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("tensor_core", lambda _: True, ValueError, "tensor_core must be one of"),
        ("d_layout", lambda _: 2, ValueError, "d_layout must be CUDNN_TENSOR_NCHW"),
        ("w_layout", lambda _: "NHWC", TypeError, "w_layout must consist of integers"),
        ("pad", lambda _: "same", TypeError, "pad must consist of integers"),
        ("pad", lambda _: (1, 1, 1), ValueError, "(?s)padding must be.*padding is pad"),
        ("pad", lambda _: (-1, 0), ValueError, "padding must be from 0"),
        ("stride", lambda _: (0, 1), ValueError, "stride must be from 1"),
        ("dilation", lambda _: (1.0, 1), TypeError, "dilation must consist of integers"),
        ("groups", lambda _: 2, ValueError, "groups must be"),
        ("x", lambda x: x.tolist(), TypeError, "x must be a NumPy array or"),
        ("x", lambda x: x.astype("int32"), TypeError, "x must be one of float16"),
        ("x", lambda x: x[:1], ValueError, "must have the result's shape"),
        ("target", lambda _: None, TypeError, "(y|gW) must be a NumPy array or"),
        ("target", lambda a: a.astype("float64"), TypeError, "type float32, got float64"),
        ("target", lambda a: a[:, 1:], ValueError, "(?s)must have.* shape.*(is y|are gW)"),
        ("target", lambda a: a[:, :, :1], ValueError, "shape|output_size"),
        ("target", lambda a: a[0], ValueError, "shape|output_size"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(xp, function, name, change, error, message):
    call, _ = prepared(xp, function)
    target, name = call[TARGETS[function]], TARGETS[function] if name == "target" else name
    with pytest.raises(error, match=message):
        function(**call | {name: change(call[name])})
    assert np.isnan(on_host(target)).all()


@pytest.mark.parametrize("function", [FORWARD, DATA])
def test_a_bias_needs_one_value_for_each_channel(function):
    call, _ = prepared(np, function)
    with pytest.raises(ValueError, match=r"(?s)one value per output channel.*bias is b"):
        function(**call | {"b": call["b"][1:]})
    assert np.isnan(call["y"]).all()


@every_function
@pytest.mark.parametrize("keyword", ["d_layout", "w_layout"])
def test_channels_last_is_refused_for_volumes(function, keyword):
    with pytest.raises(ValueError, match=f"{keyword}=CUDNN_TENSOR_NHWC needs two spatial axes"):
        function(**prepared(np, function, "3-D")[0] | {keyword: NHWC})


@every_function
def test_the_target_must_not_overlap_an_input(xp, function):
    call, want = prepared(xp, function)
    memory = xp.ones(want.size + call["x"].size, "float32")
    call["x"] = memory[1 : 1 + call["x"].size].reshape(call["x"].shape)
    call[TARGETS[function]] = memory[: want.size].reshape(want.shape)
    with pytest.raises(ValueError, match="shares memory with x"):
        function(**call)
    assert (on_host(memory) == 1).all()


@every_function
def test_the_target_must_be_writable(function):
    call, _ = prepared(np, function)
    call[TARGETS[function]].flags.writeable = False
    with pytest.raises(ValueError, match=f"{TARGETS[function]} must be writable"):
        function(**call)


@pytest.mark.gpu
@every_function
def test_the_target_must_be_where_the_inputs_are(cupy, function):
    call, want = prepared(cupy, function)
    with pytest.raises(TypeError, match="expected both in one place"):
        function(**call | {TARGETS[function]: want})


def in_a_new_process(function, *arguments):
    """`install` changes CuPy for the rest of a process."""
    output(start(f"import test_cupyx_cudnn as t; t.{function.__name__}(*{arguments!r})"))


def install_twice():
    assert not any(map(importlib.util.find_spec, MODULES))
    cupyx_cudnn.install()
    modules = list(map(importlib.import_module, MODULES))
    cupyx_cudnn.install()
    assert all(map(importlib.util.find_spec, MODULES))

    import cupy.cuda.cudnn
    import cupyx.cudnn
    from cupy import cudnn

    assert [cupyx.cudnn, cudnn, cupy.cuda.cudnn] == modules == [sys.modules[n] for n in MODULES]
    for module, function in itertools.product(modules[:2], FUNCTIONS):
        assert getattr(module, function.__name__) is function
    assert cupy.cuda.cudnn.available
    assert (cupy.cuda.cudnn.CUDNN_TENSOR_NCHW, cupy.cuda.cudnn.CUDNN_TENSOR_NHWC) == (0, 1)
    with pytest.raises(AttributeError, match=r"pooling_forward.*stand-in.*convolution_forward"):
        _ = cudnn.pooling_forward
    assert "sigpy" not in sys.modules


@pytest.mark.usefixtures("cupy")
def test_install_adds_the_modules_once():
    in_a_new_process(install_twice)


def install_beside_others(folder):
    import cupy
    import cupyx

    cupyx.__path__.append(folder)
    loaded = sys.modules["cupy.cuda.cudnn"] = ModuleType("cupy.cuda.cudnn")
    cupyx_cudnn.install()
    assert importlib.import_module("cupyx.cudnn").is_real
    assert sys.modules["cupy.cuda.cudnn"] is loaded
    assert cupy.cudnn.convolution_forward is FORWARD


@pytest.mark.usefixtures("cupy")
def test_install_replaces_no_module_whether_imported_or_not(tmp_path):
    (tmp_path / "cudnn.py").write_text("is_real = True")
    in_a_new_process(install_beside_others, str(tmp_path))


def test_install_does_nothing_under_cupy_13(tmp_path):
    for name in MODULES:
        path = tmp_path.joinpath(*name.split(".")).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.with_name("__init__.py").write_text("__version__ = '13.6.0'")
    program = (
        "import sys, cudnn_ops\n"
        "cudnn_ops.compat.cupyx_cudnn.install()\n"
        f"assert not sys.modules.keys() & {MODULES}"
    )
    python("-c", program, PYTHONPATH=str(tmp_path)).check_returncode()


def test_install_says_how_to_get_cupy():
    program = (
        "import sys; sys.modules['cupy'] = sys.modules['cupyx'] = None\n"
        "import cudnn_ops; cudnn_ops.compat.cupyx_cudnn.install()"
    )
    assert re.search("SetupError: CuPy cannot be imported.*pip", python("-c", program).stderr)


def install_after(folder):
    sys.path.insert(0, folder)
    from sigpy.conv import convolve

    assert convolve() is None
    cupyx_cudnn.install()
    assert convolve() is FORWARD
    assert pickle.loads(pickle.dumps(convolve)) is convolve


@pytest.mark.usefixtures("cupy")
def test_install_reaches_a_package_that_has_looked_for_cudnn_as_sigpy_does(tmp_path):
    files = {
        "__init__": "",
        "config": "cupy_enabled, cudnn_enabled = True, False",
        "conv": (
            "from . import config\n"
            "def convolve(): return forward if config.cudnn_enabled else None\n"
            "if config.cudnn_enabled: from cupy.cudnn import convolution_forward as forward"
        ),
    }
    (tmp_path / "sigpy").mkdir()
    for name, text in files.items():
        (tmp_path / "sigpy" / f"{name}.py").write_text(text)
    in_a_new_process(install_after, str(tmp_path))


def compare_sigpy(sigpy, xp, rank, mode, is_layer, dtype):
    """`is_layer` adds a batch, channels and strides."""
    random = np.random.default_rng(rank)
    options = {"mode": mode, "multi_channel": is_layer}
    options["strides"] = (2, 3, 1)[:rank] if is_layer else None

    def noise(shape):
        real, imaginary = random.standard_normal((2, *shape))
        return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)

    def compare(function, first, second, *shape):
        want = function(first, second, *shape, **options)
        # On the CPU, a copy of NumPy's namespace sends SigPy down its path for the GPU.
        module = SimpleNamespace(**vars(np)) if xp is np else None
        find = (lambda _: module) if xp is np else sigpy.backend.get_array_module
        with mock.patch.object(sigpy.backend, "get_array_module", find):
            got = function(xp.asarray(first), xp.asarray(second), *shape, **options)
        assert isinstance(got, xp.ndarray) and (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(
            on_host(got),
            want,
            rtol=0,
            atol=300 * np.finfo(dtype).eps * abs(want).max(),
            err_msg=f"{function.__name__} {rank=} {options}",
        )
        return want

    data = noise((2, 3) * is_layer + (10, 8, 6)[:rank])
    filt = noise((4, 3) * is_layer + (3, 4, 2)[:rank])
    result = noise(compare(sigpy.convolve, data, filt).shape)
    compare(sigpy.convolve_data_adjoint, result, filt, data.shape)
    compare(sigpy.convolve_filter_adjoint, result, data, filt.shape)


def run_sigpy(library, order):
    xp = importlib.import_module(library)
    if order == "install first":
        cupyx_cudnn.install()
    import sigpy

    assert sigpy.config.cudnn_enabled == (order == "install first")
    cupyx_cudnn.install()
    compare_sigpy(sigpy, xp, 2, "full", True, "complex128")
    if order == "install first":
        for case in itertools.product((1, 2, 3), ("full", "valid"), (False, True), ("f4", "c8")):
            compare_sigpy(sigpy, xp, *case)


@pytest.mark.unsanitized
@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("order", ["install first", "import first"])
def test_unchanged_sigpy_gives_its_own_cpu_results(xp, order):
    pytest.importorskip("sigpy")
    in_a_new_process(run_sigpy, xp.__name__, order)
