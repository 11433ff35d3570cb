"""A pytest plugin that turns the switch for SciPy on, and prints its report."""

from cudnn_ops import ndimage


def pytest_configure():
    ndimage.enable(always=True)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(ndimage.report())
