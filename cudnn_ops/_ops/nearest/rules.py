"""Which input index each output index of a nearest resize reads."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.layout import Array, Shape
from .scales import scaled_axes

# Up to these sizes, float32 rounding cannot move an index across a multiple of a whole scale.
EXACT_FACTOR_OUTPUTS = 2**23
ROUNDED_FACTOR_OUTPUTS = 2**21  # where the factor is itself rounded, upwards


class Options(NamedTuple):
    size: Any  # this and the scale are from `size_and_scale`
    scale: Any
    rule: str
    channels_last: bool


@dataclass(frozen=True)
class ExactMap:
    """Output i reads floor(i / scale), or if it is centred, floor((i + 1/2) / scale)."""

    scale: Fraction
    centred: bool

    def __call__(self, outputs: Array) -> Array:
        numerator, denominator = self.scale.as_integer_ratio()
        if 2 * max(len(outputs) * denominator, numerator) >= 2**63:
            outputs = outputs.astype(object)
        return (2 * outputs + self.centred) * denominator // (2 * numerator)


@dataclass(frozen=True)
class Float32Map:
    """Multiplies i, or i + 1/2, by the factor, or divides by it. Each step rounds to float32."""

    factor: np.float32
    centred: bool = False
    divides: bool = False

    def __call__(self, outputs: Array) -> Array:
        centres = outputs.astype(np.float32) + np.float32(self.centred / 2)
        return (centres / self.factor if self.divides else centres * self.factor).astype(np.int64)

    def only_repeats(self, inputs: int, outputs: int) -> bool:
        """Whether it is sure to read every input the same number of times."""
        times, remainder = divmod(outputs, inputs)
        if remainder or self.factor != np.float32(times if self.divides else 1 / times):
            return False
        if self.divides or float(self.factor) * times == 1:
            return outputs <= EXACT_FACTOR_OUTPUTS
        return float(self.factor) * times > 1 and outputs <= ROUNDED_FACTOR_OUTPUTS


class AxisRule(NamedTuple):
    argument: str  # that set the size
    size: int
    sources: Callable[[Array], Array]  # from output indices to input indices, never decreasing


def exact_rules(inputs: Shape, options: Options) -> list[AxisRule]:
    centred = checks.choice("rule", options.rule, ("floor", "center")) == "center"
    axes = scaled_axes(inputs, options.size, options.scale)
    return [AxisRule(name, out, ExactMap(own, centred)) for name, out, own in axes]
