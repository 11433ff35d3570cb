"""The rules for every operator: errors, `out`, `wrt`, backends and logging."""

import enum
import logging
import pickle
import re
import tracemalloc

import numpy as np
import pytest
from arrays import values
from processes import python

import cudnn_ops as ops
from cudnn_ops.compat import caffe2, darknet, mxnet, paddle

X, GRID, THETA, DY = (2, 3, 4, 5), (2, 6, 7, 2), (2, 2, 3), (2, 3, 6, 7)


def a(shape, dtype="float32"):
    """Stands for an array of NumPy or CuPy."""
    return lambda xp: xp.asarray(np.zeros(shape, dtype))


def sample(x=X, grid=GRID, dtype="float32", **keywords):
    return ops.grid_sample, (a(x, dtype), a(grid)), keywords


def transform(theta=THETA, **keywords):
    return ops.spatial_transformer, (a(X), a(theta)), keywords


def convolve(function=ops.conv_transpose, x=X, w=(3, 2, 3, 3), bias=None, **keywords):
    return function, (a(x), w if callable(w) else a(w), bias), keywords


BAD = [
    (
        ValueError,
        r"block must divide x's spatial sizes \(4, 5\)",
        (ops.space_to_depth, (a(X), 2), {}),
    ),
    (ValueError, "block must have a product .* 3 channels", (ops.depth_to_space, (a(X), 2), {})),
    (ValueError, "block must be from 1 to", (ops.space_to_depth, (a(X), 0), {})),
    (
        ValueError,
        "block must be one integer, or one for each of 2",
        (ops.depth_to_space, (a(X), [1]), {}),
    ),
    (
        ValueError,
        "order must be one of 'DCR', 'CRD'",
        (ops.space_to_depth, (a(X), 1), {"order": "NCHW"}),
    ),
    (ValueError, "blocksize must be a positive integer", (paddle.space_to_depth, (a(X), 2), {})),
    (ValueError, "stride must be a positive integer", (darknet.reorg, (a(X), 0), {})),
    (ValueError, "exactly one of size and scale .* neither", (ops.resize_nearest, (a(X),), {})),
    (
        ValueError,
        "exactly one of size and scale .* both",
        (ops.resize_nearest, (a(X), 2), {"scale": 2}),
    ),
    (ValueError, "size must be from 0 to", (ops.resize_nearest, (a(X), -1), {})),
    (ValueError, "size asks for", (ops.resize_nearest, (a(X), 2**30), {})),
    (
        TypeError,
        "scale must consist of real numbers",
        (ops.resize_nearest, (a(X),), {"scale": "2"}),
    ),
    (ValueError, "rule must be one of", (ops.resize_nearest, (a(X), 2), {"rule": "round"})),
    (ValueError, "x must have a pixel", (ops.resize_nearest, (a((1, 1, 0)), 2), {})),
    (
        ValueError,
        "dy must have the result's shape",
        (ops.resize_nearest_backward, (a(DY), X), {"scale": 2}),
    ),
    (
        TypeError,
        "dy must be one of",
        (ops.resize_nearest_backward, (a(X, "uint8"), X), {"scale": 1}),
    ),
    (
        TypeError,
        "x must be one of .* uint8 has no gradient",
        (ops.resize_backward, (a(X), a(X, "uint8")), {"scale": 1}),
    ),
    (ValueError, "x must have 3 spatial axes", (caffe2.resize_nearest_3d, (a(X),), {})),
    (ValueError, "x must have shape .* 1 to 3 spatial axes", convolve(x=(2, 3))),
    (ValueError, r"w must have shape \(3, C_out / groups", convolve(w=(2, 3, 3, 3))),
    (ValueError, r"w must have shape \(C_out, 3", convolve(ops.conv)),
    (ValueError, "kernel sizes of 1 or more", convolve(w=(3, 2, 0, 3))),
    (TypeError, "w must have x's type float32", convolve(w=a((3, 2, 3, 3), "float16"))),
    (ValueError, r"bias must have shape \(2,\)", convolve(bias=a(3))),
    (ValueError, "groups must be a positive divisor of x's 3", convolve(groups=2)),
    (ValueError, "groups must divide w's 4", convolve(ops.conv, w=(4, 1, 3, 3), groups=3)),
    (ValueError, "stride must be from 1 to", convolve(stride=0)),
    (ValueError, "stride must be one integer, or one for each of 2", convolve(stride=(1, 2, 3))),
    (TypeError, "stride must consist of integers", convolve(stride=2.0)),
    (ValueError, "stride, dilation or padding asks for an array", convolve(stride=2**31 - 1)),
    (ValueError, "dilation must be from 1 to", convolve(dilation=2**70)),
    (ValueError, "padding must be from 0 to", convolve(padding=-1)),
    (ValueError, "padding must be an integer, .* got 'full'", convolve(padding="full")),
    (ValueError, "padding must crop from 0 to 5 in all from axis 0", convolve(padding=3)),
    (
        ValueError,
        "padding must add at least 2 in all to axis 1",
        convolve(ops.conv, w=(2, 3, 1, 7)),
    ),
    (
        ValueError,
        "output_padding must be from 0 to 1 on axis 0",
        convolve(stride=2, output_padding=2),
    ),
    (
        ValueError,
        "output_size must be from 11 to 12 on axis 1",
        convolve(stride=2, output_size=(9, 13)),
    ),
    (
        ValueError,
        "output_padding must be 0 when output_size",
        convolve(stride=2, output_size=(9, 11), output_padding=1),
    ),
    (
        ValueError,
        "output_size cannot be combined with",
        convolve(padding="same", output_size=(4, 5)),
    ),
    (
        ValueError,
        "w must be an array for the gradient of x",
        (ops.conv_backward, (a(X), a(X), (3, 3, 1, 1)), {}),
    ),
    (
        ValueError,
        "x must be an array for the gradient of w",
        (ops.conv_backward, (a(X), X, a((3, 3, 1, 1))), {}),
    ),
    (
        ValueError,
        "wrt must be one of 'x', 'w', got 'bias'",
        (ops.conv_backward, (a(X), a(X), a((3, 3, 1, 1))), {"wrt": "bias"}),
    ),
    (
        TypeError,
        "dy must have the result's type float16, got float32",
        (ops.conv_backward, (a(X), a(X, "float16"), (3, 3, 1, 1), (3,)), {"wrt": "w"}),
    ),
    (
        ValueError,
        "groups must be x's 3 channels, got array",
        convolve(paddle.depthwise_conv2d_transpose, groups=np.array([3, 3])),
    ),
    (
        ValueError,
        "data_format must be one of",
        convolve(paddle.conv2d_transpose, data_format="NCDHW"),
    ),
    (
        ValueError,
        "groups must be x's 3 channels",
        convolve(paddle.depthwise_conv2d_transpose, groups=1),
    ),
    (
        ValueError,
        "padding must be 0 on the batch",
        convolve(paddle.conv2d_transpose, padding=[[1, 1]] * 4),
    ),
    (
        ValueError,
        "loc must have x's batch size",
        (mxnet.spatial_transformer, (a(X), a((3, 6)), (2, 2)), {}),
    ),
    (
        ValueError,
        "wrt must be one of 'x', 'loc', 'theta', got 'data'",
        (mxnet.spatial_transformer_backward, (a(DY), a(X), a((2, 6)), DY[2:]), {"wrt": "data"}),
    ),
    (TypeError, "coords", (paddle.grid_sampler, (a(X), a(GRID)), {"coords": "pixel"})),
    (ValueError, r"x must have shape \(N, C, H, W\).*got \(4, 5\)", sample(x=(4, 5))),
    (ValueError, r"x must have shape \(N, H, W, C\)", sample(x=(4, 5, 3), channels_last=True)),
    (ValueError, "x must have a pixel", sample(x=(2, 3, 0, 5))),
    (TypeError, "x must be .* got int32", sample(dtype="int32")),
    (
        TypeError,
        "grid must be .* got complex64",
        (ops.grid_sample, (a(X), a(GRID, "complex64")), {}),
    ),
    (TypeError, "fill must be a real number for an array of float32", sample(fill=1 + 0j)),
    (ValueError, "fill must be .* complex64 can hold", sample(dtype="complex64", fill=1e39j)),
    (ValueError, "fill must be .* complex64 can hold", sample(dtype="complex64", fill=10**400)),
    (TypeError, "out must have the result's type complex64", sample(dtype="complex64", out=a(DY))),
    (
        TypeError,
        "dy must have the result's type complex64",
        (ops.grid_sample_backward, (a(DY), a(X, "complex64"), a(GRID)), {}),
    ),
    (TypeError, "x must be a NumPy array .* got list", (ops.grid_sample, ([1.0], a(GRID)), {})),
    (ValueError, r"grid must have shape \(N, \*points, 2\)", sample(grid=(2, 6, 7, 3))),
    (ValueError, "grid must have shape", sample(grid=(2, 2))),
    (ValueError, "grid must have x's batch size 2, or 1; got 3", sample(grid=(3, 6, 7, 2))),
    (ValueError, "grid must have 2 point axes", sample(grid=(2, 6, 2), coords="flow")),
    (
        TypeError,
        "grid must be one of .* got int64",
        (ops.grid_sample, (a(X), a(GRID, "int64")), {}),
    ),
    (ValueError, "mode must be one of .* got 'area'", sample(mode="area")),
    (ValueError, "mode must be one of", sample(mode={})),
    (ValueError, "padding_mode must be one of", sample(padding_mode=["zeros", "edge"])),
    (ValueError, "padding_mode must be one mode or 2", sample(padding_mode=("zeros",))),
    (TypeError, "align_corners must be True or False", sample(align_corners="no")),
    (TypeError, "channels_last must be True or False", sample(channels_last=None)),
    (TypeError, "deterministic must be True or False", sample(deterministic=np.ones(2))),
    (ValueError, "indexing must be one of", sample(indexing="yx")),
    (ValueError, "backend must be one of", sample(backend="cuda")),
    (ValueError, "fill must be a value that uint8 can hold", sample(dtype="uint8", fill=256)),
    (ValueError, "fill must be a value that uint8 can hold", sample(dtype="uint8", fill=0.5)),
    (ValueError, "fill must be a value that int16 can hold", sample(dtype="int16", fill=np.nan)),
    (ValueError, "fill must be a value that float16 can hold", sample(dtype="float16", fill=1e6)),
    (ValueError, "fill must be a value that float32 can hold", sample(fill=10**400)),
    (TypeError, "fill must be a real number", sample(fill="white")),
    (ValueError, r"out must have the result's shape \(2, 3, 6, 7\)", sample(out=a(X))),
    (TypeError, "out must have the result's type float32", sample(out=a(DY, "float64"))),
    (ValueError, "coords must be one of .* got 'flow'", transform(coords="flow")),
    (ValueError, r"theta must be a \(2, 3\) or \(3, 3\) matrix", transform(theta=(2, 3, 4))),
    (
        TypeError,
        "theta must .* got StringDType",
        (ops.affine_grid, (np.zeros((2, 3), np.dtypes.StringDType()), (2, 2)), {}),
    ),
    (
        ValueError,
        "theta must be an array or evenly nested",
        (ops.affine_grid, ([[1], [2, 3]], (2, 2)), {}),
    ),
    (
        ValueError,
        r"theta must have shape \(N, 2, 3\)",
        (ops.affine_grid, (a((2, 3, 3)), (2, 2)), {}),
    ),
    (ValueError, "size must be 2 spatial sizes", (ops.affine_grid, (a(THETA), (3, 1, 2, 2)), {})),
    (ValueError, "size must be 2 spatial sizes", transform(size=(2, 4, 6, 7))),
    (
        ValueError,
        "size must be 2 spatial sizes; got",
        transform(size=(2, 5, 6, 7), channels_last=True),
    ),
    (ValueError, "size must have no negative", transform(size=(-1, 2))),
    (ValueError, "size asks for an array", transform(size=(2**40, 2**40))),
    (TypeError, "size must be a sequence of integers", transform(size=(4.0, 4.0))),
    (
        ValueError,
        "dy must have the result's shape",
        (ops.grid_sample_backward, (a(X), a(X), a(GRID)), {}),
    ),
    (
        TypeError,
        "dy must have the result's type",
        (ops.grid_sample_backward, (a(DY, "float64"), a(X), a(GRID)), {}),
    ),
    (
        TypeError,
        "x must be one of .* uint8 has no gradient",
        (ops.grid_sample_backward, (a(DY, "uint8"), a(X, "uint8"), a(GRID)), {}),
    ),
    (
        ValueError,
        "wrt must be one of 'x', 'grid'",
        (ops.grid_sample_backward, (a(DY), a(X), a(GRID)), {"wrt": "theta"}),
    ),
    (
        ValueError,
        "x must be an array for the gradient of grid",
        (ops.grid_sample_backward, (a(DY), X, a(GRID)), {}),
    ),
    (ValueError, "grid must be an array", (ops.grid_sample_backward, (a(DY), a(X), GRID), {})),
    (
        ValueError,
        r"loc must have shape \(N, 6\)",
        (mxnet.spatial_transformer, (a(X), a(THETA), (2, 2)), {}),
    ),
    (
        ValueError,
        r"grid must have shape \(N, 2, H, W\)",
        (mxnet.bilinear_sampler, (a(X), a(GRID)), {}),
    ),
    (
        TypeError,
        "target_shape must be a sequence",
        (mxnet.grid_generator, (a((2, 6)), "affine"), {}),
    ),
    (ValueError, "transform_type must be one of", (mxnet.grid_generator, (a((2, 6)), "flow"), {})),
    (TypeError, "mode", (paddle.grid_sampler, (a(X), a(GRID)), {"mode": "nearest"})),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD, ids=[bad[1][:40] for bad in BAD])
