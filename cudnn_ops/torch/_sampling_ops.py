"""The samplers' operators, and their first and second derivatives."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import checks
from .._core.layout import Shape
from .._core.operator import Operator
from .._ops.sampling import api, derivatives, problem
from ..errors import UnsupportedError
from ._autograd import TORCH, Gradient, Options, Tensors
from ._op import Op, Signature
from ._private import determinism, require
from ._request import Request, describe
from ._symbolic import constant, is_known, typical

Determinism = tuple[bool, bool]

# The switch's value for `coords`, since a schema cannot gain an option.
AS_IN_PYTORCH = "normalized, by PyTorch's rules"
PYTORCH_MODES = ("bilinear", "nearest", "bicubic")  # in the order of its operators' numbers
PYTORCH_PADDINGS = ("zeros", "border", "reflection")


class _Options(NamedTuple):
    size: Shape | None
    mode: str
    padding_mode: str  # one mode, or each axis's followed by a comma
    align_corners: bool
    coords: str
    indexing: str
    fill: str
    innermost: bool
    deterministic: bool
    backend: str

    def lowered(self, settings: Determinism, wrt: tuple[str, ...] | None = None) -> problem.Options:
        padding, is_whole = self.padding_mode, self.fill.lstrip("-").isdigit()
        fill_type = int if is_whole else complex if "j" in self.fill else float
        checks.flag("channels_last", self.innermost)
        like_pytorch = self.coords == AS_IN_PYTORCH
        strict = settings[0] if like_pytorch else any(settings)  # its sampler ignores cuDNN's flag
        return problem.Options(
            size=self.size,
            fill=checks.exact_key("fill", fill_type(self.fill)),
            mode=self.mode,
            padding_mode=padding.split(",")[:-1] if padding.endswith(",") else padding,
            align_corners=self.align_corners,
            coords="normalized" if like_pytorch else self.coords,
            indexing=self.indexing,
            channels_last=False,
            deterministic=checks.flag("deterministic", self.deterministic) or strict,
            wrt=wrt,
            like_pytorch=like_pytorch,
        )


def _gradient_op(operator: Operator, gradient: Gradient) -> Op:
    signature = Signature(operator.name, operator.names, _Options, "bool[] wanted")
    return Op(signature, partial(_lower_gradients, operator), operator, gradient, determinism)


def _lower_gradients(operator: Operator, settings: Determinism, *arguments: Any) -> Request:
    count = len(operator.arguments)
    wanted, named = arguments[count], _Options(*arguments[count + 1 :])
    wrt = tuple(argument.name for argument in compress(operator.gradients, wanted))
    lowered = named.lowered(settings, wrt)
    return Request(operator, named.backend, arguments[:count], lowered, wanted=wanted)


def _broadcast(images: int, sources: int) -> int:
    """The batch. Where the number of images depends on data, they are not broadcast."""
    if is_known(images == 1):
        return sources
    if not is_known(images != 1) and not is_known(sources == 1):
        require(images == sources, lambda: "the batch sizes must be equal")
    return images


class _Ops:
    """The forward and backward operators for one source of positions."""

    def __init__(self, forward: Operator, backward: Operator) -> None:
        self._operator, self.is_matrix = forward, forward is api.TRANSFORM
        signature = Signature(forward.name, forward.names, _Options)
        gradient = Gradient(self._gradient, saved=slice(None, None, -1))
        self.forward = Op(signature, self.lower, self._shape, gradient, determinism)
        self.backward = _gradient_op(backward, Gradient(self._second_gradient))

    def lower(self, settings: Determinism, x: Tensor, source: Tensor, *options: Any) -> Request:
        named = _Options(*options)
        lowered = named.lowered(settings)
        return Request(self._operator, named.backend, (x, source), lowered, named.innermost)

    def _shape(self, x: Tensor, source: Tensor, *options: Any) -> Shape:
        batch = _broadcast(x.shape[0], source.shape[0]) if source.dim() > 2 else x.shape[0]
        size = _Options(*options).size
        return problem.result_shape(x.shape, source.shape, size, self.is_matrix, batch)

    def _gradient(
        self, needs: Shape, options: Options, source: Tensor, x: Tensor, dy: Tensor
    ) -> Any:
        return self.backward((dy, x, source), (needs, *options))

    def _second_gradient(self, needs: Shape, options: Options, *tensors: Tensor | None) -> Tensors:
        sampler = _Sampler(self, _Options(*options[1:]))
        return derivatives.second_gradients(TORCH, sampler, needs, tensors[:3], tensors[3:])


class _Sampler(NamedTuple):
    """A derivatives.Sampler."""

    ops: _Ops
    options: _Options

    def forward(self, x: Tensor, source: Tensor) -> Any:
        return self.ops.forward((x, source), self.options)

    def backward(self, wanted: Sequence[int], dy: Tensor, x: Tensor, source: Tensor) -> Any:
        return self.ops.backward((dy, x, source), (wanted, *self.options))

    def second(self, wanted: Sequence[int], *tensors: Tensor) -> Any:
        return _second(tensors, (wanted, *self._beyond_cudnn()))

    def without_fill(self) -> "_Sampler":
        return _Sampler(self.ops, self.options._replace(fill="0"))

    def by_pixel_grid(self) -> "_Sampler":
        options = self._beyond_cudnn()._replace(size=None, coords="pixel", indexing="ij")
        return _Sampler(BY_GRID, options)

    def matrix_problem(self, dy: Tensor, x: Tensor, source: Tensor) -> Any:
        if not self.ops.is_matrix:
            return None
        for size in (*x.shape[2:], *dy.shape[2:]):  # the problem is for these sizes alone
            constant(size)
        request = self.ops.lower(determinism(), typical(x), typical(source), *self.options)
        return describe(request, (0, 0))[1]

    def _beyond_cudnn(self) -> _Options:
        is_cudnn = self.options.backend == "cudnn"
        return self.options._replace(backend="auto") if is_cudnn else self.options


def _third_gradient(needs: Shape, options: Options, *tensors: Any) -> Tensors:
    """For a call that the switch took, it is PyTorch's own, in the releases that have one."""
    named, create_graph = _Options(*options[1:]), torch.is_grad_enabled()
    if named.coords != AS_IN_PYTORCH:
        raise UnsupportedError("the samplers have first and second derivatives, but no third")
    modes = PYTORCH_MODES.index(named.mode), PYTORCH_PADDINGS.index(named.padding_mode)
    backward = getattr(torch.ops.aten, f"grid_sampler_{tensors[0].dim() - 2}d_backward")
    with torch.enable_grad():
        # Views, so that no gradient goes on from one of these to another that it was made from.
        own = [
            t.view_as(t) if t.requires_grad else t.detach().requires_grad_() for t in tensors[:4]
        ]
        _, dgrid = backward(*own[:3], *modes, named.align_corners, (False, True))
        seconds = _gradients([dgrid], own[:3], own[3:], create_graph=True)
        return _gradients(seconds, own, tensors[4:], create_graph)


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


BY_GRID = _Ops(api.SAMPLE, api.SAMPLE_BACKWARD)
BY_MATRIX = _Ops(api.TRANSFORM, api.TRANSFORM_BACKWARD)
_second = _gradient_op(api.SECOND, Gradient(_third_gradient))
