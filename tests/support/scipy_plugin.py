"""A pytest plugin that runs SciPy's own tests on our ndimage functions."""

import functools
import inspect
import re

import numpy as np
import pytest
import scipy.ndimage
from processes import ROOT, python

from cudnn_ops import ndimage
from cudnn_ops._switching.names import OF_NDIMAGE

FILTERS = "correlate1d", "uniform_filter1d"


def passed_of_scipys(modules, chosen, place, folder):
    """How many of the chosen tests ran. It fails unless they all passed."""
    workers = "auto" if place else "0"  # which compile the kernels side by side
    options = "-q", "-n", workers, "-p", "scipy_plugin", "-k", chosen, *place
    paths = f"{ROOT}:{ROOT / 'tests/support'}"
    done = python("-m", "pytest", *options, "--pyargs", *modules, cwd=folder, PYTHONPATH=paths)
    assert done.returncode == 0, done.stderr[-2000:] + done.stdout[-6000:]
    return int(re.search(r"(\d+) passed", done.stdout)[1])


def pytest_addoption(parser):
    parser.addoption("--on-gpu", action="store_true")


def through_gpu(function):
    """The tests give and expect NumPy arrays, some in the other byte order, which a GPU lacks."""
    import cupy

    def upload(value):
        array = np.asarray(value)
        return cupy.asarray(array.astype(array.dtype.newbyteorder("=")))

    @functools.wraps(function)
    def run(*arguments, **keywords):
        keywords = inspect.signature(function).bind(*arguments, **keywords).arguments
        for name in keywords.keys() & {"input", "coordinates"}:
            keywords[name] = upload(keywords[name])
        output = keywords.get("output")
        if isinstance(output, np.ndarray):
            keywords["output"] = upload(output)
        elif isinstance(output, np.dtype):
            keywords["output"] = output.newbyteorder("=")
        result = function(**keywords).get()
        if not isinstance(output, np.ndarray):
            return result
        output[...] = result
        return output

    return run


@pytest.fixture(autouse=True)
def our_functions(monkeypatch, pytestconfig):
    for name in OF_NDIMAGE:
        ours = getattr(ndimage, name)
        ours = through_gpu(ours) if pytestconfig.getoption("--on-gpu") else ours
        monkeypatch.setattr(scipy.ndimage, name, ours)
        if hasattr(scipy.ndimage._filters, name):  # where sobel, laplace and the like find it
            monkeypatch.setattr(scipy.ndimage._filters, name, ours)
    # So that no test can pass on SciPy's own code.
    for name in ("geometric_transform", "zoom_shift", "spline_filter1d", *FILTERS):
        monkeypatch.delattr(scipy.ndimage._nd_image, name)
