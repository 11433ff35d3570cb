"""In each Python under the launcher, turns a switch on when its library has been imported."""

from __future__ import annotations

import importlib
import os
import sys

from .._switching import imports, names

TYPE_CHECKING = False  # importing `typing` would slow every process under the launcher
if TYPE_CHECKING:
    from types import ModuleType

NAMES_VARIABLE = "CUDNN_OPS_RUN"  # the functions to take, with commas between them
_NDIMAGE, _PYTORCH = "cudnn_ops.ndimage", "cudnn_ops.torch"


def start() -> None:
    chosen = frozenset(os.environ.get(NAMES_VARIABLE, "").split(","))
    _turn_on_after(("scipy.ndimage", "cupyx.scipy.ndimage"), _NDIMAGE, chosen & {*names.OF_NDIMAGE})
    _turn_on_after(("torch", _PYTORCH), _PYTORCH, chosen & {*names.OF_PYTORCH})


def _turn_on_after(modules: tuple[str, ...], package: str, functions: frozenset[str]) -> None:
    def turn_on(module: ModuleType) -> None:
        if module.__name__ == "torch" and _PYTORCH in sys.modules:
            return  # that package is importing PyTorch, and its own turn is to come
        watch.close()
        from .._switching import reports, settings

        try:
            switch = importlib.import_module(f"{package}._switch").switch
            switch.set_default(settings.Setting(functions))
        except Exception as error:  # the program only asked to import its library
            reports.warn(f"cudnn_ops leaves its work to {module.__name__}. {error}")

    if functions:
        watch = imports.Watch(modules.__contains__, turn_on)
        watch.open()