def test_bad_arguments(xp, error, message, call):
    function, args, keywords = call
    args = [arg(xp) if callable(arg) else arg for arg in args]
    with pytest.raises(error, match=message):
        function(*args, **{name: v(xp) if callable(v) else v for name, v in keywords.items()})


def test_out_may_interleave_with_an_input_but_not_overlap_it(xp):
    both, theta = xp.ones((2, 6, 4, 5), "float32"), xp.eye(2, 3)
    x, out = both[:, :3], both[:, 3:]
    out[...] = 7
    assert ops.spatial_transformer(x, theta, out=out) is out
    assert (both == 1).all()
    for overlapping in (x, both[:, 2:5], x[..., ::-1]):
        with pytest.raises(ValueError, match="out must not overlap an input, .* x"):
            ops.spatial_transformer(x, 0 * theta, out=overlapping)
    assert (both == 1).all()


def test_out_must_have_distinct_writable_elements(xp):
    x, theta = xp.ones(X), xp.eye(2, 3)
    for strides in ((0, 160, 40, 8), (480, 160, 8, 8)):
        with pytest.raises(ValueError, match="out must have distinct elements"):
            ops.spatial_transformer(
                x, theta, out=xp.lib.stride_tricks.as_strided(x.copy(), X, strides)
            )
    with pytest.raises(ValueError, match="out must be writable"):
        ops.spatial_transformer(np.ones(X), np.eye(2, 3), out=np.broadcast_to(np.ones(X), X))


