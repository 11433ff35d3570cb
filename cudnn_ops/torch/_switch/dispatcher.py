"""Our kernels in PyTorch's dispatcher.

The dispatcher has no lock, so changing it can fail a call that another thread is making. While a
thread that has called one of these operators lives, the kernels therefore stay, and pass calls on.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from threading import get_ident
from typing import Any, Protocol

import torch
from torch import Tensor

from .. import _private
from .offers import Stock

KEYS = ("AutogradCUDA", "AutogradCPU", "BackendSelect")


class Router(Protocol):
    def call(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor: ...


class _Catcher:
    """The kernels of one operator."""

    router: Router | None = None

    def routed(self, stock: Stock, keys: Any, *arguments: Any) -> Tensor:
        _callers.add(get_ident())
        router = self.router
        return router.call(stock, keys, arguments) if router else stock(keys, arguments)

    def in_inference(self, stock: Stock, keys: Any, *arguments: Any) -> Tensor:
        """Inference mode skips autograd's keys. Any other call that gets here has been left.

        A kernel for CUDA itself would make torch.export stop taking composite operators apart.
        """
        if torch.is_inference_mode_enabled() or arguments[0].is_inference():
            return self.routed(stock, keys, *arguments)
        return stock(keys, arguments)

    def in_python(self, stock: Callable[..., Tensor], *arguments: Any, **keywords: Any) -> Tensor:
        """A table of decompositions may keep this kernel for good."""
        router = self.router
        if keywords or not router:
            return stock(*arguments, **keywords)
        return router.call(lambda _, given: stock(*given), None, arguments)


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
    _hand_to(router, operator, partial(_register, operator, shortened), undo)


def route_kernel(operator: Any, router: Router, undo: ExitStack) -> None:
    """The same for an operator that PyTorch calls below autograd."""
    _hand_to(router, operator, partial(_register_below_autograd, operator), undo)


def route_in_python(operator: Any, router: Router, undo: ExitStack) -> None:
    """The same for a composite operator, and only while the dispatcher in Python is on."""
    catcher = _Catcher()
    catcher.router = router
    undo.enter_context(_private.composite_in_python(operator, catcher.in_python))
    undo.callback(setattr, catcher, "router", None)


def _hand_to(
    router: Router, operator: Any, register: Callable[[_Catcher], None], undo: ExitStack
) -> None:
    if not _libraries:
        for kernel in (_Catcher.routed, _Catcher.in_inference, _Catcher.in_python):
            _private.never_compiled(kernel)
        # The last key goes first, or a call that had passed autograd unseen could miss it.
        for key in KEYS:
            opened = _private.SWITCH.scoped_library("aten", "IMPL")
            _libraries[key] = _registered.enter_context(opened)
    if operator not in _catchers:
        register(catcher := _Catcher())
        _catchers[operator] = catcher
        _private.forget_dispatch(operator)
    _catchers[operator].router = router
    undo.callback(setattr, _catchers[operator], "router", None)


def _register(operator: Any, shortened: Callable[[Stock], Stock], catcher: _Catcher) -> None:
    for key in KEYS:
        if key == "BackendSelect":
            kernel, stock = catcher.in_inference, _private.below_backend_select(operator)
        else:
            kernel, stock = catcher.routed, _private.stock_kernel(operator, key)
        _add_kernel(operator, key, partial(kernel, shortened(stock)))


def _register_below_autograd(operator: Any, catcher: _Catcher) -> None:
    stock = _private.below_backend_select(operator)
    _add_kernel(operator, "BackendSelect", partial(catcher.routed, stock))


def _add_kernel(operator: Any, key: str, kernel: Callable[..., Tensor]) -> None:
    _libraries[key].impl(operator, kernel, key, with_keyset=True)
    _recent_kernels.append(torch.library.get_kernel(operator, key))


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
