"""Finds the CUDA sources."""

import functools
import re
from pathlib import Path

from ..errors import SetupError
from . import wheels

# 177 is "declared but never referenced", which is true of most constants in any one instantiation.
OPTIONS = ("--std=c++17", "--diag-suppress=177")

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def folder() -> Path:
    """native/ is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    for candidate in (package / "native", package.parent / "native"):
        if (candidate / "common/numeric.cuh").is_file():
            return candidate
    raise SetupError(
        f"The CUDA sources (native/) are not in or beside {package}",
        "in the project's checkout, run " + wheels.pip([], ["--force-reinstall", "--no-deps", "."]),
    )


@functools.cache
def text(file: str) -> str:
    """A source with its headers inlined, since CuPy's disk cache does not notice edits to them."""
    seen: set[str] = set()

    def inline(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        source = (folder() / name).read_text(encoding="utf-8").replace("#pragma once", "")
        return _INCLUDE.sub(lambda match: inline(match[1]), source)

    return inline(file)
