"""deform_conv against torchvision and `grid_sample`, and at its edges."""

from functools import partial

import numpy as np
import pytest
from arrays import assert_close, bfloat16, innermost, planned_array, values
from backends import Gpu, Reference
from cases.case import limited
from cases.deformable import arguments, in_parts
from deforming import NAMES, by_grid_sample, random_layer
from devices import H100, T4
from emulator import programs_of

import cudnn_ops as ops

either_route = pytest.mark.parametrize("deterministic", [False, True])
MIB = 2**20


def both(place, dy, x, offset, w, bias=None, mask=None, **options):
    y = place.deform_conv(x, offset, w, bias, mask=mask, **options)
    return y, *place.deform_conv_backward(dy, x, offset, w, bias, mask=mask, **options)


def upstream(arrays, seed=0):
    x, offset, w = arrays[:3]
    return values(np.random.default_rng(seed), (len(x), len(w), *offset.shape[2:]), x.dtype)


def check_layer(torch, place, oracle, seed, rank):
    """In float32, the offsets are rounded so that no position rounds across a pixel's centre."""
    arrays, geometry = random_layer(seed, rank, ["f8", "f4"][seed % 2])
    arrays[1] = np.round(arrays[1] * 64) / 64
    if oracle is by_grid_sample:  # whose own rounding would pick either slope at a centre
        arrays[1] += 2**-7
    dy, tensors = (
        upstream(arrays),
        [a if a is None else torch.tensor(a).double().requires_grad_() for a in arrays],
    )
    y = oracle(*tensors[:4], mask=tensors[4], **geometry)
    y.backward(torch.tensor(dy).double())
    want = [
        t if t is None else t.numpy().astype(dy.dtype)
        for t in (y.detach(), *[t if t is None else t.grad for t in tensors])
    ]
    given = [innermost(a) if seed % 3 == 0 and np.ndim(a) > 1 else a for a in (dy, *arrays)]
    assert_close(both(place, *given, deterministic=seed % 4 > 1, **geometry), tuple(want))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_random_layers_are_those_of_grid_sample(torch, anywhere, seed, rank):
    check_layer(torch, anywhere, by_grid_sample, seed, rank)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "place", [Reference(), pytest.param(Gpu("auto"), marks=pytest.mark.gpu)], ids=["cpu", "gpu"]
)
@pytest.mark.parametrize("seed", range(8, 56))
def test_more_random_layers(torch, place, seed):
    check_layer(torch, place, by_grid_sample, seed, 3)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "place", [Reference(), pytest.param(Gpu("auto"), marks=pytest.mark.gpu)], ids=["cpu", "gpu"]
)
@pytest.mark.parametrize("seed", range(80))
def test_random_layers_are_torchvisions(torch, place, seed):
    check_layer(torch, place, pytest.importorskip("torchvision").ops.deform_conv2d, seed, 2)


@pytest.mark.parametrize("kernel", [(3, 2), (2, 3, 3)])
@pytest.mark.parametrize("padding", ["same", 1])
def test_zero_offsets_give_the_ordinary_convolution(anywhere, kernel, padding):
    random, geometry = np.random.default_rng(0), {"stride": 2, "padding": padding}
    x, w = values(random, (2, 4, *(7, 6, 5)[: len(kernel)])), values(random, (6, 2, *kernel))
    y = ops.conv(x, w, w[:, 0].ravel()[:6], groups=2, **geometry)
    offset = np.zeros((2, np.prod(kernel) * len(kernel), *y.shape[2:]), "f4")
    got, dx, _, dw, *_ = both(anywhere, y, x, offset, w, w[:, 0].ravel()[:6], **geometry)
    assert_close((got, dx, dw), (y, *ops.conv_backward(y, x, w, groups=2, **geometry)[:2]))


def test_a_position_is_not_rounded_to_bfloat16(anywhere):
    x, offset = (np.arange(1000) % 2).astype(bfloat16), np.zeros((1, 2, 1, 1000), bfloat16)
    offset[:, 1] = 1
    assert (
        anywhere.deform_conv(x.reshape(1, 1, 1, -1), offset, x[1:2].reshape(1, 1, 1, 1))[
            0, 0, 0, 900
        ]
        == 1
    )


