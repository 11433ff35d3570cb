"""Imports point one way, as docs/architecture.md describes."""

import ast
import importlib.util
import re

import pytest
from processes import ROOT

# Each part may import those on earlier lines.
LAYERS = [
    ("errors", "_lazy"),
    ("_core",),
    ("_runtime", "_planning", "_switching"),
    ("_cudnn", "_arrays", "_launcher"),
    ("_ops",),
    ("compat", "ndimage", "torch", "jax"),
    ("dask",),
    ("_public",),
    ("__init__",),
    ("_diagnose",),
    ("__main__",),
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
# Other operators are independent of each other.
BUILT_ON = {"sampling": {"affine_grid"}, "resize": {"nearest"}, "spline": {"sampling"}}
BUILT_ON |= {"filtering": {"spline"}, "segmentation": {"nearest", "resize"}}
BUILT_ON["deformable"] = {"convolution"}
PACKAGE = ROOT / "cudnn_ops"
every_module = pytest.mark.parametrize(
    "path", sorted(p.relative_to(PACKAGE) for p in PACKAGE.rglob("*.py")), ids=str
)


def imported(path):
    """Each name that the module imports, anywhere in it, as a list of its dotted parts."""
    package = ".".join(("cudnn_ops", *path.parent.parts))
    for node in ast.walk(ast.parse((PACKAGE / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*base.split("."), alias.name] for alias in node.names)


@every_module
def test_a_module_imports_only_what_lies_below_it(path):
    own = path.parts[0].removesuffix(".py")
    for top, *names in imported(path):
        if top == "cudnn_ops":
            part = names[0] if names else "__init__"
            assert part == own or LEVELS[part] < LEVELS[own], names
            if part == own == "_ops" and path.parts[1] != "__init__.py":  # which is the registry
                assert names[1] in {path.parts[1], *BUILT_ON.get(path.parts[1], ())}, names
        else:
            assert top != "cupy" or path.name == "stack.py"
            assert top not in ("torch", "dask", "jax") or own == top


def test_one_module_names_what_is_private_in_pytorch():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*(\.| import )_[A-Za-z]")
    found = {p.name for p in (PACKAGE / "torch").rglob("*.py") if private.search(p.read_text())}
    assert found == {"_private.py"}


def test_cuda_sources_include_only_their_own_folder_and_those_that_it_is_built_on():
    sources = list((ROOT / "native").glob("*/*.cu*"))
    assert sources
    for source in sources:
        folders = set(re.findall(r'#include "(\w+)/', source.read_text()))
        own = source.parent.name
        assert folders <= {own, "common", *BUILT_ON.get(own, ())}, source
