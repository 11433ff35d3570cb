"""The switch, which makes PyTorch's own spatial functions run here.

`hooks` catches their calls. For each call, `router` asks `offers` whether it can run here with
PyTorch's result, and `gains` whether that is worth it.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from ..._switching import names, reports
from ..._switching.nesting import Block, Switch
from ..._switching.settings import Setting
from . import compiling, dispatcher, hooks
from .router import LIBRARY, warn_of_release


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


switch = Switch(_install, restart=partial(reports.restart, LIBRARY), tidy=dispatcher.remove_if_safe)


def enable(only: str | Iterable[str] | None = None, *, always: bool = False) -> Block:
    """Makes PyTorch's own spatial functions run here, in every package, module and thread.

    A call that cannot run here, or is too small to gain, is left to PyTorch.

    Args:
        only: Some of ``"grid_sample"``, ``"affine_grid"``, ``"interpolate"``,
            ``"conv_transpose1d"``, ``"conv_transpose2d"``, ``"conv_transpose3d"``,
            ``"depthwise_conv"``, ``"pixel_shuffle"``, ``"pixel_unshuffle"``,
            ``"deform_conv2d"`` and ``"deformable_attention"``. The default is all of them.
        always: Takes small calls and CPU tensors too, which is slow. It is for tests.

    Returns:
        A context manager, which undoes this call at its end. Blocks may overlap, in any threads.

    >>> import torch
    >>> with enable(always=True):
    ...     torch.pixel_shuffle(torch.arange(4).view(1, 4, 1, 1), 2).tolist()
    [[[[0, 1], [2, 3]]]]
    """
    return switch.request(Setting.of(only, always, names.OF_PYTORCH))


def disable() -> None:
    """Leaves every call to PyTorch again, and removes what `enable` installed.

    >>> disable()
    >>> report().splitlines()[0]
    'The cudnn_ops switch is off.'
    """
    switch.request(None)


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
    return reports.of_this_process(switch.setting is not None, LIBRARY)
