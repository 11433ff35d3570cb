"""Catches the calls of PyTorch's spatial functions, and can hand each back.

Most are caught in the dispatcher, which every caller goes through. The hook is on the first
operator that the function calls, since torch.compile never reaches those that it is composed of.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _private
from . import dispatcher, gains, interpolating, offers
from .offers import Resize
from .router import Stock, router_for, warn_of_release


class Setting(NamedTuple):
    functions: frozenset[str]
    always: bool


class Hook(NamedTuple):
    function: str
    operator: str  # in aten, with its overload
    offer: Callable[..., offers.Offer | str]  # takes the operator's arguments
    tensors: int = 1  # how many of those are tensors
    is_small: Callable[..., bool] | None = None
    shortened: Callable[[Stock], Stock] = lambda stock: stock  # the way back to PyTorch


def _resize(kind: Resize) -> Hook:
    offer = offers.nearest if "nearest" in kind.mode else offers.filtered
    return Hook("interpolate", f"{kind.operator}.vec", partial(offer, kind))


def _convolution(rank: int, overload: str) -> Hook:
    name = f"conv_transpose{rank}d"
    return Hook(
        name,
        f"{name}.{overload}",
        partial(offers.convolution, rank),
        tensors=3,
        is_small=gains.is_small_convolution,
        shortened=partial(_straight_to_convolution, rank),
    )


def _straight_to_convolution(rank: int, stock: Stock) -> Stock:
    """For a batch of real images, PyTorch's operator only calls this one. It halves our delay."""
    ones, zeros = (1,) * rank, (0,) * rank
    defaults: tuple[Any, ...] = None, None, None, ones, zeros, zeros, 1, ones

    def convolve(keys: Any, arguments: Sequence[Any]) -> Tensor:
        given = *arguments, *defaults[len(arguments) :]  # the dispatcher leaves those out
        x, w, bias, stride, padding, extra, groups, dilation = given
        if type(x) is not Tensor or x.dim() != rank + 2 or x.is_complex():
            return stock(keys, arguments)
        return torch.convolution(x, w, bias, stride, padding, dilation, True, extra, groups)

    return convolve


def _shuffle(name: str, to_depth: bool) -> Hook:
    offer = partial(offers.shuffle, to_depth)
    return Hook(name, f"{name}.default", offer, is_small=gains.is_small_shuffle)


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
HOOKS = (
    Hook("grid_sample", "grid_sampler.default", offers.sampler, 2, gains.is_small_sampler),
    Hook("affine_grid", "affine_grid_generator.default", offers.affine_grid),
    *map(_resize, RESIZES),
    _convolution(1, "default"),
    _convolution(2, "input"),
    _convolution(3, "input"),
    _shuffle("pixel_shuffle", to_depth=False),
    _shuffle("pixel_unshuffle", to_depth=True),
)
FUNCTIONS = tuple(dict.fromkeys(hook.function for hook in HOOKS))
NEEDS = {"interpolate": _private.RESIZES}  # besides what every function needs
NEEDS |= {f"conv_transpose{rank}d": _private.CONVOLUTIONS for rank in (1, 2, 3)}


def available(functions: frozenset[str]) -> frozenset[str]:
    """Those for which this release of PyTorch has all the private names. It warns of the others."""
    if missing := _private.MISSING_FROM_FRONT + _private.SWITCH.look_up():
        warn_of_release("every call", _private.lacking(missing))
        return frozenset()
    for names in {NEEDS[function] for function in functions & NEEDS.keys()}:
        if missing := names.look_up():
            left = [function for function in NEEDS if NEEDS[function] is names]
            warn_of_release(", ".join(left), _private.lacking(missing))
            functions = functions.difference(left)
    return functions


def install(setting: Setting, undo: ExitStack) -> None:
    for hook in HOOKS:
        if hook.function in setting.functions:
            own = attrgetter(hook.operator)(torch.ops.aten)
            router = router_for(
                hook.function, setting.always, hook.offer, hook.tensors, hook.is_small
            )
            dispatcher.route(own, router, hook.shortened, undo)
    if "interpolate" in setting.functions:
        interpolating.install(setting.always, RESIZES, undo)
