"""What plans, handles and graphs hold, and that letting go of it never waits for the GPU."""

import gc
import mmap
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from arrays import assert_close
from busy import busy, eventually
from processes import output, python, start

import cudnn_ops as ops
from cudnn_ops._arrays import gpu
from cudnn_ops._cudnn import engines
from cudnn_ops._cudnn.library import library
from cudnn_ops._diagnose.small_calls import CALLS
from cudnn_ops._runtime import plan_cache

MIB = 2**20
WITH_HANDLES = [call for call in CALLS if "dense" in call.name or "overlap-add" in call.name]


def on_a_gpu(test):
    return pytest.mark.gpu(pytest.mark.unsanitized(test))


def prepared(cupy, calls, **sizes):
    """A function that makes those calls."""
    inputs = [(call, list(map(cupy.asarray, call.arrays(**sizes)))) for call in calls]
    return lambda: [call(arrays) for call, arrays in inputs]


@on_a_gpu
def test_a_thread_ends_without_waiting(cupy):
    run = prepared(cupy, WITH_HANDLES)
    run()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run).result()
        with busy(cupy.cuda.Stream(non_blocking=True)):
            pool.shutdown()


@on_a_gpu
def test_threads_that_follow_each_other_share_a_handle(cupy):
    run, functions = prepared(cupy, WITH_HANDLES), library().functions
    run()
    create = mock.Mock(wraps=functions["cudnnCreate"])
    with mock.patch.dict(functions, cudnnCreate=create):
        for _ in range(5):
            with ThreadPoolExecutor(1) as pool:
                results = pool.submit(run).result()
    assert create.call_count <= 1
    for call, own in zip(WITH_HANDLES, results, strict=True):
        assert_close(tuple(result.get() for result in own), call(call.arrays()))


FORKS = """
import os, sys, torch, cudnn_ops, cudnn_ops.torch as ours
x, w = (torch.ones(2, 2, 3, 3, device="cuda", requires_grad=True) for _ in range(2))
ours.interpolate(ours.conv_transpose2d(x, w, backend="cudnn"), 7).sum().backward()

def resize(sizes):  # enough to push the parent's plans out of the cache
    return sum(ours.interpolate(torch.ones(1, 1, 1), n).numel() for n in range(1, 1200))

loader = torch.utils.data.DataLoader(
    [0, 1], collate_fn=resize, num_workers=2, multiprocessing_context="fork"
)
assert list(loader) == [719400] * 2
assert ours.conv_transpose2d(x, w, backend="cudnn").sum() == 648
"""


@on_a_gpu
def test_a_forked_worker_leaves_cuda_alone():
    done = python("-W", "ignore", "-c", FORKS)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_frees_no_descriptor_of_its_parent(cupy):
    program = """
import os, numpy as np
from cudnn_ops._cudnn import descriptors, library
from cudnn_ops._core.layout import Layout
descriptor = descriptors.TensorDescriptor(Layout.of(np.ones((1, 1, 1, 1))))
who = "parent"
library.library().functions["cudnnDestroyTensorDescriptor"] = lambda pointer: print(who)
if os.fork():
    os.wait()
else:
    who = "child"
del descriptor
"""
    assert python("-c", program).stdout == "parent\n"


@on_a_gpu
def test_plans_go_without_waiting(cupy):
    prepared(cupy, CALLS)()
    with busy(cupy.cuda.Stream(non_blocking=True)):
        gpu.calls.clear()
        gc.collect()


@on_a_gpu
def test_an_engine_that_cudnn_compiled_goes_without_waiting(cupy):
    (call,), real = [call for call in CALLS if call.name == "conv, cudnn"], engines.usable_configs
    gpu.calls.clear()
    with mock.patch.object(
        engines, "usable_configs", lambda *a: (c for c in real(*a) if c.is_compiled)
    ):
        try:
            ((y,),) = prepared(cupy, [call])()
        except ops.UnsupportedError:
            pytest.skip("this cuDNN compiles no engine for the call")
    assert_close(y.get(), *call(call.arrays()))
    with busy(cupy.cuda.Stream(non_blocking=True)):
        gpu.calls.clear()
        gc.collect()


