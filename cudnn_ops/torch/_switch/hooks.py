"""Catches the calls of PyTorch's spatial functions, and can hand each back.

Most are caught in the dispatcher, which every caller goes through. The hook is on the first
operator that the function calls, since torch.compile never reaches those that it is composed of.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _private
from . import interpolating, offers
from .offers import Resize
from .router import Router, router_for


class Setting(NamedTuple):
    functions: frozenset[str]
    always: bool


class Hook(NamedTuple):
    function: str
    operator: str  # in aten, with its overload
    offer: Callable[..., offers.Offer | str]  # takes the operator's arguments
    tensors: int = 1  # how many of those are tensors


def _resize(kind: Resize) -> Hook:
    offer = offers.nearest if "nearest" in kind.mode else offers.filtered
    return Hook("interpolate", f"{kind.operator}.vec", partial(offer, kind))


def _convolution(rank: int, overload: str) -> Hook:
    name = f"conv_transpose{rank}d"
    return Hook(name, f"{name}.{overload}", partial(offers.convolution, rank), tensors=3)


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
    Hook("grid_sample", "grid_sampler.default", offers.sampler, tensors=2),
    Hook("affine_grid", "affine_grid_generator.default", offers.affine_grid),
    *map(_resize, RESIZES),
    _convolution(1, "default"),
    _convolution(2, "input"),
    _convolution(3, "input"),
    Hook("pixel_shuffle", "pixel_shuffle.default", partial(offers.shuffle, False)),
    Hook("pixel_unshuffle", "pixel_unshuffle.default", partial(offers.shuffle, True)),
)
FUNCTIONS = tuple(dict.fromkeys(hook.function for hook in HOOKS))


def install(setting: Setting, undo: ExitStack) -> None:
    library = undo.enter_context(_private.scoped_library("aten", "IMPL"))
    for hook in HOOKS:
        if hook.function in setting.functions:
            own = attrgetter(hook.operator)(torch.ops.aten)
            router = router_for(hook.function, hook.offer, hook.tensors, setting.always)
            _register(library, own, router)
            _private.forget_dispatch(own)
            undo.callback(_private.forget_dispatch, own)
    if "interpolate" in setting.functions:
        interpolating.install(setting.always, RESIZES, undo)


def _register(library: Any, own: Any, router: Router) -> None:
    for key in ("AutogradCUDA", "AutogradCPU"):
        kernel = _above_autograd(router, _private.stock_kernel(own, key))
        library.impl(own, _private.never_compiled(kernel), key, with_keyset=True)
    kernel = _in_inference(router, partial(_private.below_backend_select, own))
    library.impl(own, _private.never_compiled(kernel), "BackendSelect", with_keyset=True)


def _above_autograd(router: Router, stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    take = router.take

    def kernel(keys: Any, *arguments: Any) -> Tensor:
        result = take(arguments)
        return stock(keys, arguments) if result is None else result

    return kernel


def _in_inference(router: Router, stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Inference mode skips autograd's keys. Any other call that gets here has been left already.

    A kernel for CUDA itself would make torch.export stop taking composite operators apart.
    """

    def kernel(keys: Any, *arguments: Any) -> Tensor:
        is_new = torch.is_inference_mode_enabled() or arguments[0].is_inference()
        result = router.take(arguments) if is_new else None
        return stock(keys, arguments) if result is None else result

    return kernel
