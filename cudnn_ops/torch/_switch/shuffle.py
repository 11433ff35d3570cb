"""The switch's hooks for pixel_shuffle and pixel_unshuffle."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, is_grad_enabled, strided

from .. import _shuffle
from .._private import is_watched
from . import offers
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Hook, Offer, Stock, elements

SHUFFLE = Rate(3.5, 3.5, Compiled.NEVER)
_LEAST_SHUFFLED = SHUFFLE.least()[0]


def is_small_shuffle(slowness: float, x: Tensor, factor: int) -> bool:
    return x.numel() * slowness < _LEAST_SHUFFLED


def shuffle(to_depth: bool, x: Tensor, factor: int) -> Offer | str:
    if x.dim() < 3 or factor < 1:
        return BAD_ARGUMENTS
    if offers.has_zero(x.shape):
        return offers.EMPTY
    if x.is_cpu and x.is_floating_point() and x.dtype not in FLOATS:
        return OTHER_TYPE
    run = partial(_shuffle.pixels, to_depth, factor, COMMON)
    return Offer(run, Work(SHUFFLE, elements(x.shape)))


def by_views(to_depth: bool, x: Tensor, factor: int) -> Tensor | None:
    """PyTorch's own steps on a GPU. None if an argument is bad, or the result would be a view."""
    (batch, channels, height, width), square = x.shape, factor * factor
    if factor < 2 or (height % factor or width % factor if to_depth else channels % square):
        return None
    if to_depth:
        rows, columns = height // factor, width // factor
        blocks = x.view(batch, channels, rows, factor, columns, factor).permute(0, 1, 3, 5, 2, 4)
        y = blocks.reshape(batch, channels * square, rows, columns)
    else:
        blocks = x.view(batch, channels // square, factor, factor, height, width)
        y = blocks.permute(0, 1, 4, 2, 5, 3).reshape(batch, -1, height * factor, width * factor)
    return None if y.data_ptr() == x.data_ptr() else y


def _with_one_detour(to_depth: bool, stock: Stock) -> Stock:
    """The gradient of PyTorch's operator is the other shuffle, which would pass our hook again."""

    def leave(keys: Any, arguments: Sequence[Any]) -> Tensor:
        x, factor = arguments
        is_trained = x.requires_grad and is_grad_enabled() and x.is_cuda and type(x) is Tensor
        is_plain = is_trained and x.layout == strided and not (is_watched() or x.is_nested)
        y = by_views(to_depth, x, factor) if is_plain and x.dim() == 4 and x.numel() else None
        return stock(keys, arguments) if y is None else y

    return leave


def _hook(name: str, to_depth: bool) -> Hook:
    return Hook(
        name,
        partial(shuffle, to_depth),
        operator=f"{name}.default",
        is_small=is_small_shuffle,
        shortened=partial(_with_one_detour, to_depth),
    )


HOOKS = _hook("pixel_shuffle", to_depth=False), _hook("pixel_unshuffle", to_depth=True)
