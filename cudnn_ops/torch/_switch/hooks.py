"""Catches the calls of PyTorch's spatial functions, and can hand each back.

Most are caught in the dispatcher, which every caller goes through. The hook is on the first
operator that the function calls, since torch.compile never reaches those that it is composed of.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _private
from . import gains, interpolating, offers
from .offers import Resize
from .router import Router, Stock, router_for

KEYS = ("AutogradCUDA", "AutogradCPU", "BackendSelect")

# Another thread may still be inside a kernel that has been removed, so they are not freed at once.
_recent_kernels: deque[object] = deque(maxlen=4096)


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


def install(setting: Setting, undo: ExitStack) -> None:
    # The last key goes first, or a call that had passed autograd unseen could look for it in vain.
    libraries = {key: undo.enter_context(_private.scoped_library("aten", "IMPL")) for key in KEYS}
    for hook in HOOKS:
        if hook.function in setting.functions:
            own = attrgetter(hook.operator)(torch.ops.aten)
            router = router_for(
                hook.function, setting.always, hook.offer, hook.tensors, hook.is_small
            )
            _register(libraries, own, router, hook.shortened)
            _private.forget_dispatch(own)
            undo.callback(_private.forget_dispatch, own)
    if "interpolate" in setting.functions:
        interpolating.install(setting.always, RESIZES, undo)


def _register(
    libraries: dict[str, Any], own: Any, router: Router, shortened: Callable[[Stock], Stock]
) -> None:
    for key, library in libraries.items():
        if key == "BackendSelect":
            below = shortened(partial(_private.below_backend_select, own))
            kernel = partial(_in_inference, router, below)
        else:
            kernel = partial(router.call, shortened(_private.stock_kernel(own, key)))
        library.impl(own, kernel, key, with_keyset=True)
        _recent_kernels.append(torch.library.get_kernel(own, key))


@_private.never_compiled
def _in_inference(router: Router, stock: Stock, keys: Any, *arguments: Any) -> Tensor:
    """Inference mode skips autograd's keys. Any other call that gets here has been left already.

    A kernel for CUDA itself would make torch.export stop taking composite operators apart.
    """
    if torch.is_inference_mode_enabled() or arguments[0].is_inference():
        return router.call(stock, keys, *arguments)
    return stock(keys, arguments)
