"""Catches the calls of PyTorch's spatial functions, and can hand each back.

Most are caught in the dispatcher, which every caller goes through. The hook is on the first
operator that the function calls, since torch.compile never reaches those that it is composed of.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import CodeType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import _private
from . import offers
from .router import Counts, Router, Setting


class Hook(NamedTuple):
    function: str
    operator: str  # in aten, with its overload
    offer: Callable[..., offers.Offer | str]  # takes the operator's arguments
    tensors: int = 1  # how many of those are tensors


def _resize(name: str, rank: int, mode: str, antialias: bool = False) -> Hook:
    offer = offers.nearest if "nearest" in mode else offers.filtered
    kind = offers.Resize(name, rank, mode, antialias)
    return Hook("interpolate", f"{name}.vec", partial(offer, kind))


def _convolution(rank: int, overload: str) -> Hook:
    name = f"conv_transpose{rank}d"
    return Hook(name, f"{name}.{overload}", partial(offers.convolution, rank), tensors=3)


RANKS = (1, 2, 3)
HOOKS = (
    Hook("grid_sample", "grid_sampler.default", offers.sampler, tensors=2),
    Hook("affine_grid", "affine_grid_generator.default", offers.affine_grid),
    *(_resize(f"upsample_nearest{rank}d", rank, "nearest") for rank in RANKS),
    *(_resize(f"_upsample_nearest_exact{rank}d", rank, "nearest-exact") for rank in RANKS),
    _resize("upsample_linear1d", 1, "linear"),
    _resize("upsample_bilinear2d", 2, "bilinear"),
    _resize("upsample_trilinear3d", 3, "trilinear"),
    _resize("upsample_bicubic2d", 2, "bicubic"),
    _resize("_upsample_bilinear2d_aa", 2, "bilinear", antialias=True),
    _resize("_upsample_bicubic2d_aa", 2, "bicubic", antialias=True),
    _resize("_upsample_lanczos2d_aa", 2, "lanczos", antialias=True),
    _convolution(1, "default"),
    _convolution(2, "input"),
    _convolution(3, "input"),
    Hook("pixel_shuffle", "pixel_shuffle.default", partial(offers.shuffle, False)),
    Hook("pixel_unshuffle", "pixel_unshuffle.default", partial(offers.shuffle, True)),
)
FUNCTIONS = tuple(dict.fromkeys(hook.function for hook in HOOKS))
POOLING_NAMES = {f"adaptive_avg_pool{rank}d": f"_cudnn_ops_area{rank}d" for rank in RANKS}


def install(setting: Setting, counts: Counts, undo: ExitStack) -> None:
    router = partial(Router, setting, counts)
    library = undo.enter_context(_private.scoped_library("aten", "IMPL"))
    for hook in HOOKS:
        name, overload = hook.operator.split(".")
        if hook.function in setting.functions and hasattr(torch.ops.aten, name):  # Lanczos is new
            own = getattr(getattr(torch.ops.aten, name), overload)
            _register(library, own, router(hook.function, hook.offer, hook.tensors))
            _private.forget_dispatch(own)
            undo.callback(_private.forget_dispatch, own)
    if "interpolate" in setting.functions:
        _hook_area(partial(router, "interpolate"), undo)
        _hook_diverted(router("interpolate", offers.diverted), undo)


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


def _hook_area(router: Callable[..., Router], undo: ExitStack) -> None:
    """The "area" mode calls the pooling functions, whose other callers must not pay for a hook.

    So the code of `interpolate` gets other names for them. Its source, which TorchScript reads,
    stays as it is.
    """
    for rank, (name, other_name) in zip(RANKS, POOLING_NAMES.items(), strict=True):
        setattr(F, other_name, _stand_in(router(partial(offers.area, rank)), getattr(F, name)))
        undo.callback(delattr, F, other_name)
    interpolate = inspect.unwrap(F.interpolate)
    undo.enter_context(_replaced(interpolate, "__code__", _renamed(interpolate.__code__)))


@cache  # torch.compile would take each new code object for a new function
def _renamed(code: CodeType) -> CodeType:
    return code.replace(co_names=tuple(POOLING_NAMES.get(name, name) for name in code.co_names))


def _hook_diverted(router: Router, undo: ExitStack) -> None:
    """Under deterministic algorithms, `interpolate` gives its linear modes to a Python function."""
    module, name = _private.DIVERTED_RESIZE
    undo.enter_context(_replaced(module, name, _stand_in(router, getattr(module, name))))


def _stand_in(router: Router, stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a function of a tensor, its new sizes and further options, which no schema has read."""

    def function(x: Tensor, size: Any, *options: Any) -> Tensor:
        try:
            plain = size and [_integer(n) for n in size]
        except TypeError:
            return stock(x, size, *options)
        result = router.take((x, plain, *options))
        return stock(x, size, *options) if result is None else result

    return _private.never_compiled(function)


def _integer(size: Any) -> Any:
    """A tracer's sizes stay as they are."""
    is_traced = isinstance(size, torch.SymInt) or _private.is_jit_tracing()
    return size if is_traced else operator.index(size)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
