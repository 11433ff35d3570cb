import itertools

import numpy as np
from arrays import FLOATS, VIEWS, bfloat16, broadcast, innermost, shifted, values

from cudnn_ops._ops.sampling.problem import keyed

from .case import BOTH, BUSY, WIDE, Table, same

MODES = ("nearest", "linear", "cubic")
PADDINGS = ("zeros", "border", "reflection", "wrap")
REPACKED = {"cudnn_ops._ops.sampling.kernels.work.MIN_REPACKED_VALUES": 0}
SPARSE = {"cudnn_ops._core.device.Device.cached_values": 0}
STAGED = {"cudnn_ops._ops.sampling.kernels.schedules.MIN_STAGED_VALUES": 0}
BOXED = {"cudnn_ops._ops.sampling.kernels.schedules.MIN_BOXED_VALUES": 0}
ROUTING = "cudnn_ops._ops.sampling.kernels.routes"
WINDOWED = {f"{ROUTING}.MIN_WINDOWED_POINTS": 0, f"{ROUTING}.MIN_TILE_OCCUPANCY": 0}
SORTED = {f"{ROUTING}.MAX_SERIAL_POINTS": 0}
SLABS = {f"{ROUTING}.SLAB_BYTES": 0}
GATHERED = {f"{ROUTING}.MIN_GATHERED_VALUES": 0}
PLANES = {f"{ROUTING}.MIN_TRANSPOSED_VALUES": 0}
IMAGE = {2: (2, 3, 9, 11), 3: (2, 2, 5, 6, 7)}
POINTS = {2: (16, 32), 3: (2, 8, 32)}
CASES = Table()
add = CASES.add


