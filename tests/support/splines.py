"""Seeded random calls of the ndimage functions, and how to compare them with SciPy's."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.ndimage
from packaging.version import Version

from cudnn_ops import ndimage

MODES = ("constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap")
TYPES = ("f4", "f4", "f4", "f8", "f8", "u1", "i2", "u2", "i4", "i8", "c8", "c16")
SIDES = (1, 2, 3, 5, 8, 13, 17, 24, 33, 70)
MAX_ELEMENTS = 6000
# Before 1.18, SciPy's prefilter is wrong on a reflected line of a few samples.
REFLECTED_SIDES = SIDES if Version(scipy.__version__) >= Version("1.18") else (1, 17, 18, 33)


class Call(NamedTuple):
    name: str
    arguments: tuple
    keywords: dict

    def __str__(self):
        image, *others = self.arguments
        shown = [a.shape if np.size(a) > 30 else np.asarray(a).tolist() for a in others]
        return f"{self.name} of {image.dtype} {image.shape}, {shown}, {self.keywords}"

    def on(self, module):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return getattr(module, self.name)(*self.arguments, **self.keywords)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def _image(random, rank, is_reflected):
    shape = (MAX_ELEMENTS + 1,)
    while np.prod(shape) > MAX_ELEMENTS:
        shape = tuple(
            pick(random, *REFLECTED_SIDES if is_reflected else SIDES) for _ in range(rank)
        )
    dtype = np.dtype(pick(random, *TYPES))
    values = random.uniform(0 if dtype.kind == "u" else -100, 200, (2, *shape))
    image = (values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(dtype)
    return pick(random, image, image, np.asfortranarray(image), np.flip(image))


def _reals(random, shape, spread):
    """Often in halves or tenths, which make ties and meet the edges."""
    values = random.normal(0, spread, shape)
    return pick(random, values, np.round(2 * values) / 2, np.round(values, 1))


def _some_unmoved(random, values, unmoved):
    return np.where(random.random(len(values)) < 0.3, unmoved, values).tolist()


def _map_coordinates(random, image):
    points = pick(random, (200,), (9, 21), (5, 6, 7), (2, 3, 4, 5))
    sizes = np.reshape(image.shape, (-1, *[1] * len(points)))
    near = _reals(random, (image.ndim, *points), sizes * pick(random, 0.3, 2)) + sizes // 2
    return [near.astype(pick(random, "f4", "f4", "f8", "i4"))], {}


def _affine_transform(random, image):
    rank, shape = image.ndim, np.maximum(image.shape + random.integers(-2, 4, image.ndim), 1)
    matrix = np.eye(rank) + _reals(random, (rank, rank), 0.4)
    offset = _reals(random, rank, 3)
    for axis in random.permutation(rank)[: max(rank - 3, pick(random, 0, 0, 1))]:
        matrix[axis], offset[axis], shape[axis] = np.eye(rank)[axis], 0, image.shape[axis]
    diagonal = np.where(matrix.diagonal(), matrix.diagonal(), 1)
    whole = np.column_stack([matrix, offset])
    form = pick(random, matrix, matrix, matrix, whole, diagonal, np.diag(diagonal))
    return [form, offset.tolist(), tuple(shape.tolist())], {}


def _shift(random, image):
    return [_some_unmoved(random, _reals(random, image.ndim, pick(random, 2, 20)), 0)], {}


def _zoom(random, image):
    grid_mode = pick(random, False, True)
    while True:
        factors = _some_unmoved(random, abs(_reals(random, image.ndim, 0.8)) + 0.5, 1)
        # Where SciPy's last sample falls outside by rounding, ours does not.
        sizes = [(n - 1, round(n * f) - 1) for n, f in zip(image.shape, factors, strict=True)]
        if grid_mode or all(new < 1 or new * (old / new) <= old for old, new in sizes):
            return [factors], {"grid_mode": grid_mode}


def _rotate(random, image):
    angle = pick(random, 90, 45, -30, 180, int(random.integers(-400, 400)))
    axes = random.permutation(image.ndim)[:2].tolist()
    return [angle, axes, pick(random, False, True)], {}


FUNCTIONS = {
    "map_coordinates": (_map_coordinates, (1, 2, 2, 3, 3)),
    "affine_transform": (_affine_transform, (1, 2, 2, 3, 3, 4)),
    "shift": (_shift, (1, 2, 2, 3, 3, 4)),
    "zoom": (_zoom, (1, 2, 2, 3, 3, 4)),
    "rotate": (_rotate, (2, 2, 3, 3, 4)),
}


def draw(random, name, order, mode):
    keywords = {"order": order, "mode": mode}
    if name.startswith("spline_filter"):
        image = _image(random, pick(random, 1, 2, 3, 4), mode in ("reflect", "nearest"))
        keywords["output"] = np.result_type(pick(random, "f4", "f8"), image.dtype)
        keywords |= {"axis": int(random.integers(image.ndim))} if name.endswith("1d") else {}
        return Call(name, (image,), keywords)
    geometry, ranks = FUNCTIONS[name]
    image = _image(random, pick(random, *ranks), mode == "reflect" and order > 1)
    arguments, own = geometry(random, image)
    keywords |= {"cval": pick(random, 0, 7.25, -3), "prefilter": pick(random, True, True, False)}
    if image.dtype.kind != "c" and random.random() < 0.3:
        keywords["output"] = np.dtype(pick(random, *(t for t in TYPES if "c" not in t)))
    return Call(name, (image, *arguments), keywords | own)


def _scipys(call):
    image, *others = call.arguments
    if image.dtype.kind != "c" or not call.keywords.get("grid_mode"):
        return call.on(scipy.ndimage)
    # SciPy drops grid_mode for a complex image.
    real = call._replace(arguments=(image.real, *others))
    imaginary = Call(call.name, (image.imag, *others), call.keywords | {"cval": 0})
    return _scipys(real) + 1j * _scipys(imaginary)


def assert_like_scipy(call, got):
    want, image = _scipys(call), call.arguments[0]
    assert (got.shape, got.dtype) == (want.shape, want.dtype), str(call)
    if call.keywords["order"] == 0:
        np.testing.assert_array_equal(got, want, err_msg=str(call))
    elif want.dtype.kind in "iu":  # a sum next to a tie may round the other way
        assert np.abs(got.astype(int) - want).max(initial=0) <= 1, str(call)
    else:
        is_single = want.real.dtype == np.float32
        largest = max(np.abs(want).max(initial=0), np.abs(image).max())
        tolerance = (1e-5 if is_single else 1e-11) * largest
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=str(call))


def on_gpu(call):
    from backends import to_gpu

    count = 2 if call.name == "map_coordinates" else 1
    arguments = (*map(to_gpu, call.arguments[:count]), *call.arguments[count:])
    return call._replace(arguments=arguments).on(ndimage).get()
