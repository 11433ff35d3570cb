"""The three functions' options, checks and problems. Scores are (N, C, *spatial) in these."""

import numbers
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.function import Spec
from ..._core.images import ImageAxes
from ..._core.layout import DType, Layout, Shape
from ..._core.operator import Call
from ..._core.program import Buffer
from ..._planning.launches import sum_type
from ..nearest.problem import output_shape
from ..resize import problem as resizes
from ..resize.weights import AxisFilter

INTEGER_TYPES = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
REDUCTIONS = ("mean", "sum", "none")
SAVED = ("statistics", "total_weight")
PER_PIXEL = 2  # statistics: the greatest score, and the factor of the exponentials


class LossOptions(NamedTuple):
    align_corners: bool
    ignore_index: int
    reduction: str
    label_smoothing: float
    channels_last: bool = False


class ArgmaxOptions(NamedTuple):
    size: Shape | None  # this and the scale are from `size_and_scale`, except in PyTorch's schema
    scale: tuple[float, ...] | None
    align_corners: bool
    dtype: str
    channels_last: bool = False


class LabelOptions(NamedTuple):
    size: Shape | None
    scale: tuple[float, ...] | None
    align_corners: bool


@dataclass(frozen=True)
class Labelling:
    """`y` is (N, *spatial), and so is `x` if it holds labels."""

    x: Buffer
    y: Buffer
    filters: list[AxisFilter]
    channels_last: bool = False

    @property
    def results(self) -> tuple[Layout]:
        return (self.y.layout,)


@dataclass(frozen=True)
class Loss:
    """Going backward, `y` is its gradient. The array functions save nothing."""

    logits: Buffer
    target: Buffer
    weight: Buffer | None
    y: Buffer
    saved: tuple[Buffer, ...]
    filters: list[AxisFilter]
    options: LossOptions  # checked
    results: tuple[Layout, ...]
    dlogits: Buffer | None = None


def loss(
    call: Call, logits: Layout, target: Layout, weight: Layout | None, out: Layout | None
) -> Loss:
    options = _checked(call.options)
    scores = _scores("logits", logits, options.channels_last)
    _check_target(target, scores, logits.shape)
    if weight is not None:
        checks.require_float("weight", weight)
        if weight.shape != scores.shape[1:2]:
            raise ValueError(
                f"weight must have shape ({scores.shape[1]},), one for each class; "
                f"got {weight.shape}"
            )
    filters = _filters("logits", scores.shape, target.shape[1:], None, options.align_corners)
    y, *saved = [Layout.dense(*own) for own in loss_results(options, logits, target, weight)]
    y, slots = checks.result_layout(y, out), call.slots
    kept = [
        Buffer(slots[name], own) for name, own in zip(SAVED, saved, strict=True) if name in slots
    ]
    return Loss(
        logits=Buffer(slots["logits"], scores),
        target=Buffer(slots["target"], target),
        weight=weight and Buffer(slots["weight"], weight),
        y=Buffer(slots["dy" if call.operator.gradients else "y"], y),
        saved=tuple(kept),
        filters=filters,
        options=options,
        results=(y, *[own.layout for own in kept]),
    )


def loss_backward(
    call: Call,
    dy: Layout,
    logits: checks.Operand,
    target: Layout,
    weight: Layout | None,
    *saved: Layout,
) -> Loss:
    logits = checks.require_values("logits", logits, "for its gradient")
    problem = loss(call, logits, target, weight, None)
    checks.require_float("dy", dy)
    checks.require_like("dy", dy, problem.y.layout.shape, dy.dtype)
    for name, given, (_, due) in zip(SAVED, saved, problem.saved, strict=False):
        checks.require_like(name, given, due.shape, due.dtype)
    axes = ImageAxes(problem.options.channels_last)
    dlogits = axes.result(problem.logits.layout.shape, logits.dtype, like=problem.logits.layout)
    return replace(
        problem,
        y=problem.y._replace(layout=dy),
        saved=tuple(map(Buffer, [own.slot for own in problem.saved], saved)),
        dlogits=Buffer(call.slots["dlogits"], dlogits),
        results=(axes.outward(dlogits),),
    )


def loss_results(options: LossOptions, logits: Any, target: Any, weight: Any) -> tuple[Spec, ...]:
    """The labels' total weight stands once for each image, and is 0 under "none"."""
    real = sum_type(logits.dtype)
    shape = target.shape if options.reduction == "none" else ()
    return Spec(shape, real), Spec((*target.shape, PER_PIXEL), real), Spec(target.shape[:1], real)


