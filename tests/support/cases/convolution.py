import numpy as np
from arrays import FLOATS, VIEWS, broadcast, innermost, values

from .case import BOTH, BUSY, WIDE, Table, same

CASES = Table()
TWO_IMAGES = {"cudnn_ops._ops.convolution.kernels.overlap_add.MAX_IMAGES": 2}
TINY = {"cudnn_ops._ops.convolution.kernels.depthwise.MAX_TINY_VALUES": 2**17}
NO_ROOM = {"cudnn_ops._ops.convolution.kernels.depthwise.strips.MAX_PARTIAL_SUMS": 1}
ONE_MULTIPROCESSOR = {"cudnn_ops._core.device.Device.multiprocessors": 1}  # so tiles are large
TALL = {"cudnn_ops._ops.convolution.kernels.depthwise.patches.MIN_TALL_VALUES": 0}


def convolve(
    name,
    x,
    kernel,
    per_group=1,
    *,
    transposed=True,
    dtype=np.float32,
    x_view=same,
    w_view=same,
    bias=True,
    groups=None,
    **fields,
):
    """Depthwise unless `groups` is given. `per_group` counts output channels."""
    own_groups = groups or x[1]
    inputs, outputs = x[1] // own_groups, per_group * own_groups
    w = (x[1], per_group, *kernel) if transposed else (outputs, inputs, *kernel)

    def arguments(random):
        image = values(random, x, dtype)
        if fields.get("channels_last"):
            image = np.moveaxis(image, 1, -1).copy()
        arrays = [x_view(image), w_view(values(random, w, dtype))]
        return [*arrays, w_view(values(random, (outputs,), dtype))] if bias else arrays

    function = "conv_transpose" if transposed else "conv"
    fields.setdefault("backends", BOTH if inputs == 1 else ("cudnn",))
    CASES.add(f"{function} {name}", function, arguments, groups=own_groups, **fields)


def in_both_orders(name, *arguments, **fields):
    convolve(name, *arguments, **fields)
    convolve(f"{name}, last", *arguments, channels_last=True, **fields)


for dtype in FLOATS:
    name = np.dtype(dtype).name
    in_both_orders(name, (2, 8, 19, 8), (4, 4), stride=2, padding=1, dtype=dtype)
    in_both_orders(
        f"dense {name}", (2, 8, 5, 6), (4, 3), 8, groups=1, stride=2, padding=1, dtype=dtype
    )

