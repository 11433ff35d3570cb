"""The convolutions on seeded random geometries: against PyTorch, and backend against backend."""

import itertools
import time

import numpy as np
import pytest
from arrays import FLOATS, assert_close, values
from backends import Emulated, Gpu, Reference
from emulator import kernels_of
from geometries import all_results, random_convolution
from hypothesis import given, settings
from hypothesis import strategies as st

import cudnn_ops as ops
from cudnn_ops._arrays import gpu
from cudnn_ops._cudnn import engines
from cudnn_ops._ops.convolution.cudnn import evenly_padded
from cudnn_ops._ops.convolution.geometry import Axis
from cudnn_ops._runtime import timing


def with_torch(torch, call):
    """PyTorch has no unequal padding, so it crops or pads by hand."""
    functional, options = torch.nn.functional, dict(call.options)
    x, w, bias = (torch.tensor(a, requires_grad=True) for a in (call.x, call.w, call.bias))
    rank, pads = x.ndim - 2, options.pop("padding")
    if call.name == "conv":
        padded = functional.pad(x, [n for pair in pads[::-1] for n in pair])
        y = getattr(functional, f"conv{rank}d")(padded, w, bias, **options)
    else:
        y = getattr(functional, f"conv_transpose{rank}d")(x, w, bias, **options)
        y = functional.pad(y, [-n for pair in pads[::-1] for n in pair])
    y.backward(torch.tensor(call.dy))
    return tuple(t.detach().numpy() for t in (y, x.grad, w.grad, bias.grad))


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32), depthwise=st.booleans())
def test_values_and_gradients_are_pytorchs(torch, seed, depthwise):
    call = random_convolution(seed, depthwise=depthwise)
    assert_close(all_results(Reference(), call), with_torch(torch, call))


@pytest.mark.parametrize("padding", ["valid", "same", "same_lower"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (4, 2), (2, 3), (5, 1)])
def test_conv_is_the_adjoint_of_conv_transpose(padding, kernel, stride):
    random, options = np.random.default_rng(0), {"stride": stride, "padding": padding, "groups": 2}
    x, w = random.standard_normal((2, 4, 5, 3)), random.standard_normal((4, 3, kernel, kernel))
    y = ops.conv_transpose(x, w, **options)
    other = random.standard_normal(y.shape)
    assert np.vdot(y, other) == pytest.approx(np.vdot(x, ops.conv(other, w, **options)))


@given(st.builds(Axis, *[st.integers(1, 9)] * 5, st.integers(0, 12)))
def test_even_padding_keeps_the_coarse_size(axis):
    if axis.high < -max(axis.stride, axis.dilation):
        return
    even = evenly_padded(axis)
    assert even.fine >= 1 and even.low < even.span
    assert (even.fine + 2 * even.low - even.span) // even.stride + 1 == axis.coarse


def test_the_kernels_on_the_cpu(emulator):
    calls = [random_convolution(seed, FLOATS[seed % 4], depthwise=True) for seed in range(32)]
    emulator.build(kernels_of(lambda: [all_results(Reference(), call) for call in calls]))
    for call in calls:
        assert_close(all_results(Emulated(emulator), call), all_results(Reference(), call))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(400))
