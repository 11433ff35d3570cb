"""The loss, the argmax and the vote of resized scores and labels."""

import numpy as np
from arrays import FLOATS, VIEWS, bfloat16, broadcast, innermost, values

from .case import BUSY, WIDE, Table, same

CASES = Table()
IGNORED = 100
EACH, SMOOTHED = {"reduction": "none"}, {"label_smoothing": 0.2}


def targets(random, shape, classes, dtype=np.int64):
    labels = random.integers(classes, size=shape)
    return np.where(random.random(shape) < 0.1, IGNORED, labels).astype(dtype)


def loss(name, shape, size, dtype=np.float32, label=np.int64, x_view=same, limits=BUSY, **fields):
    def arguments(random):
        logits = values(random, shape, np.float64) * 3
        target = targets(random, (shape[0], *size), shape[1], label)
        return x_view(logits.astype(dtype)), fields.get("view", same)(target)

    fields |= {"limits": limits, "ignore_index": IGNORED}
    CASES.add(f"loss {name}", "resize_cross_entropy", arguments, **fields)


def weights(classes, dtype=np.float32):
    return {"weight": (1.5 + np.sin(np.arange(classes))).astype(dtype)}


# A mean's gradient is so small that a comparison would pass whatever it was.
SUM = {"reduction": "sum"}
for dtype in FLOATS:
    name = np.dtype(dtype).name
    loss(f"{name} x4", (2, 19, 5, 6), (20, 24), dtype, **SUM)
    loss(f"{name} last", (1, 37, 4, 5), (9, 11), dtype, x_view=innermost, **EACH)
loss("mean", (1, 2, 1, 2), (2, 3), **weights(2))
loss("corners", (2, 3, 3, 4), (17, 25), label=np.uint8, align_corners=True, **SUM)
loss("weighted", (2, 21, 3, 4), (12, 9), label=np.int16, **weights(21, np.float16), **EACH)
loss("smoothed", (1, 7, 4, 3), (12, 9), **SMOOTHED, **SUM)
loss("smoothed, last", (1, 33, 3, 3), (7, 6), x_view=innermost, **SMOOTHED, **weights(33), **EACH)
loss("several tiles", (2, 5, 37, 70), (74, 140), label=np.uint8, **SUM)
loss("several bands", (1, 5, 37, 70), (190, 280), label=np.uint8, **SUM)
loss("several chunks", (3, 70, 9, 13), (27, 26), x_view=innermost, limits={}, **SUM)
loss("wide, and larger cells", (2, 9, 5, 40), (26, 200), limits=BUSY | WIDE, **SUM)
loss("shrinking", (2, 4, 19, 23), (5, 7), **SUM)
loss("taller and narrower", (1, 4, 3, 20), (31, 7), **EACH)
loss("same size", (1, 1, 4, 5), (4, 5), **EACH)
loss("from one pixel", (2, 3, 1, 1), (19, 5), align_corners=True, **SUM)
loss("to one pixel", (2, 3, 4, 5), (1, 1), align_corners=True, **SUM)
loss("few outputs", (1, 70, 2, 3), (8, 12), limits={}, **SUM)
loss("signal", (3, 6, 11), (47,), label=np.uint64, **EACH)
loss("long sums", (1, 2, 2), (5000,), **SUM)
loss("volume", (2, 6, 3, 4, 3), (7, 9, 6), **SUM)
loss("volume, last", (1, 9, 5, 2, 3), (3, 8, 9), bfloat16, x_view=innermost, **SMOOTHED, **EACH)
loss("broadcast", (2, 3, 4, 5), (8, 10), x_view=broadcast, **SUM)
loss("wide", (2, 9, 5, 40), (20, 80), limits=BUSY | WIDE, **SUM)
loss("no images", (0, 3, 2, 2), (4, 4))
loss("no pixels", (2, 3, 2, 2), (0, 4), **EACH)
for view in VIEWS:
    loss(view.__name__, (2, 3, 3, 4), (12, 9), x_view=view, view=view, **EACH)


def argmax(name, shape, size, kind=np.float32, x_view=same, limits=BUSY, **fields):
    def arguments(random):
        return x_view(values(random, shape, kind)), size

    fields |= {"limits": limits, "backward": None, "tolerance": 0}
    CASES.add(f"argmax {name}", "resize_argmax", arguments, **fields)


for dtype in FLOATS:
    argmax(np.dtype(dtype).name, (2, 19, 5, 6), (20, 24), dtype)
argmax("last", (1, 37, 4, 5), (9, 11), x_view=innermost, dtype="uint8")
argmax("few outputs", (1, 70, 2, 3), (17, 12), limits={}, align_corners=True)
argmax("shrinking", (2, 3, 19, 23), (5, 7), dtype="int16")
argmax("signal", (3, 6, 11), 47)
argmax("volume", (2, 6, 3, 4, 3), (6, 10, 7), dtype="int32")
argmax("wide", (2, 5, 9, 40), (20, 80), limits=BUSY | WIDE)
argmax("no pixels", (2, 3, 2, 2), (0, 4))
for view in VIEWS:
    argmax(view.__name__, (2, 3, 3, 4), (12, 9), x_view=view, view=view)


def regions(random, shape, dtype, side=5):
    """Boxes of one label, with a few stray pixels. The labels span the type."""
    palette, coarse = values(random, (4,), dtype), [shape[0], *[n // side + 1 for n in shape[1:]]]
    chosen = random.integers(4, size=coarse)[
        np.ix_(range(shape[0]), *[np.arange(n) // side for n in shape[1:]])
    ]
    return palette[np.where(random.random(shape) < 0.02, random.integers(4, size=shape), chosen)]


def labels(name, shape, size, dtype=np.uint8, side=5, **fields):
    def arguments(random):
        return fields.get("view", same)(regions(random, shape, dtype, side)), size

    CASES.add(f"labels {name}", "resize_labels", arguments, backward=None, tolerance=0, **fields)


for dtype in (np.bool_, np.int8, np.uint16, np.int32, np.int64, np.uint64):
    labels(np.dtype(dtype).name, (2, 17, 20), (34, 40), dtype, side=9)
labels("odd sizes", (1, 20, 22), (45, 33), side=9, align_corners=True)
labels("volume", (1, 8, 9, 16), (16, 22, 40), side=8)
labels("volume of noise", (2, 3, 4, 5), (9, 6, 10), np.int64, side=1)
labels("shrinking", (2, 30, 22), (9, 12), np.int16)
labels("shrinking volume", (1, 9, 10, 12), (4, 5, 6))
labels("signal", (3, 20), 47)
labels("wide", (3, 40, 90), (80, 180), side=9, limits=WIDE)
labels("no pixels", (2, 3, 3), (3, 0))
for view in VIEWS:
    labels(view.__name__, (2, 12, 12), (20, 24), np.int16, side=9, view=view)
