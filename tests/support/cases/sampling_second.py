import functools
import itertools
import zlib

import numpy as np
from arrays import VIEWS, bfloat16, innermost, values

from cudnn_ops._arrays import call
from cudnn_ops._core.checks import exact_key
from cudnn_ops._ops.sampling.api import SECOND
from cudnn_ops._ops.sampling.problem import Options

from .case import WIDE, Case, limited, same
from .sampling import IMAGE, PADDINGS, grid_for

DEFAULTS = Options(None, "linear", "zeros", False, "normalized", "xy", 0, False)
CASES = []


def grid_sample_second(*arrays, options, deterministic, wrt, backend="auto"):
    return call(SECOND, arrays, options, backend, deterministic, wrt=wrt)


class SecondCase(Case):
    """One call, whose arguments are dy, x, the grid and the direction."""

    @functools.cached_property
    def inputs(self):
        return self.arguments(np.random.default_rng(zlib.crc32(self.name.encode())))

    def run(self, backend):
        with limited(self.limits):
            return backend.call(self.function, *self.inputs, **self.keywords)


def second(
    name,
    rank=2,
    *,
    x=None,
    points=None,
    batch=None,
    dtype=np.float32,
    grid_dtype=None,
    layout=same,
    grid_view=same,
    limits=None,
    tolerance=None,
    deterministic=False,
    wrt=None,
    **options,
):
    x, points = x or IMAGE[rank], points or (3, 5, 9)[-rank:]
    shape = (batch or x[0], *points, rank)

    def arguments(random):
        images = [values(random, s, dtype) for s in ((max(x[0], shape[0]), x[1], *points), x)]
        if options.get("channels_last"):
            images = [np.moveaxis(image, 1, -1).copy() for image in images]
        scale = 3 if options.get("coords") == "pixel" else 1
        grid = grid_view(grid_for(random, shape, grid_dtype or dtype, scale))
        return tuple(map(layout, (*images, grid, values(random, shape, grid.dtype))))

    CASES.append(
        SecondCase(
            f"second {name}",
            grid_sample_second,
            arguments,
            {"options": DEFAULTS._replace(**options), "deterministic": deterministic, "wrt": wrt},
            limits=limits or {},
            tolerance=tolerance,
        )
    )


def with_non_finite_points(grid):
    grid[0, 0, :3, 0] = np.nan, np.inf, -1e30
    return grid


for i, (mode, padding) in enumerate(itertools.product(("linear", "cubic"), PADDINGS)):
    second(f"{mode} {padding}", mode=mode, padding_mode=padding, align_corners=i % 3 == 0)
second("nearest", mode="nearest")
second("bspline", mode="bspline", padding_mode=("border", "zeros"), fill=2)
second("3-D", 3)
second("3-D cubic", 3, mode="cubic", padding_mode=("zeros", "reflection", "wrap"), fill=2)
second("3-D cubic float64", 3, mode="cubic", dtype=np.float64)
second("3-D flow", 3, coords="flow", points=IMAGE[3][2:], indexing="ij")
second("3-D point list", 3, points=(301,))
second("pixels", coords="pixel", indexing="ij", fill=-3)
second("complex", dtype=np.complex64, grid_dtype=np.float32)
second("complex fill", dtype=np.complex64, grid_dtype=np.float32, fill=exact_key("fill", 2j))
second("float16", dtype=np.float16)
second("bfloat16 with a float32 grid", dtype=bfloat16, grid_dtype=np.float32)
second("one image", x=(1, 3, 9, 11), batch=3)
second("one grid", x=(3, 9, 9, 11), batch=1)
second("repacked", x=(2, 12, 4, 5), points=(16, 32))
second("innermost", x=(2, 8, 6, 7), layout=innermost)
second("channels last", x=(2, 19, 6, 7), channels_last=True)
second("many axes", points=(2, 3, 2, 2), layout=VIEWS[1])
second("wide", limits=WIDE, points=(40, 32))
second("no points", points=(0, 3))
second("deterministic", x=(3, 9, 9, 11), batch=1, deterministic=True)
second("deterministic crowds", points=(16, 32), padding_mode="reflection", deterministic=True)
second("deterministic cubic", 3, mode="cubic", padding_mode="border", deterministic=True, wrt="x")
second("deterministic float64", 3, dtype=np.float64, layout=VIEWS[2], deterministic=True)
for padding in ("zeros", "wrap"):
    second(f"non-finite {padding}", grid_view=with_non_finite_points, padding_mode=padding)
second("by PyTorch's rules", grid_view=with_non_finite_points, like_pytorch=True)
for view in VIEWS[2:]:
    second(view.__name__, layout=view)
for name in ("dy", "x", "grid"):
    second(f"wrt {name}", wrt=name)
