"""The switch, which makes PyTorch's own spatial functions run here.

`hooks` catches their calls. For each call, `router` asks `offers` whether it can run here with
PyTorch's result, and `gains` whether that is worth it.
"""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack

from ..._core import checks
from . import compiling, hooks
from .hooks import Setting
from .router import TAKEN, counts

_lock = threading.Lock()
_installed = ExitStack()
_setting: Setting | None = None


class _Restorer:
    def __init__(self, before: Setting | None) -> None:
        self._before = before

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _change(self._before)


def enable(only: str | Iterable[str] | None = None, *, always: bool = False) -> _Restorer:
    """Makes PyTorch's own spatial functions run here, in every package, module and thread.

    A call that cannot run here, or is too small to gain, is left to PyTorch.

    Args:
        only: Some of ``"grid_sample"``, ``"affine_grid"``, ``"interpolate"``,
            ``"conv_transpose1d"``, ``"conv_transpose2d"``, ``"conv_transpose3d"``,
            ``"pixel_shuffle"`` and ``"pixel_unshuffle"``. The default is all of them.
        always: Takes small calls and CPU tensors too, which is slow. It is for tests.

    Returns:
        A context manager, which restores the state from before this call.

    >>> import torch
    >>> with enable(always=True):
    ...     torch.pixel_shuffle(torch.arange(4).view(1, 4, 1, 1), 2).tolist()
    [[[[0, 1], [2, 3]]]]
    """
    return _Restorer(_change(Setting(_functions(only), checks.flag("always", always))))


def disable() -> None:
    """Leaves every call to PyTorch again, and removes all that `enable` installed.

    >>> disable()
    >>> report().splitlines()[0]
    'The cudnn_ops switch is off.'
    """
    _change(None)


def report() -> str:
    """For each function, how many calls were taken, and how many were left to PyTorch and why.

    It counts from when the switch last went from off to on.

    >>> import torch
    >>> with enable():
    ...     y = torch.pixel_shuffle(torch.ones(1, 4, 1, 1), 2)
    >>> print(report())
    The cudnn_ops switch is off.
    pixel_shuffle: 0 taken, 1 left to PyTorch
             1  the tensors are not on a CUDA GPU
    """
    lines, seen = [f"The cudnn_ops switch is {'on' if _setting else 'off'}."], counts.copy()
    for name in hooks.FUNCTIONS:
        reasons = Counter({reason: n for (own, reason), n in seen.items() if own == name})
        if reasons:
            taken = reasons.pop(TAKEN, 0)
            lines.append(f"{name}: {taken} taken, {reasons.total()} left to PyTorch")
            lines += [f"{count:10}  {reason}" for reason, count in reasons.most_common()]
    return "\n".join(lines if seen else [*lines, "It has seen no calls."])


def _functions(only: str | Iterable[str] | None) -> frozenset[str]:
    if only is None:
        return frozenset(hooks.FUNCTIONS)
    if not isinstance(only, Iterable):
        raise TypeError(f"only must be a function's name, or several; got {only!r}")
    names = [only] if isinstance(only, str) else only
    return frozenset(checks.choice("only", name, hooks.FUNCTIONS) for name in names)


def _change(setting: Setting | None) -> Setting | None:
    """Gives the setting from before."""
    global _setting
    with _lock:
        before = _setting
        if setting != before:
            _installed.close()
            _setting = None
            if setting:
                with ExitStack() as undo:
                    undo.enter_context(compiling.tagged(setting.functions, setting.always))
                    hooks.install(setting, undo)
                    _installed.push(undo.pop_all())
                _setting = setting
                if not before:
                    counts.clear()
    return before
