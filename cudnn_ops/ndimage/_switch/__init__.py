"""The switch, which makes the functions of SciPy's and CuPy's ndimage run here.

For each call, `router` asks `work` what the library would have to do, `gains` whether taking that
is worth it, and `offers` whether we give the library's result. Until a call is worth it, nothing
imports the operators, and still less CuPy.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from types import ModuleType

from ..._switching import names, reports, takeover
from ..._switching.nesting import Block, Switch
from ..._switching.settings import Setting
from .router import CUPY, SCIPY, Router

LIBRARIES = {"scipy.ndimage": SCIPY, "cupyx.scipy.ndimage": CUPY}


def _install(setting: Setting, undo: ExitStack) -> None:
    takeover.in_each_module(LIBRARIES.__contains__, partial(_take_over, setting), undo)


def _take_over(setting: Setting, undo: ExitStack, module: ModuleType) -> None:
    """The originals call each other directly, so a call that is left is judged and counted once."""
    found = {
        n: takeover.own_function(getattr(module, n, None), module.__name__)
        for n in setting.functions
    }
    functions = {name: function for name, function in found.items() if function}
    originals = takeover.copied_with_their_modules(functions.values())
    for name, function in functions.items():
        router = Router(LIBRARIES[module.__name__], name, originals[function], setting.always)
        undo.enter_context(takeover.taken_over(function, router.call))


switch = Switch(_install, restart=partial(reports.restart, SCIPY.name, CUPY.name))


def enable(only: str | Iterable[str] | None = None, *, always: bool = False) -> Block:
    """Makes the functions of ``scipy.ndimage`` and ``cupyx.scipy.ndimage`` run here.

    That holds in every package and thread, however and whenever they were imported. A call that
    cannot run here, or would not gain, is left to its own library.

    Args:
        only: Some of the names of this module's functions. The default is all of them.
        always: Takes every call that can run here, on the CPU if there is no GPU. It is for tests.

    Returns:
        A context manager, which undoes this call at its end. Blocks may overlap, in any threads.

    >>> import numpy, scipy.ndimage
    >>> with enable():
    ...     scipy.ndimage.zoom(numpy.array([0, 6]), 2, order=1).tolist()
    [0, 2, 4, 6]
    """
    return switch.request(Setting.of(only, always, names.OF_NDIMAGE))


def disable() -> None:
    """Leaves every call to SciPy and CuPy again, and removes what `enable` installed.

    >>> disable()
    >>> report().splitlines()[0]
    'The cudnn_ops switch is off.'
    """
    switch.request(None)


def report() -> str:
    """For each function, the calls and seconds that were taken, and those that were left and why.

    It counts from when the switch last went from off to on.

    >>> import numpy, scipy.ndimage
    >>> with enable():
    ...     y = scipy.ndimage.zoom(numpy.ones(2), 2)
    >>> print(report())  # doctest: +ELLIPSIS
    The cudnn_ops switch is off.
    zoom: 0 taken, 1 left to SciPy (... s)
             1  the call is too small to gain (... s)
    """
    return reports.of_this_process(switch.setting is not None, SCIPY.name, CUPY.name)
