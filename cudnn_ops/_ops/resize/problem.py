"""The options of a filtered resize. Its shapes and layouts are those of any resize."""

from typing import Any, NamedTuple

from ..._core import checks
from ..._core.filters import MODES
from ..._core.layout import Layout, Shape
from ..._core.operator import Call
from ..nearest import problem as resizes
from ..nearest.scales import scaled_axes
from . import weights
from .weights import AxisFilter, Family, Weighting

Problem = resizes.Resize[AxisFilter]
Rules = resizes.Rules[AxisFilter]

_FILTERS = {  # without and with antialias
    "linear": (weights.LINEAR, weights.ANTIALIASED_LINEAR),
    "cubic": (weights.CUBIC, weights.ANTIALIASED_CUBIC),
    "lanczos": (weights.LANCZOS, weights.LANCZOS),
    "area": (weights.AREA, weights.AREA),
}
_SPELLINGS = {name: mode for name, mode in MODES.items() if mode in _FILTERS}
_SPELLINGS |= {mode: mode for mode in _FILTERS}


class Options(NamedTuple):
    size: Any  # this and the scale are from `size_and_scale`
    scale: Any
    mode: str
    align_corners: bool
    antialias: bool
    channels_last: bool


def forward(rules: Rules, call: Call, x: Layout, out: Layout | None) -> Problem:
    checks.require_type("x", x, checks.INTERPOLATED_TYPES)
    return resizes.forward(rules, call, x, out)


def weighting_of(mode: Any, antialias: Any) -> Weighting:
    if isinstance(mode, str) and mode == "nearest":
        raise ValueError("mode='nearest' has a function of its own, resize_nearest")
    own = _FILTERS[_SPELLINGS[checks.choice("mode", mode, _SPELLINGS)]]
    return own[checks.flag("antialias", antialias)]


def corner_step(inputs: int, outputs: int) -> float:
    return (inputs - 1) / (outputs - 1) if outputs > 1 else 0.0


def exact_filters(inputs: Shape, options: Options) -> list[AxisFilter]:
    size, scale, mode, align_corners, antialias, _ = options
    weighting = weighting_of(mode, antialias)
    aligned = checks.flag("align_corners", align_corners)
    if aligned and weighting.family is not Family.INTERPOLATING:
        raise ValueError(
            "align_corners needs mode 'linear' or 'cubic', and no antialias; "
            f"got mode={mode!r} and antialias={antialias!r}"
        )
    filters = []
    for n, (argument, outputs, own) in zip(inputs, scaled_axes(inputs, size, scale), strict=True):
        # An empty axis may have a scale whose inverse no float can hold.
        step = corner_step(n, outputs) if aligned or not outputs else float(1 / own)
        filters.append(AxisFilter(argument, outputs, n, weighting, step, 0 if aligned else 0.5))
    return filters
