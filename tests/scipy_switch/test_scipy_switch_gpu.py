"""NumPy arrays on a real GPU: the copies, the memory, and other processes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.ndimage
from processes import PATH_WITH_ROOT, python
from scipy_switching import counts, leaving, taking

from cudnn_ops import ndimage
from cudnn_ops._runtime import copies, guest

pytestmark = pytest.mark.gpu
RANDOM = np.random.default_rng(0)
PRELUDE = """
import atexit, multiprocessing, os, sys, numpy as np, scipy.ndimage as S
from cudnn_ops import ndimage
def is_right(seed):
    x = np.random.default_rng(seed).random((130, 130, 130))
    return bool(abs(S.zoom(x, 257 / 129.5)[0, 0, 0] - x[0, 0, 0]) < 1e-12)
"""


@pytest.mark.parametrize(
    "shape", [(), (0, 3), (5, 7), (3, 1500, 1100), (9_000_001,), (90, 300, 301)]
)
def test_copies_keep_every_value_in_any_layout(shape):
    x = RANDOM.integers(2**31, size=shape, dtype="i4")
    x = np.asarray(x)
    views = [x, x.astype(">i4"), np.asfortranarray(x), np.flip(x), np.broadcast_to(x, (2, *shape))]
    for view in map(np.asarray, views + ([x[..., ::2]] if shape else [])):
        room = copies.upload(view)
        assert np.array_equal(room.get(), view)
        target = np.zeros_like(view)
        room = copies.room_for(target)
        room[...] = copies.upload(view)
        copies.download(room, target)
        assert np.array_equal(target, view)


def test_a_large_direct_call_runs_on_the_gpu_and_keeps_little_memory(cupy):
    x, default = RANDOM.random((200, 400, 500), "f4"), cupy.get_default_memory_pool()
    before = default.total_bytes()
    got = ndimage.gaussian_filter(x, 1)
    assert type(got) is np.ndarray and np.array_equal(got, scipy.ndimage.gaussian_filter(x, 1))
    assert guest.has_started() and default.total_bytes() == before
    assert guest._pool().total_bytes() <= guest.MAX_KEPT_BYTES and not guest._pool().used_bytes()


def test_threads_share_the_streams_and_the_buffers():
    images = RANDOM.random((12, 1500, 1500))
    with taking(12), ThreadPoolExecutor(6) as pool:
        got = list(pool.map(lambda x: scipy.ndimage.shift(x, 1, order=0, mode="grid-wrap"), images))
    assert np.array_equal(got, np.roll(images, 1, (1, 2)))


def test_it_neither_waits_for_nor_changes_the_programs_stream(cupy):
    stream = cupy.cuda.Stream()
    with stream, taking():
        stream.begin_capture()
        scipy.ndimage.uniform_filter(np.ones((900, 900)))
        stream.end_capture()
        assert cupy.cuda.get_current_stream() is stream


def test_a_call_that_needs_more_than_half_of_the_free_memory_is_left(cupy, monkeypatch):
    x = RANDOM.random((2000, 2000))
    guest._pool().free_all_blocks()
    # There is room for the image and the result, but not for the coefficients.
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (5 * x.nbytes, 2**40))
    want, y = scipy.ndimage.shift(x, 0.5), x.copy()
    with leaving("more than half"):
        scipy.ndimage.shift(y, 0.5, y)
    assert np.array_equal(y, want) and not guest._pool().used_bytes()


@pytest.mark.unsanitized
@pytest.mark.parametrize("start", ["is_right(0)", "import cupy; cupy.ones(1)"])
def test_a_pool_that_is_forked_after_cuda_has_started_runs_scipy(start):
    program = (
        f"{PRELUDE}\nndimage.enable(); {start}\n"
        "def work(seed): return is_right(seed) and 'forked after CUDA' in ndimage.report()\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(work, [1, 2]))\n"
        "atexit.register(lambda: print(is_right(3), ndimage.report()))"
    )
    done = python("-W", "ignore::DeprecationWarning", "-c", program)
    assert done.stdout.startswith("[True, True]\nTrue") and not done.stderr
    assert counts(done.stdout) == (1 + start.startswith("is_right"), 0)


HOG = """
import sys, cupy
free = cupy.cuda.runtime.memGetInfo()[0]
held = cupy.cuda.runtime.malloc(free - int(sys.argv[1]) * 2**20)
print(flush=True); sys.stdin.read()
"""


@pytest.mark.alone
@pytest.mark.huge
@pytest.mark.unsanitized
@pytest.mark.parametrize("spare", [300, 3000])
def test_eight_workers_share_a_gpu_that_is_nearly_full(tmp_path, spare):
    (script := tmp_path / "pool.py").write_text(
        f"{PRELUDE}\nif __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(8) as pool:\n"
        "        print(all(pool.map(is_right, range(16), 1)))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOG, str(spare)], **pipes) as hog:
        hog.stdout.readline()
        done = python("-m", "cudnn_ops", "run", "--report", script, PYTHONPATH=PATH_WITH_ROOT)
    taken, left = counts(done.stderr)
    assert done.stdout == "True\n" and taken + left == 16, done.stderr
    assert left and bool(taken) == (spare > 2000) and "more than half" in done.stderr, done.stderr