def argmax(call: Call, scores: Layout, out: Layout | None) -> Labelling:
    size, scale, align_corners, dtype, channels_last = call.options
    channels_last = checks.flag("channels_last", channels_last)
    x = _scores("scores", scores, channels_last)
    if np.iinfo(dtype).max < x.shape[1] - 1:
        raise ValueError(f"dtype must hold the {x.shape[1]} classes of scores, got {dtype}")
    filters = _filters("scores", x.shape, size, scale, align_corners)
    y = checks.result_layout(_label_map(x.shape[0], filters, np.dtype(dtype)), out)
    return Labelling(
        Buffer(call.slots["scores"], x), Buffer(call.slots["y"], y), filters, channels_last
    )


def labels(call: Call, x: Layout, out: Layout | None) -> Labelling:
    checks.require_type("labels", x, (*INTEGER_TYPES, "bool"))
    if x.ndim not in (2, 3, 4):
        expected = "(N, *spatial) with 1 to 3 spatial axes"
        raise ValueError(f"labels must have shape {expected}, got {x.shape}")
    if isinstance(size := call.options.size, tuple) and len(size) != x.ndim - 1:
        raise ValueError(
            f"size must have one integer for each spatial axis of labels, which is (N, *spatial) "
            f"without channels; got {size} for labels of shape {x.shape}"
        )
    filters = _filters("labels", x.insert_axis(1).shape, *call.options)
    y = checks.result_layout(_label_map(x.shape[0], filters, x.dtype), out)
    return Labelling(Buffer(call.slots["labels"], x), Buffer(call.slots["y"], y), filters)


def argmax_results(options: ArgmaxOptions, scores: Spec) -> tuple[Spec]:
    return (Spec((scores.shape[0], *_sizes(options, scores.shape[2:])), np.dtype(options.dtype)),)


def label_results(options: LabelOptions, x: Spec) -> tuple[Spec]:
    return (Spec((x.shape[0], *_sizes(options, x.shape[1:])), x.dtype),)


def _sizes(options: Any, inputs: Shape) -> Shape:
    """From a size, or a Ratio, for each axis."""
    ratios = zip(inputs, options.scale or (), strict=False)
    return options.size or tuple([n * above // below for n, (above, below) in ratios])


def integer_type(dtype: Any) -> str:
    """Its name, which is safe as a cache key."""
    if type(dtype) is str and dtype in INTEGER_TYPES:
        return dtype
    try:
        own = np.dtype(str.__str__(dtype) if isinstance(dtype, str) else dtype)
    except (TypeError, ValueError, SyntaxError, KeyError):
        own = None
    if own is None or own.kind not in "iu" or not own.isnative:
        raise TypeError(f"dtype must be an integer type, such as 'int64' or 'uint8'; got {dtype!r}")
    return own.name


def _checked(options: LossOptions) -> LossOptions:
    align_corners, ignore_index, reduction, smoothing, channels_last = options
    if not isinstance(ignore_index, int):
        raise TypeError(f"ignore_index must be an integer, got {ignore_index!r}")
    is_float = isinstance(smoothing, np.generic) and checks.is_float(smoothing.dtype)
    if not (is_float or isinstance(smoothing, numbers.Real)):
        raise TypeError(f"label_smoothing must be a real number, got {smoothing!r}")
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, got {smoothing!r}")
    return LossOptions(
        checks.flag("align_corners", align_corners),
        ignore_index,
        checks.choice("reduction", reduction, REDUCTIONS),
        float(smoothing),
        checks.flag("channels_last", channels_last),
    )


def _scores(name: str, given: Layout, channels_last: bool) -> Layout:
    checks.require_float(name, given)
    axes = ImageAxes(channels_last)
    axes.require_spatial_axes(given, name)
    scores = axes.inward(given)
    if not scores.shape[1]:
        raise ValueError(f"{name} must have at least one class, got shape {given.shape}")
    return scores


def _check_target(target: Layout, scores: Layout, given: Shape) -> None:
    checks.require_type("target", target, INTEGER_TYPES)
    batch, rank = scores.shape[0], scores.ndim - 2
    if target.ndim != 1 + rank or target.shape[0] != batch:
        raise ValueError(
            f"target must have shape (N, *spatial) with N = {batch} and {rank} spatial axes, "
            f"like logits of shape {given}; got {target.shape}"
        )


def _filters(name: str, shape: Shape, size: Any, scale: Any, aligned: Any) -> list[AxisFilter]:
    """Those of `resize`, for an image of this shape."""
    options = resizes.Options(size, scale, "linear", aligned, False, False)
    filters = resizes.exact_filters(shape[2:], options)
    if prod(output_shape((shape[0], 1, *shape[2:]), filters)) and not prod(shape):
        raise ValueError(f"{name} must have a pixel on every spatial axis, got sizes {shape[2:]}")
    return filters


def _label_map(batch: int, filters: list[AxisFilter], dtype: DType) -> Layout:
    return Layout.dense((batch, *[own.size for own in filters]), dtype)