def test_the_backends_agree(seed):
    depthwise, deterministic = seed % 2 == 0, seed % 3 == 0
    call = random_convolution(seed, FLOATS[seed // 2 % 4], depthwise)
    backends = ("native", "cudnn") if depthwise else ("cudnn",)
    results = [all_results(Gpu(name), call, deterministic=deterministic) for name in backends]
    for one, other in itertools.combinations([*results, all_results(Reference(), call)], 2):
        assert_close(one, other)


@pytest.mark.gpu
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((8, 256, 16, 16), (256, 128, 4, 4), {"stride": 2, "padding": 1}),
        ((8, 64, 32, 32), (64, 64, 3, 3), {"padding": 1}),
        ((2, 32, 12, 12, 12), (32, 32, 3, 3, 3), {"stride": 2, "padding": "same"}),
        ((8, 32, 64, 64), (32, 1, 4, 4), {"stride": 2, "groups": 32}),
    ],
)
@pytest.mark.unsanitized
def test_strict_float32_is_within_1e_5_of_float64_and_repeats(cupy, x, w, options, channels_last):
    random = np.random.default_rng(0)
    x, w = (cupy.asarray(values(random, shape)) for shape in (x, w))
    x = cupy.moveaxis(x, 1, -1).copy() if channels_last else x
    options = options | {"channels_last": channels_last}

    def results(x, w, dy=None, **keywords):
        y = ops.conv_transpose(x, w, **options, **keywords)
        gradients = ops.conv_transpose_backward(
            y if dy is None else dy, x, w, **options, **keywords
        )
        return [a.get() for a in (y, *gradients[:2])]

    exact = results(x.astype(np.float64), w.astype(np.float64))
    dy = cupy.asarray(exact[0], np.float32)
    for deterministic in (False, True):
        for got, want in zip(results(x, w, dy, deterministic=deterministic), exact, strict=True):
            assert np.linalg.norm(got - want) < 1e-5 * np.linalg.norm(want)
    runs = set()
    for _ in range(3):
        gpu.calls.clear()
        runs.add(b"".join(a.tobytes() for a in results(x, w, dy, deterministic=True)))
    assert len(runs) == 1


def dense_call(cupy, size):
    x, w = cupy.ones((4, 64, size, size), np.float16), cupy.ones((64, 64, 2, 2), np.float16)
    return lambda: ops.conv_transpose(x, w, stride=2, backend="cudnn"), x


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_an_engine_with_less_workspace_is_taken_when_memory_is_short(cupy):
    call, _ = dense_call(cupy, 61)
    nbytes, refused = call().nbytes, []

    def stingy(size):
        if size != nbytes:
            refused.append(size)
            raise MemoryError
        return cupy.get_default_memory_pool().malloc(size)

    for forget in (False, True):
        if forget:
            gpu.calls.clear()
        with cupy.cuda.using_allocator(stingy):
            y = call()
        assert (y.get() == 64).all()
    assert refused


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_a_new_signature_can_be_captured_and_outlives_its_plan(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        dense_call(cupy, 8)[0]()
        call, x = dense_call(cupy, 23)
        stream.begin_capture()
        y = call()
        graph = stream.end_capture()
        gpu.calls.clear()
        x *= 2
        graph.launch(stream)
        assert (y.get() == 128).all()


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_a_layer_whose_sizes_keep_changing_stops_being_timed(cupy, monkeypatch):
    timed, real = [], engines.Execution._sort_by_time
    monkeypatch.setattr(engines.Execution, "_sort_by_time", lambda *a: timed.append(real(*a)))
    w = cupy.ones((5, 7, 3, 3), np.float32)
    for size in range(4, 24):
        ops.conv_transpose(cupy.ones((1, 5, size, size), np.float32), w)
    assert len(timed) == 4


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_timing_leaves_out_the_hosts_time(cupy):
    word, host_seconds = cupy.empty(1), 100e-6

    def queue():
        end = time.perf_counter() + host_seconds
        while time.perf_counter() < end:
            pass
        cupy.cuda.runtime.memsetAsync(word.data.ptr, 0, word.nbytes, 0)

    assert 0 < min(timing.milliseconds(queue, 3, 0) for _ in range(20)) < 1e3 * host_seconds / 4


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize(("groups", "backend"), [(1, "cudnn"), (1, "native"), (8, "native")])
def test_convolution_past_2_to_the_31_elements(cupy, groups, backend):
    x, w = cupy.zeros((2, 8, 6000, 6000), np.float16), cupy.ones((8, 8 // groups, 2, 2), np.float16)
    x[-1, -1, -1, -1] = 3
    bias, options = cupy.zeros(8, np.float16), {"stride": 2, "groups": groups, "backend": backend}
    y = ops.conv_transpose(x, w, bias + 1, **options)
    assert y[-1, -1, -1, -3:].tolist() == [1, 4, 4]
    y -= 1
    dx, dw, dbias = ops.conv_transpose_backward(y, x, w, bias, **options)
    assert dx[-1, -1, -1, -2:].tolist() == [0, 12 * 8 // groups]
    assert (dw[-1, -1].ravel().tolist(), dbias[-1].item()) == ([9] * 4, 12)
