"""The one table of cases that every backend runs, forward and backward. A module is a family."""

import importlib
import pkgutil

_NAMES = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "case"]
FAMILIES = {name: importlib.import_module(f"{__name__}.{name}").CASES for name in _NAMES}
ALL = [case for cases in FAMILIES.values() for case in cases]
