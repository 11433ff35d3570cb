"""Every public function is documented. --doctest-modules runs the examples."""

import doctest
import importlib
import inspect
import re

import pytest

from cudnn_ops import compat

MODULES = ["cudnn_ops", *(f"cudnn_ops.{part}" for part in ("dask", "jax", "ndimage", "torch"))]
MODULES += [f"cudnn_ops.compat.{name}" for name in compat.__all__]
SHAPE = re.compile(r"``\((N, |\*, |\*shape)")
TAKE_NO_ARRAYS = ("fuse_attention", "enable", "disable", "report", "install")


def faults(function):
    text = inspect.getdoc(function) or ""
    examples = doctest.DocTestParser().get_examples(text)
    if not SHAPE.search(text) and function.__name__ not in TAKE_NO_ARRAYS:
        yield "no shape"
    if not any(example.want for example in examples):
        yield "no example with a result"
    if not any(re.search(rf"\b{function.__name__}\(", example.source) for example in examples):
        yield "no example that calls it"


@pytest.mark.parametrize("name", MODULES)
def test_every_public_function_has_shapes_and_an_example(name, request):
    if name == "cudnn_ops.torch":
        request.getfixturevalue("torch")
    module = importlib.import_module(name)
    functions = list(filter(inspect.isroutine, (getattr(module, n) for n in module.__all__)))
    assert functions
    assert not [f"{f.__name__}: {fault}" for f in functions for fault in faults(f)]
