"""The filters of ndimage."""

import numpy as np
from arrays import VIEWS, bfloat16, broadcast, fortran, innermost

from .case import WIDE, Table
from .spline import add_ndimage

CASES = Table()
SMALL_TILE = {"cudnn_ops._ops.filtering.kernels.MAX_SHORT_SUM": 20}
RAMP = np.cos(np.arange(300.0)) / 8


def filtered(name, function, shape, *arguments, **fields):
    add_ndimage(CASES, name, function, shape, *arguments, **fields)


for axis, way in ((0, "across"), (1, "along")):
    shape = (300, 37) if axis == 0 else (37, 300)
    for mode in ("reflect", "mirror", "nearest", "wrap", "constant"):
        filtered(
            f"{way} {mode}", "correlate1d", shape, RAMP[:31], axis, mode=mode, cval=3, origin=-7
        )
    filtered(f"{way}, in chunks", "correlate1d", shape, RAMP[:290], axis)
    filtered(
        f"{way}, passing the ends often", "gaussian_filter1d", (9, 11), 10, axis, mode="mirror"
    )
    for size in (5, 16, 47, 140):
        filtered(f"{way} by {size}", "uniform_filter1d", shape, size, axis, origin=2)
    for order in (0, 1):
        own = {"dtype": np.int16, "tolerance": 0}
        filtered(f"{way}, order {order}", "gaussian_filter1d", shape, 2, axis, order, **own)
    filtered(f"{way}, 64-bit offsets", "gaussian_filter1d", shape, 1, axis, limits=WIDE)
filtered("in chunks", "uniform_filter1d", (2000,), 1900)
exact = {"dtype": np.float64, "tolerance": 0, "limits": SMALL_TILE}
filtered("pairs in chunks", "gaussian_filter1d", (3, 150), 12, **exact)
filtered("float64 in chunks", "convolve1d", (3, 150), RAMP[:50], **exact)
filtered("of bytes", "uniform_filter", (40, 50), (3, 20), dtype=np.uint8, tolerance=0)
filtered("of a mask", "uniform_filter1d", (40,), 2, dtype=np.bool_, tolerance=0)
filtered("of uint64", "convolve1d", (40,), [0.25, -0.5], dtype=np.uint64, tolerance=0)
filtered("of colours", "gaussian_filter", (20, 150, 3), (1, 1, 0))
filtered("of five axes", "gaussian_filter1d", (3, 4, 5, 2, 3), 1, 2, x_view=fortran)
filtered("channels innermost", "gaussian_filter1d", (3, 40, 50), 1, x_view=innermost)
filtered("complex", "gaussian_filter1d", (5, 40), 1, dtype=np.complex64)
filtered("huge weights", "correlate1d", (5, 40), [1e30, 1e-40])
filtered("empty", "gaussian_filter", (5, 0), 1)
for dtype in (np.float16, bfloat16):
    filtered(np.dtype(dtype).name, "gaussian_filter1d", (5, 40), 2, dtype=dtype)
for view in (*VIEWS, broadcast):
    out = None if view is broadcast else view
    filtered(view.__name__, "gaussian_filter", (9, 20, 12), (1, 0, 1), x_view=view, view=out)