def test_a_position_on_a_long_axis_keeps_its_fraction(anywhere):
    x, offset = np.zeros((1, 1, 1, 2**23 + 2), "f2"), np.zeros((1, 2, 1, 2), "f2")
    x[..., -1], offset[:, 1] = 8, 0.25
    assert anywhere.deform_conv(x, offset, x[..., -1:] / 8, stride=2**23).tolist() == [[[[0, 2]]]]


@either_route
@pytest.mark.parametrize("far", [np.nan, np.inf, -np.inf, 3e38, -(2.0**32)])
def test_an_offset_that_is_not_finite_is_outside(anywhere, far, deterministic):
    arrays = arguments(np.random.default_rng(0))
    dy, run = upstream(arrays), partial(both, padding=1, deterministic=deterministic)
    arrays[1][:, ::5, 2] = 100
    want = run(ops, dy, *arrays)
    arrays[1][:, ::5, 2], arrays[4][:, 0, 2] = far, np.nan
    assert_close(run(anywhere, dy, *arrays), want)


@either_route
def test_points_that_crowd_on_one_pixel(anywhere, deterministic):
    x, offset, w, bias, mask = arguments(np.random.default_rng(0), (1, 4, 20, 20), spread=0.2)
    plain = np.indices((20, 20))[None] + np.indices((3, 3)).reshape(2, 9).T[..., None, None] - 1
    arrays = x, offset + (7.5 - plain).reshape(offset.shape).astype("f4"), w, bias, mask
    run = partial(both, dy=upstream(arrays), **dict(zip(NAMES, arrays, strict=True)), padding=1)
    assert_close(run(anywhere, deterministic=deterministic), run(ops))


def test_channels_last_holds_for_the_offsets_and_the_mask(anywhere):
    arrays = arguments(np.random.default_rng(0), groups=(2, 2))
    given, is_image = (upstream(arrays), *arrays), (True, True, True, False, False, True)

    def moved(items):
        return tuple(
            np.moveaxis(a, 1, -1).copy() if own else a
            for a, own in zip(items, is_image, strict=True)
        )

    got = both(anywhere, *moved(given), padding=1, channels_last=True)
    assert_close(got, moved(both(ops, *given, padding=1)))
    assert all(own.flags.c_contiguous for own in got)


@pytest.mark.parametrize("name", NAMES)
def test_a_shape_stands_in_for_an_array_that_is_not_read(anywhere, name):
    arrays = dict(zip(NAMES, arguments(np.random.default_rng(0)), strict=True))
    dy, unread = (
        upstream([*arrays.values()]),
        {"bias": NAMES, "offset": ["bias"]}.get(name, [name, "bias"]),
    )
    *given, mask = [a.shape if key in unread else a for key, a in arrays.items()]
    want = both(ops, dy, **arrays, padding=1)[1:]
    got = anywhere.deform_conv_backward(dy, *given, mask=mask, padding=1, wrt=name)
    assert_close(
        got, tuple(own if key == name else None for key, own in zip(NAMES, want, strict=True))
    )
    if name != "offset":
        with pytest.raises(ValueError, match="must be an array for the gradient of"):
            ops.deform_conv_backward(dy, *given, mask=mask, padding=1)


@pytest.mark.parametrize(
    ("message", "shapes"),
    [
        (r"x must have shape \(N, C, \*spatial\) with 2 or 3", {"x": (2, 16, 6)}),
        (r"w must have shape \(C_out, 16 / groups", {"w": (8, 5, 3, 3)}),
        (r"w must .* a multiple of its 4 groups", {"w": (6, 4, 3, 3)}),
        (r"offset must have shape \(2, G \* 18, 6, 7\)", {"offset": (2, 18, 6, 6)}),
        (r"offset must have shape \(2, G \* 18, 6, 7\)", {"offset": (2, 27, 6, 7)}),
        (r"offset must have shape \(2, G \* 18, 6, 7\)", {"offset": (18, 6, 7)}),
        (r"offset must .* G divides x's 16 channels", {"offset": (2, 54, 6, 7)}),
        (r"mask must have shape \(2, 9, 6, 7\)", {"mask": (2, 18, 6, 7)}),
        (r"bias must have shape \(8,\)", {"bias": (16,)}),
    ],
)
def test_bad_shapes_are_named(message, shapes):
    arrays = dict(zip(NAMES, arguments(np.random.default_rng(0)), strict=True))
    arrays |= {name: np.zeros(shape) for name, shape in shapes.items()}
    for function in (ops.deform_conv, partial(ops.deform_conv_backward, np.zeros((2, 8, 6, 7)))):
        with pytest.raises(ValueError, match=message):
            function(**arrays, padding=1)


