"""What every route to the sampler's dx must keep: accuracy, non-finite values, bits and memory."""

import functools
import hashlib
import math
from contextlib import ExitStack
from unittest import mock

import numpy as np
import processes
import pytest
from arrays import assert_close, bfloat16, innermost, values
from backends import Emulated, Gpu
from cases import ALL
from cases.case import limited
from cases.sampling import BOXED, REPACKED, ROUTES, STAGED
from devices import H100
from emulator import kernels_of
from numpy.testing import assert_array_equal

import cudnn_ops as ops
from cudnn_ops._arrays import gpu
from cudnn_ops._core.layout import Layout, channels_last_order
from cudnn_ops._core.operator import Call
from cudnn_ops._ops.sampling import kernels as sampling
from cudnn_ops._ops.sampling.api import SAMPLE
from cudnn_ops._ops.sampling.kernels import routes
from cudnn_ops._ops.sampling.kernels.routes import Route
from cudnn_ops._ops.sampling.problem import Options
from cudnn_ops._runtime import loader, sources

WAYS = {"atomics": {}, "repacked": {"limits": REPACKED, "channels": 8}, **ROUTES}
PIXELS = (12, 20)


# The kernel that sums dx on each way.
SUMMED_BY = {
    "atomics": "sample_backward",
    "repacked": "sample_backward",
    "windowed": "sample_windowed",
    "sorted": "gather_points",
    "serial": "scatter_serial",
}
OPTIONS = Options(None, "linear", "zeros", False, "normalized", "xy", 0, False)


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def kernels(request):
    """The package's functions on the kernels. The reference has no routes."""
    is_emulated = request.param == "emulated"
    return Emulated(request.getfixturevalue("emulator")) if is_emulated else Gpu("native")


