"""Seeded random calls of the filters, and how to compare them with SciPy's."""

import numpy as np
import scipy.ndimage
from splines import MODES, Call, pick

TYPES = ("f4", "f4", "f4", "f4", "f8", "u1", "i2", "u2", "i4", "u8", "c8", "c16", "?")
SIDES = (1, 2, 3, 7, 16, 33, 70, 130, 300, 1100)
MAX_ELEMENTS = 30000
NAMES = ("gaussian_filter", "uniform_filter")
NAMES += (*(f"{name}1d" for name in NAMES), "correlate1d", "convolve1d")


def _image(random):
    shape = (MAX_ELEMENTS + 1,)
    while np.prod(shape) > MAX_ELEMENTS:
        shape = tuple(pick(random, *SIDES) for _ in range(pick(random, 1, 2, 2, 3, 3, 4, 5)))
    dtype = np.dtype(pick(random, *TYPES))
    values = random.uniform(0 if dtype.kind == "u" else -100, 200, (2, *shape))
    values[:, : shape[0] // 2] = 100  # where an integer result hangs on the last bit of its sum
    image = (values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(dtype)
    image = values[0] > 50 if dtype.kind == "b" else image
    spaced = np.repeat(image, 2, -1)[..., ::2]
    return pick(random, image, image, image, np.asfortranarray(image), np.flip(image), spaced)


def _gaussian(random):
    sigma = pick(random, 0.3, 1, 2, 3.7, 8, np.float32(1.3), 21, 90)
    return {
        "sigma": sigma,
        "order": pick(random, 0, 0, 0, 1),
        "radius": pick(random, None, None, 0, 5),
    }


def _box(random):
    size = pick(random, 1, 2, 3, 8, 15, 16, 17, 33, 64, 101, 700, 2500)
    return {"size": size, "origin": pick(random, 0, 0, -(size // 2), (size - 1) // 2)}


def _weights(random):
    taps = pick(random, 1, 2, 3, 6, 9, 31, 129, 400)
    weights = random.uniform(-1, 1, taps)
    weights = pick(random, weights, weights + weights[::-1], weights - weights[::-1])
    weights = weights + 1j * random.uniform(-1, 1, taps) if random.random() < 0.15 else weights
    return {"weights": weights, "origin": pick(random, 0, 0, -(taps // 2), (taps - 1) // 2)}


def draw(random, name):
    image, of_axis = _image(random), {"gaus": _gaussian, "unif": _box}.get(name[:4], _weights)
    if name.endswith("1d"):
        keywords = of_axis(random) | {"mode": pick(random, *MODES)}
        keywords["axis"] = int(random.integers(-image.ndim, image.ndim))
    else:
        axes = random.permutation(image.ndim)[: pick(random, 1, 2, 3, 5)].tolist()
        each = [of_axis(random) | {"mode": pick(random, *MODES)} for _ in axes]
        keywords = {key: [own[key] for own in each] for key in each[0]} | {"axes": axes}
    is_real = image.dtype.kind != "c" and not np.iscomplexobj(keywords.get("weights"))
    if is_real and (image.dtype.kind in "bu" or random.random() < 0.2):
        # SciPy's running mean of floats has other rounding errors, which a truncation would show.
        is_exact = of_axis is not _box or image.dtype.kind in "biu"
        keywords["output"] = np.dtype(pick(random, "f4", "f8", *("i4", "i2") * is_exact))
    return Call(name, (image,), keywords | {"cval": pick(random, 0, 7.25, 3)})


def assert_like_scipy(call, got):
    """An integer result is SciPy's exactly."""
    want, image = call.on(scipy.ndimage), call.arguments[0]
    assert (got.shape, got.dtype) == (want.shape, want.dtype), str(call)
    gain = max(np.abs(call.keywords.get("weights", 1)).sum(), 1)
    share = {"float32": 1e-6, "float64": 1e-13}.get(want.real.dtype.name, 0)
    tolerance = share * gain * max(np.abs(image).max(), 8)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=str(call))
