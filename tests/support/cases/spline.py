"""SciPy's interpolation, and its prefilter."""

from functools import partial

import numpy as np
from arrays import VIEWS, bfloat16, broadcast, fortran, reversed_, spaced, values

from cudnn_ops import UnsupportedError, ndimage

from .case import WIDE, Table, same

CASES = Table()

PLANNER = "cudnn_ops._ops.spline.kernels"
BOXED = {f"{PLANNER}.points._boxing_pays": lambda *_: True}
TALL_BANDS = {f"{PLANNER}.axes.MIN_BAND": 64}
HALVES = [[1, 0.5, 0], [0.5, 1, 0], [-0.5, 0, 1.5]]
TURN = [[0.9, 0.2, -0.1], [-0.15, 0.95, 0.25], [0.1, -0.3, 0.9]]


def add_ndimage(table, name, function, shape, *arguments, dtype=np.float32, x_view=same, **fields):
    def run(*given, backend="native", out=None, **keywords):
        if backend == "cudnn":
            raise UnsupportedError("backend 'cudnn': ndimage has no such keyword")
        keywords |= {} if out is None else {"output": out}
        return getattr(ndimage, function)(*given, **keywords)

    def drawn(random):
        others = (own(random) if callable(own) else own for own in arguments)
        image = values(random, shape, dtype)
        return x_view(image >> 40 if image.dtype == np.int64 else image), *others

    table.add(f"{function} {name}", run, drawn, backward=None, **fields)


spline = partial(add_ndimage, CASES)


def near(shape, points, dtype=np.float32, spread=0.4):
    """Coordinates in the image and around it."""
    sizes = np.reshape(shape, (-1, *[1] * len(points)))
    return lambda random: (sizes * random.normal(0.5, spread, (len(shape), *points))).astype(dtype)


def wavy(shape):
    return lambda random: (np.indices(shape) + random.normal(0, 1, (3, *shape))).astype("f4")


def prefilter(name, shape, output=np.float32, **fields):
    spline(name, "spline_filter", shape, output=output, **fields)


prefilter("several tiles down", (40, 300, 17))
prefilter("several tiles along", (2, 4200), mode="grid-wrap")
prefilter("a tile of one sample", (17, 129, 16), mode="reflect")
prefilter("two poles", (20, 290, 16), order=5, mode="grid-wrap")
prefilter("photograph", (30, 700, 3), dtype=np.uint8, order=2)
prefilter("in float64", (2, 150, 33), np.float64, order=4, mode="nearest")
prefilter("short axes", (2, 16, 1, 5), order=5, mode="reflect")
prefilter("to integers", (9, 40), np.int32, dtype=np.int16, tolerance=0)
prefilter("wide", (20, 150, 16), limits=WIDE)
for view in (*VIEWS, broadcast):
    spline(view.__name__, "shift", (6, 5, 20), (0.3, -1.5, 2.2), x_view=view, mode="mirror")
spline("into views", "shift", (6, 5, 20), (0.3, -1.5, 2.2), view=spaced)

for order in range(6):
    mode = ("reflect", "constant", "wrap", "grid-constant", "grid-wrap", "nearest")[order]
    own = {"order": order, "mode": mode, "cval": 2.5}
    spline(f"order {order}", "zoom", (7, 9, 70), (1.6, 0.8, 1.3), **own)
    spline(f"order {order}", "affine_transform", (19, 12, 21), TURN, (1, -2, 3), **own)
    spline(f"order {order}", "rotate", (40, 50), 20, **own)
spline("tall bands", "zoom", (90, 70), (1.7, 1), limits=TALL_BANDS)
spline("turning back", "shift", (20, 70), (27.3, 0.5), limits=TALL_BANDS, mode="mirror")
spline("shrinking", "zoom", (200, 90), 0.15, dtype=np.uint16, limits=TALL_BANDS)
spline("rows alone", "zoom", (2, 3, 9, 40), (1, 1, 2, 1), dtype=bfloat16)
spline("signal", "shift", (300,), 3.7, dtype=np.float64, order=5)
spline("narrow", "zoom", (100, 2), (1.5, 2), dtype=np.complex64, cval=1j)
spline("labels", "zoom", (5, 6, 40), 2, dtype=np.int64, order=0, grid_mode=True, mode="nearest")
spline("mask", "rotate", (20, 30), 45, dtype=bool, order=0, output=np.float16, tolerance=0)
spline("four axes", "shift", (5, 4, 6, 9), (1.2, -0.4, 0.5, 2), cval=0.1)
spline("seven axes", "zoom", (2, 3, 2, 3, 2, 3, 2), 1.4, dtype=np.int16, order=1)
spline("wide", "zoom", (7, 9, 70), (1.6, 0.8, 1.3), limits=WIDE)

spline("planes", "rotate", (20, 18, 35), -33, mode="reflect")
spline("long runs", "rotate", (259, 36), 8, reshape=False, dtype=np.uint8)
spline("long runs of planes", "rotate", (259, 12, 3), 2, reshape=False)
spline("layers", "rotate", (3, 9, 14, 2, 11), 70, (2, 4), dtype=np.uint16, order=1)
spline("integers", "affine_transform", (19, 12, 21), TURN, dtype=np.uint16, order=1)
spline("on the edges", "affine_transform", (19, 12, 21), HALVES, -1, order=1, cval=9)
spline("to float64", "affine_transform", (19, 12, 21), TURN, output=np.float64)
spline("a slice", "affine_transform", (9, 12, 21), np.array(TURN)[:, 1:].tolist(), 2, (30, 20))
spline("wide", "affine_transform", (19, 12, 21), TURN, order=1, limits=WIDE)
spline("views", "affine_transform", (9, 12, 21), TURN, order=1, x_view=reversed_, view=fortran)
spline("four axes", "affine_transform", (6, 5, 7, 9), (np.eye(4) + 0.1).tolist(), -0.5)
spline("five axes", "map_coordinates", (3, 4, 5, 2, 3), near((3, 4, 5, 2, 3), (99,)), order=1)
spline("signal", "map_coordinates", (50,), near((50,), (300,), np.float64), dtype=np.float64)
spline("image", "map_coordinates", (30, 40), near((30, 40), (21, 35), spread=0.2))
spline("list", "map_coordinates", (9, 8, 7), near((9, 8, 7), (500,)), order=1, mode="mirror")
spline("indices", "map_coordinates", (9, 8), near((9, 8), (2, 3, 9, 5), np.int32), order=0)
spline("volume", "map_coordinates", (9, 12, 21), wavy((9, 12, 21)), order=1)

for mode in ("constant", "grid-constant", "grid-wrap"):
    own = {"mode": mode, "cval": -1, "limits": BOXED}
    spline(f"boxed, {mode}", "affine_transform", (20, 35, 37), TURN, (-9, 2, 6), **own)
spline("boxed, order 2", "affine_transform", (9, 20, 18), TURN, dtype="u2", order=2, limits=BOXED)
spline("boxed, order 5", "affine_transform", (9, 20, 18), TURN, order=5, limits=BOXED)
spline("boxed", "map_coordinates", (18, 20, 40), wavy((18, 20, 40)), limits=BOXED)
spline("too spread", "map_coordinates", (9, 20, 60), near((9, 20, 60), (9, 8, 20)), limits=BOXED)
