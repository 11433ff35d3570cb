"""interpolate, in its two nearest modes."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core import checks
from .._core.layout import Shape
from .._ops.resize.api import operators
from ..errors import UnsupportedError
from . import _resize_rules
from ._arguments import (
    channels_first,
    is_sequence,
    looks_channels_last,
    per_axis,
    require_tensor,
    text,
)
from ._autograd import Gradient, Options, Tensors
from ._op import Op, Signature
from ._request import Request
from ._symbolic import constant, truncated

_FORWARD, _BACKWARD = operators("interpolate", _resize_rules.rules)


class _Options(NamedTuple):
    size: Shape
    scales: tuple[float, ...] | None
    exact: bool
    kernel: str
    innermost: bool
    deterministic: bool
    backend: str

    def lowered(self, tensor: Tensor) -> Options:
        """A program that was exported on the CPU names a CPU kernel, even once it is on a GPU."""
        kernel = "cuda" if tensor.is_cuda else self.kernel
        return False, self.deterministic, self.size, self.scales, self.exact, kernel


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
    """Nearest-neighbour resize, with the indices that PyTorch reads on the same device.

    Args:
        input: ``(N, C, *spatial)`` with one to three spatial axes, of any type.
        size: The output's spatial sizes: one integer, or one per axis.
        scale_factor: In place of ``size``. It gives ``floor(in * scale_factor)``.
        mode: ``"nearest"`` or ``"nearest-exact"``. Any other is an `UnsupportedError`.
        recompute_scale_factor: Use the scale factor only to find the size.
        align_corners, antialias: For the other modes; they must keep their defaults.

    Returns:
        ``(N, C, *size)`` in ``input``'s memory format. The gradient is the exact adjoint.

    >>> interpolate(torch.tensor([[[1.0, 2.0, 3.0]]]), scale_factor=1.5).tolist()
    [[[1.0, 1.0, 2.0, 3.0]]]
    """
    require_tensor("input", input)
    mode = text(mode)
    if mode not in ("nearest", "nearest-exact"):
        raise UnsupportedError(
            f"mode must be 'nearest' or 'nearest-exact', got {mode!r}. "
            "For the other modes, use torch.nn.functional.interpolate"
        )
    if align_corners is not None or antialias:
        name = "antialias" if antialias else "align_corners"
        raise ValueError(f"{name} cannot be set with mode={mode!r}")
    if (size is None) == (scale_factor is None):
        given = "neither" if size is None else "both"
        raise ValueError(f"exactly one of size and scale_factor must be given, got {given}")
    x = channels_first("input", input) if channels_last else input
    if scale_factor is not None:
        outputs, scales = _scaled(x.shape, scale_factor, recompute_scale_factor)
    elif recompute_scale_factor:
        raise ValueError("recompute_scale_factor cannot be set when size is given")
    else:
        outputs, scales = per_axis("size", size, x.dim() - 2), None
    rule = (outputs, scales, mode != "nearest", _resize_rules.kernel_for(x))
    options = (*rule, channels_last, deterministic, backend)
    y: Tensor = _forward((x,), options)
    return y.movedim(1, -1) if channels_last else y


def _scaled(shape: Shape, given: Any, recompute: Any) -> tuple[Shape, tuple[float, ...] | None]:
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


def _lower(strict: bool, x: Tensor, *options: Any) -> Request:
    named = _Options(*options)
    innermost = checks.flag("channels_last", named.innermost) or looks_channels_last(x)
    return Request(_FORWARD, named.backend, (x,), named.lowered(x), innermost)


def _lower_backward(strict: bool, dy: Tensor, shape: Shape, *options: Any) -> Request:
    named = _Options(*options)
    return Request(_BACKWARD, named.backend, (dy, shape), named.lowered(dy), wanted=(True,))


def _shape(x: Tensor, *options: Any) -> Shape:
    return (*x.shape[:2], *_Options(*options).size)


def _gradient(needs: Shape, options: Options, x: Shape, dy: Tensor) -> Tensors:
    return (_backward((dy,), (x, *options)),)


def _second_gradient(needs: Shape, options: Options, dy: Shape, vx: Tensor) -> Tensors:
    return (_forward((vx,), options[1:]),)


_OF_X = Signature("interpolate", ("x",), _Options)
_OF_DY = Signature("interpolate_backward", ("dy",), _Options, "SymInt[] shape")
_forward = Op(_OF_X, _lower, _shape, Gradient(_gradient, is_linear=True))
_backward = Op(_OF_DY, _lower_backward, _BACKWARD, Gradient(_second_gradient, is_linear=True))