def replace_plans_beside_a_capture(cupy):
    stream, x = cupy.cuda.Stream(non_blocking=True), cupy.ones(4)
    run = prepared(cupy, CALLS, batch=3)

    def turn_over():
        with cupy.cuda.Stream(non_blocking=True) as own:
            run()  # after which the pool has the memory for another run
            own.synchronize()
            both.wait(), both.wait()
            gpu.calls.clear()
            gc.collect()
            run()

    both = threading.Barrier(2, timeout=120)
    x += 1
    with ThreadPoolExecutor(1) as pool, stream:
        other = pool.submit(turn_over)
        both.wait()
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            x += 1
            both.wait()
            other.result()
        finally:
            graph = stream.end_capture()
        graph.launch(stream)
        assert x.tolist() == [3] * 4


@on_a_gpu
def test_plans_come_and_go_beside_another_threads_capture():
    """In a fresh process: once JAX 0.11 has started, it invalidates a global capture every 5 s."""
    program = "import cupy, test_lifetimes; test_lifetimes.replace_plans_beside_a_capture(cupy)"
    output(start(program))


def test_a_signature_in_use_stays_planned_among_changing_ones(torch):
    from cudnn_ops import torch as ours
    from cudnn_ops.torch import _front

    x = torch.ones(1, 4, 1, 3, dtype=torch.int16)
    _front.calls.clear()
    with mock.patch.object(_front, "plan", wraps=_front.plan) as planning:
        for size in range(1, 2601):
            ours.pixel_shuffle(x, 2)
            ours.interpolate(x[0], size), ours.interpolate(x[0], size)
    assert planning.call_count == 2601
    assert len(_front.calls) <= plan_cache.MAX_PLANS


@on_a_gpu
def test_a_layer_is_timed_once_among_changing_shapes_and_again_if_it_is_planned_again(cupy):
    x, w, theta = (cupy.ones(shape, "f") for shape in ((1, 7, 9, 9), (7, 5, 3, 2), (1, 2, 3)))
    sort = engines.Execution._sort_by_time
    with mock.patch.object(engines.Execution, "_sort_by_time", autospec=True) as timing:
        timing.side_effect = sort
        for width in range(1, 5201):
            ops.conv_transpose(x, w, backend="cudnn")
            ops.affine_grid(theta, (1, width))
        assert timing.call_count == 1
        for _ in range(6):
            gpu.calls.clear()
            ops.conv_transpose(x, w, backend="cudnn")
        assert timing.call_count == 7


@on_a_gpu
def test_a_resizes_plan_does_not_grow_with_its_size(cupy):
    pool, x = cupy.get_default_memory_pool(), cupy.ones((1, 1, 1100), np.uint8)
    ops.resize_nearest(x, 10**6)
    gc.collect()
    before = pool.used_bytes()
    for length in range(900, 1100):
        ops.resize_nearest(x[..., :length], scale=300)
    assert pool.used_bytes() <= before
    tracemalloc.start()
    began, y = time.process_time(), ops.resize_nearest(x, 10**8)
    seconds, (_, peak) = time.process_time() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert seconds < 0.5 and peak < MIB and y.all()


@on_a_gpu
def test_a_full_cache_of_cudnns_plans_is_small():
    program = """
import cupy, cudnn_ops as ops
x, w = cupy.ones(64 * 1200, "f"), cupy.ones((8, 8, 3, 3), "f")
for heights in (range(8, 140), range(140, 1200)):
    for height in heights:
        ops.conv_transpose(x[: 64 * height].reshape(1, 8, height, 8), w, backend="cudnn")
    print(open("/proc/self/statm").read().split()[1])
"""
    before, after = map(int, python("-c", program).stdout.split())
    assert (after - before) * mmap.PAGESIZE < 100 * MIB


@on_a_gpu
def test_a_graphs_scratch_lasts_exactly_as_long_as_the_graph(cupy):
    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, w = cupy.ones((4, 16, 64, 64), "f"), cupy.ones((16, 8, 4, 4), "f")
        out = ops.conv_transpose(x, w, stride=2, backend="native")
        gc.collect()
        before, graphs = pool.used_bytes(), []
        for _ in range(12):
            stream.begin_capture()
            ops.conv_transpose(x, w, stride=2, backend="native", out=out)
            graphs.append(stream.end_capture())
        each = (pool.used_bytes() - before) // 12
        assert each > MIB
        del graphs[1:]
        assert eventually(lambda: pool.used_bytes() <= before + each)
        out.fill(0)
        with busy():
            graphs.pop().launch(stream)
            time.sleep(0.3)
            assert pool.used_bytes() == before + each
        assert eventually(lambda: pool.used_bytes() <= before)
        assert out.max() == 64
