"""The switch's hooks for interpolate. `interpolating` catches the modes that have no operator."""

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.layout import Shape
from .. import _private, _resize_ops
from .._arguments import looks_channels_last
from .._autograd import Options
from .._nearest_rules import kernel_for
from .._op import Op, is_autocast
from .._resize import scaled
from .._symbolic import is_known, typical_sizes
from . import offers
from .gains import FAILING, Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Hook, Offer, elements

FUNCTION = "interpolate"
NO_OPERATOR = ""
NUMBERS = frozenset((int, float))
# The resizes whose gradient is channels-last if dy is.
FOLLOWING_DY = (
    "upsample_nearest2d",
    "_upsample_nearest_exact2d",
    "upsample_bilinear2d",
    "_upsample_bilinear2d_aa",
    "upsample_trilinear3d",
)
MIN_DIVERTED_CHANNELS = 16  # with fewer, the diverted resize gives a contiguous result on a GPU
# Of an axis's two sizes. Past it, PyTorch's pooling on a GPU overflows, and reads out of bounds.
MAX_POOLED_PRODUCT = 2**31 - 1
# Results for each input pixel, from where a resize's atomic sums wait for each other.
CROWDED, CROWDED_IN_HALF_PRECISION = 32, 8
RATES = {
    **dict.fromkeys(("nearest", "nearest-exact"), Rate(2.5, 2, Compiled.NEVER)),
    **dict.fromkeys(
        ("linear", "bilinear", "trilinear"),
        Rate(4, 12, Compiled.IN_TRAINING, forward_step=0.18, backward_step=0.05),
    ),
    "bicubic": Rate(10, 110, Compiled.ALWAYS, forward_step=0.5, backward_step=2.4),
    "area": Rate(6, 8, Compiled.IN_TRAINING),
}
ANTIALIASED = {
    **dict.fromkeys(("bilinear", "bicubic"), Rate(7, 21, Compiled.ALWAYS)),
    "lanczos": FAILING,  # which PyTorch lacks on a GPU
}


class Resize(NamedTuple):
    operator: str  # in aten
    rank: int
    mode: str
    antialias: bool = False

    @property
    def rate(self) -> Rate:
        return (ANTIALIASED if self.antialias else RATES)[self.mode]


def nearest(kind: Resize, x: Tensor, size: Any, scales: Any) -> Offer | str:
    geometry = _resized(kind, x, size, scales)
    if isinstance(geometry, str):
        return geometry
    if x.dtype not in (*FLOATS, torch.uint8):
        return OTHER_TYPE
    options = *geometry, kind.mode == "nearest-exact", kernel_for(x), offers.PLANAR, *COMMON
    return _resize(kind, _resize_ops.nearest, options, x)


def filtered(kind: Resize, x: Tensor, size: Any, align_corners: Any, scales: Any) -> Offer | str:
    geometry = _resized(kind, x, size, scales)
    if isinstance(geometry, str):
        return geometry
    if x.dtype not in _filtered_types(kind, x.is_cuda):
        return OTHER_TYPE
    if kind.mode == "lanczos" and align_corners:
        return BAD_ARGUMENTS
    options = *geometry, kind.mode, align_corners, kind.antialias, offers.PLANAR, *COMMON
    return _resize(kind, _resize_ops.filtered, options, x)


def _filtered_types(kind: Resize, is_cuda: bool) -> tuple[torch.dtype, ...]:
    if is_cuda or kind.rank != 2 or kind.mode == "area":
        return FLOATS
    floats = (torch.float32, torch.float64) if kind.antialias else FLOATS
    return (*floats, torch.uint8)


def _area(rank: int, x: Tensor, size: Any) -> Offer | str:
    offer = filtered(Resize(f"adaptive_avg_pool{rank}d", rank, "area"), x, size, False, None)
    if isinstance(offer, str):
        return offer
    products = map(operator.mul, typical_sizes(x.shape[2:]), typical_sizes(size))
    overflows = max(products) > MAX_POOLED_PRODUCT
    return offer._replace(work=Work(FAILING)) if overflows else offer


AREAS = {rank: partial(_area, rank) for rank in (1, 2, 3)}


