"""Filtered resize."""

import numpy as np
from arrays import FLOATS, VIEWS, bfloat16, broadcast, innermost, values

from .case import WIDE, Table, same

CASES = Table()

# Limits that let small arrays take the kernels that walk down bands of rows.
PLANNER = "cudnn_ops._ops.resize.kernels"
IN_BANDS = {
    f"{PLANNER}.SMALL_CALL_TAPS": 0,
    f"{PLANNER}.add_pixels": lambda *_: False,
    f"{PLANNER}.bands.TABLE_SHARE": 0,
    f"{PLANNER}.bands._band_rows": lambda *_: 9,
    f"{PLANNER}.schedules.MIN_SPREAD_WIDTH": 40,
}
CUBIC, SMOOTH, AREA = {"mode": "cubic"}, {"antialias": True}, {"mode": "area"}


def resize(name, shape, size, dtype=np.float32, x_view=same, limits=IN_BANDS, **fields):
    def arguments(random):
        return x_view(values(random, shape, dtype)), size

    fields |= {"backward": None} if np.dtype(dtype).kind in "iu" else {}
    CASES.add(f"filtered {name}", "resize", arguments, limits=limits, **fields)


for dtype in (*FLOATS, np.uint8):
    name = np.dtype(dtype).name
    resize(f"{name} x2", (2, 3, 19, 16), (38, 32), dtype)
    resize(f"{name} last", (2, 32, 9, 5), (23, 14), dtype, innermost, align_corners=True)
resize("odd widths", (3, 5, 7, 9), (40, 43), bfloat16, align_corners=True)
resize("several tiles", (1, 1, 3, 300), (7, 1204))
resize("cubic", (1, 2, 20, 12), (70, 52), **CUBIC)
resize("cubic, shrinking", (1, 2, 50, 44), (9, 12), **CUBIC)
resize("antialiased", (2, 1, 60, 1200), (13, 140), **SMOOTH)
resize("antialiased cubic", (1, 2, 70, 24), (35, 12), **CUBIC, **SMOOTH)
resize("lanczos", (1, 2, 40, 36), (17, 16), mode="lanczos")
resize("area", (2, 2, 36, 28), (9, 8), **AREA)
resize("area, enlarging", (2, 2, 5, 8), (12, 20), **AREA)
resize("taller and narrower", (1, 2, 9, 40), (25, 12), **SMOOTH)
resize("shorter and wider", (1, 2, 40, 12), (7, 32), **SMOOTH)
resize("rows alone", (1, 2, 9, 16), (20, 16))
resize("columns alone", (1, 2, 9, 16), (9, 36))
resize("photograph", (2, 3, 50, 64), (11, 15), np.uint8, innermost, **SMOOTH)
resize("signed samples", (1, 1, 9, 7), (20, 16), np.int16, **CUBIC)
resize("odd channels", (1, 150, 3, 4), (12, 16), np.float32, innermost)
resize("signal", (2, 9, 40), 100)
resize("signal, last", (5, 16, 40), 17, np.float32, innermost, **SMOOTH)
resize("volume", (1, 2, 4, 5, 8), (8, 10, 16))
resize("volume, last", (1, 32, 3, 4, 3), (7, 8, 6), bfloat16, innermost)
resize("volume, shrinking", (1, 1, 12, 10, 16), (3, 4, 8), **SMOOTH)
resize("volume with five taps", (1, 3, 8, 2, 2), (19, 6, 4), np.float64, innermost)
resize("frames", (2, 2, 3, 5, 8), (3, 10, 16))
resize("from one pixel", (2, 3, 1, 1), (40, 40), align_corners=True)
resize("to one pixel", (2, 3, 30, 20), 1, align_corners=True)
resize("same size", (2, 3, 4, 5), (4, 5), mode="lanczos")
resize("complex", (2, 3, 19, 16), (38, 32), np.complex64)
resize("broadcast", (2, 3, 4, 8), (8, 16), x_view=broadcast)
resize("wide", (2, 5, 20, 16), (40, 32), limits=IN_BANDS | WIDE)
resize("long sums", (2, 2, 300, 280), (3, 3), **SMOOTH)
resize("long sums of integers", (1, 3, 130, 144), (4, 8), np.uint16, innermost, mode="lanczos")
resize("long sums, last", (1, 32, 8, 200), (2, 2), np.float32, innermost, **CUBIC, **SMOOTH)
resize("long sums of slices", (1, 1, 280, 8, 16), (2, 4, 8), **AREA)
for view in VIEWS:
    resize(view.__name__, (2, 3, 6, 8), (15, 20), x_view=view, view=view)

# With no tables.
resize("small", (2, 3, 5, 7), (8, 11), limits={})
resize("small volume", (1, 2, 5, 4, 6), (4, 6, 5), np.float64, limits={}, **CUBIC)
resize("small signal", (1, 2, 50), 21, np.float16, limits={}, mode="lanczos")
resize("small and wide", (2, 3, 9, 17), (8, 11), limits=WIDE, **AREA)
resize("small and deep", (2, 392, 3, 4), (5, 7), x_view=innermost, limits={}, **CUBIC, **SMOOTH)
resize("small and deep, shrinking", (1, 128, 9, 2, 7), (2, 3, 2), bfloat16, innermost, limits={})
resize("small and complex", (2, 3, 5, 7), (8, 11), np.complex128, VIEWS[2], {}, view=VIEWS[3])
resize("axis by axis", (1, 1, 300, 700), (1, 2), np.float16, limits={}, **SMOOTH)
