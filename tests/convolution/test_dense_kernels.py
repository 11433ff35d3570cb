"""The native paths for dense layers: random geometries, and where "auto" takes them."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from arrays import FLOATS, assert_close, bfloat16
from backends import Emulated, Gpu, Reference
from devices import A100, H100, T4
from emulator import kernels_of
from geometries import all_results, random_convolution, random_patches

import cudnn_ops as ops
from cudnn_ops._core.layout import Layout, channels_last_order
from cudnn_ops._core.operator import Call
from cudnn_ops._ops.convolution import api
from cudnn_ops._ops.convolution.kernels import dense
from cudnn_ops._runtime import cublas, libraries

TF32 = 2e-3


def tolerance(call):
    return TF32 if call.x.dtype == np.float32 else None


def overlapping(seed):
    """The seed's first random layer that is transposed and undilated, with its groups made one."""
    for attempt in range(1000 * seed, 1000 * seed + 1000):
        call = random_convolution(attempt, FLOATS[seed % 4])
        options = call.options
        if call.name == "conv_transpose" and set(options["dilation"]) == {1} and len(call.w) > 1:
            bias = call.bias[: call.w.shape[1]]
            return (call.x, call.w, bias), options | {"groups": 1}
    raise AssertionError("no such layer")


def test_patches_on_the_cpu(emulator):
    calls = [random_patches(seed) for seed in range(12)]
    emulator.build(kernels_of(lambda: [all_results(Reference(), call) for call in calls]))
    for call in calls:
        got, want = all_results(Emulated(emulator), call), all_results(Reference(), call)
        assert_close(got, want, tolerance(call))


def test_overlap_add_on_the_cpu(emulator):
    calls = [overlapping(seed) for seed in range(24)]
    emulator.build(kernels_of(lambda: [ops.conv_transpose(*a, **k) for a, k in calls]))
    for arrays, options in calls:
        got = Emulated(emulator).conv_transpose(*arrays, **options)
        assert_close(got, ops.conv_transpose(*arrays, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(60))
def test_patches_agree_with_cudnn_and_the_reference(seed):
    call = random_patches(seed, most_channels=160)
    got = all_results(Gpu("native"), call)
    assert_close(got, all_results(Reference(), call), tolerance(call))
    assert_close(got, all_results(Gpu("cudnn"), call, deterministic=True), tolerance(call))
    assert_close(got, all_results(Gpu("native"), call), 0)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(100))
def test_overlap_add_agrees_with_cudnn_and_the_reference(seed):
    arrays, options = overlapping(seed)
    got = Gpu("native").conv_transpose(*arrays, **options)
    assert_close(got, ops.conv_transpose(*arrays, **options))
    assert_close(got, Gpu("cudnn").conv_transpose(*arrays, **options, deterministic=True))


@pytest.mark.parametrize("dtype", FLOATS[:3])
@pytest.mark.parametrize("kernel", [2, 3])
def test_a_non_finite_pixel_reaches_its_own_patch_only(anywhere, dtype, kernel):
    x, w = np.ones((1, 5, 3, 4), dtype), np.ones((5, 3, kernel, kernel), dtype)
    x[0, 4, 1, 1], x[0, 0, 2, 3] = np.inf, np.nan
    want = np.zeros((1, 3, 4 + kernel, 6 + kernel), np.float32)
    for row, column in np.ndindex(3, 4):
        patch = np.s_[..., 2 * row : 2 * row + kernel, 2 * column : 2 * column + kernel]
        want[patch] += x[0, :, row, column].astype(np.float32).sum()
    anywhere = Gpu("native") if isinstance(anywhere, Gpu) else anywhere
    assert_close(anywhere.conv_transpose(x, w, stride=2, allow_tf32=True), want.astype(dtype))


@pytest.mark.parametrize("stride", [2, 3])
def test_the_bias_is_added_before_rounding(anywhere, stride):
    x, w = np.full((1, 2, 4), 40000, np.float16), np.ones((2, 1, stride), np.float16)
    anywhere = Gpu("native") if isinstance(anywhere, Gpu) else anywhere
    assert (anywhere.conv_transpose(x, w, -x[0, 0, :1], stride=stride) == 40000).all()


