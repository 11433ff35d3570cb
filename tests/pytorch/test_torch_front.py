"""The PyTorch front: streams, threads, memory and CUDA graphs, on a GPU and on a stand-in."""

import ctypes
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from devices import H100
from processes import python
from torch_calls import BASIC, device, ours, randn, torch  # noqa: F401

from cudnn_ops._core.operator import Argument, Operator
from cudnn_ops._core.program import Program
from cudnn_ops._runtime import driver, lifetimes, stack
from cudnn_ops._runtime.runner import Runner
from cudnn_ops.torch import _front
from cudnn_ops.torch._request import layout_of

SIDE_STREAM = 77


class StandIn:
    """The CUDA calls that the front makes, with host memory for the GPU's."""

    def __init__(self):
        self.context = self.stream = self.capture_mode = 0
        self.capturing, self.cupy_streams, self.seen = False, [0], []
        self.workspace, self.fallback = 8, None
        self.kept = []  # for graphs

    def cupy(self):
        runtime = SimpleNamespace(
            getDevice=lambda: 0,
            setDevice=lambda index: setattr(self, "context", 1),
            streamIsCapturing=lambda stream: self.capturing and stream == SIDE_STREAM,
        )
        cuda = SimpleNamespace(
            runtime=runtime,
            get_current_stream=lambda: SimpleNamespace(ptr=self.cupy_streams[-1]),
            driver=SimpleNamespace(ctxGetCurrent=lambda: self.context),
            Stream=SimpleNamespace(from_external=lambda s: self.using(s.__cuda_stream__()[1])),
        )
        return SimpleNamespace(cuda=cuda)

    @contextmanager
    def using(self, stream):
        self.cupy_streams.append(stream)
        yield
        self.cupy_streams.pop()

    def cuThreadExchangeStreamCaptureMode(self, mode):
        mode._obj.value, self.capture_mode = self.capture_mode, mode._obj.value
        return 0

    def plan(self, problem, device):
        """y = x + [0, 1, 2, 3], by way of scratch."""
        assert self.context and self.capture_mode == driver.CAPTURE_MODE_RELAXED
        program = Program(device)
        scratch = program.allocate(problem)

        def step(addresses, stream, allocate):
            self.seen.append((self.context, stream, self.cupy_streams[-1]))
            try:
                assert allocate(self.workspace)
            except MemoryError:
                if self.fallback is None:
                    raise
                assert allocate(self.fallback)
            x, y, temporary = (
                np.ctypeslib.as_array((ctypes.c_double * 4).from_address(addresses[slot]))
                for slot in (0, 1, scratch.slot)
            )
            y[...] = np.add(x, np.arange(4), out=temporary)

        program.steps.append(step)
        return program

    def planned(self):
        operator = Operator("offset", (Argument("x"),), tuple, None, None, {"native": self.plan})
        x = torch.ones(4, dtype=torch.float64)
        front = _front.front(torch.device("cpu", 0), lambda layout: lambda: torch.empty_like(x))
        runner = Runner(operator, "auto", layout_of(x), [layout_of(x)], front)
        return lambda: runner.run([x.data_ptr()]).tolist()


@pytest.fixture
def stand_in(monkeypatch):
    gpu, storage = StandIn(), torch.UntypedStorage

    def limited(nbytes, device):
        if nbytes > 1000:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return storage(nbytes, device=device)

    monkeypatch.setattr(stack, "cupy", gpu.cupy)
    monkeypatch.setattr(stack, "gpu_count", lambda: 1)
    monkeypatch.setattr(stack, "device", lambda index: H100)
    monkeypatch.setattr(driver, "_library", lambda: gpu)
    monkeypatch.setattr(lifetimes, "keep_for_graph", lambda *given: gpu.kept.append(given))
    monkeypatch.setattr(torch, "UntypedStorage", limited)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setitem(vars(_front.FRONT), "current_stream", lambda i: gpu.stream)
    return gpu


def test_a_plan_runs_in_a_context_on_the_current_stream(stand_in):
    run = stand_in.planned()
    assert run() == [1, 2, 3, 4]
    stand_in.context, stand_in.stream = 0, SIDE_STREAM  # as in another thread
    assert run() == [1, 2, 3, 4]
    assert stand_in.seen == [(1, 0, 0), (1, SIDE_STREAM, 0)]
    assert not stand_in.kept


def test_a_plan_may_be_made_during_a_capture_and_is_then_kept(stand_in):
    stand_in.stream, stand_in.capturing = SIDE_STREAM, True
    run = stand_in.planned()
    assert run() == run() == [1, 2, 3, 4]
    assert stand_in.seen == [(1, SIDE_STREAM, SIDE_STREAM)] * 2
    assert (stand_in.capture_mode, stand_in.cupy_streams) == (0, [0])
    assert {(stream, kept[0].backend) for stream, kept in stand_in.kept} == {
        (SIDE_STREAM, "native")
    }


def test_lack_of_memory_reaches_first_the_plan_and_then_the_caller(stand_in):
    run, stand_in.workspace = stand_in.planned(), 2000
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
        run()
    stand_in.fallback = 8
    assert run() == [1, 2, 3, 4]


def step(tensors):
    """Every operator, forward and backward. `tensors` has a list for each."""
    results = []
    for call, own in zip(BASIC.values(), tensors, strict=True):
        y = call.function(*own)
        results += [y.detach(), *torch.autograd.grad(y.sin().sum(), own)]
    return results


def inputs(device, seed=0):
    return [call.tensors(device, seed=seed) for call in BASIC.values()]


def assert_right(results, seed=0):
    torch.testing.assert_close([result.cpu() for result in results], step(inputs("cpu", seed)))


