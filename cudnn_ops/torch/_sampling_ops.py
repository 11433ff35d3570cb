"""The samplers' operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.operator import Call
from .._core.transforms import Needs
from .._ops.sampling import api
from ._autograd import Options, Tensors
from ._register import Registered, register
from ._schema import Conventions, Schema

# The switch's value for `coords`, since a schema cannot gain an option.
AS_IN_PYTORCH = "normalized, by PyTorch's rules"
PYTORCH_MODES = ("bilinear", "nearest", "bicubic")  # in the order of its operators' numbers
PYTORCH_PADDINGS = ("zeros", "border", "reflection")


def _with_pytorchs_rules(call: Call, x: Tensor) -> Call:
    if call.options.coords != AS_IN_PYTORCH:
        return call
    return call._replace(options=call.options._replace(coords="normalized", like_pytorch=True))


class _Second(Registered):
    def pull_back(self, needs: Needs, values: Options, kept: Tensors, upstream: Tensors) -> Tensors:
        options = self.schema.parse(kept, values)[0].options
        if options.coords == AS_IN_PYTORCH:
            return _pytorchs_third_gradient(options, kept, upstream)
        return super().pull_back(needs, values, kept, upstream)


def _pytorchs_third_gradient(named: Any, tensors: Any, upstream: Tensors) -> Tensors:
    """For a call that the switch took, in the releases that have one."""
    create_graph = torch.is_grad_enabled()
    modes = PYTORCH_MODES.index(named.mode), PYTORCH_PADDINGS.index(named.padding_mode)
    backward = getattr(torch.ops.aten, f"grid_sampler_{tensors[0].dim() - 2}d_backward")
    with torch.enable_grad():
        # Views, so that no gradient goes on from one of these to another that it was made from.
        own = [t.view_as(t) if t.requires_grad else t.detach().requires_grad_() for t in tensors]
        _, dgrid = backward(*own[:3], *modes, named.align_corners, (False, True))
        seconds = _gradients([dgrid], own[:3], own[3:], create_graph=True)
        return _gradients(seconds, own, upstream, create_graph)


def _gradients(
    results: Sequence[Any], inputs: Sequence[Tensor], upstream: Sequence[Any], create_graph: bool
) -> Tensors:
    """Any result or upstream gradient may be None, and a result may be a constant."""
    pairs = zip(results, upstream, strict=True)
    used = [(r, u) for r, u in pairs if r is not None and u is not None and r.requires_grad]
    if not used:
        return (None,) * len(inputs)
    results, upstream = zip(*used, strict=True)
    return torch.autograd.grad(results, inputs, upstream, True, create_graph, allow_unused=True)


_CONVENTIONS = Conventions(
    amended=_with_pytorchs_rules,
    follows_cudnn=lambda options: options.coords != AS_IN_PYTORCH,
    saves_reversed=True,
)
BY_GRID, BY_MATRIX = register(api.SAMPLE, _CONVENTIONS), register(api.TRANSFORM, _CONVENTIONS)
_Second(Schema(api.SAMPLE, api.SECOND, _CONVENTIONS))