def diverted(x: Tensor, size: Any, align_corners: Any, scales: Any) -> Offer | str:
    """The linear resize that PyTorch builds of indexing. It has no rule for autocast."""
    if x.dim() not in (4, 5) or type(align_corners) is not bool:
        return BAD_ARGUMENTS
    if not all(isinstance(scale, int | float) for scale in scales or ()):
        return "a scale is not a Python number, so its product may be rounded in another way"
    kind = Resize(NO_OPERATOR, x.dim() - 2, "bilinear" if x.dim() == 4 else "trilinear")
    offer = filtered(kind, x, size, align_corners, scales) if x.dtype in FLOATS else OTHER_TYPE
    if isinstance(offer, str):
        return offer
    if any(s != 1 and is_known(n * s // 1 == n) for n, s in zip(x.shape[2:], scales or ())):  # noqa: B905
        return "a scale keeps an axis's size, where PyTorch's kernel and its indexing disagree"
    if x.is_cuda and is_known(x.shape[1] < MIN_DIVERTED_CHANNELS):
        return offer._replace(run=partial(_made_contiguous, offer.run))
    return offer


def _made_contiguous(run: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    return run(*tensors).contiguous()


def _resized(kind: Resize, x: Tensor, size: Any, scales: Any) -> tuple[Shape, Any] | str:
    """The result's spatial sizes, and the scales."""
    if x.dim() != kind.rank + 2 or (size is None) == (scales is None):
        return BAD_ARGUMENTS
    if len(scales if size is None else size) != kind.rank:
        return BAD_ARGUMENTS
    if size is None:
        if not all(0 < scale < 2**63 / max(elements(x.shape[2:]), 1) for scale in scales):
            return BAD_ARGUMENTS
        size, scales = scaled(x.shape, scales, False)
    if elements(size) >= 2**63:
        return BAD_ARGUMENTS
    return offers.EMPTY if offers.has_zero((*x.shape[1:], *size)) else (tuple(size), scales)


def _resize(kind: Resize, op: Op, options: Options, x: Tensor) -> Offer:
    run = partial(offers.run_op, op, options)
    if kind.operator != NO_OPERATOR and _private.has_autocast_rule(kind.operator, x.device.type):
        run = partial(_in_float32_under_autocast, op, options)
    if kind.operator not in FOLLOWING_DY:
        run = partial(offers.with_gradients_in, _pools_channels_last(kind, x, options[0]), run)
    planes = elements(x.shape[:2])
    results = planes * elements(options[0])
    reads_every_pixel = kind.antialias or kind.mode == "area"
    values = max(elements(x.shape), results) if reads_every_pixel else results
    has_own_kernel = kind.mode == "bilinear" and looks_channels_last(x)  # which has no loop
    crowding = max(_crowding(kind, x, max(values, 1) / max(elements(x.shape), 1)), 1)
    return Offer(run, Work(kind.rate, values, 0 if has_own_kernel else planes, crowding))


def _crowding(kind: Resize, x: Tensor, values_per_pixel: float) -> float:
    """By how much more PyTorch's gradient takes than its rate says."""
    if "nearest" in kind.mode:  # it gathers, for every pixel
        return 1 / values_per_pixel
    is_last = looks_channels_last(x)
    if kind.mode == "area" and is_last:  # so does this one
        return 1
    is_slow = x.dtype in offers.HALVES and not (kind.mode == "bilinear" and is_last)
    return values_per_pixel / (CROWDED_IN_HALF_PRECISION if is_slow else CROWDED)


def _pools_channels_last(kind: Resize, x: Tensor, size: Shape) -> bool:
    """For a single pixel, PyTorch takes a plain mean."""
    is_pooled = kind.mode == "area" and elements(size) != 1
    return is_pooled and _resize_ops.pools_channels_last(x.detach())


def _in_float32_under_autocast(op: Op, options: Options, x: Tensor) -> Tensor:
    return offers.run_op(
        op, options, x.float() if x.dtype in offers.HALVES and is_autocast(x) else x
    )


def _is_small(
    least: tuple[float, float], slowness: float, x: Tensor, size: Any, *others: Any
) -> bool:
    scales, shape, inputs = others[-1], x.shape, x.numel()
    if not NUMBERS.issuperset(map(type, scales or size)):
        return False
    planes = shape[0] * shape[1]
    results = inputs * prod(scales) if scales else planes * prod(size)
    is_valid = results >= 1 and (scales or type(results) is int)
    is_small = max(inputs, results) * slowness < least[0] and planes * slowness < least[1]
    is_crowded = results > CROWDED_IN_HALF_PRECISION * inputs and x.requires_grad
    return is_valid and is_small and not is_crowded


def _hook(kind: Resize) -> Hook:
    return Hook(
        FUNCTION,
        partial(nearest if "nearest" in kind.mode else filtered, kind),
        operator=f"{kind.operator}.vec",
        is_small=partial(_is_small, kind.rate.least()),
        needs=_private.RESIZES,
    )


_KNOWN_RESIZES = (
    *(Resize(f"upsample_nearest{rank}d", rank, "nearest") for rank in (1, 2, 3)),
    *(Resize(f"_upsample_nearest_exact{rank}d", rank, "nearest-exact") for rank in (1, 2, 3)),
    Resize("upsample_linear1d", 1, "linear"),
    Resize("upsample_bilinear2d", 2, "bilinear"),
    Resize("upsample_trilinear3d", 3, "trilinear"),
    Resize("upsample_bicubic2d", 2, "bicubic"),
    Resize("_upsample_bilinear2d_aa", 2, "bilinear", antialias=True),
    Resize("_upsample_bicubic2d_aa", 2, "bicubic", antialias=True),
    Resize("_upsample_lanczos2d_aa", 2, "lanczos", antialias=True),  # in recent releases
)
RESIZES = tuple(kind for kind in _KNOWN_RESIZES if hasattr(torch.ops.aten, kind.operator))
HOOKS = tuple(map(_hook, RESIZES))
