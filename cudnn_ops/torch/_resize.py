"""interpolate, in all its modes."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.layout import Shape
from ..errors import UnsupportedError
from ._arguments import channels_first, is_sequence, per_axis, require_tensor, text
from ._nearest_rules import kernel_for
from ._resize_ops import filtered, nearest
from ._symbolic import constant, truncated

_NEAREST_MODES = ("nearest", "nearest-exact")
_PLAIN_MODES = (*_NEAREST_MODES, "area")  # which take any rank, and no further option
_FILTER_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2, "lanczos": 2}
_MODES = (*_PLAIN_MODES, *_FILTER_RANKS)


class _BadMode(ValueError, UnsupportedError):
    """A bad argument, for which PyTorch raises NotImplementedError."""


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Resizes an image, with the values that eager PyTorch gives on the same device.

    Args:
        input: ``(N, C, *spatial)`` with one to three spatial axes. The nearest modes take any type,
            and the others the float and complex types and 8- and 16-bit integers.
        size: The output's spatial sizes: one integer, or one per axis.
        scale_factor: In place of ``size``. It gives ``floor(in * scale_factor)``.
        mode: ``"nearest"``, ``"nearest-exact"`` or ``"area"`` for any rank; ``"linear"`` for one
            axis; ``"bilinear"``, ``"bicubic"`` or ``"lanczos"`` for two; ``"trilinear"`` for three.
        align_corners: For the linear and cubic modes.
        recompute_scale_factor: Use the scale factor only to find the size.
        antialias: For ``"bilinear"`` and ``"bicubic"``. ``"lanczos"`` requires it.

    Returns:
        ``(N, C, *size)`` in ``input``'s memory format. The gradient is the exact adjoint.

    >>> interpolate(torch.tensor([[[0.0, 8.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 2.0, 6.0, 8.0]]]
    """
    require_tensor("input", input)
    mode = text(mode)
    _check_mode(mode, input.dim() - 2, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        given = "neither" if size is None else "both"
        raise ValueError(f"exactly one of size and scale_factor must be given, got {given}")
    x = channels_first("input", input) if channels_last else input
    if scale_factor is not None:
        outputs, scales = scaled(x.shape, scale_factor, recompute_scale_factor or mode == "area")
    elif recompute_scale_factor:
        raise ValueError("recompute_scale_factor cannot be set when size is given")
    else:
        outputs, scales = per_axis("size", size, x.dim() - 2), None
    common = channels_last, deterministic, backend
    if mode in _NEAREST_MODES:
        y: Tensor = nearest((x,), (outputs, scales, mode != "nearest", kernel_for(x), *common))
    else:
        aligned = False if align_corners is None else align_corners
        y = filtered((x,), (outputs, scales, mode, aligned, bool(antialias), *common))
    return y.movedim(1, -1) if channels_last else y


def _check_mode(mode: Any, rank: int, align_corners: Any, antialias: Any) -> None:
    """Allows the combinations that PyTorch allows."""
    if type(mode) is not str or mode not in _MODES:
        raise _BadMode(f"mode must be one of {', '.join(map(repr, _MODES))}, got {mode!r}")
    if mode in _PLAIN_MODES:
        if align_corners is not None:
            raise ValueError(f"align_corners cannot be set with mode={mode!r}")
    elif rank != _FILTER_RANKS[mode]:
        raise _BadMode(
            f"mode={mode!r} needs an input with {_FILTER_RANKS[mode] + 2} axes, got {rank + 2}"
        )
    if antialias and _FILTER_RANKS.get(mode) != 2:
        raise ValueError(f"antialias cannot be set with mode={mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("mode='lanczos' needs antialias=True, and cannot take align_corners=True")


def scaled(shape: Shape, given: Any, recompute: Any) -> tuple[Shape, tuple[float, ...] | None]:
    """The output's spatial sizes, and the scales if they have any further use."""
    rank = len(shape) - 2
    if type(given) in (int, float) or not is_sequence(given):
        scales = (_scale(given, recompute),) * rank
    elif len(given) == rank:
        scales = tuple([_scale(item, recompute) for item in given])
    else:
        raise ValueError(f"scale_factor must be one number or {rank}, one per axis; got {given!r}")
    if recompute:
        return tuple([_own_product(shape[2 + a], scales[a]) for a in range(rank)]), None
    outputs: Shape = ()
    for axis, scale in enumerate(scales, 2):
        # A whole scale keeps a symbolic size simple enough for export to reason about.
        outputs += (shape[axis] * int(scale) if scale % 1 == 0 else truncated(shape[axis] * scale),)
    return outputs, scales


def _scale(given: Any, recompute: Any) -> Any:
    """A float, which a trace keeps. A scale that is to be recomputed stays as it is."""
    if type(given) not in (int, float):
        if isinstance(given, Enum) and isinstance(given, (int, float)):
            given = given.value
        elif isinstance(given, np.integer):  # whose product with a size may wrap around
            given = int(given)
        elif not isinstance(given, (np.ndarray, torch.SymInt)) and not hasattr(given, "__float__"):
            raise TypeError(f"scale_factor must consist of real numbers, got {given!r}")
    if recompute and torch.compiler.is_compiling():
        return given  # whose value may be unknown. The operator checks the size.
    scale = given if recompute else constant(float(given))
    if not 0 < scale < math.inf:
        raise ValueError(f"scale_factor must be positive and finite, got {given!r}")
    return scale


def _own_product(size: int, scale: Any) -> Any:
    """In the scale's own type, as PyTorch finds it: 10 * 0.7 reaches 7 only in float32."""
    product = size * scale
    return product.long().item() if isinstance(product, Tensor) else truncated(product)
