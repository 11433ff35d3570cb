"""Catches the calls of PyTorch's spatial functions, and can hand each back.

Most are caught in the dispatcher, which every caller goes through. The hook is on the first
operator that the function calls, since torch.compile never reaches those that it is composed of.
"""

from contextlib import ExitStack
from operator import attrgetter

import torch

from ..._switching.settings import Setting
from .. import _private
from . import (
    affine_grid,
    attention,
    deformable,
    depthwise,
    depthwise_hooks,
    dispatcher,
    interpolating,
    resize,
    sampling,
    shuffle,
    transposed,
)
from .router import router_for, warn_of_release

HOOKS = (*sampling.HOOKS, *affine_grid.HOOKS, *resize.HOOKS, *transposed.HOOKS, *shuffle.HOOKS)
# Their own modules install these.
_OTHERS = attention.HOOK, deformable.HOOK, *depthwise.HOOKS.values()
_INSTALLERS = {
    resize.FUNCTION: interpolating.install,
    depthwise.FUNCTION: depthwise_hooks.install,
    attention.FUNCTION: attention.install,
    deformable.FUNCTION: deformable.install,
}
NEEDS = {hook.function: hook.needs for hook in (*HOOKS, *_OTHERS) if hook.needs}


def available(functions: frozenset[str]) -> frozenset[str]:
    """Those for which this release of PyTorch has all the private names. It warns of the others."""
    if missing := _private.MISSING_FROM_FRONT + _private.SWITCH.look_up():
        warn_of_release("every call", _private.lacking(missing))
        return frozenset()
    for names in {NEEDS[function] for function in functions & NEEDS.keys()}:
        if missing := names.look_up():
            left = [function for function in NEEDS if NEEDS[function] is names]
            warn_of_release(", ".join(left), _private.lacking(missing))
            functions = functions.difference(left)
    return functions


def install(setting: Setting, undo: ExitStack) -> None:
    for hook in HOOKS:
        if hook.function in setting.functions:
            own = attrgetter(hook.operator)(torch.ops.aten)
            dispatcher.route(own, router_for(hook, setting.always), hook.shortened, undo)
    for function, install_own in _INSTALLERS.items():
        if function in setting.functions:
            install_own(setting.always, undo)
