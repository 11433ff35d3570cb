"""Seeded random resizes against PyTorch, Pillow and OpenCV."""

import cv2
import numpy as np
import pytest
from arrays import assert_close, innermost, values
from PIL import Image
from resizes import place, random_sizes  # noqa: F401

CALLS = 40


def random_calls(rank, dtype, longest=40):
    for seed in range(CALLS):
        random = np.random.default_rng(seed)
        before, after = random_sizes(random, rank, longest)
        x = values(random, (2, 3, *before), dtype)
        yield innermost(x) if seed % 2 else x, after


def plane_by_plane(resize, x):
    return np.array([[resize(np.ascontiguousarray(plane)) for plane in image] for image in x])


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("rank", "mode"), [(1, "linear"), (2, "bilinear"), (3, "trilinear"), (2, "bicubic")]
)
def test_interpolation_and_its_gradient_are_pytorchs(place, torch, rank, mode, align_corners):
    options = {"mode": mode, "align_corners": align_corners}
    for x, size in random_calls(rank, np.float64, longest=(300, 40, 12)[rank - 1]):
        tensor = torch.from_numpy(x).requires_grad_()
        want = torch.nn.functional.interpolate(tensor, size, **options)
        dy = values(np.random.default_rng(0), want.shape, x.dtype)
        want.backward(torch.from_numpy(dy))
        assert_close(place.resize(x, size, **options), want.detach().numpy())
        assert_close(place.resize_backward(dy, x, size, **options), tensor.grad.numpy())


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("scale", [(1.7, 0.45), (0.3, 2.55)])
def test_a_scale_places_the_outputs_and_not_their_count(place, torch, mode, scale):
    x = values(np.random.default_rng(0), (1, 2, 13, 17), np.float64)
    want = torch.nn.functional.interpolate(torch.from_numpy(x), scale_factor=scale, mode=mode)
    assert_close(place.resize(x, scale=scale, mode=mode), want.numpy())


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_antialiasing_is_pillows(place, mode):
    own = Image.Resampling[mode.upper()]
    for x, size in random_calls(2, np.float32):
        want = plane_by_plane(lambda p, to=size[::-1]: Image.fromarray(p).resize(to, own), x)
        assert_close(place.resize(x, size, mode=mode, antialias=True), want, 2e-6)


def test_area_is_opencvs_when_it_shrinks(place):
    for x, size in random_calls(2, np.float32):
        size = tuple(map(min, size, x.shape[2:]))
        want = plane_by_plane(
            lambda p, to=size[::-1]: cv2.resize(p, to, interpolation=cv2.INTER_AREA), x
        )
        assert_close(place.resize(x, size, mode="area"), want, 2e-6)
