"""What the tests of the switch for SciPy and CuPy share."""

import re
from contextlib import contextmanager

from cudnn_ops import ndimage


def counts(report=None):
    """Calls taken and left, over all functions."""
    pairs = re.findall(r"(\d+) taken.*?, (\d+) left", report or ndimage.report())
    return tuple(sum(int(pair[i]) for pair in pairs) for i in range(2))


@contextmanager
def taking(calls=1, **options):
    with ndimage.enable(**{"always": True} | options):
        yield
    assert counts()[0] == calls, ndimage.report()


@contextmanager
def leaving(reason, **options):
    with taking(0, **options):
        yield
    assert reason in ndimage.report(), ndimage.report()
