"""deformable_attention, and its operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .._core.layout import Shape
from .._ops.attention.api import ATTENTION
from ._arguments import integers, is_sequence, require_tensor
from ._register import register
from ._schema import Conventions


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
    options = None if stays else flat_sizes(shapes), counts, deterministic, backend
    y: Tensor = _forward((value, shapes if stays else None, locations, weights), options)  # type: ignore[arg-type]
    return y


def flat_sizes(shapes: Any) -> Shape:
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


_forward = register(ATTENTION, Conventions())
