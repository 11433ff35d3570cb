"""What the shuffles and nearest resize share: any type, any layout and any size."""

import numpy as np
import pytest
from arrays import FLOATS, assert_close, values
from backends import Emulated, Gpu, Reference
from emulator import kernels_of
from numpy.testing import assert_array_equal

import cudnn_ops as ops

RAMP = np.arange(16, dtype=np.float32).reshape(1, 4, 2, 2)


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


def test_empty_arrays(anywhere):
    assert anywhere.depth_to_space(np.ones((2, 4, 0, 3)), 2).shape == (2, 1, 0, 6)
    assert anywhere.space_to_depth(np.ones((0, 1, 2, 4)), 2).shape == (0, 4, 1, 2)
    assert anywhere.resize_nearest(np.ones((0, 2, 3)), scale=2).shape == (0, 2, 6)
    assert_close(
        anywhere.resize_nearest_backward(np.ones((1, 2, 0)), (1, 2, 3), scale=0.1),
        np.zeros((1, 2, 3)),
    )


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
def test_resize_past_2_to_the_31_elements(cupy):
    x = numbered(cupy, (1, 256, 8, 360, 640)).astype(np.float16)
    y = ops.resize_nearest(x, scale=2)
    assert y.shape == (1, 256, 16, 720, 1280)
    assert (y[..., ::2, ::2, ::2] == x).all() and (y[..., 1::2, 1::2, 1::2] == x).all()
    assert (ops.resize_nearest_backward(y, x.shape, scale=2) == 8 * x).all()


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("width", [20000, 20002])
def test_shuffles_past_2_to_the_31_elements(cupy, width):
    x = numbered(cupy, (2, 3, 20000, width))
    y = ops.space_to_depth(x, 2)
    assert (y[:, :3] == x[..., ::2, ::2]).all() and (y[:, 9:] == x[..., 1::2, 1::2]).all()
    assert (ops.depth_to_space(y, 2) == x).all()
