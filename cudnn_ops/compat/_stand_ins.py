"""Puts modules where CuPy's cuDNN bindings were, and tells a SigPy that has already looked."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from .._runtime import stack


def add(modules: Mapping[str, Mapping[str, Any]]) -> None:
    """Takes each module's contents by its full name, and leaves out those that exist."""
    try:
        missing = [name for name in modules if not _exists(name)]
    except Exception:
        stack.cupy()  # names the cause and the remedy, if CuPy is at fault
        raise
    if not missing:
        return
    stack.cupy()  # raises if it is too old for the operators
    for name in missing:
        parent, _, child = name.rpartition(".")
        sys.modules[name] = _module(name, modules[name])
        setattr(sys.modules[parent], child, sys.modules[name])
    _tell_sigpy()


def _exists(name: str) -> bool:
    parent, _, child = name.rpartition(".")
    return (
        name in sys.modules
        or child in vars(importlib.import_module(parent))
        or importlib.util.find_spec(name) is not None
    )


def _module(name: str, contents: Mapping[str, Any]) -> ModuleType:
    def lacking(attribute: str) -> NoReturn:
        raise AttributeError(
            f"module {name!r} has no attribute {attribute!r}: it is a stand-in from cudnn_ops, "
            f"with only {', '.join(contents)}"
        )

    # find_spec raises for a module that has no spec.
    module = importlib.util.module_from_spec(ModuleSpec(name, None, origin="cudnn_ops"))
    vars(module).update(contents, __all__=list(contents), __getattr__=lacking)
    return module


def _tell_sigpy() -> None:
    """SigPy looks for cuDNN on import, and defines its GPU convolutions only if it finds it."""
    config: Any = sys.modules.get("sigpy.config")
    if getattr(config, "cupy_enabled", False) and not getattr(config, "cudnn_enabled", True):
        config.cudnn_enabled = True
        if module := sys.modules.get("sigpy.conv"):
            earlier = dict(vars(module))
            importlib.reload(module)
            vars(module).update(earlier)  # only add names, since others hold the old functions
