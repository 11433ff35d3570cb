"""Every operator and backend on a GPU: streams, threads, graphs, views, memory."""

import gc
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import processes
import pytest
from arrays import assert_close, broadcast, misaligned, reversed_, shifted
from backends import to_gpu
from busy import busy

import cudnn_ops as ops
from cudnn_ops._arrays import gpu
from cudnn_ops._diagnose.small_calls import CALLS
from cudnn_ops._runtime import plan_cache

pytestmark = pytest.mark.gpu
every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)
MIB = 2**20
# The other functions of ndimage upload a matrix or weights on each call.
NOT_UPLOADING = ("ndimage.spline_filter", "ndimage.map_coordinates", "ndimage.uniform_filter")
CAPTURABLE = [c for c in CALLS if "." not in c.path or c.path.startswith(NOT_UPLOADING)]


def on_gpu(cupy, call, **sizes):
    return list(map(cupy.asarray, call.arrays(**sizes)))


def assert_right(results, call, **sizes):
    assert_close(tuple(result.get() for result in results), call(call.arrays(**sizes)))


@every_call
@pytest.mark.unsanitized
def test_work_queues_on_the_current_stream_without_waiting(cupy, call):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        arrays, later = on_gpu(cupy, call), on_gpu(cupy, call, seed=1)
        call(arrays)
        stream.synchronize()
        with busy():
            for array, update in zip(arrays, later, strict=True):
                array.data.copy_from_device_async(update.data, update.nbytes, stream)
            results = call(arrays)
        assert_right(results, call, seed=1)


@pytest.mark.unsanitized
def test_eight_threads_with_a_stream_each(cupy):
    def work(seed):
        with cupy.cuda.Stream(non_blocking=True):
            for call in CALLS:
                arrays = on_gpu(cupy, call, seed=seed)
                runs = [call(arrays) for _ in range(20)]
                want = call(call.arrays(seed))
                for results in runs[::6]:
                    assert_close(tuple(result.get() for result in results), want)

    gpu.calls.clear()  # so that they plan at the same time too
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@every_call
def test_a_planned_call_may_be_a_threads_first_use_of_cuda(cupy, call):
    arrays = on_gpu(cupy, call)
    call(arrays)
    with ThreadPoolExecutor(1) as pool:
        assert_right(pool.submit(call, arrays).result(), call)