def grid_for(random, shape, dtype, scale):
    """The first half of the points is well inside, so that whole warps take the interior path."""
    grid = random.uniform(-2.7, 2.7, shape)
    flat = grid.reshape(-1, shape[-1])
    flat[: len(flat) // 2] *= 0.1
    if scale != 1:
        grid = scale * (grid + 1)
    return grid.astype(dtype)


def sample(
    name,
    rank=2,
    *,
    x=None,
    points=None,
    batch=None,
    dtype=np.float32,
    grid_dtype=None,
    x_view=same,
    grid_view=same,
    **fields,
):
    x = x or IMAGE[rank]
    grid = (batch or x[0], *(points or POINTS[rank]), len(x) - 2)
    scale = 3 if fields.get("coords") == "pixel" else 1

    def arguments(random):
        return x_view(values(random, x, dtype)), grid_view(
            grid_for(random, grid, grid_dtype or dtype, scale)
        )

    add(f"sample {name}", "grid_sample", arguments, **fields)


def matrices(random, batch, rank, rows, dtype):
    """The first maps well inside the image."""
    theta = np.eye(rows, rank + 1) + random.uniform(-0.4, 0.4, (*batch, rows, rank + 1))
    theta[..., rank:, :rank] *= 0.1
    theta.reshape(-1, rows, rank + 1)[:1, :rank] *= 0.3
    return theta.astype(dtype)


def transform(
    name,
    rank=2,
    *,
    x=None,
    size=None,
    batch=None,
    rows=None,
    dtype=np.float32,
    theta_dtype=None,
    x_view=same,
    theta_view=same,
    **fields,
):
    x = x or IMAGE[rank]

    def arguments(random):
        theta = matrices(
            random, x[:1] if batch is None else batch, rank, rows or rank, theta_dtype or dtype
        )
        return x_view(values(random, x, dtype)), theta_view(theta), size or (9, 34, 17)[:rank]

    add(f"transform {name}", "spatial_transformer", arguments, **fields)


def generate(name, size, dtype=np.float32, theta_view=same, **fields):
    def arguments(random):
        return theta_view(matrices(random, (3,), len(size), len(size), dtype)), size

    add(f"affine grid {name}", "affine_grid", arguments, **fields)


for i, (rank, mode, padding) in enumerate(itertools.product((2, 3), MODES, PADDINGS)):
    for align in (False, True):
        cudnn = (rank, mode, padding, align) == (2, "linear", "zeros", True)
        options = {"mode": mode, "padding_mode": padding, "align_corners": align}
        sample(f"{rank}-D {mode} {padding} {align}", rank, backends=BOTH[: 1 + cudnn], **options)
    if i % 3 == 0:
        transform(f"{rank}-D {mode} {padding}", rank, mode=mode, padding_mode=padding)

for dtype in FLOATS:
    name = np.dtype(dtype).name
    cudnn = {"align_corners": True, "dtype": dtype, "backends": BOTH[: 1 + (dtype != bfloat16)]}
    sample(name, **cudnn)
    sample(f"{name} innermost", x=(2, 16, 6, 7), x_view=innermost, **cudnn)
    transform(name, **cudnn)
    generate(name, (9, 37), **cudnn)
    if dtype != np.float32:
        sample(
            f"{name} with a float32 grid", dtype=dtype, grid_dtype=np.float32, align_corners=True
        )
sample("float32 with a float64 grid", grid_dtype=np.float64, tolerance=3e-5)
sample("float32 with a bfloat16 grid", 3, grid_dtype=bfloat16)
transform("float32 with a float64 theta", theta_dtype=np.float64, tolerance=3e-5)
transform("3-D float64", 3, dtype=np.float64)
transform("one volume", 3, x=(1, 1, 8, 9, 10))

for channels in (1, 2, 4, 7, 8, 19, 20):
    sample(f"{channels} channels", x=(2, channels, 6, 7))
for channels in (2, 3, 5, 6, 12, 20, 40, 96):
    sample(
        f"{channels} channels, last",
        x=(2, 6, 7, channels),
        points=(9, 8),
        channels_last=True,
        align_corners=True,
        backends=BOTH,
    )
sample("3-D channels last", 3, x=(2, 4, 5, 6, 8), dtype=np.float16, channels_last=True)
sample("3-D features", 3, x=(1, 8, 4, 5, 6))
sample("cubic channels last", x=(2, 6, 7, 8), mode="cubic", channels_last=True)
sample("nearest channels last", x=(2, 6, 7, 8), mode="nearest", channels_last=True)
sample("channels last but planar", x=(2, 6, 7, 8), x_view=innermost, channels_last=True)
sample("packs out of line", x=(2, 6, 7, 8), x_view=shifted, channels_last=True)
transform("channels last", x=(2, 6, 7, 8), channels_last=True, align_corners=True, backends=BOTH)

for view in VIEWS:
    both = {"view": view, "align_corners": True, "backends": BOTH}
    sample(view.__name__, x=(2, 4, 6, 7), points=(5, 9), x_view=view, grid_view=view, **both)
    transform(view.__name__, x_view=view, theta_view=view, **both)
    generate(view.__name__, (4, 5), theta_view=view, **both)
    sample(f"many axes, {view.__name__}", points=(2, 3, 2, 2, 2, 3), grid_view=view, view=view)
    add(
        f"flow grid {view.__name__}",
        "compat.mxnet.grid_generator",
        lambda r, view=view: (view(values(r, (2, 2, 5, 7))), "warp"),
        view=view,
    )
sample("float16 misaligned", dtype=np.float16, x_view=VIEWS[-1], align_corners=True, backends=BOTH)
sample("broadcast views", x_view=broadcast, grid_view=broadcast, align_corners=True, backends=BOTH)

for rank in (2, 3):
    sample(f"{rank}-D point list", rank, points=(301,))
    sample(f"{rank}-D ragged", rank, points=(3, 15, 61)[-rank:])
    sample(f"{rank}-D one image", rank, x=(1, *IMAGE[rank][1:]), batch=3)
    sample(f"{rank}-D one grid", rank, batch=1)
    sample(f"{rank}-D pixels", rank, coords="pixel", indexing="ij", fill=2.5)
    sample(
        f"{rank}-D flow",
        rank,
        coords="flow",
        points=IMAGE[rank][2:],
        grid_view=same if rank == 2 else lambda g: np.moveaxis(np.moveaxis(g, -1, 1).copy(), 1, -1),
    )
    sample(
        f"{rank}-D mixed padding", rank, padding_mode=("zeros", "border", "wrap")[:rank], fill=-3
    )
    sample(f"{rank}-D wide", rank, limits=WIDE)
    transform(f"{rank}-D perspective", rank, rows=rank + 1)
    transform(f"{rank}-D pixels", rank, coords="pixel", indexing="ij", fill=1)
    transform(f"{rank}-D wide", rank, limits=WIDE)
    generate(f"{rank}-D wide", (3, 9, 40)[-rank:], limits=WIDE)
    generate(f"{rank}-D with a flat axis", (4, 1, 5)[-rank:], align_corners=True)
sample(
    "misaligned planar grid",
    grid_view=lambda g: np.moveaxis(VIEWS[-1](np.moveaxis(g, -1, 1).copy()), 1, -1),
)
sample("one float16 grid", batch=1, dtype=np.float16)
sample("one pixel", x=(2, 3, 1, 1), padding_mode="reflection", align_corners=True)
sample("many tiny images", x=(70, 1, 3, 3), points=(3, 3), align_corners=True, backends=BOTH)
transform("one matrix", batch=())
transform("one image", x=(1, 3, 9, 11), batch=(3,))
transform("to one row", size=(1, 70), align_corners=True)
transform("to one column", size=(70, 1))
transform("perspective in pixels", rows=3, coords="pixel", dtype=np.float64)

for name in ("x", "grid"):
    sample(f"wrt {name}", backward={"wrt": name}, align_corners=True, backends=BOTH)
for name in ("x", "theta"):
    transform(f"wrt {name}", backward={"wrt": name}, align_corners=True, backends=BOTH)

for channels, dtype in ((8, np.float32), (32, np.float32), (36, np.float16), (9, np.float64)):
    sample(
        f"repacked {channels}", x=(2, channels, 5, 9), points=(40, 4), dtype=dtype, limits=REPACKED
    )
for rank in (2, 3):
    sample(
        f"{rank}-D sparse",
        rank,
        x=(2, 16, *(7, 8, 70)[-rank:]),
        points=(3, 2, 5)[-rank:],
        limits=SPARSE,
    )
STAGES = {"backward": None, "limits": STAGED}
for i, padding in enumerate((*PADDINGS[:3], ("border", "zeros"))):
    options = {"padding_mode": padding, "dtype": (np.float16, bfloat16)[i % 2], **STAGES}
    sample(
        f"staged {padding}", x=(2, 8 + i, 30, 32), points=(31, 61), grid_dtype=np.float32, **options
    )
sample("staged past its box", x=(2, 8, 72, 72), points=(64, 64), dtype=np.float16, **STAGES)
transform("staged", x=(2, 24, 70, 72), size=(63, 90), dtype=bfloat16, view=VIEWS[2], **STAGES)
sample("crowded", x=(1, 3, 1, 3), points=(40, 50), dtype=np.float16, limits=WINDOWED)
sample("crowded list", x=(2, 8, 2, 1), points=(1100,), x_view=innermost)
BOXES = {"backward": None, "limits": BOXED, "mode": "cubic"}
transform("boxed", 3, x=(1, 2, 9, 15, 17), size=(8, 15, 16), **BOXES)
sample("a list, plane by plane", x=(2, 24, 6, 7), points=(40, 2), limits=SPARSE | BUSY)
sample("repacked wide", x=(2, 8, 5, 9), points=(40, 4), limits=REPACKED | WIDE)
transform("repacked", 3, x=(2, 8, 3, 4, 5), size=(5, 6, 7), limits=REPACKED)

# Each route to dx. Half of these grids' points crowd onto a few pixels.
ROUTES = {
    "windowed": {"limits": WINDOWED},
    "sorted": {"limits": SORTED, "deterministic": True},
    "serial": {"deterministic": True},
}
for route, way in ROUTES.items():
    for i, (rank, mode, padding) in enumerate(itertools.product((2, 3), MODES, PADDINGS)):
        if route == "sorted" or (mode != "nearest" and i % 2 == rank % 2):
            options = {"mode": mode, "padding_mode": padding, "align_corners": i % 3 == 0}
            sample(f"{route} {rank}-D {mode} {padding}", rank, **options, **way)
    sample(f"{route} float16, last", x=(2, 7, 8, 4), dtype=np.float16, channels_last=True, **way)
    sample(f"{route} 3-D, last", 3, x=(2, 3, 4, 5, 3), channels_last=True, **way)
    sample(f"{route} bfloat16, one grid", x=(3, 1, 9, 12), batch=1, dtype=bfloat16, **way)
    sample(f"{route} one image", x=(1, 2, 40, 44), batch=2, points=(13, 37), **way)
    sample(f"{route} views", x_view=VIEWS[2], grid_view=VIEWS[3], view=VIEWS[2], **way)
    sample(f"{route} wide", **way | {"limits": way.get("limits", {}) | WIDE})
    transform(f"{route} perspective", rows=3, theta_dtype=np.float64, tolerance=3e-5, **way)


def with_non_finite_points(grid):
    values = np.nan, np.inf, -np.inf
    grid[0, ..., 0, :3, 0] = grid[1, ..., 1, :3, 1] = grid[1, ..., 1, 2:5, 0] = values
    return grid


def by_pytorchs_rules(name, rank=2, *, limits=None, **fields):
    rules = {"cudnn_ops._ops.sampling.api.keyed": lambda *given: (*keyed(*given), True)}
    fields |= {"grid_view": with_non_finite_points, "limits": rules | (limits or {})}
    sample(f"by PyTorch's rules, {name}", rank, **fields)


for i, (mode, padding) in enumerate(itertools.product(MODES, PADDINGS[:3])):
    by_pytorchs_rules(f"{mode} {padding}", mode=mode, padding_mode=padding)
    route, way = [*ROUTES.items()][(i + i // 3) % 3]
    by_pytorchs_rules(f"{route} {mode} {padding}", mode=mode, padding_mode=padding, **way)
by_pytorchs_rules("one row", x=(2, 3, 1, 5), padding_mode="reflection", align_corners=True)
by_pytorchs_rules("3-D windowed", 3, padding_mode="border", limits=WINDOWED)
by_pytorchs_rules("repacked", x=(2, 8, 5, 9), padding_mode="border", limits=REPACKED)
by_pytorchs_rules("staged", x=(2, 8, 30, 32), points=(31, 61), dtype=np.float16, **STAGES)
sample("windowed past its capacity", x=(2, 3, 64, 68), limits=WINDOWED)
sample("windowed and scattered", x=(2, 3, 150, 151), limits=WINDOWED)
sample("windowed 3-D past its capacity", 3, x=(2, 3, 18, 19, 20), limits=WINDOWED)
sample("sorted, with a throng", x=(1, 5, 4, 4), points=(50, 100), **ROUTES["sorted"])
sample("sorted float64", 3, dtype=np.float64, **ROUTES["sorted"])
sample("sorted in slabs", x=(2, 20, 6, 7), limits=SORTED | SLABS, deterministic=True)
sample(
    "gathered into planes",
    x=(2, 9, 16, 30),
    x_view=innermost,
    view=np.ascontiguousarray,
    limits=GATHERED | PLANES,
)
sample("sparse, gathered", x=(2, 8, 30, 31), points=(9, 4), dtype=np.float16, limits=GATHERED)
sample(
    "19 channels innermost, to planes", x=(2, 19, 6, 7), x_view=innermost, view=np.ascontiguousarray
)
sample("sorted 19 channels", x=(2, 19, 6, 7), **ROUTES["sorted"])
sample("sorted from dy's packs", x=(2, 8, 6, 7), view=innermost, **ROUTES["sorted"])
for padding in PADDINGS:
    thin = {"mode": "cubic", "padding_mode": padding, **ROUTES["sorted"]}
    sample(f"sorted, thin axes, {padding}", 3, x=(2, 1, 1, 3, 2), points=(40,), **thin)
for channels, dtype in ((24, np.float16), (40, np.float32), (7, np.float32)):
    last = {"channels_last": True, "dtype": dtype, "limits": GATHERED}
    sample(f"gathered {channels} channels, last", x=(2, 9, 8, channels), points=(7, 9), **last)

SPLINE = {"mode": "bspline"}
sample("bspline", padding_mode=("zeros", "reflection"), fill=2, limits=WINDOWED, **SPLINE)
sample("bspline, serial", padding_mode="border", dtype=np.float16, **ROUTES["serial"], **SPLINE)
sample(
    "bspline, sorted thin axes", x=(2, 3, 1, 2), padding_mode="wrap", **ROUTES["sorted"], **SPLINE
)
transform("bspline 3-D", 3, **SPLINE)
transform("bspline boxed", 3, x=(1, 2, 9, 15, 17), size=(8, 15, 16), **BOXES | SPLINE)

COMPLEX = {"dtype": np.complex64, "grid_dtype": np.float32}
sample("complex, one channel", x=(2, 1, 9, 11), limits=WINDOWED, **COMPLEX)
sample("complex, planes as a batch", batch=1, view=shifted, **COMPLEX)
sample("complex, copied", x=(2, 2, 6, 7), x_view=VIEWS[-1], view=VIEWS[2], **COMPLEX)
sample("complex fill", fill=2 - 3j, view=same, **COMPLEX)
transform("complex128", 3, dtype=np.complex128, theta_dtype=np.float64, fill=1.5)

for dtype in (np.bool_, np.int8, np.uint16, np.int32, np.uint64):
    sample(
        f"{np.dtype(dtype)} nearest",
        dtype=dtype,
        grid_dtype=np.float32,
        mode="nearest",
        fill=1,
        backward=None,
        tolerance=0,
    )
for dtype, mode in zip(
    (np.int8, np.uint8, np.int16, np.uint16), ("linear", "cubic") * 2, strict=True
):
    sample(
        f"{np.dtype(dtype)} {mode}",
        dtype=dtype,
        grid_dtype=np.float32,
        mode=mode,
        fill=7,
        backward=None,
    )
transform(
    "uint8 perspective",
    x=(2, 9, 11, 3),
    rows=3,
    dtype=np.uint8,
    theta_dtype=np.float32,
    channels_last=True,
    backward=None,
)

add(
    "paddle sampler",
    "compat.paddle.grid_sampler",
    lambda r: (values(r, IMAGE[2]), grid_for(r, (2, 4, 5, 2), np.float32, 1)),
    backends=BOTH,
)
add(
    "mxnet sampler",
    "compat.mxnet.bilinear_sampler",
    lambda r: (values(r, IMAGE[2]), values(r, (2, 2, 4, 5))),
    backends=BOTH,
    view=shifted,
)
add(
    "mxnet transformer",
    "compat.mxnet.spatial_transformer",
    lambda r: (values(r, IMAGE[2]), values(r, (2, 6)), (4, 5)),
    backends=BOTH,
)
add(
    "mxnet affine grid",
    "compat.mxnet.grid_generator",
    lambda r: (values(r, (2, 6)), "affine", (4, 5)),
    backends=BOTH,
    view=shifted,
)
add(
    "flow grid of one row",
    "compat.mxnet.grid_generator",
    lambda r: (values(r, (2, 2, 1, 7), np.float16), "warp"),
)
