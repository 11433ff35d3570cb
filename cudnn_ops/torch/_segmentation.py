"""resize_cross_entropy, resize_argmax and resize_labels, and their operators."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import DTypeLike
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.operator import Call
from .._ops.nearest.scales import fractions
from .._ops.segmentation.api import ARGMAX, LABELS, LOSS
from .._ops.segmentation.problem import INTEGER_TYPES, integer_type
from ..errors import UnsupportedError
from ._arguments import channels_first, integer, is_sequence, per_axis, require_tensor, text
from ._register import register
from ._schema import Conventions
from ._symbolic import constant

_TYPE_NAMES = {getattr(torch, name): name for name in INTEGER_TYPES}


def resize_cross_entropy(
    logits: Tensor,
    target: Tensor,
    *,
    align_corners: bool = False,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """``cross_entropy(interpolate(logits, target.shape[1:]), target)``, without the resized logits.

    Args:
        logits: ``(N, C, *spatial)``, which is resized linearly over one to three axes.
        target: ``(N, *size)`` of any integer type. A label that is neither a class nor
            ``ignore_index`` raises ValueError on the CPU, and gives a NaN loss on a GPU.
        align_corners: As for ``interpolate``.
        weight, ignore_index, reduction, label_smoothing: As for ``cross_entropy``.

    Returns:
        The loss in float32, or in float64 for such logits. It and its gradient are deterministic.

    >>> logits, target = torch.tensor([[[1000.0], [-1000.0]]]), torch.tensor([[0, 1]])
    >>> resize_cross_entropy(logits, target).item()
    1000.0
    """
    require_tensor("logits", logits)
    require_tensor("target", target)
    if weight is not None:
        require_tensor("weight", weight)
        if weight.requires_grad and torch.is_grad_enabled():
            raise UnsupportedError("resize_cross_entropy has no gradient by weight; detach it")
    scores = channels_first("logits", logits) if channels_last else logits
    ignored, smoothing = integer("ignore_index", ignore_index), _real(label_smoothing)
    options = align_corners, ignored, text(reduction), smoothing, deterministic, backend
    loss: Tensor = _loss((scores, target, weight), options)[0]
    return loss


def resize_argmax(
    scores: Tensor,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    align_corners: bool = False,
    dtype: torch.dtype | DTypeLike = "int64",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """The best class at each pixel of linearly resized scores, as `cudnn_ops.resize_argmax` has it.

    ``(N, C, *spatial)`` becomes ``(N, *size)`` of the integer type ``dtype``.

    >>> resize_argmax(torch.tensor([[[4.0, 0.0], [0.0, 1.0], [2.5, 1.0]]]), 4).tolist()
    [[0, 0, 2, 1]]
    """
    require_tensor("scores", scores)
    x = channels_first("scores", scores) if channels_last else scores
    geometry, name = _geometry(size, scale, x.dim() - 2), _type_name(dtype)
    y: Tensor = _argmax((x.detach(),), (*geometry, align_corners, name, deterministic, backend))
    return y


def resize_labels(
    labels: Tensor,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    align_corners: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Resizes a label map with smooth borders, as `cudnn_ops.resize_labels` does.

    ``(N, *spatial)`` of any integer type or bool becomes ``(N, *size)`` in that type.

    >>> resize_labels(torch.tensor([[1, 9]]), 4).tolist()
    [[1, 1, 9, 9]]
    """
    require_tensor("labels", labels)
    geometry = _geometry(size, scale, labels.dim() - 1)
    y: Tensor = _labels((labels,), (*geometry, align_corners, deterministic, backend))
    return y


def _real(smoothing: Any) -> Any:
    """Anything that is no number stays as it is, for the problem to refuse."""
    is_number = isinstance(smoothing, (int, float)) or (
        hasattr(smoothing, "__float__") and not is_sequence(smoothing)
    )
    return constant(float(smoothing)) if is_number else smoothing


def _type_name(dtype: Any) -> str:
    if isinstance(dtype, torch.dtype) and dtype in _TYPE_NAMES:
        return _TYPE_NAMES[dtype]
    return integer_type(text(dtype))


def _geometry(size: Any, scale: Any, rank: int) -> tuple[Any, Any]:
    """The size and the scale, for each axis."""
    sizes = None if size is None else per_axis("size", size, rank)
    if scale is None:
        return sizes, None
    return sizes, tuple([_scale(own) for own in (scale if is_sequence(scale) else [scale] * rank)])


def _scale(given: Any) -> Any:
    if type(given) in (int, float):
        return constant(float(given))
    if is_dynamo_compiling():
        return torch.compiler.disable(_as_float)(given)  # type: ignore[no-untyped-call]
    return _as_float(given)


def _as_float(given: Any) -> Any:
    """One that is read as the same fraction, which a float32's own value is not."""
    ratio: Any = fractions(
        given.numpy(force=True).reshape(()) if isinstance(given, Tensor) else given
    )
    return ratio.numerator / ratio.denominator


def _with_fractions(call: Call, first: Tensor) -> Call:
    scale = call.options.scale
    return call._replace(options=call.options._replace(scale=scale and fractions(scale)))


_loss = register(LOSS, Conventions())
_argmax = register(ARGMAX, Conventions(amended=_with_fractions))
_labels = register(LABELS, Conventions(amended=_with_fractions))
