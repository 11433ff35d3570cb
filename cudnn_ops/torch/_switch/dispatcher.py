"""Our kernels in PyTorch's dispatcher.

The dispatcher has no lock, so changing it can fail a call that another thread is making. While a
thread that has called one of these operators lives, the kernels therefore stay, and pass calls on.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from threading import get_ident
from typing import Any

import torch
from torch import Tensor

from .. import _private
from .offers import Stock
from .router import Router

KEYS = ("AutogradCUDA", "AutogradCPU", "BackendSelect")


class _Catcher:
    """The kernels of one operator."""

    router: Router | None = None

    def under_autograd(self, stock: Stock, keys: Any, *arguments: Any) -> Tensor:
        _callers.add(get_ident())
        router = self.router
        return router.call(stock, keys, arguments) if router else stock(keys, arguments)

    def in_inference(self, stock: Stock, keys: Any, *arguments: Any) -> Tensor:
        """Inference mode skips autograd's keys. Any other call that gets here has been left.

        A kernel for CUDA itself would make torch.export stop taking composite operators apart.
        """
        if torch.is_inference_mode_enabled() or arguments[0].is_inference():
            return self.under_autograd(stock, keys, *arguments)
        return stock(keys, arguments)


_catchers: dict[Any, _Catcher] = {}  # by operator
_libraries: dict[str, Any] = {}  # by key
_registered = ExitStack()
_callers: set[int] = set()  # threads
# A thread may still be inside a kernel that has been removed, so they are not freed at once.
_recent_kernels: deque[object] = deque(maxlen=4096)


def route(
    operator: Any, router: Router, shortened: Callable[[Stock], Stock], undo: ExitStack
) -> None:
    """Gives the operator's calls to the router. `shortened` gives the way back to PyTorch."""
    if operator not in _catchers:
        _catchers[operator] = _register(operator, shortened)
    _catchers[operator].router = router
    undo.callback(setattr, _catchers[operator], "router", None)


def _register(operator: Any, shortened: Callable[[Stock], Stock]) -> _Catcher:
    if not _libraries:
        _private.never_compiled(_Catcher.under_autograd)
        _private.never_compiled(_Catcher.in_inference)
        # The last key goes first, or a call that had passed autograd unseen could miss it.
        for key in KEYS:
            opened = _private.SWITCH.scoped_library("aten", "IMPL")
            _libraries[key] = _registered.enter_context(opened)
    catcher = _Catcher()
    for key, library in _libraries.items():
        if key == "BackendSelect":
            kernel, stock = catcher.in_inference, _private.below_backend_select(operator)
        else:
            kernel, stock = catcher.under_autograd, _private.stock_kernel(operator, key)
        library.impl(operator, partial(kernel, shortened(stock)), key, with_keyset=True)
        _recent_kernels.append(torch.library.get_kernel(operator, key))
    _private.forget_dispatch(operator)
    return catcher


def remove_if_safe() -> None:
    """No operator may have a router."""
    _callers.intersection_update([thread.ident for thread in threading.enumerate()])
    if _callers - {get_ident()}:
        return
    _registered.close()
    for operator in _catchers:
        _private.forget_dispatch(operator)
    _catchers.clear()
    _libraries.clear()
