"""Acts on a library's modules once the program has imported them, and never imports one itself."""

from __future__ import annotations

import importlib
import sys

TYPE_CHECKING = False  # importing `typing` would slow every process under the launcher
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class Watch:
    """While open, it calls `act` on each module that is wanted, at once or after its import."""

    def __init__(
        self, is_wanted: Callable[[str], object], act: Callable[[ModuleType], None]
    ) -> None:
        self._is_wanted, self._act, self._is_open = is_wanted, act, False

    def open(self) -> None:
        self._is_open = True
        sys.meta_path = [self, *sys.meta_path]  # a new list, as another thread may be reading it
        for name, module in sys.modules.copy().items():
            if self._is_open and module and self._is_wanted(name):
                self._act(importlib.import_module(name))  # which waits for another thread's import

    def close(self) -> None:
        self._is_open = False
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        finders: list[Any] = sys.meta_path
        if self._is_wanted(name) and self in finders:
            for finder in finders[finders.index(self) + 1 :]:
                if spec := hasattr(finder, "find_spec") and finder.find_spec(name, path, target):
                    spec.loader = spec.loader and _Loader(spec.loader, self._imported)
                    return spec  # type: ignore[no-any-return]
        return None

    def _imported(self, module: ModuleType) -> None:
        if self._is_open:
            self._act(module)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, own: Any, then: Callable[[ModuleType], None]) -> None:
        self._own, self._then = own, then

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_own"), name)  # which a copy lacks at first

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._own
        self._own.exec_module(module)
        self._then(module)