@pytest.mark.parametrize(
    ("wrt", "given"),
    [(None, [1, 1]), ("x", [1, 0]), (["grid"], [0, 1]), ({"x", "grid"}, [1, 1]), ((), [0, 0])],
)
def test_wrt_selects_gradients(xp, wrt, given):
    gradients = ops.grid_sample_backward(a(DY)(xp), a(X)(xp), a(GRID)(xp), wrt=wrt)
    assert [g is not None for g in gradients] == given


@pytest.mark.parametrize("name", ["loc", "theta"])
def test_mxnet_names_its_matrix_either_way(xp, name):
    dx, dloc = mxnet.spatial_transformer_backward(
        a(DY)(xp), a(X)(xp), a((2, 6))(xp), DY[2:], wrt=name
    )
    assert dx is None and dloc.shape == (2, 6)


@pytest.mark.parametrize(
    "theta", [[[1, 0, 0], [0, 1, 0]], np.eye(2, 3, dtype=int), np.eye(2, 3)[:, ::-1][:, ::-1]]
)
def test_theta_may_come_from_the_host(xp, theta):
    x = xp.arange(120, dtype="float32").reshape(X)
    y = ops.spatial_transformer(x, theta)
    assert y.dtype == x.dtype and (y == x).all()
    _, dtheta = ops.spatial_transformer_backward(x, x, theta)
    assert (type(dtheta), dtheta.shape, dtheta.dtype) == (xp.ndarray, (2, 3), np.float64)


