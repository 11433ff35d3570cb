"""What the tests of cudnn_ops.torch share. Importing it skips them if PyTorch is missing."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest
from front_calls import FIRST

torch = pytest.importorskip("torch")
F = torch.nn.functional
ours = importlib.import_module("cudnn_ops.torch")
torch.set_num_threads(1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def randn(*shape, device="cpu", dtype=torch.float64):
    """The same values on every device."""
    return torch.randn(shape, dtype=dtype).to(device)


class Call(NamedTuple):
    function: Callable
    shapes: list
    name: str  # of the function
    has_second: bool = True

    def tensors(self, device, dtype=torch.float64, seed=0):
        torch.manual_seed(seed)
        tensors = [0.7 * randn(*shape, device=device, dtype=dtype) for shape in self.shapes]
        if self.name == "spatial_transformer":
            tensors[1] = 0.2 * tensors[1] + torch.eye(*self.shapes[1][-2:], device=device)
        return [tensor.requires_grad_() for tensor in tensors]


def call(name, *shapes, **keywords):
    return Call(partial(getattr(ours, name), **keywords), shapes, name)


# One call of each function in the registry.
BASIC = {
    name: Call(own.on(ours), [*own.shapes.values()], name, bool(own.record.second))
    for name, own in FIRST.items()
}
_SCHEMAS = {
    "space_to_depth": "shuffle",
    "depth_to_space": "shuffle",
    "resize_nearest": "interpolate",
}


def schema_of(name):
    return _SCHEMAS.get(name, name)
