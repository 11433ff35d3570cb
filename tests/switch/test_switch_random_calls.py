"""Seeded calls, good and bad, give under the switch what they give without it."""

import math
import re
from functools import partial
from random import Random

import numpy as np
import pytest
from switching import (
    assert_same_layout,
    assert_same_values,
    counts,
    exact_convolutions,
    with_gradients,
)
from torch_calls import F, device, ours, torch  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

CALLS = 60
TYPES = (*[torch.float32] * 6, *[torch.float64] * 3, torch.float16, torch.bfloat16)
ODD_TYPES = (torch.uint8, torch.int16, torch.int64, torch.bool, torch.complex64, torch.float16)
# Valid calls that PyTorch fails at: of affine_grid, the shuffles and the convolutions.
MISSING_KERNELS = '"tensor_\\w+" not implemented|Unsupported memory format|grad_weight needs to be'


class Draw(Random):
    def __init__(self, seed, device):
        super().__init__(seed)
        torch.manual_seed(self.getrandbits(32))
        self.device, self.dtype = device, self.rarely(ODD_TYPES, self.choice(TYPES), 0.1)

    def rarely(self, choices, usual, chance=0.02):
        return self.choice(choices) if self.random() < chance else usual

    def sizes(self, count):
        return [self.rarely([0], self.choice((1, 2, 3, 4, 5, 7)), 0.01) for _ in range(count)]

    def tensor(self, *shape, is_dense=False):
        """Planar, channels-last or reversed, and perhaps with gaps or broadcast."""
        shape = self.rarely([shape[1:], (2, *shape), (1, *shape[1:])], shape)
        axes, dtype = list(range(len(shape))), self.rarely(TYPES, self.dtype)
        order = self.choice((axes, axes, *[axes[:1] + axes[2:] + axes[1:2]] * 2, axes[::-1]))
        values = torch.rand(shape, dtype=torch.float64)
        values = 2.4 * values - 1.2 if dtype.is_floating_point else 100 * values
        t = torch.empty_permuted(shape, order, dtype=dtype, device=self.device).copy_(values)
        if is_dense or not t.numel() or not shape or self.random() < 0.8:
            return t
        return self.choice((t.repeat_interleave(2, -1)[..., ::2], t[:1].expand(shape)))


def grid_sample(draw):
    rank, (batch, channels) = draw.choice((2, 3)), draw.sizes(2)
    tensors = draw.tensor(batch, channels, *draw.sizes(rank))
    tensors = tensors, draw.tensor(batch, *draw.sizes(rank), draw.rarely([1, 4], rank))
    options = draw.choice((0, 0, 1, 2)), draw.randrange(3), draw.random() < 0.5
    return lambda x, grid: torch.grid_sampler(x, grid, *options), tensors


def affine_grid(draw):
    rank = draw.choice((2, 3))
    size = draw.sizes(2 + rank)
    theta = draw.tensor(size[0], draw.rarely([rank + 1], rank), rank + 1)
    size, align = draw.rarely([size[2:], [-1, *size[1:]]], size), draw.random() < 0.5
    return lambda theta: torch.affine_grid_generator(theta, size, align), [theta]


def interpolate(draw):
    rank = draw.choice((1, 2, 2, 3))
    linear = ("linear", "bilinear", "trilinear")[rank - 1]
    mode = draw.choice(("nearest", "nearest-exact", "area", linear, linear))
    options = {"mode": draw.choice((mode, mode, "bicubic", "lanczos")) if rank == 2 else mode}
    if options["mode"] in (linear, "bicubic"):
        options |= {"align_corners": draw.random() < 0.4, "antialias": draw.random() < 0.3}
    if options["mode"] == "lanczos":
        options = {"mode": "lanczos" if draw.device == "cpu" else "bicubic", "antialias": True}
    options["antialias"] = rank == 2 and options.get("antialias", False)
    shape = [*draw.sizes(1), draw.choice((1, 3, 4, 17)), *draw.sizes(rank)]
    if draw.random() < 0.5:
        options["size"] = [draw.rarely([-1, 0, 2.0], 1 + max(n, 1)) for n in draw.sizes(rank)]
    else:
        options["scale_factor"] = draw.rarely([0, -1, math.nan], draw.choice((2, 3.0)), 0.05)
    return partial(F.interpolate, **options), [draw.tensor(*shape)]


