"""The functions in which other libraries' deformable attention layers do their sampling.

Such a *core* is known by its parameters' names, and only once it has given the expected values on
a small example. Nothing here imports those libraries.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._attention import deformable_attention

Core = Callable[..., Tensor]

FUNCTIONS = (
    "multi_scale_deformable_attention",
    "multi_scale_deformable_attention_v2",
    "multi_scale_deformable_attn_pytorch",
    "ms_deform_attn_core_pytorch",
)

# The levels' shapes are read from the first of these that is given, since the last may be on a GPU.
_SHAPES = "value_spatial_shapes_list", "value_spatial_shapes_hw", "value_spatial_shapes"
_NEEDED = {"value", "value_spatial_shapes", "sampling_locations", "attention_weights"}
_OPTIONAL = {*_SHAPES, "self", "level_start_index", "im2col_step", "num_points_list"}
_FIXED = {"method", "grid_sample"}  # which must keep their defaults
MERGED_RANK = 5  # of locations that have one axis for the levels and their points


class Operands(NamedTuple):
    """Of `deformable_attention`."""

    value: Tensor
    shapes: Any
    locations: Tensor
    weights: Tensor
    points: Any


class Reading(NamedTuple):
    """How to read the arguments of a core that is known."""

    parameters: tuple[str, ...]
    defaults: dict[str, Any]  # of those in _FIXED
    is_planar: bool  # whether its value is (N, heads, D, S)
    ranks: tuple[int, ...]  # that its locations may have

    def operands(self, a: dict[str, Any]) -> Operands | None:
        """None if the call is not of the kind that was checked."""
        value, locations, points = a["value"], a["sampling_locations"], a.get("num_points_list")
        is_usual = all(a.get(name, usual) == usual for name, usual in self.defaults.items())
        if not is_usual or value.dim() != 4 or locations.dim() not in self.ranks:
            return None
        shapes = [a[name] for name in _SHAPES if a.get(name) is not None][0]  # noqa: RUF015
        if points is None and locations.dim() == MERGED_RANK:
            points = [locations.shape[3] // len(shapes)] * len(shapes)
        weights = a["attention_weights"]
        if weights.dim() != locations.dim() - 1:
            weights = weights.reshape(locations.shape[:-1])
        value = value.permute(0, 3, 1, 2) if self.is_planar else value
        return Operands(value, shapes, locations, weights, points)


def attend(operands: Operands, is_projected: bool) -> Tensor:
    """Under autocast a core gives float32, which a projection would only convert back."""
    value, shapes, locations, weights, points = operands
    y = deformable_attention(value, shapes, locations, weights, points=points)
    if not torch.is_autocast_enabled(value.device.type):
        return y.to(torch.promote_types(y.dtype, weights.dtype))
    return y if is_projected else y.to(torch.promote_types(y.dtype, torch.float32))


def reading_of(core: Core) -> Reading | None:
    """None unless it has known parameters, and computes what deformable_attention does."""
    parameters = inspect.signature(core).parameters
    if not _NEEDED <= parameters.keys() <= _NEEDED | _OPTIONAL | _FIXED:
        return None
    defaults = {name: parameters[name].default for name in _FIXED & parameters.keys()}
    for is_planar in (False, True):
        own = Reading(tuple(parameters), defaults, is_planar, (MERGED_RANK, MERGED_RANK + 1))
        if ranks := tuple(rank for rank in own.ranks if _agrees(core, own, rank)):
            return own._replace(ranks=ranks)
    return None


def _agrees(core: Core, reading: Reading, rank: int) -> bool:
    try:
        arguments = _example_call(reading, rank)
        operands: Any = reading.operands(arguments)
        want = deformable_attention(*operands[:-1], points=operands.points)
        return torch.allclose(core(**arguments), want)
    except Exception:  # whatever it raises, it is not a core that is known
        return False


def _example_call(reading: Reading, rank: int) -> dict[str, Any]:
    sizes, points = [(3, 4), (2, 1)], [2, 4]
    axes = (2, 5, 2, sum(points)) if rank == MERGED_RANK else (2, 5, 2, len(sizes), 3)
    known = dict.fromkeys(_SHAPES, sizes) | {
        "self": None,
        "value": _example((2, 2, 4, 14) if reading.is_planar else (2, 14, 2, 4)),
        "sampling_locations": _example((*axes, 2)),
        "attention_weights": _example(axes),
        "level_start_index": torch.tensor([0, 12], device="cpu"),
        "im2col_step": 64,
        "num_points_list": points,
    }
    return {name: known[name] for name in known.keys() & reading.parameters}


def _example(shape: tuple[int, ...]) -> Tensor:
    """Values from a little below 0 to a little above 1, with no use of the random generator."""
    indices = torch.arange(torch.Size(shape).numel(), dtype=torch.float64, device="cpu")
    return 0.5 + 0.7 * indices.square().sin().view(shape)
