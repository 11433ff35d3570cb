"""Deformable convolution."""

import zlib
from math import prod

import numpy as np
from arrays import FLOATS, VIEWS, bfloat16, innermost, values

from .case import WIDE, Table, same

CASES = Table()
SORTED = {"deterministic": True}


def arguments(
    random,
    shape=(2, 16, 6, 7),
    outputs=8,
    kernel=(3, 3),
    groups=(1, 1),
    types=(np.float32,) * 5,
    spread=1.5,
    stride=1,
    padding=1,
    dilation=1,
):
    """x, offset, w, bias and mask. `groups` is the weight groups and the offset groups."""
    reach = np.multiply(dilation, np.subtract(kernel, 1)) + 1
    size = (shape[2:] + 2 * np.asarray(padding) - reach) // stride + 1
    points, w = groups[1] * prod(kernel), (outputs, shape[1] // groups[0], *kernel)
    shapes = shape, (shape[0], points * len(kernel), *size), w, w[:1], (shape[0], points, *size)
    scales = 1, spread, prod(w[1:]) ** -0.5, 1, 1
    return [
        (values(random, s, "f8") * f).astype(t)
        for s, f, t in zip(shapes, scales, types, strict=True)
    ]


def deform(name, view=None, arrange=None, has_mask=True, limits=None, backward=None, **sizes):
    arrange = arrange or view or same
    *others, mask = arguments(np.random.default_rng(zlib.crc32(name.encode())), **sizes)
    arrays = [arrange(own) if own.ndim > 1 else own for own in others]
    keywords = {key: sizes[key] for key in ("stride", "padding", "dilation") if key in sizes}
    keywords = {"padding": 1} | keywords | ({"mask": arrange(mask)} if has_mask else {})
    fields = {"view": view, "limits": limits or {}, "backward": backward or {}}
    # The columns and their gradient are rounded to x's type, on the way to results of other types.
    tolerance = {"float16": 3e-3, "bfloat16": 2e-2, "float32": 3e-5}.get(others[0].dtype.name)
    CASES.add(
        f"deform {name}", "deform_conv", lambda _: arrays, tolerance=tolerance, **fields, **keywords
    )


def in_parts(nbytes):
    return {"cudnn_ops._ops.deformable.kernels.layer.MAX_PART_BYTES": nbytes}


VOLUME = {"shape": (2, 8, 3, 4, 5), "kernel": (3, 3, 3)}
for dtype in FLOATS:
    deform(np.dtype(dtype).name, types=(dtype,) * 5)
deform("sorted", backward=SORTED)
deform("sorted bfloat16, last", types=(bfloat16,) * 5, arrange=innermost, backward=SORTED)
deform("mixed types", types=(bfloat16, np.float32, np.float32, np.float64, np.float16))
deform("float64 offsets", types=(np.float32, np.float64, *[np.float32] * 3), backward=SORTED)
deform("no mask", has_mask=False, kernel=(1, 1), padding=0, shape=(1, 72, 20, 19))
deform("groups", shape=(2, 24, 5, 6), outputs=6, groups=(2, 3))
deform("groups, sorted", shape=(2, 24, 5, 6), outputs=6, groups=(3, 2), backward=SORTED)
deform(
    "a product for each group", shape=(1, 12, 33, 34), outputs=4, groups=(2, 3), arrange=innermost
)
deform("depthwise", shape=(1, 3, 5, 6), outputs=3, groups=(3, 1))
deform(
    "strided", shape=(1, 5, 11, 9), kernel=(2, 3), stride=(3, 2), padding=(0, 2), dilation=(2, 1)
)
deform("large kernel", shape=(1, 4, 8, 8), kernel=(7, 7), padding=3)
deform("large kernel, sorted", shape=(1, 4, 8, 8), kernel=(7, 7), padding=3, backward=SORTED)
deform("far offsets", shape=(1, 4, 40, 37), spread=20)
deform("hot pixels", shape=(1, 4, 1, 2), kernel=(1, 1), padding=20, spread=20, backward=SORTED)
deform("volume", **VOLUME)
deform("volume, sorted", **VOLUME, groups=(1, 2), types=(np.float16,) * 5, backward=SORTED)
deform("volume in float64", shape=(1, 2, 3, 4, 3), kernel=(2, 3, 2), types=(np.float64,) * 5)
deform("parts of images", limits=in_parts(10_000))
deform("parts of images, last", limits=in_parts(10_000), arrange=innermost, backward=SORTED)
deform("parts of a batch", shape=(5, 16, 6, 7), limits=in_parts(80_000), backward=SORTED)
deform("wide", shape=(2, 8, 9, 20), limits=WIDE)
deform("wide, sorted", **VOLUME, limits=WIDE, backward=SORTED)
for name in ("x", "offset", "w", "bias"):
    deform(f"only the gradient of {name}", backward={"wrt": name})
deform("no images", shape=(0, 16, 6, 7))
deform("no output channels", outputs=0)
deform("no pixels", shape=(1, 2, 0, 3), padding=2)
for view in VIEWS:
    deform(view.__name__, view=view)
