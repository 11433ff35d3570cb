"""What the lazy functions read, how their graphs and memory grow, and where they run."""

import os
import runpy
import time
import tracemalloc
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import scipy.ndimage
import zarr
from busy import busy
from processes import PATH_WITH_ROOT, ROOT, python

import cudnn_ops.dask as lazy
from cudnn_ops import UnsupportedError, ndimage

RANDOM = np.random.default_rng(0)
TURN = np.array([[0.9, 0.2, -0.1], [-0.15, 0.95, 0.25], [0.1, -0.3, 0.9]])


class Store:
    """A volume of any size that takes no memory, and that notes the boxes that are read."""

    dtype = np.dtype("u2")

    def __init__(self, shape, chunk):
        self.shape, self.ndim, self.chunks, self.reads = (
            shape,
            len(shape),
            (chunk,) * len(shape),
            [],
        )

    def __getitem__(self, box):
        sizes = [own.stop - own.start for own in box]
        self.reads += [sizes] * all(sizes)
        return sum(np.ix_(*(np.arange(own.start, own.stop, dtype=self.dtype) for own in box)))


def test_a_chunk_outside_the_input_reads_nothing():
    store = Store((100, 100), 10)
    result = lazy.shift(store, (50, 0), cval=7)
    assert (result[:40].compute() == 7).all() and not store.reads
    assert (result[60, :3].compute() == [10, 11, 12]).all() and store.reads


@pytest.mark.parametrize("mode", ["constant", "nearest", "reflect", "wrap", "grid-wrap"])
def test_a_task_reads_only_its_box(mode):
    store = Store((5000, 5000), 50)
    lazy.shift(store, (25.5, -7020.5), mode=mode)[:50, :50].compute()
    assert sum(map(np.prod, store.reads)) <= 90**2


def test_a_strong_shrink_is_split():
    store = Store((6000, 6000), 100)
    result = lazy.zoom(store, 0.02, order=1)
    assert result.chunks == ((100, 20), (100, 20))
    positions = np.linspace(0, 5999, 120)
    np.testing.assert_allclose(result.compute(), positions[:, None] + positions, atol=0.501)
    assert max(map(np.prod, store.reads)) <= 8 * 100**2


def test_ten_thousand_chunks_are_set_up_in_seconds():
    volume = da.zeros((1280, 1280, 1600), chunks=64, dtype="u2")
    start = time.process_time()
    result = lazy.affine_transform(volume, TURN)
    assert time.process_time() - start < 10
    assert result.npartitions == 10_000 and len(result.dask) == 20_000


def test_planes_give_thicker_chunks_where_boxes_cross_them():
    planes = da.zeros((400, 2048, 2048), chunks=(1, -1, -1), dtype="u2")
    assert lazy.rotate(planes, 30, reshape=False).chunksize == (64, 256, 256)
    assert lazy.rotate(planes, 30, (1, 2), reshape=False).chunks == planes.chunks


def test_a_store_is_read_as_it_is_now_and_through_its_own_getter(tmp_path):
    stored = zarr.create_array(tmp_path / "x", data=np.ones((4, 4)))
    assert lazy.zoom(stored, 1).name != lazy.zoom(stored, 1).name
    doubled = da.from_array(stored, 2, getitem=lambda array, box, *_, **__: 2 * array[box])
    assert (lazy.shift(doubled, 0, order=0).compute() == 2).all()