in_both_orders("k8 s4", (2, 4, 5, 6), (8, 8), stride=4, padding=2, dtype=np.float16)
in_both_orders(
    "k16 s8, odd channels", (1, 3, 3, 4), (16, 16), stride=8, padding=4, dtype=np.float16
)
in_both_orders("3-D", (2, 8, 3, 5, 4), (4, 4, 4), stride=2, padding=1, dtype=np.float16)
in_both_orders("k16 s8", (2, 3, 3, 4), (16, 16), stride=8, padding=4)
in_both_orders("1-D, odd channels", (3, 5, 6), (32,), stride=16, padding=4, output_padding=4)
in_both_orders(
    "3-D ragged", (1, 2, 3, 4, 5), (3, 5, 2), stride=(2, 3, 1), padding=((1, 0), 2, (0, 1))
)
in_both_orders("1-D", (3, 4, 40), (12,), stride=2, padding=5)
in_both_orders("odd width", (2, 3, 6, 7), (3, 3), stride=2, padding=1)
in_both_orders("stride 3", (2, 4, 4, 4), (5, 7), stride=3, padding=2, output_padding=(1, 0))
in_both_orders("kernel shorter than stride", (2, 4, 3, 4), (1, 2), stride=(3, 4), padding="same")
in_both_orders("same", (2, 4, 3, 4), (3, 3), stride=2, padding="same_lower", bias=False)
in_both_orders("cropped past the kernel", (1, 2, 9, 12), (2, 3), stride=2, padding=((5, 1), (7, 4)))
in_both_orders("flipped", (2, 4, 3, 6, 8), (2, 3, 4), padding=((0, 1), (2, 0), (1, 2)))
in_both_orders("dilated", (2, 3, 5, 6), (3, 2), stride=2, dilation=(2, 5), output_padding=(1, 4))
in_both_orders("multiplier", (2, 3, 4, 5), (3, 4), 2, stride=2, padding=1)
in_both_orders("large kernel", (1, 2, 14, 15), (13, 13), padding=6)
in_both_orders("wide", (2, 4, 19, 8), (4, 4), stride=2, padding=1, limits=WIDE)
in_both_orders("wide and dilated", (2, 4, 9, 8), (2, 2), stride=3, dilation=2, limits=WIDE)
convolve("tiny, last", (2, 3, 9, 8), (4, 3), stride=2, padding=1, channels_last=True, limits=TINY)
in_both_orders("several jobs", (3, 4, 40, 8), (4, 4), stride=2, padding=1, limits=BUSY)
in_both_orders("no room for partial sums", (1, 4, 2, 8), (4, 4), stride=2, limits=NO_ROOM)
in_both_orders("many pixels", (2, 3, 100, 120), (2, 2), stride=2, tolerance=1e-4)
in_both_orders("stride 1", (2, 8, 9, 16), (3, 3), transposed=False, padding="same")
in_both_orders("7x7", (1, 4, 9, 12), (7, 7), transposed=False, padding=3)
in_both_orders("stride 2", (2, 4, 10, 11), (3, 3), transposed=False, stride=2, padding="same")
in_both_orders("unused edge", (2, 4, 9, 12), (2, 2), transposed=False, stride=(4, 3))
in_both_orders("multiplier", (2, 3, 7, 8), (3, 2), 3, transposed=False, stride=2, dilation=(1, 2))
in_both_orders("mostly padding", (1, 2, 1, 2), (2, 2), transposed=False, stride=3, padding=4)
in_both_orders("bias alone", (2, 8, 0, 8), (4, 4), stride=2, padding=(0, 1), dtype=np.float16)
in_both_orders("bias alone, odd sizes", (4, 3, 0, 301), (4, 1), limits=WIDE)
convolve("one channel", (2, 1, 5, 6), (3, 3), 5, stride=2)
convolve("to one pixel", (3, 4, 3, 3), (3, 3), transposed=False)
convolve("deterministic", (2, 4, 5, 6), (4, 4), stride=2, deterministic=True, x_view=VIEWS[-2])


def tiled(name, x, kernel, make=in_both_orders, **fields):
    """With enough channels, a channels-last image is tiled as it is."""
    fields = {"transposed": False, "padding": "same", "dtype": np.float16} | fields
    make(f"tiled {name}", x, kernel, **fields)


for dtype in FLOATS:
    tiled(np.dtype(dtype).name, (2, 16, 9, 16), (7, 7), dtype=dtype)
tiled("ragged channels, odd width", (2, 35, 6, 11), (9, 5))
tiled("several tiles", (3, 18, 21, 38), (7, 7), dtype=np.float32, limits=ONE_MULTIPROCESSOR)
tiled("tall patches", (2, 16, 3, 8, 32), (3, 3, 5), limits=ONE_MULTIPROCESSOR | TALL)
tiled("31x31", (1, 16, 12, 20), (31, 31))
tiled("1-D, groups of the width", (3, 16, 90), (70,), dtype=np.float32)
tiled("1-D, one signal", (1, 2, 600), (63,), make=convolve, stride=2)
tiled("5x5x5, stride 2", (2, 16, 7, 9, 12), (5, 5, 5), stride=2)
tiled("transposed", (2, 16, 3, 4, 6), (7, 7, 7), transposed=True, stride=(3, 2, 2), padding=2)
tiled("phases without taps", (1, 2, 3, 9), (2, 45), make=convolve, transposed=True, stride=(3, 1))
tiled("cropped", (1, 16, 14, 16), (6, 6), transposed=True, padding=((8, 0), (9, 1)))
tiled("dilated", (2, 16, 11, 12), (3, 5), dilation=(4, 3))
tiled("wide", (2, 16, 9, 16), (7, 7), limits=WIDE)
tiled("misaligned", (2, 3, 9, 16), (7, 7), make=convolve, x_view=VIEWS[-2], view=VIEWS[-2])
for kernel in ((9, 1, 1), (1, 9, 1), (1, 1, 9)):
    tiled(f"one channel, {kernel}", (2, 1, 10, 11, 12), kernel, make=convolve, padding=0)