def layer(x, outputs, kernel, dtype="float16", last=False, tf32=True, wrt=None):
    dtype, rank = np.dtype(dtype), len(x) - 2
    order = channels_last_order(len(x)) if last else None
    x, w = Layout.dense(x, dtype, order), Layout.dense((x[1], outputs, *[kernel] * rank), dtype)
    options = api.keyed(2, (kernel - 2) // 2, 1, 1, tf32, False)
    forward = Call(api.TRANSPOSE.forward, options).problem((x, w, None))
    if not wrt:
        return forward
    layouts = (forward.results[0], x, w, None)
    return Call(api.TRANSPOSE.backward, options, wrt=wrt).problem(layouts)


U_NET = ((16, 128, 128, 128), 64, 2)


@pytest.mark.parametrize(
    ("problem", "device", "kernel"),
    [
        (layer(*U_NET), H100, "patch_product"),
        (layer(*U_NET, "float32", last=True), A100, "patch_product"),
        (layer(*U_NET, wrt="x"), H100, "patch_product"),
        (layer(*U_NET, wrt="w"), H100, "patch_correlate"),
        (layer(*U_NET, last=True, wrt="x"), H100, None),
        (layer(*U_NET), T4, "overlap_add"),
        (layer(*U_NET, wrt=("x", "w")), T4, None),
        (layer(*U_NET, "float32", tf32=False), H100, "overlap_add"),
        (layer((2, 320, 4, 4, 4), 320, 2), H100, "overlap_add"),
        (layer((8, 512, 64, 64), 256, 2, last=True), H100, None),
        (layer((128, 64, 64, 64), 3, 4), H100, "overlap_add"),
        (layer((128, 256, 16, 16), 128, 4), H100, None),
        (layer((1, 64, 64, 64, 64), 32, 4, "float32", tf32=False), H100, None),
    ],
)
def test_auto_takes_a_native_path_only_where_it_wins_and_can_run(problem, device, kernel):
    with mock.patch.object(cublas, "library"):
        program = dense.plan(problem, device) if dense.is_preferred(problem, device) else None
    if kernel is None:
        assert not program or isinstance(program, str)
    else:
        names = [step.kernel.name for step in program.steps if hasattr(step, "kernel")]
        assert any(name.startswith(kernel) for name in names)


def test_cublas_constants_match_its_headers(cupy):
    include = Path(cublas.library()._name).parents[1] / "include"
    if not (include / "cublas_api.h").exists():
        pytest.skip("cuBLAS came without its headers")
    text = (include / "cublas_api.h").read_text()
    text += (Path(libraries.headers()) / "library_types.h").read_text()
    values = {name: int(value) for name, value in re.findall(r"(\w+)\s*=\s*(-?\d+)\b", text)}
    types = {"float32": "32F", "float64": "64F", "float16": "16F", "bfloat16": "16BF"}
    assert {name: values[f"CUDA_R_{code}"] for name, code in types.items()} == cublas.DATA_TYPES
    for name in ("COMPUTE_32F", "COMPUTE_64F", "COMPUTE_32F_FAST_TF32", "GEMM_DEFAULT"):
        assert getattr(cublas, name) == values[f"CUBLAS_{name}"]
    assert values["CUBLAS_STATUS_ALLOC_FAILED"] == cublas.STATUS_ALLOC_FAILED
    mode = "DISALLOW_REDUCED_PRECISION_REDUCTION"
    assert getattr(cublas, mode) == values[f"CUBLAS_MATH_{mode}"]


@pytest.mark.gpu
@pytest.mark.unsanitized
def test_a_matrix_product_follows_its_stream_and_can_be_captured(cupy):
    x, w = cupy.ones((4, 64, 9, 9), np.float32), cupy.ones((64, 3, 2, 2), np.float32)
    ops.conv_transpose(x, w, stride=2, backend="native")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        y = ops.conv_transpose(x, w, stride=2, backend="native")
        graph = stream.end_capture()
        x *= 2
        graph.launch(stream)
        assert (y.get() == 128).all()


@pytest.mark.gpu
@pytest.mark.huge
def test_overlap_add_past_2_to_the_31_elements(cupy):
    x, w = cupy.zeros((200, 2, 1000, 1000), np.float16), cupy.ones((2, 3, 4, 4), np.float16)
    x[-1, -1, -1, -1] = 3
    y = ops.conv_transpose(x, w, cupy.ones(3, np.float16), stride=2, padding=1, backend="native")
    assert y.size > 2**31 and y[-1, -1, -1, -5:].tolist() == [1, 1, 4, 4, 4]


def test_a_dense_bfloat16_layer_is_refused_clearly_before_sm_80():
    x, w = (Layout.dense(shape, np.dtype(bfloat16)) for shape in ((1, 2, 5, 5), (2, 3, 3, 3)))
    options = api.keyed(1, 0, 1, 1, False, False)
    problem = Call(api.TRANSPOSE.forward, options).problem([x, w, None])
    with pytest.raises(ops.UnsupportedError, match="no bfloat16 convolution on GPUs before sm_80"):
        api.TRANSPOSE.forward.choose("auto", problem, T4)