def conv_transpose(draw):
    rank, groups = draw.choice((1, 2, 2, 3)), draw.choice((1, 1, 2, 4))
    inputs, outputs = (groups * draw.choice((1, 1, 2, 3)) for _ in range(2))
    batch = draw.sizes(draw.random() < 0.9)
    tensors = [draw.tensor(*batch, inputs, *draw.sizes(rank))]
    # On the CPU, PyTorch can crash on a weight with gaps.
    tensors.append(draw.tensor(inputs, outputs // groups, *draw.sizes(rank), is_dense=True))
    tensors += [draw.tensor(outputs)] * (draw.random() < 0.6)

    def per_axis(*choices):
        count = draw.rarely([0, 4], draw.choice((1, rank)))
        return [draw.rarely([-1, 0], draw.choice(choices)) for _ in range(count)]

    options = {"stride": per_axis(1, 2, 2, 3), "padding": per_axis(0, 0, 1)}
    options |= {"output_padding": per_axis(0, 0, 0, 1), "dilation": per_axis(1, 1, 2)}
    options["groups"] = draw.rarely([0, -1, 3], groups)
    return partial(getattr(F, f"conv_transpose{rank}d"), **options), tensors


def depthwise(draw):
    """A layer's method serves for any tensors and options."""
    rank, channels = draw.choice((1, 2, 2, 3)), draw.choice((1, 2, 4))
    outputs, kernel = (
        channels * draw.choice((1, 1, 1, 2)),
        [draw.choice((1, 2, 3)) for _ in range(rank)],
    )
    sides = [size and size + 2 for size in draw.sizes(rank)]
    tensors = [draw.tensor(*draw.sizes(draw.random() < 0.9), channels, *sides)]
    tensors.append(draw.tensor(outputs, 1, *kernel, is_dense=True))
    tensors += [draw.tensor(outputs)] * (draw.random() < 0.6)
    mode = draw.choice((*["zeros"] * 5, "reflect", "replicate", "circular"))
    layer = getattr(torch.nn, f"Conv{rank}d")(
        channels, outputs, 3, 1, 1, 1, channels, padding_mode=mode
    )

    def per_axis(*choices):
        count = draw.rarely([0, 4], draw.choice((1, rank)))
        values = [draw.rarely([-1, 0], draw.choice(choices)) for _ in range(count)]
        return draw.rarely([values, choices[0]], tuple(values), 0.1)

    layer.stride, layer.dilation = per_axis(1, 1, 1, 2), per_axis(1, 1, 1, 2)
    if 0 in np.ravel(layer.dilation):  # on a GPU, PyTorch accepts that and reads out of bounds
        layer.dilation = (-1,)
    layer.padding = draw.rarely(["same", "same", "valid", "same_lower"], per_axis(0, 1, 1), 0.3)
    layer.groups = layer.in_channels = draw.rarely([0, -1, 3], channels)
    return lambda x, w, bias=None: layer._conv_forward(x, w, bias), tensors


def shuffle(draw):
    factor, leading = draw.choice((1, 2, 3)), draw.sizes(draw.choice((0, 1, 1, 1, 2)))
    (channels, *sides), given = draw.sizes(3), draw.rarely([0, -1, 5], factor, 0.1)
    if draw.random() < 0.5:
        x = draw.tensor(*leading, channels * factor**2, *sides)
        return lambda x: F.pixel_shuffle(x, given), [x]
    x = draw.tensor(*leading, channels, *(side * factor for side in sides))
    return lambda x: F.pixel_unshuffle(x, given), [x]


def outcome(function, tensors, autocast):
    def run(*leaves):
        with torch.autocast(tensors[0].device.type, torch.bfloat16, enabled=autocast):
            return function(*leaves)

    try:
        return with_gradients(run, *tensors)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        return type(error), str(error).partition("\n")[0]


def compare(family, seed, device):
    """Gives how many calls the switch took."""
    draw = Draw(seed, device)
    (function, tensors), autocast = family(draw), draw.random() < 0.2
    want = outcome(function, tensors, autocast)
    with ours.enable(always=True):
        got = outcome(function, tensors, autocast)
    if isinstance(want, tuple) and re.match(MISSING_KERNELS, want[1]):
        return 0
    if isinstance(want, tuple) or isinstance(got, tuple):
        assert got == want
        return 0
    assert_same_layout(got[0], want[0])
    for own, stock in zip(got, want, strict=True):
        assert own.dtype == stock.dtype
    # With an axis of size 1, cuDNN may give a channels-last layer a contiguous gradient.
    is_ambiguous = (
        any(1 in t.shape for t in want)
        and family in (conv_transpose, depthwise)
        and device == "cuda"
    )
    for own, stock, tensor in zip(got[1:], want[1:], tensors, strict=False):
        follows_tensor = is_ambiguous and not tensor.is_contiguous()
        assert own.is_contiguous() or not stock.is_contiguous() or follows_tensor
    # In half precision, PyTorch rounds positions and partial sums, and we do not.
    if all(t.dtype.itemsize != 2 for t in want) and not autocast:
        for own, stock in zip(got, want, strict=True):
            assert_same_values(own, stock)
    return counts()[0]


@pytest.mark.parametrize("family", [grid_sample, interpolate, conv_transpose, depthwise, shuffle])
def test_small_calls_are_left_just_as_they_are(family, device):
    for index in range(4 * CALLS):
        draw = Draw(f"{family.__name__} {index}", device)
        function, tensors = family(draw)
        if "scale_factor" in getattr(function, "keywords", ()) and index % 2:
            function.keywords["scale_factor"] = draw.uniform(0.3, 3)
        with torch.inference_mode(index % 5 == 0), exact_convolutions():
            want = outcome(function, tensors, autocast=index % 3 == 0)
            with ours.enable():
                got = outcome(function, tensors, autocast=index % 3 == 0)
        if isinstance(want, tuple):
            assert got == want
        else:
            assert counts()[0] == 0 < counts()[1] and got[0].stride() == want[0].stride()
            assert_same_values(got[0], want[0])


@pytest.mark.parametrize("part", range(4))
@pytest.mark.parametrize(
    "family", [grid_sample, affine_grid, interpolate, conv_transpose, depthwise, shuffle]
)
def test_random_calls_end_as_they_do_without_the_switch(family, part, device):
    taken = 0
    for index in range(part * CALLS, (part + 1) * CALLS):
        try:
            with exact_convolutions():
                taken += compare(family, f"{family.__name__} {index}", device)
        except AssertionError as error:
            error.add_note(f"in call {index}")
            raise
    assert taken > CALLS / 3
