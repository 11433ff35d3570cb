"""The switch, which makes PyTorch's own spatial functions run here.

`hooks` catches their calls. For each call, `router` asks `offers` whether it can run here with
PyTorch's result, and `gains` whether that is worth it.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack

from ..._core import checks
from ..._switching.nesting import Block, Switch
from . import compiling, dispatcher, hooks
from .hooks import Setting
from .router import TAKEN, counts, warn_of_release


def _install(setting: Setting, undo: ExitStack) -> None:
    """Whatever this release of PyTorch lacks, the program must go on."""
    try:
        with ExitStack() as partly:
            if functions := hooks.available(setting.functions):
                partly.enter_context(compiling.tagged(functions, setting.always))
                hooks.install(setting._replace(functions=functions), partly)
            undo.push(partly.pop_all())
    except (AttributeError, TypeError) as error:
        warn_of_release("every call", f"{type(error).__name__}: {error}")


_switch = Switch(_install, restart=counts.clear, tidy=dispatcher.remove_if_safe)


def enable(only: str | Iterable[str] | None = None, *, always: bool = False) -> Block:
    """Makes PyTorch's own spatial functions run here, in every package, module and thread.

    A call that cannot run here, or is too small to gain, is left to PyTorch.

    Args:
        only: Some of ``"grid_sample"``, ``"affine_grid"``, ``"interpolate"``,
            ``"conv_transpose1d"``, ``"conv_transpose2d"``, ``"conv_transpose3d"``,
            ``"pixel_shuffle"`` and ``"pixel_unshuffle"``. The default is all of them.
        always: Takes small calls and CPU tensors too, which is slow. It is for tests.

    Returns:
        A context manager, which undoes this call at its end. Blocks may overlap, in any threads.

    >>> import torch
    >>> with enable(always=True):
    ...     torch.pixel_shuffle(torch.arange(4).view(1, 4, 1, 1), 2).tolist()
    [[[[0, 1], [2, 3]]]]
    """
    return _switch.request(Setting(_functions(only), checks.flag("always", always)))


def disable() -> None:
    """Leaves every call to PyTorch again, and removes what `enable` installed.

    >>> disable()
    >>> report().splitlines()[0]
    'The cudnn_ops switch is off.'
    """
    _switch.request(None)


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
    lines, seen = [f"The cudnn_ops switch is {'on' if _switch.setting else 'off'}."], counts.copy()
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
