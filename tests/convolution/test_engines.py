"""cuDNN's engines: those that are barred never run, and one that fails gives way to the next."""

import ctypes
import importlib
import itertools
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from arrays import assert_close, planned_array, values
from devices import H100

import cudnn_ops as ops
from cudnn_ops._arrays import gpu, host
from cudnn_ops._cudnn import engines, graph
from cudnn_ops._cudnn.library import library
from cudnn_ops._ops.convolution import cudnn

EXECUTION_FAILED, PREREQUISITE_MISSING, SUBLIBRARY_UNAVAILABLE = 5000, 3008, 3009
STATUSES = (EXECUTION_FAILED, PREREQUISITE_MISSING, SUBLIBRARY_UNAVAILABLE)
GLOBAL_INDEX = 1301
X, W = (values(np.random.default_rng(0), shape) for shape in ((2, 8, 9, 9), (8, 8, 3, 3)))


@pytest.mark.parametrize(
    ("task", "cudnn", "cublas", "capability", "deterministic", "barred"),
    [
        ("expand", 90100, (12, 1, 0), 75, False, {23}),
        ("contract", 90701, (12, 8, 0), 90, False, set()),
        ("contract", 90800, (12, 8, 0), 90, False, {23}),
        ("contract", 91401, (13, 0, 0), 80, False, {23}),
        ("contract", 91500, (13, 0, 0), 80, False, set()),
        ("contract", 92200, (13, 1, 0), 120, False, set()),
        ("contract", 92300, (13, 6, 0), 120, False, {58}),
        ("expand", 92900, (12, 9, 3), 120, False, {23, 63}),
        ("correlate", 92900, (13, 1, 0), 120, False, {63}),
        ("correlate", 92900, (13, 6, 1), 120, False, set()),
        ("correlate", 92900, (13, 1, 0), 100, False, set()),
        ("contract", 92301, (13, 1, 0), 86, True, {5}),
        ("contract", 92301, (13, 1, 0), 86, False, set()),
        ("contract", 92301, (13, 1, 0), 90, True, set()),
        ("contract", 92400, (13, 1, 0), 86, True, set()),
    ],
)
def test_the_scope_of_each_erratum(task, cudnn, cublas, capability, deterministic, barred):
    errata = importlib.import_module("cudnn_ops._ops.convolution.errata")
    stack = errata.Stack(cudnn, cublas, capability)
    assert errata.barred_engines(task, stack, deterministic) == barred


@pytest.mark.parametrize(
    ("shape", "outputs", "dtype", "barred"),
    [
        ((1, 64, 8, 1441), 64, np.float16, {"correlate": 62}),
        ((11, 64, 8, 131), 64, np.float16, {"correlate": 62}),  # over the whole batch
        ((8, 64, 8, 1441), 64, np.float16, {"correlate": 62}),  # over one image
        ((1, 11528, 8, 8), 64, np.float16, {"contract": 58}),
        ((1, 64, 8, 8), 11528, np.float16, {"expand": 63}),
        ((1, 64, 8, 1440), 64, np.float16, {}),
        ((1, 64, 8, 1441), 64, np.float32, {}),
    ],
)
def test_engines_that_call_cublas_are_barred_from_sums_that_it_cuts_short(
    shape, outputs, dtype, barred
):
    found = {}

    def record(operator, problem, operands):
        for task in problem.tasks:
            for index in cudnn._refusals(problem, task, H100).indices - {23}:
                found[task.kind] = index

    x, w = planned_array(shape, dtype), planned_array((outputs, shape[1], 1, 1), dtype)
    versions = SimpleNamespace(version=91900, cublas_version=(13, 1, 0))
    with (
        mock.patch.object(host, "compute", record),
        mock.patch.object(cudnn, "library", lambda: versions),
    ):
        ops.conv_backward(ops.conv(x, w), x, w)
    assert found == barred


@pytest.fixture
def convolve(cupy):
    """Checks one call on cuDNN. The first is planned afresh."""

    def run(function=ops.conv_transpose, **keywords):
        y = function(cupy.asarray(X), cupy.asarray(W), backend="cudnn", **keywords)
        assert_close(y.get(), function(X, W))

    gpu.calls.clear()
    yield run
    gpu.calls.clear()


@contextmanager
def intercepted(name, replacement):
    """`replacement` takes the real cuDNN function, then its arguments."""
    functions = library().functions
    real = functions[name]
    with mock.patch.dict(functions, {name: lambda *arguments: replacement(real, *arguments)}):
        yield


def failing_engines(count, status, attempts):
    """The first `count` engines to run fail, whenever they run."""

    def execute(real, handle, plan, pack):
        attempts.append(plan.value)
        is_faulty = plan.value in list(dict.fromkeys(attempts))[:count]
        return status if is_faulty else real(handle, plan, pack)

    return intercepted("cudnnBackendExecute", execute)


@pytest.mark.gpu
def test_a_barred_engine_is_never_run(convolve):
    def all_are_23(real, descriptor, attribute, *others):
        status = real(descriptor, attribute, *others)
        if attribute == GLOBAL_INDEX:
            ctypes.cast(others[-1], ctypes.POINTER(ctypes.c_int64))[0] = 23
        return status

    with (
        intercepted("cudnnBackendGetAttribute", all_are_23),
        pytest.raises(ops.UnsupportedError, match="no engine"),
    ):
        convolve()


@pytest.mark.gpu
@pytest.mark.parametrize("status", STATUSES)
@pytest.mark.parametrize("deterministic", [False, True])
def test_an_engine_that_cannot_run_is_replaced_for_good(convolve, status, deterministic):
    attempts = []
    with failing_engines(1, status, attempts):
        convolve(ops.conv, deterministic=deterministic)
        count = len(attempts)
        convolve(ops.conv, deterministic=deterministic)
    assert len(attempts) == count + 1 and attempts[-1] != attempts[0]


@pytest.mark.gpu
def test_an_engine_that_stops_working_is_replaced_unless_the_bits_must_stay(convolve):
    convolve(), convolve(deterministic=True)
    with failing_engines(1, EXECUTION_FAILED, []):
        convolve()
    with failing_engines(1, EXECUTION_FAILED, []), pytest.raises(ops.CudnnError):
        convolve(deterministic=True)


@pytest.mark.gpu
def test_if_every_engine_fails_the_error_says_why_and_the_next_call_works(convolve):
    with failing_engines(1000, EXECUTION_FAILED, []), pytest.raises(ops.CudnnError) as raised:
        convolve()
    assert raised.value.status == EXECUTION_FAILED
    convolve()


@pytest.mark.gpu
@pytest.mark.parametrize("status", STATUSES[1:])
def test_an_engine_that_lacks_a_library_is_passed_over(convolve, status):
    def lacking(count):
        real, built = graph.execution_plan, itertools.count()

        def build(*arguments):
            if next(built) < count:
                raise library()._error("cudnnBackendFinalize", status)
            return real(*arguments)

        return mock.patch.object(graph, "execution_plan", build)

    with lacking(1000), pytest.raises(ops.SetupError, match=f"(?s){status}.* pip install"):
        convolve()
    with lacking(1):
        convolve()


@pytest.mark.gpu
def test_each_set_of_addresses_gets_its_own_result(cupy):
    w, count = cupy.asarray(W), engines.MAX_PACKS + 2
    images = [cupy.asarray(X * 2.0**-i) for i in range(count)]
    for _ in range(2):
        results = [ops.conv_transpose(x, w, backend="cudnn") for x in images]
        for i, y in enumerate(results):
            assert_close(y.get() * 2.0**i, ops.conv_transpose(X, W))
