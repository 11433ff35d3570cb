"""Lets a package import its public names on first use.

The launcher imports this package into every Python under it, most of which never call it. So this
module, and the others that such a Python imports, use only the quickest of the standard library.
"""

from __future__ import annotations

import importlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def exports(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. The names are those of its module `_public`."""
    members = vars(sys.modules[package])

    def loaded() -> dict[str, object]:
        public = vars(importlib.import_module(f"{package}._public"))
        if "__all__" in public:  # which it has not while it is importing the package's modules
            for name in ("__all__", *public["__all__"]):
                members.setdefault(name, public[name])
        return members

    def get(name: str) -> object:
        if (name == "__all__" or not name.startswith("_")) and name in loaded():
            return members[name]
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get, lambda: sorted(loaded())