@pytest.mark.parametrize("device", [H100, T4], ids=["H100", "T4"])
@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
@pytest.mark.parametrize(
    ("shape", "kernel", "groups"),
    [((64, 128, 100, 152), 3, 1), ((1, 64, 1024, 1024), 7, 16), ((1, 32, 96, 96, 96), 3, 1)],
)
def test_scratch_is_256_mib_beside_a_copy_of_x_and_its_gradient(
    device, dtype, shape, kernel, groups
):
    (batch, channels, *size), points = shape, groups * kernel ** (len(shape) - 2)
    counts = 2 * channels, channels, points * len(size), points
    dy, x, offset, mask = (planned_array((batch, count, *size), dtype) for count in counts)
    w = planned_array((2 * channels, channels, *[kernel] * len(size)), dtype)
    forward, backward = programs_of(
        lambda: both(ops, dy, x, offset, w, mask=mask, padding="same"), device
    )
    assert forward.memory <= 256 * MIB + x.nbytes
    assert backward.memory <= 256 * MIB + x.nbytes + 4 * x.size


def test_bfloat16_is_multiplied_in_float32_before_sm_80(emulator, monkeypatch):
    monkeypatch.setattr("emulator.H100", T4)
    arrays = arguments(np.random.default_rng(0), types=(bfloat16,) * 5)
    run = partial(both, ops, upstream(arrays), *arrays, padding=1)
    products = [step for own in programs_of(run, T4) for step in own.steps if hasattr(step, "left")]
    assert {step.left.layout.type_name for step in products} == {"float32"}
    with emulator.active():
        got = run()
    assert_close(got, run())


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("shape", [(2, 64, 60, 70), (1, 16, 12, 20, 24)])
@pytest.mark.parametrize("spread", [0.5, 30])
def test_twenty_deterministic_runs_give_the_same_bits(cupy, shape, spread):
    arrays = arguments(
        np.random.default_rng(0), shape, 32, (3,) * (len(shape) - 2), (1, 2), spread=spread
    )
    rank = len(shape) - 2
    arrays[1][:, rank - 1 :: rank, ..., :20] -= np.arange(20)  # so that some pixels are hot
    run = partial(both, ops, *map(cupy.asarray, (upstream(arrays), *arrays)), padding=1)
    with limited(in_parts(8 * MIB)):
        runs = {b"".join(a.tobytes() for a in run(deterministic=True)) for _ in range(20)}
        assert len(runs) == 1
        assert_close(*(tuple(a.get() for a in run(deterministic=own)) for own in (False, True)))


@pytest.mark.gpu
@pytest.mark.huge
@either_route
def test_images_past_2_to_the_31_elements(cupy, deterministic):
    """Only the last image is not zero."""
    options, batch = {"stride": 8, "padding": 1, "deterministic": deterministic}, 2050
    x, offset, w, bias, mask = arguments(
        np.random.default_rng(0), (1, 64, 128, 128), types=("f2",) * 5, stride=8
    )
    images = upstream([x, offset, w]), x, offset, mask
    large = [cupy.zeros((batch, *a.shape[1:]), a.dtype) for a in images]
    for array, last in zip(large, images, strict=True):
        array[-1:] = cupy.asarray(last)
    assert large[1].size > 2**31
    got = both(ops, *large[:3], cupy.asarray(w), cupy.asarray(bias), large[3], **options)
    got = tuple((own[-1:] if len(own) == batch else own).get() for own in got)
    assert_close(got, both(ops, *images[:3], w, bias, mask, **options), 3e-3)
