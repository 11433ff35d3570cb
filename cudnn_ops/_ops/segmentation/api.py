"""resize_cross_entropy and its gradient, resize_argmax, and resize_labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..._arrays import call
from ..._core import checks
from ..._core.function import DY, Function
from ..._core.images import image_order
from ..._core.layout import Array
from ..._core.operator import Argument
from ..nearest.scales import size_and_scale
from . import problem as problems
from . import reference, samples
from .kernels import argmax, labels, loss


def _loss_keyed(
    align_corners: Any, ignore_index: Any, reduction: Any, label_smoothing: Any, channels_last: Any
) -> tuple[Any, ...]:
    ignored = checks.integers("ignore_index", ignore_index)
    smoothing = label_smoothing[()] if isinstance(label_smoothing, np.ndarray) else label_smoothing
    return align_corners, ignored, reduction, smoothing, channels_last


def _labels_keyed(size: Any, scale: Any, align_corners: Any) -> tuple[Any, ...]:
    return *size_and_scale(size, scale), align_corners


def _argmax_keyed(
    size: Any, scale: Any, align_corners: Any, dtype: Any, channels_last: Any
) -> tuple[Any, ...]:
    return *_labels_keyed(size, scale, align_corners), problems.integer_type(dtype), channels_last


LOSS = Function(
    "resize_cross_entropy",
    (
        Argument("logits", gradient_order=image_order),
        Argument("target", has_gradient=False),
        Argument("weight", may_be_none=True, has_gradient=False, is_shared=True),
    ),
    problems.LossOptions,
    describe=(problems.loss, problems.loss_backward),
    reference=(reference.loss, reference.loss_backward),
    backends={"native": loss.plan},
    keyed=_loss_keyed,
    results=problems.loss_results,
    saved=problems.SAVED,
    samples=samples.LOSSES,
)
ARGMAX = Function(
    "resize_argmax",
    (Argument("scores", has_gradient=False),),
    problems.ArgmaxOptions,
    describe=(problems.argmax,),
    reference=(reference.argmax,),
    backends={"native": argmax.plan},
    keyed=_argmax_keyed,
    results=problems.argmax_results,
    samples=samples.ARGMAXES,
)
LABELS = Function(
    "resize_labels",
    (Argument("labels", has_gradient=False),),
    problems.LabelOptions,
    describe=(problems.labels,),
    reference=(reference.labels,),
    backends={"native": labels.plan},
    keyed=_labels_keyed,
    results=problems.label_results,
    samples=samples.LABELS,
)

# On arrays nothing is saved, so the backward pass finds the statistics again.
_FORWARD, _BACKWARD = replace(LOSS.forward, saved=()), replace(LOSS, saved=()).backward
_BACKWARD_OF_NUMBER = replace(
    _BACKWARD, arguments=(DY._replace(may_be_on_host=True), *_BACKWARD.arguments[1:])
)


def resize_cross_entropy(
    logits: Array,
    target: Array,
    *,
    align_corners: bool = False,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """The cross-entropy of logits that are resized linearly to the target's size, but never stored.

    Args:
        logits: ``(N, C, *spatial)`` of a float type, with one to three spatial axes.
        target: ``(N, *size)`` of any integer type. A label that is neither a class nor
            ``ignore_index`` raises ValueError on the CPU, and gives a NaN loss on a GPU.
        align_corners: As for `resize`.
        weight, ignore_index, reduction, label_smoothing: As for PyTorch's ``cross_entropy``.
        channels_last, backend, deterministic, out: As for `grid_sample`.

    Returns:
        An array without axes, or ``(N, *size)`` under ``"none"``. It is float32, or float64 for
        such logits, and always deterministic.

    >>> import numpy as np
    >>> logits, target = np.array([[[1000.0], [-1000.0]]]), np.array([[0, 1]])
    >>> resize_cross_entropy(logits, target, reduction="none").tolist()
    [[0.0, 2000.0]]
    """
    options = _loss_keyed(align_corners, ignore_index, reduction, label_smoothing, channels_last)
    return call(_FORWARD, (logits, target, weight), options, backend, deterministic, out)


def resize_cross_entropy_backward(
    dy: Array | float,
    logits: Array,
    target: Array,
    *,
    align_corners: bool = False,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Array:
    """The gradient of `resize_cross_entropy` by ``logits``, which is always deterministic.

    ``dy`` has the loss's shape, so it is ``(N, *size)`` under ``"none"``, and else may be a number.

    >>> import numpy as np
    >>> resize_cross_entropy_backward(1.0, np.zeros((1, 2, 1)), np.array([[1, 1]])).tolist()
    [[[0.5], [-0.5]]]
    """
    options = _loss_keyed(align_corners, ignore_index, reduction, label_smoothing, channels_last)
    operator = _BACKWARD
    if isinstance(dy, np.floating | np.integer | float) or (
        isinstance(dy, int) and abs(dy) < 2**63
    ):
        operator, dy = _BACKWARD_OF_NUMBER, np.array(dy, np.float64)
    return call(operator, (dy, logits, target, weight), options, backend, deterministic)


def resize_argmax(
    scores: Array,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    align_corners: bool = False,
    dtype: DTypeLike = "int64",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """``resize(scores).argmax(1)``, without storing or rounding the resized scores.

    Args:
        scores: ``(N, C, *spatial)`` of a float type, with one to three spatial axes.
        size, scale, align_corners: As for `resize`.
        dtype: The result's integer type, which must hold every class.
        channels_last, backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, *size)``. The lowest class wins a tie, and a NaN beats every number.

    >>> import numpy as np
    >>> resize_argmax(np.array([[[4.0, 0.0], [0.0, 1.0], [2.5, 1.0]]]), 4).tolist()
    [[0, 0, 2, 1]]
    """
    options = _argmax_keyed(size, scale, align_corners, dtype, channels_last)
    return call(ARGMAX.forward, (scores,), options, backend, deterministic, out)


def resize_labels(
    labels: Array,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    align_corners: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Resizes a label map with smooth borders, as a linear resize of one mask per label would.

    Args:
        labels: ``(N, *spatial)`` of any integer type or bool, with one to three spatial axes.
        size, scale, align_corners: As for `resize`.
        backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, *size)`` in that type. An output has the label with the greatest sum of weights among
        its taps, and the lowest label wins a tie.

    >>> import numpy as np
    >>> resize_labels(np.array([[1, 9]]), 4).tolist()
    [[1, 1, 9, 9]]
    """
    options = _labels_keyed(size, scale, align_corners)
    return call(LABELS.forward, (labels,), options, backend, deterministic, out)
