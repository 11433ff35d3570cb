"""What the tests of cudnn_ops.torch share. Importing it skips them if PyTorch is missing."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest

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

    def tensors(self, device, dtype=torch.float64, seed=0):
        torch.manual_seed(seed)
        tensors = [0.7 * randn(*shape, device=device, dtype=dtype) for shape in self.shapes]
        if self.function.func is ours.spatial_transformer:
            tensors[1] = 0.2 * tensors[1] + torch.eye(*self.shapes[1][-2:], device=device)
        return [tensor.requires_grad_() for tensor in tensors]


def call(name, *shapes, **keywords):
    return Call(partial(getattr(ours, name), **keywords), shapes)


# One call for each registered operator.
BASIC = {
    "grid_sample": call("grid_sample", (2, 2, 3, 4), (2, 2, 3, 2)),
    "spatial_transformer": call("spatial_transformer", (2, 2, 3, 4), (2, 2, 3), size=(2, 3)),
    "affine_grid": call("affine_grid", (2, 2, 3), size=(2, 1, 3, 4)),
    "conv_transpose": call("conv_transpose2d", (2, 2, 3, 2), (2, 3, 2, 3), (3,), stride=2),
    "shuffle": call("pixel_shuffle", (2, 8, 2, 3), upscale_factor=2),
    "interpolate": call("interpolate", (2, 2, 3, 4), scale_factor=1.7),
    "resize": call("interpolate", (2, 2, 3, 4), scale_factor=1.7, mode="bicubic"),
}
