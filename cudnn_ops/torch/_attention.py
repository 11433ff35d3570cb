"""deformable_attention, and its operators."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .._core import checks
from .._core.layout import Shape
from .._ops.attention import api, problem
from ..errors import UnsupportedError
from ._arguments import integers, is_sequence, require_tensor
from ._autograd import Gradient, Options, Tensors
from ._op import Op, Signature
from ._request import Request

_TENSORS = ("value", "shapes?", "locations", "weights")


def deformable_attention(
    value: Tensor,
    shapes: Sequence[Sequence[int]] | Tensor,
    locations: Tensor,
    weights: Tensor,
    *,
    points: Sequence[int] | None = None,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Multi-scale deformable attention, as `cudnn_ops.deformable_attention` has it for arrays.

    Args:
        value: ``(N, S, heads, D)``: the levels' pixels, row by row, one level after another.
        shapes: ``(H, W)`` for each level. A tensor on the GPU is read there.
        locations: ``(N, Q, heads, L, P, 2)``, x first. 0 and 1 are a level's outer edges.
        weights: ``(N, Q, heads, L, P)``, used as given.
        points: A count for each level. The axes ``L, P`` are then one axis of ``sum(points)``.

    Returns:
        ``(N, Q, heads * D)`` in ``value``'s type, under autocast too.

    >>> import torch
    >>> value, centre = torch.arange(4.0).view(1, 4, 1, 1), torch.full((1, 1, 1, 1, 1, 2), 0.5)
    >>> deformable_attention(value, [(2, 2)], centre, torch.ones(1, 1, 1, 1, 1)).tolist()
    [[[1.5]]]
    """
    require_tensor("value", value)
    require_tensor("locations", locations)
    require_tensor("weights", weights)
    stays = isinstance(shapes, Tensor) and (value.is_cpu or not shapes.is_cpu)
    if isinstance(points, Tensor):  # with one element, it would pass for a number
        points = points.tolist()
    counts = None if points is None else integers("points", points)
    options = None if stays else _flat_sizes(shapes), counts, deterministic, backend
    y: Tensor = _forward((value, shapes if stays else None, locations, weights), options)  # type: ignore[arg-type]
    return y


def _flat_sizes(shapes: Any) -> Shape:
    levels = shapes.tolist() if isinstance(shapes, (Tensor, np.ndarray)) else shapes
    if not is_sequence(levels):
        raise TypeError(f"shapes must be a sequence or a tensor, got {shapes!r}")
    sizes: Shape = ()
    for level in levels:
        if not is_sequence(level) or len(level) != 2:
            raise ValueError(
                f"shapes must have a height and a width for each level, got {shapes!r}"
            )
        sizes += integers("shapes", level)
    return sizes


class _Options(NamedTuple):
    sizes: Shape | None  # each level's height and width in turn, where `shapes` is None
    points: Shape | None
    deterministic: bool
    backend: str

    def lowered(self, strict: bool, wrt: tuple[str, ...] | None = None) -> problem.Options:
        flat = self.sizes
        sizes = None if flat is None else tuple(zip(flat[::2], flat[1::2], strict=True))
        deterministic = checks.flag("deterministic", self.deterministic) or strict
        return problem.Options(sizes, self.points, deterministic, wrt)


def _lower(strict: bool, *arguments: Any) -> Request:
    named = _Options(*arguments[len(_TENSORS) :])
    return Request(api.FORWARD, named.backend, arguments[: len(_TENSORS)], named.lowered(strict))


def _lower_backward(strict: bool, dy: Tensor, *arguments: Any) -> Request:
    tensors, (wanted, *options) = arguments[: len(_TENSORS)], arguments[len(_TENSORS) :]
    named, wrt = _Options(*options), tuple(compress(problem.DIFFERENTIABLE, wanted))
    lowered = named.lowered(strict, wrt)
    return Request(api.BACKWARD, named.backend, (dy, *tensors), lowered, wanted=wanted)


def _result_shape(value: Tensor, shapes: Tensor | None, locations: Tensor, *others: Any) -> Shape:
    return problem.result_shape(value.shape, locations.shape)


def _gradient(needs: Shape, options: Options, *tensors: Tensor | None) -> Tensors:
    *arguments, dy = tensors
    dvalue, *of_points = _backward((dy, *arguments), ((needs[0], *needs[2:]), *options))
    return dvalue, None, *of_points


def _second_gradient(*arguments: Any) -> Tensors:
    raise UnsupportedError("deformable_attention has a first derivative, but no second")


_forward = Op(
    Signature(api.FORWARD.name, _TENSORS, _Options), _lower, _result_shape, Gradient(_gradient)
)
_backward = Op(
    Signature(api.BACKWARD.name, ("dy", *_TENSORS), _Options, "bool[] wanted"),
    _lower_backward,
    api.BACKWARD,
    Gradient(_second_gradient),
)
