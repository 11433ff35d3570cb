"""Which input index PyTorch's nearest resize reads. It depends on the kernel that PyTorch picks.

All of them multiply the output index by a rounded `in / out` or `1 / scale_factor`. They differ in
the type of that product, and in the sizes for which they ignore the scale factor.
"""

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core import checks
from .._core.layout import Array, Shape
from .._ops.nearest.rules import AxisRule, ExactMap, Float32Map
from ._symbolic import is_known

# On the CPU, the kernel for channels-last images needs this many channels. It also takes every 2-D
# result whose height and width add up to no more than SMALL_RESULT.
MIN_INNERMOST_CHANNELS = 4
SMALL_RESULT = 128


class Options(NamedTuple):
    size: Shape
    scales: tuple[float, ...] | None
    exact: bool
    kernel: str
    channels_last: bool


def kernel_for(x: Tensor) -> str:
    """All that the choice takes from the input, so that its gradients can make the same one."""
    if x.is_cuda:
        return "cuda"
    if x.dim() in (4, 5) and _is_dense_with_channels_innermost(x):
        return "innermost"
    return "float64" if x.dtype == torch.float64 else "float32"


def _is_dense_with_channels_innermost(x: Tensor) -> bool:
    """Under vmap, a tensor cannot say so itself."""
    if not (is_known(x.stride(1) == 1) and is_known(x.shape[1] >= MIN_INNERMOST_CHANNELS)):
        return False
    stride = x.shape[1]
    for axis in (*range(x.dim() - 1, 1, -1), 0):
        if is_known(x.stride(axis) != stride) and not is_known(x.shape[axis] == 1):
            return False
        stride = stride * x.shape[axis]
    return True


def rules(inputs: Shape, options: Options) -> list[AxisRule]:
    size, scales, exact, kernel, _ = options
    name, rank = "size" if scales is None else "scale_factor", len(inputs)
    outputs = checks.per_axis(name, size, rank, 0)
    if kernel != "cuda" and rank == 2 and sum(outputs) <= SMALL_RESULT:
        kernel = "innermost"
    real = np.float64 if kernel == "float64" else np.float32
    axes = []
    for a, (n, out) in enumerate(zip(inputs, outputs, strict=True)):
        step = real(n) / real(max(out, 1)) if scales is None else real(1 / scales[a])
        if n and _repeats(kernel, exact, rank, n, out):
            axes.append(AxisRule(name, out, ExactMap(Fraction(out, n), centred=False)))
        elif kernel == "cuda":
            axes.append(AxisRule(name, out, Float32Map(np.float32(step), centred=exact)))
        else:
            axes.append(AxisRule(name, out, partial(_sources_on_cpu, step, exact, kernel)))
    return axes


def _repeats(kernel: str, exact: bool, rank: int, n: int, out: int) -> bool:
    """Whether the kernel takes each pixel once or twice, whatever the scale factor."""
    if kernel == "cuda":
        return rank == 2 and out == n
    return kernel == "innermost" and not exact and out in (n, 2 * n)


def _sources_on_cpu(step: np.floating, exact: bool, kernel: str, outputs: Array) -> Array:
    index = outputs.astype(step.dtype)
    if not exact:
        position = index * step
    elif kernel == "innermost":
        position = (outputs + 0.5) * np.float64(step)
    else:  # it finds the centre with one rounding, then the nearest index
        centre = ((index + 0.5).astype(np.float64) * step - 0.5).astype(step.dtype)
        position = np.maximum(centre, 0).astype(np.float64) + 0.5
    return np.floor(position.astype(np.float32)).astype(np.int64)