def test_every_call_logs_its_backend(xp, caplog):
    x, grid = a(X)(xp), a(GRID)(xp)
    ops.grid_sample(x, grid)
    with caplog.at_level(logging.DEBUG, "cudnn_ops"):
        ops.grid_sample(x, grid)
    assert caplog.messages == [f"grid_sample: backend {'reference' if xp is np else 'native'}"]


@pytest.mark.parametrize("backend", ["native", "cudnn"])
def test_gpu_backends_decline_numpy_arrays(backend):
    with pytest.raises(ops.UnsupportedError, match="needs GPU arrays"):
        ops.grid_sample(np.ones(X), np.ones(GRID), backend=backend)


def test_a_cpu_tensor_is_not_taken_for_a_gpu_array(torch):
    with pytest.raises(
        TypeError,
        match=re.escape("x must be a NumPy array or an array on a CUDA GPU, got torch.Tensor"),
    ):
        ops.grid_sample(torch.ones(X), np.ones(GRID))


def test_a_cudnn_error_survives_pickling():
    error = pickle.loads(pickle.dumps(ops.CudnnError("it failed", 2000)))
    assert (str(error), error.status) == ("it failed", 2000)


def test_importing_and_cpu_calls_load_no_gpu_library():
    program = (
        "import sys, numpy, cudnn_ops\n"
        "cudnn_ops.spatial_transformer(numpy.ones((1, 1, 2, 2)), numpy.eye(2, 3))\n"
        "assert not {'cupy', 'torch', 'cuda.pathfinder'} & set(sys.modules)\n"
        "assert 'libcud' not in open('/proc/self/maps').read()"
    )
    python("-c", program).check_returncode()