def overwrite(tensors, updates):
    for tensor, update in zip(itertools.chain(*tensors), itertools.chain(*updates), strict=True):
        tensor.detach().copy_(update)


def test_the_kernels_write_pytorchs_memory_formats(emulator):
    x = randn(2, 8, 4, 6, dtype=torch.float32).contiguous(memory_format=torch.channels_last)
    grid, w = randn(2, 3, 5, 2, dtype=torch.float32), randn(8, 1, 2, 2, dtype=torch.float32)

    def run():
        return ours.grid_sample(x, grid), ours.conv_transpose2d(x[:, :, :1, :1], w, groups=8)

    with emulator.active():
        got = run()
    torch.testing.assert_close(got, run(), check_stride=True)


IMPORT_ORDERS = {
    "PyTorch first": "import torch, cudnn_ops",
    "this package first": """
import sys, numpy, cudnn_ops
xp = __import__("cupy") if DEVICE == "cuda" else numpy
cudnn_ops.conv_transpose(xp.ones((1, 2, 3, 3)), xp.ones((2, 2, 2, 2)))
assert "torch" not in sys.modules
""",
}
BOTH_CONVOLVE = """
import cudnn_ops.torch as ours, torch
x, w = torch.randn(2, 2, 2, 3, 3, dtype=torch.float64, device=DEVICE)
torch.testing.assert_close(ours.conv_transpose2d(x, w), torch.conv_transpose2d(x, w))
"""


@pytest.mark.parametrize("order", IMPORT_ORDERS)
def test_either_may_be_imported_first(device, order):
    done = python("-c", f"DEVICE = {device!r}\n{IMPORT_ORDERS[order]}\n{BOTH_CONVOLVE}")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("installed", ["None", "types.SimpleNamespace(__version__='2.8.0+cpu')"])
def test_a_missing_or_old_pytorch_says_what_to_install(installed):
    done = python(
        "-c", f"import sys, types; sys.modules['torch'] = {installed}; import cudnn_ops.torch"
    )
    assert "pip install --upgrade 'torch>=2.9'" in done.stderr.splitlines()[-1]


@pytest.mark.gpu
def test_calls_follow_the_current_stream_and_do_not_wait_for_it():
    tensors, updates, stream = inputs("cuda"), inputs("cuda", seed=1), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step(tensors)
        torch.cuda._sleep(1)  # loading a kernel may wait for the GPU
        torch.cuda._sleep(4 * 10**9)
        overwrite(tensors, updates)
        results = step(tensors)
        assert not stream.query()
        assert_right(results, seed=1)


@pytest.mark.gpu
def test_a_planned_call_may_be_a_threads_first_use_of_cuda():
    tensors = inputs("cuda")
    step(tensors)
    with ThreadPoolExecutor(1) as pool:
        assert_right(pool.submit(step, tensors).result())


@pytest.mark.gpu
@pytest.mark.parametrize("planned", [True, False])
def test_a_captured_graph_outlives_its_plans(planned):
    tensors, stream, graph = inputs("cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step(tensors)  # cuDNN's handles cannot be made during a capture
    if not planned:
        _front.calls.clear()
    with torch.cuda.graph(graph, stream=stream):
        results = step(tensors)
    _front.calls.clear()
    gc.collect()
    overwrite(tensors, inputs("cuda", seed=1))
    torch.cuda.synchronize()
    graph.replay()
    assert_right(results, seed=1)


@pytest.mark.gpu
def test_results_and_scratch_come_from_pytorchs_allocator(cupy):
    x = torch.randn(2, 4, 256, 256, device="cuda", dtype=torch.float16, requires_grad=True)
    grid = torch.rand(2, 8, 8, 2, device="cuda")
    gc.collect()
    held_by_cupy, before = (
        cupy.get_default_memory_pool().total_bytes(),
        torch.cuda.memory_allocated(),
    )
    torch.cuda.reset_peak_memory_stats()
    ours.grid_sample(x, grid).sum().backward()
    assert torch.cuda.max_memory_allocated() - before >= 3 * x.nbytes  # dx, and its float32 sums
    assert torch.cuda.memory_allocated() - before <= x.nbytes
    assert cupy.get_default_memory_pool().total_bytes() == held_by_cupy


@pytest.mark.gpu
def test_running_out_of_memory_is_pytorchs_error():
    x = torch.ones(1, 1, 1, 1, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        ours.interpolate(x.expand(1, 2**18, 1, 1), (2**10, 2**10))
    with pytest.raises(torch.OutOfMemoryError) as raised:
        _front.front(x.device, None).allocate(2**41)
    assert isinstance(raised.value, MemoryError)
    assert ours.interpolate(x, 2).sum() == 4


@pytest.mark.gpu
def test_host_and_gpu_tensors_do_not_mix():
    with pytest.raises(TypeError, match="x on cuda:0, grid on cpu"):
        ours.grid_sample(torch.ones(1, 1, 2, 2, device="cuda"), torch.ones(1, 2, 2, 2))


@pytest.mark.gpu
def test_tensors_run_on_their_own_gpu():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    results = step(inputs("cuda:1"))
    assert {result.device.index for result in results} == {1} != {torch.cuda.current_device()}
    assert_right(results)


@pytest.mark.gpu
def test_float32_is_exact_once_tf32_is_off():
    x, w = randn(8, 64, 32, 32, device="cuda"), randn(64, 64, 4, 4, device="cuda")
    want = torch.conv_transpose2d(x, w, stride=2)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        got = ours.conv_transpose2d(x.float(), w.float(), stride=2)
    assert (got - want).norm() < 1e-5 * want.norm()  # TF32 is good to 3e-4
