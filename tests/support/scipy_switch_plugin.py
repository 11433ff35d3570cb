"""A pytest plugin that has the switch for SciPy take every call that it can."""

from cudnn_ops import ndimage


def pytest_configure():
    ndimage.enable(always=True)
