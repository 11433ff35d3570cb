"""The shuffles and nearest resize against their definitions, and their known kinds of fault."""

import time
from fractions import Fraction

import numpy as np
import pytest
from arrays import FLOATS, assert_close, innermost, values
from backends import Emulated, Gpu, Reference
from emulator import kernels_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cudnn_ops as ops
from cudnn_ops.compat import caffe2

RAMP = np.arange(16, dtype=np.float32).reshape(1, 4, 2, 2)


def sources(size, /, **options):
    return ops.resize_nearest(np.arange(size)[None, None], **options).ravel().tolist()


@given(block=st.integers(1, 4), channels=st.integers(1, 3))
def test_crd_is_pytorchs_pixel_shuffle(torch, block, channels):
    x = values(np.random.default_rng(0), (2, channels, 2 * block, 3 * block))
    packed = torch.nn.functional.pixel_unshuffle(torch.tensor(x), block).numpy()
    assert_array_equal(ops.space_to_depth(x, block, order="CRD"), packed)
    assert_array_equal(ops.depth_to_space(packed, block, order="CRD"), x)


@given(block=st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_dcr_stacks_the_blocks_offsets_along_the_channels(block):
    x = values(np.random.default_rng(0), (2, 3, *(2 * b for b in block)))
    parts = [x[(..., *map(slice, offset, [None] * 3, block))] for offset in np.ndindex(*block)]
    packed = np.concatenate(parts, axis=1)
    assert_array_equal(ops.space_to_depth(x, block), packed)
    assert_array_equal(ops.depth_to_space(packed, block), x)


def test_paddles_and_darknets_permutations(anywhere):
    paddle = anywhere.call("compat.paddle.space_to_depth", RAMP, 2)
    darknet = anywhere.call("compat.darknet.reorg", RAMP, 2)
    assert paddle.shape == darknet.shape == (1, 16, 1, 1)
    assert paddle.ravel().tolist() == [0, 4, 1, 5, 8, 12, 9, 13, 2, 6, 3, 7, 10, 14, 11, 15]
    assert_array_equal(darknet.ravel(), np.argsort(paddle.ravel()))
    for name, y in (("paddle.space_to_depth", paddle), ("darknet.reorg", darknet)):
        assert_array_equal(anywhere.call(f"compat.{name}_backward", y, RAMP.shape, 2), RAMP)


@pytest.mark.parametrize("name", ["paddle.space_to_depth", "darknet.reorg"])
def test_a_permutations_gradient_is_laid_out_like_dy_where_x_is_a_shape(anywhere, name):
    x = values(np.random.default_rng(0), (2, 4, 4, 6))
    dy = innermost(Reference().call(f"compat.{name}", x, 2))
    dx = anywhere.call(f"compat.{name}_backward", dy, x.shape, 2)
    assert_array_equal(dx, x)
    assert dx.strides == innermost(x).strides


def test_any_fixed_size_type_moves_bit_for_bit(anywhere):
    signalling_nans = (
        np.arange(0x7F800001, 0x7F800011, dtype=np.uint32).view(np.float32).reshape(RAMP.shape)
    )
    for x in (signalling_nans, np.arange(16, dtype=np.uint32).view(np.float32).reshape(RAMP.shape)):
        assert anywhere.space_to_depth(anywhere.depth_to_space(x, 2), 2).tobytes() == x.tobytes()
        assert anywhere.resize_nearest(x, scale=2)[..., ::2, ::2].tobytes() == x.tobytes()


def test_records_and_strings_move_on_the_cpu():
    for x in (RAMP.astype("U5"), RAMP.astype([("a", "u1"), ("b", "f4")])):
        assert_array_equal(ops.space_to_depth(ops.depth_to_space(x, 2), 2), x)
        assert_array_equal(ops.resize_nearest(x, scale=2)[..., ::2, ::2], x)
    with pytest.raises(TypeError, match="x must have a type of fixed size"):
        ops.space_to_depth(RAMP.astype(object), 2)
    with pytest.raises(TypeError, match="out must have the result's type"):
        ops.space_to_depth(RAMP, 1, out=RAMP.astype(">f4"))


@given(size=st.integers(1, 60), out=st.integers(1, 90), centre=st.booleans())
def test_a_size_gives_exact_indices(size, out, centre):
    expected = [int((i + Fraction(centre, 2)) * size / out) for i in range(out)]
    assert sources(size, size=out, rule="center" if centre else "floor") == expected


@given(
    size=st.integers(1, 60),
    scale=st.fractions(Fraction(1, 9), 5, max_denominator=60),
    kind=st.sampled_from([float, np.float32, Fraction]),
)
def test_a_scale_counts_as_the_fraction_that_it_rounds_from(size, scale, kind):
    assert sources(size, scale=kind(scale)) == [int(i / scale) for i in range(int(size * scale))]


def test_scales_whose_fractions_are_huge():
    assert sources(3, scale=np.nextafter(2, 3)) == [0, 0, 0, 1, 1, 2]
    assert sources(3, scale=Fraction(2 * 10**30 - 1, 10**30)) == [0, 0, 1, 1, 2]
    assert sources(3, scale=5e-324) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [float, np.float16, np.float32, np.int8, Fraction])
def test_caffe2_takes_any_kind_of_real_scale(kind):
    assert caffe2.resize_nearest_3d(np.ones((1, 1, 3, 1, 1)), kind(2)).shape == (1, 1, 6, 1, 1)


def test_caffe2_rounds_in_float32():
    x = np.arange(10.0).reshape(1, 1, 1, 1, 10)
    assert caffe2.resize_nearest_3d(x, width_scale=1.1).shape[-1] == 11
    x = np.arange(100.0).reshape(1, 1, 1, 1, 100)
    assert caffe2.resize_nearest_3d(x, width_scale=1.2).ravel()[30] == 24
    assert sources(100, scale=1.2)[30] == 25


