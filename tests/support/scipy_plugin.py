"""A pytest plugin that runs SciPy's own tests on our ndimage functions."""

import functools

import numpy as np
import pytest
import scipy.ndimage

from cudnn_ops import ndimage


def pytest_addoption(parser):
    parser.addoption("--on-gpu", action="store_true")


def through_gpu(function):
    """The tests give and expect NumPy arrays, some in the other byte order, which a GPU lacks."""
    import cupy

    def upload(value):
        array = np.asarray(value)
        return cupy.asarray(array.astype(array.dtype.newbyteorder("=")))

    @functools.wraps(function)
    def run(image, *arguments, **keywords):
        if function is ndimage.map_coordinates:
            arguments = (upload(arguments[0]), *arguments[1:])
        output = keywords.get("output")
        if isinstance(output, np.ndarray):
            keywords["output"] = upload(output)
        elif isinstance(output, np.dtype):
            keywords["output"] = output.newbyteorder("=")
        result = function(upload(image), *arguments, **keywords).get()
        if not isinstance(output, np.ndarray):
            return result
        output[...] = result
        return output

    return run


@pytest.fixture(autouse=True)
def our_functions(monkeypatch, pytestconfig):
    for name in ndimage.__all__:
        ours = getattr(ndimage, name)
        on_gpu = pytestconfig.getoption("--on-gpu")
        monkeypatch.setattr(scipy.ndimage, name, through_gpu(ours) if on_gpu else ours)
    # So that no test can pass on SciPy's own code.
    for name in ("geometric_transform", "zoom_shift", "spline_filter1d"):
        monkeypatch.delattr(scipy.ndimage._nd_image, name)
