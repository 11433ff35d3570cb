"""Test data, awkward views of it, and comparison."""

import ml_dtypes
import numpy as np

from cudnn_ops._core.layout import Layout, channels_last_order
from cudnn_ops._core.overlap import array_at

bfloat16 = ml_dtypes.bfloat16
FLOATS = (np.float16, bfloat16, np.float32, np.float64)
TOLERANCE = {"float64": 1e-11, "float32": 3e-5, "float16": 1.5e-3, "bfloat16": 1e-2}


def values(random, shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        raw = random.integers(
            2 if dtype.kind == "b" else 256, size=(*shape, dtype.itemsize), dtype=np.uint8
        )
        return raw.view(dtype)[..., 0].copy()
    if dtype.kind == "c":
        return (random.standard_normal(shape) + 1j * random.standard_normal(shape)).astype(dtype)
    return random.standard_normal(shape).astype(dtype)


def innermost(a):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(a, 1, -1)), -1, 1)


def fortran(a):
    return np.asfortranarray(a)


def reversed_(a):
    return np.flip(np.flip(a).copy())


def spaced(a):
    """Every other element of a larger array, on every axis."""
    view = np.zeros([2 * n + 1 for n in a.shape], a.dtype)[(slice(1, None, 2),) * a.ndim]
    view[...] = a
    return view


def _moved(a, nbytes):
    view = np.ndarray(a.shape, a.dtype, np.zeros(a.nbytes + nbytes, np.uint8), nbytes, a.strides)
    view[...] = a
    return view


def shifted(a):
    """A dense array that starts one element past an aligned address."""
    return _moved(a, a.itemsize)


def misaligned(a):
    """A dense array that starts one byte past an aligned address."""
    return _moved(a, 1)


def broadcast(a):
    """Not a copy of `a`: its first row, repeated with stride 0."""
    return np.broadcast_to(a[..., :1, :], a.shape)


VIEWS = (innermost, fortran, reversed_, spaced, shifted, misaligned)


def assert_close(got, want, tolerance=None):
    """Within the type's tolerance of the largest value, with NaN and inf in the same places."""
    if want is None or isinstance(want, tuple):
        assert type(got) is type(want)
        for own, expected in zip(got or (), want or (), strict=True):
            assert_close(own, expected, tolerance)
        return
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if tolerance == 0:
        assert got.tobytes() == want.tobytes()
        return
    if want.dtype.kind == "c":
        assert_close((got.real, got.imag), (want.real, want.imag), tolerance)
    elif want.dtype.name in TOLERANCE:
        got, wide = got.astype(np.float64), want.astype(np.float64)
        largest = np.abs(wide[np.isfinite(wide)]).max(initial=1)
        atol = (tolerance or TOLERANCE[want.dtype.name]) * largest
        np.testing.assert_allclose(got, wide, rtol=0, atol=atol)
    else:  # float32 sums may round the other way next to a tie
        difference = np.abs(got.astype(int) - want)
        assert difference.max(initial=0) <= 1
        assert difference.mean() < (0.002 if want.itemsize == 1 else 0.2)


def unbacked(layout):
    """An array with no memory behind it, which serves for planning."""
    return array_at(layout, 2**40).view(layout.dtype)


def planned_array(shape, dtype, last=False):
    order = channels_last_order(len(shape)) if last else None
    return unbacked(Layout.dense(shape, np.dtype(dtype), order))