def peak_bytes(result):
    tracemalloc.start()
    result.max().compute(scheduler="threads", num_workers=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("wrapped", [False, True])
def test_memory_is_level_at_ten_times_the_volume(tmp_path, wrapped):
    """`wrapped` gives the store as a Dask array, whose chunks a transpose would long hold."""

    def transposed(name, shape):
        stored = zarr.create_array(tmp_path / name, shape=shape, chunks=(500, 500), dtype="f8")
        given = da.from_zarr(stored) if wrapped else stored
        return lazy.affine_transform(given, [[0, 1], [1, 0]], 0.5, shape[::-1], order=0)

    small, large = transposed("small", (1000, 1000)), transposed("large", (2500, 4000))
    peak_bytes(small)  # which loads whatever is loaded once
    assert peak_bytes(large) < 1.5 * peak_bytes(small)


def test_arguments_and_types(tmp_path):
    x = RANDOM.uniform(0, 99, (20, 30)).astype(">f4")
    stored = zarr.create_array(tmp_path / "x", data=x.astype("f4"), chunks=(8, 9))
    for given in (stored, da.from_zarr(stored), da.from_array(x, (8, 9))):
        result = lazy.rotate(given, 30, output="u1", order=0)
        assert (result.dtype, result.chunksize) == (np.uint8, (8, 9))
        assert np.array_equal(result.compute(), ndimage.rotate(x, 30, output="u1", order=0))
        assert np.array_equal(
            lazy.zoom(given, 1, "i2", chunks=5).compute(), ndimage.zoom(x, 1, "i2")
        )
    assert lazy.zoom(stored, (0, 2)).compute().shape == (0, 60)
    assert lazy.shift(x, 1, chunks=-1).chunks == ((20,), (30,))
    changed = lazy.shift(da.from_zarr(stored) + 1, 1, order=0)
    assert np.array_equal(changed.compute(), ndimage.shift(x + 1, 1, order=0))


def test_calls_that_differ_have_different_keys():
    x = da.ones((9, 9), chunks=4)
    others = [{}, {"order": 1}, {"mode": "wrap"}, {"cval": 1}, {"chunks": 3}, {"output": "f4"}]
    names = [lazy.shift(x, by, **own).name for by in (1, 1.5) for own in others]
    assert len(set(names)) == len(names) and lazy.shift(x, 1).name == names[0]


def test_bad_arguments_raise_before_anything_is_computed():
    x, planes = da.ones((9, 9), chunks=4), da.ones((400, 2048, 2048), chunks=(1, -1, -1))
    for error, message, call in (
        (TypeError, "input must be a Dask or Zarr", lambda: lazy.shift([1, 2], 1)),
        (TypeError, "output must be a type", lambda: lazy.shift(x, 1, output=np.ones((9, 9)))),
        (ValueError, "known shape", lambda: lazy.shift(x[x[:, 0] > 0], 1)),
        (ValueError, "matrix must be finite", lambda: lazy.affine_transform(x, [np.nan, 1])),
        (ValueError, "[Cc]hunks", lambda: lazy.rotate(x, 1, chunks=(1, 2, 3))),
        (ValueError, "too large a graph", lambda: lazy.zoom(x[0], 1e12)),
        (ValueError, "too large a graph", lambda: lazy.rotate(planes, 30, chunks=(1, 64, 64))),
        (ValueError, "chunks must not be empty", lambda: lazy.shift(x, 1, chunks=0)),
        (RuntimeError, "order", lambda: lazy.zoom(x, 2, order=7)),
        (
            UnsupportedError,
            "themselves",
            lambda: lazy.affine_transform(da.ones([2] * 9), np.ones((9, 9))),
        ),
    ):
        with pytest.raises(error, match=message):
            call()


def test_without_dask_the_import_names_the_extra():
    program = "import sys; sys.modules['dask'] = None; import cudnn_ops; import cudnn_ops.dask"
    assert "extra 'dask'" in python("-c", program).stderr


@pytest.mark.parametrize(
    "chunks", [[4, 4], np.array([4, 4]), np.int64(4), {0: 4, 1: 4}, (4, -1), (4, "auto"), "1 KiB"]
)
def test_an_absurd_result_is_refused_at_once_however_its_chunks_are_given(chunks):
    start = time.process_time()
    with pytest.raises(ValueError, match="too large a graph"):
        lazy.zoom(da.ones((9, 9), chunks=4), 1e8, chunks=chunks)
    assert time.process_time() - start < 0.5


def test_a_scaled_nifti_file_gives_its_values(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    values = np.array([0.25, 0.5, 0.75, 0.9]).reshape(2, 2, 1)
    nibabel.Nifti1Image(values, np.eye(4), dtype="u1").to_filename(tmp_path / "x.nii")
    stored = nibabel.load(tmp_path / "x.nii").dataobj
    assert stored.dtype == np.uint8
    np.testing.assert_allclose(lazy.shift(stored, 0).compute(), values, atol=0.002)
    with pytest.raises(TypeError, match="declares the type uint8, but gives values of float64"):
        lazy.shift(da.from_array(stored, meta=np.empty(0, "u1")), 0).compute()


def test_a_reader_keeps_its_type_though_its_empty_box_has_another():
    class Frames(Store):
        def __getitem__(self, box):
            frame = np.ones(self.shape[1:], self.dtype)[box[1:]]
            return np.array([7 * i * frame for i in range(self.shape[0])[box[0]]])

    result = lazy.shift(Frames((4, 2), 2), (0.5, 0), order=1).compute()
    assert result.dtype == np.uint16 and result[:, 0].tolist() == [0, 4, 11, 18]


def test_chunks_of_another_type_than_declared_serve_if_nothing_is_lost():
    def declared(dtype, values):
        return da.from_array(values, 2).map_blocks(np.copy, meta=np.empty(0, dtype))

    assert lazy.shift(declared("u1", np.arange(4.0)), 0).compute().tolist() == [0, 1, 2, 3]
    assert lazy.shift(declared("f4", np.full(4, 0.1)), 0, order=0).compute()[0] == np.float32(0.1)
    for dtype, values in (
        ("u1", np.arange(254, 258)),
        ("f4", np.full(4, 1j)),
        ("f4", np.full(4, 1e300)),
    ):
        with (
            pytest.raises(TypeError, match="cannot hold"),
            warnings.catch_warnings(action="ignore"),
        ):
            lazy.shift(declared(dtype, values), 0).compute()


def test_xarrays_arrays_are_taken():
    plain = pytest.importorskip("xarray").DataArray(x := RANDOM.random((20, 30)), dims=("y", "x"))
    for given in (plain, plain.chunk({"y": 8, "x": 9})):
        np.testing.assert_allclose(lazy.rotate(given, 20).compute(), ndimage.rotate(x, 20))
    assert lazy.shift(given, 1).chunksize == (8, 9)


@pytest.mark.parametrize("mode", ["wrap", "nearest"])
def test_a_no_data_marker_stays_finite(mode):
    x = RANDOM.random((40, 50), "f4")
    x[:, :20] = np.finfo("f4").min
    want = scipy.ndimage.shift(x, (0.3, 7.6), mode=mode)
    got, finite = (
        lazy.shift(da.from_array(x, 25), (0.3, 7.6), mode=mode).compute(),
        np.isfinite(want),
    )
    np.testing.assert_allclose(got[finite].astype(float), want[finite], atol=1e33)


@pytest.mark.unsanitized
def test_a_cluster_gives_the_result_though_a_worker_ends(tmp_path):
    x, marker = RANDOM.random((40, 50, 60)).astype("f4"), str(tmp_path / "ended")

    def end_once(chunk, block_id):
        if block_id == (1, 1, 1) and not os.path.exists(marker):
            Path(marker).touch()
            os._exit(1)
        return chunk

    stored = zarr.create_array(tmp_path / "x", data=x, chunks=(16, 20, 20))
    source = lazy.shift(stored, 0.5, order=1)
    result = lazy.affine_transform(source, TURN, 2).map_blocks(end_once, meta=x[:0, :0, :0])
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        dask.config.set({"distributed.scheduler.http.routes": []}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster),
    ):
        got = result.compute()
    assert os.path.exists(marker)
    want = ndimage.affine_transform(ndimage.shift(x, 0.5, order=1), TURN, 2)
    np.testing.assert_allclose(got, want, atol=1e-5)


def deskew(*arguments):
    return python(ROOT / "examples/deskew.py", *arguments, PYTHONPATH=PATH_WITH_ROOT)


@pytest.mark.parametrize("shear", ["1.7", "-0.6"])
def test_the_example_makes_the_ball_round(tmp_path, shear):
    done = deskew(tmp_path / "out.zarr", f"--shear={shear}")
    assert done.returncode == 0 and "100% Completed" in done.stdout, done.stderr
    inside = np.argwhere(zarr.open_array(tmp_path / "out.zarr")[...] > 2000)
    np.testing.assert_allclose(np.cov(inside.T), np.eye(3) * 18**2 / 5, atol=1)


def test_the_example_overwrites_nothing_unasked(tmp_path):
    source, old, mine = (tmp_path / name for name in ("in", "old", "mine"))
    for path in (source, old):
        zarr.create_array(path, data=np.ones((2, 3, 4)))
    mine.mkdir()
    (mine / "notes").write_text("mine")
    (loop := tmp_path / "loop").symlink_to("loop")
    for message, *arguments in (
        ("exists", old),
        ("loop of links", loop),
        ("too large a graph", old, "--overwrite", "--shear=1e9"),
        ("Cannot write", mine / "notes" / "out"),
        ("not a Zarr array", mine, "--overwrite"),
        ("apart from the input", source, "--overwrite", "--input", source),
    ):
        done = deskew(*arguments)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert zarr.open_array(old).shape == zarr.open_array(source).shape == (2, 3, 4)
    assert (mine / "notes").read_text() == "mine"
    assert deskew(old, "--overwrite", "--input", source, "--shear=2").returncode == 0
    assert zarr.open_array(old).shape == (2, 3, 6)


def test_the_example_keeps_a_series_and_its_shards_and_writes_through_a_link(tmp_path):
    x = RANDOM.random((2, 2, 8, 6, 16), "f4")
    zarr.create_array(tmp_path / "in", data=x, chunks=(1, 1, 2, 3, 4), shards=(1, 2, 8, 6, 16))
    zarr.create_array(tmp_path / "old", data=np.ones(3))
    (link := tmp_path / "link").symlink_to("old")
    done = deskew(link, "--input", tmp_path / "in", "--shear=2", "--overwrite")
    assert done.returncode == 0, done.stderr
    result = zarr.open_array(tmp_path / "old")
    assert link.is_symlink() and result.shards == (1, 2, 8, 6, 16)
    for z in range(8):
        np.testing.assert_allclose(result[:, :, z, :, 2 * z : 2 * z + 16], x[:, :, z], atol=1e-5)


def test_the_examples_way_of_storing_is_safe_for_shards(tmp_path):
    write, x = runpy.run_path(ROOT / "examples/deskew.py")["write"], RANDOM.random((64, 64))
    target = zarr.create_array(tmp_path, shape=x.shape, dtype="f8", chunks=(8, 8), shards=(32, 32))
    with dask.config.set(num_workers=4):
        write(lazy.shift(da.from_array(x, 8), 0, order=0), target)
    assert np.array_equal(target[...], x)


def test_the_example_names_a_corrupt_chunk(tmp_path):
    zarr.create_array(tmp_path / "in", data=RANDOM.random((4, 4, 4)))
    (tmp_path / "in/c/0/0/0").write_bytes(b"not a chunk")
    done = deskew(tmp_path / "out", "--input", tmp_path / "in")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "decompression" in done.stderr and "while reading the input, at [0:4" in done.stderr
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("function", [lazy.shift, lambda x, _, order: lazy.zoom(x, 1, "f8")])
def test_cupy_chunks_may_be_written_and_read_on_a_busy_side_stream(cupy, function):
    x, want = cupy.zeros((256, 256), "f4"), cupy.asarray(RANDOM.random((256, 256), "f4"))
    function(x, 0, order=0).compute()  # which compiles the kernels
    for wrap in (lambda x: da.from_array(x, 64), lambda x: x):
        x.fill(0)
        cupy.cuda.runtime.deviceSynchronize()
        with cupy.cuda.Stream(non_blocking=True), busy(seconds=0.5):
            x[...] = want
            assert (function(wrap(x), 0, order=0).compute() == want).all()


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_compute_waits_until_dask_has_joined_cupy_chunks(cupy, monkeypatch):
    x, want = (cupy.asarray(RANDOM.random((256, 256), "f4")) for _ in range(2))
    result = lazy.shift(x, 0, order=0, chunks=64)
    assert (result.compute() == x).all()  # which compiles the kernels
    x[...] = want
    with ExitStack() as held, cupy.cuda.Stream(non_blocking=True):

        def join_late(results, join=da.core.finalize):
            held.enter_context(busy(seconds=0.5))
            return join(results)

        monkeypatch.setattr(da.core, "finalize", join_late)
        assert np.array_equal(result.compute().get(), want.get())


@pytest.mark.gpu
def test_a_result_with_cupy_chunks_mixes_with_other_dask_arrays(cupy):
    plain = da.from_array(x := cupy.asarray(RANDOM.random((40, 50))), 16)
    ours = lazy.shift(plain, 0, order=0)
    for both in (plain + ours, ours + plain, np.add(plain, ours), np.stack([plain, ours]).sum(0)):
        assert (both.compute() == 2 * x).all()
    assert all((own == x).all() for own in dask.compute(plain, ours, ours.persist()))


@pytest.mark.gpu
def test_cupy_chunks_stay_on_the_gpu(cupy):
    x = cupy.asarray(RANDOM.random((40, 50), "f4"))
    for given in (da.from_array(x, 16), x):
        result = lazy.shift(given, (30.5, 1), chunks=10)
        assert {type(block.compute()) for block in result.blocks.ravel()} == {cupy.ndarray}
        assert cupy.allclose(result.compute(), ndimage.shift(x, (30.5, 1)), atol=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["constant", "grid-wrap"])
def test_numpy_chunks_of_real_sizes_go_through_the_gpu(cupy, mode, monkeypatch):
    x = RANDOM.random((200, 260, 300), "f4")
    want = ndimage.affine_transform(cupy.asarray(x), TURN, 9, mode=mode).get()
    monkeypatch.delattr("cudnn_ops._ops.spline.reference._taps")
    got = lazy.affine_transform(da.from_array(x, 100), TURN, 9, mode=mode, chunks=136).compute()
    assert type(got) is np.ndarray and abs(got - want).max() < 2e-6


@contextmanager
def allocating(cupy, allocator):
    """In every thread, unlike CuPy's `using_allocator`."""
    before = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(allocator)
    try:
        yield
    finally:
        cupy.cuda.set_allocator(before)


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_a_volume_far_larger_than_the_pool_goes_through(cupy):
    limit, pool = 2**28, cupy.cuda.MemoryPool()
    pool.set_limit(limit)
    store = Store((1024, 1024, 1024), 128)
    assert np.prod(store.shape) * store.dtype.itemsize >= 8 * limit
    with allocating(cupy, pool.malloc):
        result = lazy.affine_transform(store, TURN, 20)
        _, corner = dask.compute(result.max(), result[600:603, 500, 300], num_workers=16)
    assert 0 < pool.total_bytes() <= limit
    want = [(TURN @ [z, 500, 300] + 20).sum() for z in (600, 601, 602)]
    np.testing.assert_allclose(corner, want, atol=0.51)


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_gpu_memory_is_that_of_two_tasks_at_ten_times_the_volume(cupy):
    def peak(shape, threads):
        """Of the bytes in use. The free blocks that a pool keeps depend on the tasks' order."""
        pool, in_use = cupy.cuda.MemoryPool(), []

        def allocate(size):
            memory = pool.malloc(size)
            in_use.append(pool.used_bytes())
            return memory

        with allocating(cupy, allocate):
            lazy.affine_transform(Store(shape, 128), TURN, 20).max().compute(num_workers=threads)
        return max(in_use)

    one_task = 1.02 * peak((512, 512, 512), 1)  # a box of about 200 pixels a side may have one more
    assert 0 < peak((1280, 1024, 1024), 16) <= 2 * one_task