@pytest.mark.parametrize("rule", ["floor", "center"])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        (5, {"scale": 1.5}),
        (5, {"scale": 1.15}),
        (26, {"size": 22}),
        (6, {"size": 2}),
        (7, {"scale": 0.5}),
    ],
)
def test_the_gradient_is_the_adjoint(anywhere, size, options, rule):
    read = sources(size, rule=rule, **options)
    dy = np.arange(1, len(read) + 1, dtype=np.float32)
    dx = anywhere.resize_nearest_backward(dy[None, None], (1, 1, size), rule=rule, **options)
    assert_array_equal(dx.ravel(), np.bincount(read, dy, size))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_half_gradients_are_summed_in_float32(anywhere, dtype):
    dx = anywhere.resize_nearest_backward(np.ones((1, 1, 64, 128), dtype), (1, 1, 1, 2), scale=64)
    assert dx.ravel().tolist() == [4096, 4096]


def test_empty_arrays(anywhere):
    assert anywhere.depth_to_space(np.ones((2, 4, 0, 3)), 2).shape == (2, 1, 0, 6)
    assert anywhere.space_to_depth(np.ones((0, 1, 2, 4)), 2).shape == (0, 4, 1, 2)
    assert anywhere.resize_nearest(np.ones((0, 2, 3)), scale=2).shape == (0, 2, 6)
    assert_close(
        anywhere.resize_nearest_backward(np.ones((1, 2, 0)), (1, 2, 3), scale=0.1),
        np.zeros((1, 2, 3)),
    )


@pytest.mark.parametrize(
    "scale", [0, -1, np.nan, np.inf, 1e300, 10**5000, 1e8, (1e4, 1e4, 1e4)], ids=range(8)
)
def test_a_bad_scale_is_refused_quickly(xp, scale):
    x, start = xp.ones((2, 8, 20, 20, 20)), time.process_time()
    with pytest.raises(ValueError, match=r"^scale "):
        ops.resize_nearest(x, scale=scale)
    with pytest.raises(ValueError, match=r"^\w+_scale "):
        caffe2.resize_nearest_3d(x, *(scale if isinstance(scale, tuple) else [scale] * 3))
    assert time.process_time() - start < 0.5


def random_calls(seed):
    """Both shuffles, and a resize with its gradient, on a slice of a larger array."""
    random = np.random.default_rng(seed)
    rank, dtype = int(random.integers(1, 4)), (np.uint8, *FLOATS)[seed % 5]
    block = random.integers(1, 5, rank)
    coarse = [*random.integers(1, 4, rank - 1), random.choice([3, 8, 16, 70])]
    last, start = bool(random.integers(2)), int(random.integers(2))
    channels = [int(random.choice([1, 3, 4, 8]))]
    shape = [2, *block * coarse, *channels] if last else [2, *channels, *block * coarse]
    x = values(random, (*shape[:-1], shape[-1] + start), dtype)[..., start:]
    shuffle = {"order": ("DCR", "CRD")[random.integers(2)], "channels_last": last}
    scale = random.choice([0.5, 1, 1.3, 2, 2, 3], rank)
    resize = {
        "scale": scale,
        "rule": ("floor", "center")[random.integers(2)],
        "channels_last": last,
    }
    packed, resized = ops.space_to_depth(x, block, **shuffle), ops.resize_nearest(x, **resize)
    yield "space_to_depth", (x, block.tolist()), shuffle, 0
    yield "depth_to_space", (packed, block.tolist()), shuffle, 0
    yield "resize_nearest", (x,), resize, 0
    if dtype != np.uint8:
        yield "resize_nearest_backward", (resized, x), resize, None


def assert_agrees(backend, calls):
    for name, arguments, options, tolerance in calls:
        assert_close(
            backend.call(name, *arguments, **options),
            Reference().call(name, *arguments, **options),
            tolerance,
        )


def test_random_calls_on_the_cpu(emulator):
    calls = [call for seed in range(40) for call in random_calls(seed)]
    emulator.build(kernels_of(lambda: [Reference().call(name, *a, **k) for name, a, k, _ in calls]))
    assert_agrees(Emulated(emulator), calls)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(150))
def test_random_calls(seed):
    assert_agrees(Gpu("native"), random_calls(seed))


def numbered(cupy, shape):
    """Bytes that follow their position, with a prime period, so that a wrapped offset shows."""
    x = cupy.empty(shape, np.uint8)
    cupy.ElementwiseKernel("", "uint8 x", "x = i % 251", "numbered")(x)
    return x


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.xdist_group("huge")
def test_resize_past_2_to_the_31_elements(cupy):
    x = numbered(cupy, (1, 256, 8, 360, 640)).astype(np.float16)
    y = ops.resize_nearest(x, scale=2)
    assert y.shape == (1, 256, 16, 720, 1280)
    assert (y[..., ::2, ::2, ::2] == x).all() and (y[..., 1::2, 1::2, 1::2] == x).all()
    assert (ops.resize_nearest_backward(y, x.shape, scale=2) == 8 * x).all()


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.xdist_group("huge")
@pytest.mark.parametrize("width", [20000, 20002])
def test_shuffles_past_2_to_the_31_elements(cupy, width):
    x = numbered(cupy, (2, 3, 20000, width))
    y = ops.space_to_depth(x, 2)
    assert (y[:, :3] == x[..., ::2, ::2]).all() and (y[:, 9:] == x[..., 1::2, 1::2]).all()
    assert (ops.depth_to_space(y, 2) == x).all()