@pytest.fixture(params=WAYS)
def scatter(request, kernels):
    """dx by one route. It repeats dy's channels where the route needs them."""
    way = WAYS[request.param]

    def run(dy, grid, **options):
        channels = dy.shape[1]
        dy = np.tile(dy, (1, way.get("channels", channels) // channels, 1, 1))
        arguments = (dy, (*dy.shape[:2], *PIXELS), grid)
        options |= {"deterministic": way.get("deterministic", False), "coords": "pixel", "wrt": "x"}
        with limited(way.get("limits", {})):
            names = kernel_names(ops.grid_sample_backward, *arguments, **options)
            assert names & set(SUMMED_BY.values()) == {SUMMED_BY[request.param]}
            assert bool(names & {"transpose", "deinterleave"}) == (request.param == "repacked")
            return kernels.grid_sample_backward(*arguments, **options)[0][:, :channels]

    return run


def kernel_names(function, *arguments, **options):
    return {k.name.partition("<")[0] for k in kernels_of(lambda: function(*arguments, **options))}


def exact(dy, grid, **options):
    shape = (*dy.shape[:2], *PIXELS)
    wide = (dy.astype(np.float64), shape, grid.astype(np.float64))
    return ops.grid_sample_backward(*wide, wrt="x", coords="pixel", **options)[0]


def problem(operator, *layouts, deterministic=False, wrt=None, **options):
    return Call(operator, OPTIONS._replace(**options), "auto", deterministic, wrt).problem(layouts)


def scratch(problem):
    return sampling.plan(problem, H100).memory


def warp(random):
    """Two points per pixel, more or less in place, and a crowd of 100 on one pixel."""
    grid = np.stack(np.meshgrid(np.arange(32) * 0.6, np.arange(16) * 0.75), -1)
    grid = grid + random.uniform(-0.5, 0.5, (2, *grid.shape))
    grid.reshape(2, -1, 2)[:, 200:300] = random.uniform((7, 5), (8, 6), (2, 100, 2))
    return grid.astype(np.float32)


@pytest.mark.parametrize("axis", range(4))
def test_small_gradients_beside_large_ones_keep_their_accuracy(scatter, axis):
    random = np.random.default_rng(axis)
    dy, grid = values(random, (2, 2, 16, 32)), warp(random)
    np.moveaxis(dy, axis, 0)[: dy.shape[axis] // 2] *= 1e-12
    error = np.abs(scatter(dy, grid) - exact(dy, grid))
    assert (error <= 8 * np.finfo(np.float32).eps * exact(np.abs(dy), grid)).all()


@pytest.mark.parametrize("options", [{}, {"mode": "cubic", "padding_mode": "wrap"}])
def test_non_finite_gradients_reach_their_own_taps_only(scatter, options):
    random = np.random.default_rng(0)
    dy, grid = values(random, (2, 2, 16, 32)), warp(random)
    dy[0, 0, 0, 0], dy[0, 1, 7, 3], dy[1, 0, 7, 9], dy[1, 1, 12, 20] = (
        np.inf,
        -np.inf,
        *[np.nan] * 2,
    )
    grid[0, 14, 30], dy[0, 0, 14, 30] = (15, 9), np.inf  # a tap of weight zero still counts
    grid[1, 3, 3], dy[1, 0, 3, 3] = np.nan, np.nan  # but this point has none
    got, want = scatter(dy, grid, **options), exact(dy, grid, **options)
    assert 10 < (~np.isfinite(want)).sum() < 100
    assert_close(got, want.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_half_precision_is_summed_in_float32(scatter, dtype):
    dy = np.full((2, 2, 16, 32), 0.25, dtype)
    dy[..., 0, 0], dy[..., -1, -1] = 2048, -2048
    dx = scatter(dy, np.full((2, 16, 32, 2), 3, np.float32))
    assert_array_equal(dx[..., 3, 3], np.full((2, 2), 127.5, dtype))


@pytest.mark.parametrize("scale", [1e-305, 1, 1e305])
def test_hot_pixels_keep_float64s_range_and_accuracy(kernels, scale):
    random = np.random.default_rng(0)
    dy, grid = scale * values(random, (2, 2, 16, 32), np.float64), warp(random)
    with limited(ROUTES["sorted"]["limits"]):
        options = {"wrt": "x", "coords": "pixel", "deterministic": True}
        dx, _ = kernels.grid_sample_backward(dy, (2, 2, *PIXELS), grid, **options)
    assert_close(dx / scale, exact(dy, grid) / scale, 1e-15)


@pytest.mark.parametrize(("channels", "slabs"), [(6, 0), (8, 1), (33, 3), (20, 2)])
def test_deterministic_dx_does_not_depend_on_the_layout(kernels, channels, slabs):
    random = np.random.default_rng(0)
    dy, grid = values(random, (2, channels, 16, 32)), warp(random)
    shape = (2, channels, *PIXELS)
    options = {"wrt": "x", "coords": "pixel", "deterministic": True}
    with limited(ROUTES["sorted"]["limits"] | {f"{routes.__name__}.SLAB_BYTES": 0}):
        layouts = Layout.of(dy), shape, Layout.of(grid)
        slab = routes.slab(problem(SAMPLE.backward, *layouts, **options))
        assert (-(-channels // slab.shape[1]) if slab else 0) == slabs
        planar, packed = (
            kernels.grid_sample_backward(view, shape, grid, **options)[0]
            for view in (dy, innermost(dy))
        )
    assert_close(planar, packed, 0)
    assert_close(planar, exact(dy, grid).astype(np.float32))


@pytest.mark.parametrize("points", [(16, 32), (3, 5)])
def test_every_forward_kernel_gives_the_same_bits(kernels, points):
    random = np.random.default_rng(0)
    x, grid = values(random, (2, 8, *PIXELS)), values(random, (2, *points, 2))
    want = kernels.grid_sample(innermost(x), grid)
    assert_close(want, ops.grid_sample(innermost(x), grid))
    assert_close(kernels.grid_sample(x, grid), want, 0)
    assert_close(kernels.grid_sample(innermost(x), grid, out=np.empty(want.shape, "f")), want, 0)


@pytest.mark.parametrize(
    ("dtype", "padding", "channels"),
    [(np.float16, "zeros", 23), (bfloat16, ("zeros", "reflection"), 9), (np.int16, "border", 10)],
)
def test_staging_keeps_the_bits(kernels, dtype, padding, channels):
    random = np.random.default_rng(0)
    x = values(random, (3, channels, 70, 104), dtype)[:, :, ::-1, 8:]
    theta = np.float32(
        [[[1.2, 0.2, 0], [-0.2, 1.2, 0]], [[0, -1, 0], [1, 0, 0]], [[1, 0, 1.5], [0, 3, 0]]]
    )
    grid = ops.affine_grid(theta, (90, 93))
    grid[0, 40, 40], grid[0, 41, 41], grid[0, 80, 5] = np.nan, np.inf, (0.9, -0.9)
    if dtype != np.int16:
        x[..., -1, ::7], x[..., ::5, -1] = np.inf, np.nan
    options = {"padding_mode": padding, "fill": 3 if "zeros" in padding else 0}
    with limited(STAGED):
        (kernel,) = kernels_of(lambda: ops.grid_sample(x, grid, **options))
        staged = kernels.grid_sample(x, grid, **options)
    assert kernel.file == "sampling/sample_staged.cu"
    assert_close(staged, kernels.grid_sample(x, grid, **options), 0)


@pytest.mark.parametrize(
    "padding", ["zeros", ("border", "zeros", "wrap"), ("wrap", "reflection", "border")]
)
def test_boxing_keeps_the_bits(kernels, padding):
    x = values(np.random.default_rng(0), (3, 2, 17, 30, 21))[:, :, ::-1, :, 2:]
    turn = [[0.9, -0.3, 0.2, 0], [0.3, 0.9, -0.2, 0], [-0.2, 0.3, 0.9, 0]]
    aside = [[0, -1, 0, 1.2], [0.2, 0, -1, -0.9], [1, 0.1, 0, 0.8]]
    grid = ops.affine_grid(np.float32([turn, aside, 3 * np.eye(3, 4)]), (15, 31, 30))
    grid[0, 1, 1, 1], grid[0, 9, 20, 20], grid[1, 9, 3, 3, 0] = np.nan, np.inf, 1e30
    x[..., -1, ::7], x[:, :, 0, ::5, -1] = np.inf, np.nan
    options = {"mode": "cubic", "padding_mode": padding, "fill": 3 if "zeros" in padding else 0}
    with limited(BOXED):
        (kernel,) = kernels_of(lambda: ops.grid_sample(x, grid, **options))
        boxed = kernels.grid_sample(x, grid, **options)
    assert kernel.file == "sampling/sample_boxed.cu"
    assert_close(boxed, kernels.grid_sample(x, grid, **options), 0)


# x, points, type, channels last, and the route without determinism.
WORKLOADS = [
    ((16, 3, 1024, 1024), (1024, 1024), np.float32, False, Route.WINDOW),
    ((2, 3, 160, 192, 224), (160, 192, 224), np.float16, False, Route.WINDOW),
    ((16, 64, 256, 256), (256, 256), np.float32, False, Route.GATHER),
    ((16, 64, 256, 256), (256, 256), np.float16, True, Route.GATHER),
    ((16, 5, 512, 512), (512, 512), np.float16, False, Route.GATHER),
    ((16, 5, 512, 512), (512, 640), np.float16, False, Route.ATOMICS),
    ((16, 32, 100, 167), (22223, 4), np.float32, True, Route.GATHER),
    ((12, 32, 256, 256), (1, 393216), np.float32, False, Route.ATOMICS),
    ((4, 64, 256, 256), (4000, 1), np.float16, False, Route.GATHER),
    ((4, 64, 256, 256), (4000, 1), np.float32, False, Route.ATOMICS),
    ((4, 48, 249, 262), (83, 87), np.float32, False, Route.GATHER),
    ((4, 3, 720, 720), (240, 240), np.float16, False, Route.ATOMICS),
    ((28160, 1, 55, 128), (9, 9), np.float32, False, Route.ATOMICS),
]


def deterministic_bytes(shape, points, last):
    """As docs/rules.md allows: for the sort, and with scattered points for a slab of dy."""
    count = shape[0] * math.prod(points)
    has_slab = shape[1] >= 8 and not last and min(points) <= 8
    return 24 * count + has_slab * max(64 * count, 2**27)


@pytest.mark.parametrize(("shape", "points", "dtype", "last", "route"), WORKLOADS)
def test_routes_and_their_memory(shape, points, dtype, last, route):
    order, dtype = channels_last_order(len(shape)) if last else None, np.dtype(dtype)
    x, y = (Layout.dense((*shape[:2], *size), dtype, order) for size in (shape[2:], points))
    grid = Layout.dense((shape[0], *points, len(points)), np.dtype(np.float32))
    plain, repeatable = (
        problem(SAMPLE.backward, y, x, grid, deterministic=d) for d in (False, True)
    )
    assert routes.route(plain) == route
    assert scratch(problem(SAMPLE.forward, x, grid)) <= x.nbytes
    assert scratch(plain) <= 4 * x.size + x.nbytes
    assert scratch(repeatable) <= 4 * x.size + x.nbytes + deterministic_bytes(shape, points, last)


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize(("shape", "points", "dtype", "last"), [w[:4] for w in WORKLOADS])
def test_the_memory_that_a_call_takes_from_its_allocator(cupy, shape, points, dtype, last):
    def image(size):
        if last:
            return cupy.moveaxis(cupy.ones((shape[0], *size, shape[1]), dtype), -1, 1)
        return cupy.ones((*shape[:2], *size), dtype)

    def taken(function, *arrays, **options):
        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            function(*arrays, **options)
        return pool.total_bytes()

    x, dy = image(shape[2:]), image(points)
    grid = cupy.random.default_rng(0).random((shape[0], *points, len(points)), np.float32)
    rounding = 2**13  # the pool's, over all of a call's blocks
    assert 0 <= taken(ops.grid_sample, x, grid) - dy.nbytes <= x.nbytes + rounding
    for deterministic in (False, True):
        total = taken(ops.grid_sample_backward, dy, x, grid, deterministic=deterministic)
        limit = 4 * x.size + x.nbytes + deterministic * deterministic_bytes(shape, points, last)
        assert 0 <= total - x.nbytes - grid.nbytes <= limit + rounding


def test_a_sort_of_float64_positions_is_not_chosen_where_it_would_not_fit():
    x, y = (Layout.dense((16, 8, n, n), np.dtype("f4"), channels_last_order(4)) for n in (256, 384))
    for dtype, route in (("f4", Route.GATHER), ("f8", Route.ATOMICS)):
        grid = Layout.dense((16, 384, 384, 2), np.dtype(dtype))
        backward = problem(SAMPLE.backward, y, x, grid)
        assert routes.route(backward) == route and scratch(backward) <= 2 * x.nbytes


def contended_digests(cupy, runs):
    """For each of some calls whose points fight over their pixels, the digests of its results."""
    random, digests = np.random.default_rng(0), []
    for shape, points, spread, dtype, options in (
        ((2, 3, 64, 64), (2, 400, 400), 0.5, np.float32, {"padding_mode": "border"}),
        ((2, 3, 64, 64), (2, 400, 400), 0.001, np.float64, {"mode": "cubic"}),
        ((4, 24, 20, 20), (1, 90, 90), 2, np.float32, {"padding_mode": "reflection"}),
        ((1, 2, 9, 9, 9), (3, 30000), 1, bfloat16, {"mode": "nearest", "padding_mode": "wrap"}),
        ((2, 5, 6, 6, 6), (2, 5000), 1, np.float32, {"mode": "cubic", "padding_mode": "wrap"}),
        ((3000, 2, 3, 3), (3000, 20, 20), 0.5, np.float32, {}),
    ):
        rank, batch = len(shape) - 2, max(shape[0], points[0])
        x, dy = (values(random, s, dtype) for s in (shape, (batch, shape[1], *points[1:])))
        grid = spread * values(random, (*points, rank))
        calls = [(ops.grid_sample_backward, (dy, x, grid), ())]
        if len(points) == rank + 1:
            theta = spread * values(random, (points[0], rank, rank + 1))
            calls.append((ops.spatial_transformer_backward, (dy, x, theta), (points[1:],)))
        for function, arrays, size in calls:
            arrays, own = list(map(cupy.asarray, arrays)), set()
            for _ in range(runs):
                results = function(*arrays, *size, deterministic=True, **options)
                own.add(hashlib.sha1(b"".join(r.get().tobytes() for r in results)).hexdigest())
            digests.append(own)
    return digests


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_deterministic_gradients_repeat_across_runs_and_processes(cupy):
    program = "import cupy, test_sampling_routes as t; print(t.contended_digests(cupy, 20))"
    with processes.start(program) as rival:
        digests = contended_digests(cupy, 20)
        assert processes.output(rival) == str(digests)
    assert all(len(own) == 1 for own in digests)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "word", ["windowed 2-D", "windowed 3-D", "repacked", "bfloat16", "TF32", "attention"]
)
def test_the_paths_for_older_gpus(word):
    cases = [case for case in ALL if word in case.name and "native" in case.backends]
    assert cases
    compiled = functools.cache(loader.compiled.__wrapped__)
    with ExitStack() as patches:
        patches.enter_context(
            mock.patch.object(sources, "OPTIONS", (*sources.OPTIONS, "-DOLDEST_GPU"))
        )
        patches.enter_context(mock.patch.object(loader, "compiled", compiled))
        patches.enter_context(mock.patch.object(gpu, "calls", gpu.PlanCache()))
        for case in cases:
            assert_close(case.run(Gpu("native")), case.expected, case.tolerance)


@pytest.mark.gpu
@pytest.mark.huge
def test_gathering_past_2_to_the_31_elements(cupy):
    dy = cupy.zeros((3, 64, 3400, 3400), np.float16)
    dy[-1, -1, -1, -3:] = cupy.array([1, 2, 3])
    theta = np.array([[1, 0, -0.5], [0, 1, 0]], "f")
    options = {"wrt": "x", "coords": "pixel", "deterministic": True}
    dx, _ = ops.spatial_transformer_backward(dy, dy.shape, theta, **options)
    assert dx[-1, -1, -1, -5:].tolist() == [0, 0.5, 1.5, 2.5, 1.5]
    assert cupy.count_nonzero(dx[-1]) == 4
