"""The shuffles and nearest resize."""

import itertools

import numpy as np
from arrays import FLOATS, VIEWS, broadcast, innermost, shifted, values

from .case import BUSY, WIDE, Table, same

CASES = Table()
EXACT = {"backward": None, "tolerance": 0}


def shuffle(name, coarse, block, dtype=np.float32, x_view=same, **fields):
    """Both directions. `coarse` is (N, C, *spatial / block)."""
    blocks = np.broadcast_to(block, len(coarse) - 2)
    shapes = {
        "space_to_depth": (*coarse[:2], *coarse[2:] * blocks),
        "depth_to_space": (coarse[0], coarse[1] * blocks.prod(), *coarse[2:]),
    }
    for function, shape in shapes.items():

        def arguments(random, shape=shape):
            return x_view(values(random, shape, dtype)), block

        CASES.add(f"{function} {name}", function, arguments, **EXACT, **fields)


def resize(name, shape, dtype=np.float32, x_view=same, **fields):
    fields |= {} if dtype in FLOATS else EXACT
    CASES.add(
        f"resize {name}", "resize_nearest", lambda r: (x_view(values(r, shape, dtype)),), **fields
    )


resize("long sums", (2, 8, 3, 2), np.float16, innermost, size=(140, 61))
resize("long sums by whole factors", (2, 3, 2, 4), size=(200, 32))
for order, layout in itertools.product(("DCR", "CRD"), (same, innermost)):
    name, both = f"{order} {layout.__name__}", {"order": order, "x_view": layout}
    shuffle(f"{name} 2", (2, 8, 9, 16), 2, np.float16, **both)
    shuffle(f"{name} 3", (2, 3, 5, 8), 3, **both)
    shuffle(f"{name} 4 bytes", (1, 3, 3, 32), 4, np.uint8, **both)
    shuffle(f"{name} odd", (2, 3, 20, 21), 2, np.uint16, **both)
    shuffle(f"{name} 3-D", (2, 4, 2, 3, 4), (2, 1, 3), np.int64, **both)
    shuffle(f"{name} 8", (1, 16, 2, 3), 8, np.uint16, **both)
for block, dtype in ((2, np.uint8), (3, np.uint8), (4, np.uint16), (2, np.uint16)):
    shuffle(f"long odd rows {block} {np.dtype(dtype)}", (2, 2, 3, 67), block, dtype)
shuffle("long rows out of line", (2, 2, 3, 64), 2, np.uint8, x_view=shifted, view=shifted)
shuffle("long odd rows, wide", (2, 2, 3, 67), 2, np.uint8, limits=WIDE)
shuffle("1-D", (2, 3, 700), 2)
shuffle("large block", (1, 2, 2, 9), (1, 70))
shuffle("block 1", (2, 3, 4, 5), 1, np.bool_)
shuffle("16-byte type", (2, 3, 4, 5), 2, np.complex128)
shuffle("wide", (2, 3, 30, 64), 2, limits=WIDE)
shuffle("broadcast", (2, 3, 4, 8), 2, x_view=broadcast)
resize("broadcast", (2, 3, 4, 8), scale=2, x_view=broadcast)

for view in VIEWS:
    shuffle(view.__name__, (2, 4, 3, 8), 2, x_view=view, view=view)
    resize(view.__name__, (2, 4, 3, 4, 8), scale=(1.5, 0.7, 2), x_view=view, view=view)

for dtype in FLOATS:
    name = np.dtype(dtype).name
    resize(f"{name} x2", (2, 9, 2, 3, 16), dtype, scale=2)
    resize(f"{name} x2, last", (2, 2, 3, 4, 16), dtype, scale=2, channels_last=True)
    resize(f"{name} x2, many threads", (2, 9, 2, 3, 16), dtype, scale=2, limits=BUSY)
    resize(f"{name} fractions", (2, 3, 4, 5, 7), dtype, scale=(1.5, 1.3, 1.7), rule="center")
for factor in (1, 3, 4, 16):
    resize(f"x{factor}", (1, 2, 3, 8), np.float16, scale=(2, factor))
resize("x5, last", (2, 3, 4, 8), np.float16, scale=5, channels_last=True)
resize("fractions, many threads", (2, 9, 4, 5), scale=(1.5, 2.7), limits=BUSY)
resize("one plane", (1, 1, 40, 50), size=(90, 96))
resize("many planes", (7, 11, 3, 5), size=(6, 7))
resize("shrinking", (2, 3, 9, 26), size=(2, 22))
resize("to one pixel", (2, 3, 9, 5), size=1, rule="center")
resize("from one pixel", (2, 3, 1, 1), size=(5, 8))
resize("1-D", (2, 3, 500), scale=2.5)
resize("RGB bytes, last", (3, 5, 6, 3), np.uint8, size=(8, 10), channels_last=True)
resize("odd channels, last", (2, 5, 6, 5), np.float16, scale=2, channels_last=True)
resize("labels", (1, 1, 4, 5, 8), np.uint8, scale=2)
resize("16-byte type", (2, 2, 5), np.complex128, scale=3)
CASES.add(
    "resize complex",
    "resize_nearest",
    lambda r: (values(r, (2, 3, 4, 5), np.complex64),),
    scale=(1.5, 2.7),
)
resize("wide", (2, 9, 20, 30), scale=(2, 1.7), limits=WIDE)

for function, view in itertools.product(
    ("paddle.space_to_depth", "darknet.reorg"), (same, innermost)
):
    CASES.add(
        f"{function} {view.__name__}",
        f"compat.{function}",
        lambda r, view=view: (view(values(r, (2, 8, 4, 6))), 2),
        view=view,
        tolerance=0,
    )
CASES.add(
    "caffe2 resize",
    "compat.caffe2.resize_nearest_3d",
    lambda r: (values(r, (2, 3, 4, 5, 2)), 1.3, 0.5, 2.9, "NHWC"),
)