for view in VIEWS:
    options = {"stride": 2, "padding": 1, "x_view": view, "view": view}
    convolve(
        view.__name__, (2, 4, 5, 4), (4, 4), w_view=same if view is innermost else view, **options
    )
    convolve(f"dense {view.__name__}", (2, 4, 5, 4), (3, 3), 3, groups=2, **options)
convolve("broadcast", (2, 4, 5, 4), (4, 4), stride=2, x_view=broadcast)
convolve(
    "dense, weights last",
    (2, 4, 5, 4),
    (3, 3),
    6,
    groups=1,
    x_view=innermost,
    w_view=innermost,
    bias=False,
)
for name in ("x", "w", "bias"):
    convolve(f"wrt {name}", (2, 4, 5, 4), (4, 4), stride=2, padding=1, backward={"wrt": name})
for transposed in (True, False):
    in_both_orders(
        "dense 1-D",
        (2, 4, 11),
        (5,),
        3,
        groups=2,
        stride=3,
        padding=[(0, 2)],
        transposed=transposed,
    )
    in_both_orders(
        "dense 3-D",
        (2, 4, 5, 4, 6),
        (3, 2, 3),
        3,
        groups=1,
        stride=2,
        padding="same",
        transposed=transposed,
    )
convolve(
    "dense TF32", (2, 16, 8, 8), (4, 4), 16, groups=1, stride=2, allow_tf32=True, tolerance=2e-3
)


def patches(name, x, stride, outputs, dtype=np.float16, make=in_both_orders, **fields):
    if dtype == np.float32:
        fields |= {"allow_tf32": True, "tolerance": 2e-3}
    options = {"groups": 1, "stride": stride, "dtype": dtype, "backends": BOTH}
    make(f"patches {name}", x, stride, outputs, **options, **fields)


def overlaps(name, x, kernel, outputs, **fields):
    options = {"groups": 1, "backward": None, "backends": BOTH}
    in_both_orders(f"overlap-add {name}", x, kernel, outputs, **options, **fields)


for dtype in FLOATS[:3]:
    patches(np.dtype(dtype).name, (2, 16, 3, 8), (2, 2), 8, dtype)
patches("3-D", (1, 40, 2, 3, 4), (3, 1, 2), 24, bias=False)
patches("1-D, many channels", (3, 136, 12), (2,), 72, np.float32)
patches("odd channels", (2, 19, 5, 4), (2, 2), 5, make=convolve)
patches("odd channels, TF32", (2, 3, 2, 3, 6), (1, 2, 2), 7, np.float32, make=convolve)
patches("downwards", (2, 8, 6, 8), (2, 2), 16, transposed=False)
patches("wide", (2, 8, 9, 8), (2, 2), 8, limits=WIDE)
patches(
    "views", (2, 8, 3, 4), (2, 2), 3, make=convolve, x_view=VIEWS[2], w_view=VIEWS[3], view=VIEWS[4]
)
patches(
    "4x3, last", (2, 8, 3, 5), (4, 3), 8, make=convolve, channels_last=True, backward={"wrt": "x"}
)

for dtype in FLOATS:
    overlaps(np.dtype(dtype).name, (2, 9, 5, 6), (4, 4), 3, stride=2, padding=1, dtype=dtype)
overlaps("as a shuffle", (2, 5, 2, 3, 5), (1, 2, 3), 7, stride=(1, 2, 3), dtype=np.float16)
overlaps(
    "with gaps", (2, 4, 3, 4), (1, 5), 6, stride=(3, 2), padding=((0, 1), (3, 0)), output_padding=1
)
overlaps("1-D", (3, 6, 50), (7,), 1, padding=3, bias=False)
overlaps("one pixel", (3, 6, 1, 1), (4, 4), 5)
overlaps("in batches", (5, 4, 3, 4), (3, 3), 5, stride=2, limits=TWO_IMAGES | WIDE)
overlaps("padded planes", (5, 4, 3, 5), (3, 3), 5, stride=2, dtype=np.float16, limits=TWO_IMAGES)
overlaps("views", (2, 4, 3, 4), (3, 3), 2, stride=2, w_view=VIEWS[3], view=VIEWS[5])

CASES.add(
    "paddle depthwise",
    "compat.paddle.depthwise_conv2d_transpose",
    lambda r: (values(r, (2, 4, 5, 3)), values(r, (3, 1, 3, 3))),
    stride=2,
    padding="SAME",
    data_format="NHWC",
    backends=BOTH,
)