def test_the_reference_needs_only_a_few_times_its_results_memory():
    x, grid = np.ones((1, 4, 512, 512), np.float32), np.zeros((1, 512, 512, 2), np.float32)
    for call in (
        lambda: ops.grid_sample(x, grid, mode="cubic"),
        lambda: ops.spatial_transformer(x, np.eye(3)),
        lambda: ops.grid_sample_backward(x, x, grid),
    ):
        tracemalloc.start()
        call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 4.5 * x.nbytes


def as_enum(word):
    """As MONAI's are, which print their names."""
    return enum.Enum("Word", {"MEMBER": word}, type=str).MEMBER


@pytest.mark.parametrize("kind", [as_enum, np.str_])
def test_any_kind_of_string_gives_what_the_plain_one_gives(anywhere, kind):
    x, grid, w = (values(np.random.default_rng(0), s) for s in ((1, 4, 4, 6), GRID, (4, 1, 3, 3)))
    sampler = {"mode": "cubic", "padding_mode": "wrap", "coords": "pixel", "indexing": "ij"}
    for name, arguments, words in (
        ("grid_sample", (x, grid), sampler),
        ("conv", (x, w), {"padding": "same"}),
        ("space_to_depth", (x, 2), {"order": "CRD"}),
        ("resize_nearest", (x, 3), {"rule": "center"}),
        ("resize", (x, 3), {"mode": "area"}),
    ):
        numbers = {"groups": 4} if name == "conv" else {}
        got = anywhere.call(name, *arguments, **numbers, **{k: kind(v) for k, v in words.items()})
        np.testing.assert_array_equal(got, anywhere.call(name, *arguments, **numbers, **words))