@pytest.mark.unsanitized
def test_a_graph_replays_after_the_plan_cache_has_turned_over(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        inputs = [on_gpu(cupy, call) for call in CAPTURABLE]
        for call, arrays in zip(CAPTURABLE, inputs, strict=True):
            call(arrays)
        stream.begin_capture()
        results = [call(arrays) for call, arrays in zip(CAPTURABLE, inputs, strict=True)]
        graph = stream.end_capture()
        planned = set(gpu.calls)
        for width in range(100, 100 + plan_cache.MAX_PLANS):
            ops.affine_grid(cupy.ones((1, 2, 3), np.float32), (1, width))
        assert len(gpu.calls) <= plan_cache.MAX_PLANS and not planned & set(gpu.calls)
        gc.collect()
        bystanders = [cupy.ones(n, np.uint8) for n in (512, 1024, 2048, 4 * MIB) * 20]
        for seed in (1, 2):
            for call, arrays in zip(CAPTURABLE, inputs, strict=True):
                for array, update in zip(arrays, call.arrays(seed), strict=True):
                    array.set(update)
            graph.launch(stream)
            for call, own in zip(CAPTURABLE, results, strict=True):
                assert_right(own, call, seed=seed)
        assert all(bool((b == 1).all()) for b in bystanders)


@pytest.mark.unsanitized
def test_a_capture_keeps_a_stream_that_was_made_current_by_its_use_method(cupy):
    stream, inputs = (
        cupy.cuda.Stream(non_blocking=True),
        [on_gpu(cupy, call) for call in CAPTURABLE],
    )
    cupy.cuda.Device().synchronize()
    stream.use()
    try:
        for call, arrays in zip(CAPTURABLE, inputs, strict=True):
            call(arrays)
        stream.begin_capture()
        results = [call(arrays) for call, arrays in zip(CAPTURABLE, inputs, strict=True)]
        stream.end_capture().launch(stream)
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
        for call, own in zip(CAPTURABLE, results, strict=True):
            assert_right(own, call)
    finally:
        cupy.cuda.Stream.null.use()


@every_call
@pytest.mark.unsanitized
def test_batches_past_65535(cupy, call):
    arrays = call.arrays(batch=66000, width=2)
    if call.sample.dtype == "float16":  # whose sums over the batch must stay in range
        arrays[0] *= np.float16(0.1)
    try:
        results = call(list(map(cupy.asarray, arrays)))
    except ops.UnsupportedError as error:
        assert call.backend == "cudnn" and "batches" in str(error)
        results = call(list(map(cupy.asarray, arrays)), backend="auto")
    tolerance = 1e-4 if call.sample.dtype == "float32" else None
    assert_close(tuple(result.get() for result in results), call(arrays), tolerance)


@every_call
def test_views_give_what_their_copies_give(call):
    for view in (reversed_, broadcast, misaligned):
        arrays = [view(a) if a.ndim > 1 else a for a in call.arrays()]
        results = call(list(map(to_gpu, arrays)))
        assert_close(tuple(r.get() for r in results), call([a.copy() for a in arrays]))


@pytest.mark.parametrize(
    "call", [c for c in CALLS if "dy" not in c.shapes()], ids=lambda call: call.name
)
def test_the_surroundings_of_out_stay_untouched(cupy, call):
    (want,), arrays = call(call.arrays()), on_gpu(cupy, call)
    if not want.ndim:
        pytest.skip("one number has no surroundings")
    inside, spaced = slice(1, -1), slice(-2, 0, -2)
    for places in ([inside, ...], [inside] * want.ndim, [spaced] * want.ndim):
        sizes = [2 * n + 1 if places[0] is spaced else n + 2 for n in want.shape]
        if places[-1] is ...:
            sizes[1:] = want.shape[1:]
        canvas = to_gpu(shifted(np.full(sizes, 7, want.dtype)))
        out = canvas[tuple(places)]
        assert (
            call(arrays, **{"output" if call.path.startswith("ndimage") else "out": out})[0] is out
        )
        after = canvas.get()
        assert_close(after[tuple(places)], want)
        after[tuple(places)] = 7
        assert (after == 7).all()


@every_call
@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.unsanitized
def test_running_out_of_memory_at_any_allocation(cupy, call, planned):
    arrays, pool = on_gpu(cupy, call), cupy.get_default_memory_pool()
    call(arrays)
    for allowed in itertools.count():
        left = itertools.count(allowed, -1)

        def stingy(nbytes, left=left):
            return pool.malloc(nbytes if next(left) > 0 else 2**50)

        if not planned:
            gpu.calls.clear()
        try:
            with cupy.cuda.using_allocator(stingy):
                results = call(arrays)
            break
        except MemoryError:
            assert_right(call(arrays), call)
    assert allowed > 0
    assert_right(results, call)


def memory_in_use(cupy):
    """Bytes of the host, of CuPy's pool, and of the whole GPU."""
    gc.collect()
    cupy.cuda.Device().synchronize()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    free, total = cupy.cuda.Device().mem_info
    return np.array([resident, pool.used_bytes(), total - free])


def memory_growth(cupy):
    """Over 100,000 calls, and then over 5,000 new shapes."""

    def repeat(count):
        inputs = [(call, on_gpu(cupy, call)) for call in CALLS]
        for call, arrays in itertools.islice(itertools.cycle(inputs), count):
            call(arrays)

    def vary(count):
        for (batch, width), call in itertools.islice(shapes, count):
            call(
                [
                    cupy.zeros(shape, call.sample.type_of(name))
                    for name, shape in call.shapes(batch, width).items()
                ]
            )

    sizes = ((batch, 8 * (1 + batch % 7)) for batch in itertools.count(3))
    shapes = ((size, call) for size in sizes for call in CALLS)
    growth = []
    for run, warm_up, count in ((repeat, 1000, 100_000), (vary, 2 * plan_cache.MAX_PLANS, 5000)):
        run(warm_up)
        before = memory_in_use(cupy)
        run(count)
        growth.append((memory_in_use(cupy) - before).tolist())
    return growth


@pytest.mark.unsanitized
def test_memory_stays_level():
    program = "import cupy, test_stress; print(*sum(test_stress.memory_growth(cupy), []))"
    output = processes.output(processes.start(program))
    growth = np.array(output.split(), int).reshape(2, 3)
    print(f"growth of the host, the pool and the GPU, in MiB: {(growth / MIB).round(2).tolist()}")
    # A new shape may be the first to load one of cuDNN's kernels.
    limits = np.array([[1, 0, 2], [48, 0.25, 48]]) * MIB
    is_alone = "PYTEST_XDIST_WORKER" not in os.environ  # or other workers use the GPU too
    assert (growth <= limits)[:, : 2 + is_alone].all()


@pytest.mark.huge
def test_a_grid_past_2_to_the_31_elements(cupy):
    theta, size = cupy.eye(2, 3, dtype=np.float16)[None], (33000, 33000)
    grid = ops.affine_grid(theta, size, align_corners=True)
    assert grid.size > 2**31 and grid[0, -1, -1].tolist() == [1, 1]
    x = cupy.arange(4, dtype=np.float16).reshape(1, 1, 2, 2)
    assert ops.grid_sample(x, grid, align_corners=True)[0, 0, -1, -1] == 3
    with pytest.raises(ops.UnsupportedError, match="fewer than"):
        ops.grid_sample(x, grid, align_corners=True, backend="cudnn")
    grid.fill(0)
    grid[0, -1, -1, 1] = 2
    dtheta = ops.affine_grid_backward(grid, theta, size, align_corners=True)
    assert dtheta.tolist() == [[[0, 0, 0], [2, 2, 2]]]
