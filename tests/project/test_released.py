"""What releases 870d01d and b651f77 offered stays. released.json records it, and only grows."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def parameters(signature):
    """From its text, without annotations."""
    return inspect.signature(eval(f"lambda {signature[1:-1]}: None", {"numpy": np})).parameters


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_function_takes_what_it_took(request, name):
    """It may gain parameters that have defaults, after the positional ones."""
    for library in {"torch", "jax"}.intersection(name.split(".")):
        request.getfixturevalue(library)
    old = parameters(RELEASED["signatures"][name])
    new = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert [new[key].replace(annotation=inspect.Parameter.empty) for key in old] == [*old.values()]
    positional = [key for key, own in old.items() if own.kind == own.POSITIONAL_OR_KEYWORD]
    assert list(new)[: len(positional)] == positional
    assert all(new[key].default is not inspect.Parameter.empty for key in new.keys() - old.keys())


@pytest.mark.parametrize("schema", RELEASED["schemas"], ids=lambda text: text.partition("(")[0])
def test_a_schema_is_as_saved_programs_name_it(torch, schema):
    importlib.import_module("cudnn_ops.torch")
    name = schema.removeprefix("cudnn_ops::").partition("(")[0]
    assert str(getattr(torch.ops.cudnn_ops, name).default._schema) == schema
