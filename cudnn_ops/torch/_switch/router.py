"""Decides whether to take a call, once for each signature, and runs those that it takes."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from ..._cudnn.library import library as cudnn
from ..._runtime import cublas, libraries, stack
from ..._switching import reports
from ..._switching.reports import BROKEN, TAKEN, TOO_SMALL
from ...errors import CudnnError, SetupError, UnsupportedError
from .. import _private
from .._op import PLAIN_TYPES
from .._private import (
    SWITCH,
    are_algorithms_deterministic,
    count_dispatch_modes,
    is_any_autocast_enabled,
    is_jit_tracing,
    is_recording,
    is_transformed,
    is_watched,
)
from . import compiling
from .gains import slowness
from .offers import BAD_ARGUMENTS, Hook, Stock

Verdict = Callable[..., Tensor] | str  # what runs the call on its tensors, or why it is left

LIBRARY = "PyTorch"
NOT_ON_GPU = "the tensors are not on a CUDA GPU"
OTHER_RELEASE = "this release of PyTorch lacks something that the switch uses"
MAX_VERDICTS = 4096
OPTION_TYPES = frozenset((int, bool, type(None)))  # to ask `isinstance` about Tensor is slow


class Router:
    def __init__(self, hook: Hook, always: bool) -> None:
        self._function, self._offer, self._tensors = hook.function, hook.offer, hook.tensors
        self._always, self._is_small = always, None if always else hook.is_small
        self._is_repeatable, self._keeps_types = hook.is_repeatable, hook.keeps_types
        self._verdicts: dict[tuple[Any, ...], Verdict] = {}

    def call(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor:
        """Runs the call here, or else by `stock`."""
        result = None if self.leaves_as_small(arguments) else self.take(stock, keys, arguments)
        return stock(keys, arguments) if result is None else result

    def leaves_as_small(self, arguments: Sequence[Any]) -> bool:
        """Most calls are far too small, and this finds that sooner than a verdict is looked up."""
        if not self._is_small or count_dispatch_modes() or is_jit_tracing() or self._insists():
            return False
        try:
            gpu = arguments[0].get_device()
            is_small = self._is_small(slowness(gpu), *arguments)
        except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError):
            is_small = False  # the verdict will say what is wrong with the arguments
        if is_small:
            reports.count((LIBRARY, self._function, NOT_ON_GPU if gpu < 0 else TOO_SMALL))
        return is_small

    def take(self, stock: Stock, keys: Any, arguments: Sequence[Any]) -> Tensor | None:
        """The result, unless the call is to be left. Under torch.compile it also calls `stock`."""
        try:
            if is_watched():
                return self._take_watched(arguments, partial(stock, keys, arguments))
            return self._take_plain(arguments)
        except (AttributeError, ImportError) as error:  # of a name that no look-up could check
            warn_of_release(f"some calls of {self._function}", str(error))
            reports.count((LIBRARY, self._function, OTHER_RELEASE))
            return None

    def _take_plain(self, arguments: Sequence[Any]) -> Tensor | None:
        key: list[Any] = [
            is_recording(),
            are_algorithms_deterministic(),
            SWITCH.is_cudnn_enabled(),
            is_any_autocast_enabled(),
        ]
        try:
            for a in arguments:
                kind = type(a)
                if kind is list:
                    key.append(tuple(a))
                elif kind in OPTION_TYPES or not isinstance(a, Tensor):
                    key.append(a)
                else:
                    key += kind, a.shape, a.stride(), a.dtype, a.device, a.layout, a.requires_grad
            verdict = self._verdicts.get(signature := tuple(key))
        except (RuntimeError, TypeError):  # a tensor without strides, or with symbolic ones
            return self._run(self._judge(arguments), arguments)
        if verdict is None:
            if len(self._verdicts) >= MAX_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[signature] = self._judge(arguments)
        if type(verdict) is str:
            reports.count((LIBRARY, self._function, verdict))
            return None
        return self._run(verdict, arguments)

    def _take_watched(self, arguments: Sequence[Any], stock: Callable[[], Tensor]) -> Tensor | None:
        """Under a tracer, a dispatch mode or a function transform."""
        is_compiled = _private.is_compiling()
        if is_compiled:
            compiling.guard()
        verdict = self._why_watchers_object(is_compiled) or self._judge(arguments, is_compiled)
        if is_compiled and not isinstance(verdict, str) and not self._keeps_types:
            verdict = partial(compiling.run_like, stock(), verdict)
        # torch.compile passes over a call several times, and Dynamo's pass is the first.
        return self._run(verdict, arguments, not is_compiled or _private.is_dynamo_pass())

    def _why_watchers_object(self, is_compiled: bool) -> str | None:
        if _private.is_forward_mode_active():
            return "forward-mode differentiation is on"
        if not is_compiled and _private.is_tracing():
            return "the program is being traced or exported"
        if not self._insists() and (is_transformed() or not is_compiled):
            return "torch.func or a dispatch mode is at work"
        return None

    def _insists(self) -> bool:
        """Whether to take every call that can run here."""
        return self._always or (are_algorithms_deterministic() and not self._is_repeatable)

    def _judge(self, arguments: Sequence[Any], is_compiled: bool = False) -> Verdict:
        tensors = [t for t in arguments[: self._tensors] if t is not None]
        if reason := self._why_unfit(tensors, is_compiled):
            return reason
        offer = self._offer(*arguments)
        if isinstance(offer, str):
            return offer
        if not self._insists():
            is_training = is_recording() and any(t.requires_grad for t in tensors)
            gpu = tensors[0].get_device()
            if reason := offer.work.why_no_gain(is_training, is_compiled, slowness(gpu)):
                return reason
        if tensors[0].is_cuda and not is_stack_working(tensors[0].device.index):
            return BROKEN
        if is_compiled or all(type(t) in PLAIN_TYPES for t in tensors):
            return offer.run
        return partial(_on_plain_tensors, offer.run)

    def _why_unfit(self, tensors: list[Tensor], is_compiled: bool) -> str | None:
        for t in tensors:
            is_traced = is_compiled and _private.is_traced(t)
            if not is_traced and type(t).__torch_dispatch__ is not Tensor.__torch_dispatch__:
                return f"a {type(t).__name__} has operators of its own"
            if not (t.is_cuda or (t.is_cpu and self._always)):
                return NOT_ON_GPU
            if t.layout != torch.strided or t.is_nested or t.is_quantized or t.is_complex():
                return "a tensor is sparse, nested, quantized or complex"
        return None if len({t.device for t in tensors}) == 1 else BAD_ARGUMENTS

    def _run(
        self, verdict: Verdict, arguments: Sequence[Any], is_counted: bool = True
    ) -> Tensor | None:
        """What stops a call here is found as it is planned, before anything is written."""
        result = None
        try:
            if not isinstance(verdict, str):
                result, verdict = verdict(*arguments[: self._tensors]), TAKEN
        except (ValueError, TypeError):
            verdict = BAD_ARGUMENTS
        except (UnsupportedError, CudnnError, MemoryError, torch.OutOfMemoryError) as error:
            verdict = f"it raised {type(error).__name__} here"
        except SetupError as error:
            _give_up(arguments[0].device.index, error)
            self._verdicts.clear()
            verdict = BROKEN
        if is_counted:
            reports.count((LIBRARY, self._function, verdict))
        return result


router_for = cache(Router)  # so that a block in a loop keeps its verdicts


@cache  # so that it warns once
def warn_of_release(calls: str, cause: str) -> None:
    reports.warn(
        f"cudnn_ops leaves {calls} to PyTorch, because it does not fit PyTorch "
        f"{torch.__version__}: {cause}. To fix it, upgrade cudnn_ops"
    )


def _on_plain_tensors(run: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    """A subclass's __torch_function__ has seen PyTorch's function, and will convert the result."""
    return run(*[t if t is None else t.as_subclass(Tensor) for t in tensors])


_working: dict[int, bool] = {}  # by GPU


def is_stack_working(gpu: int) -> bool:
    """Every part is loaded now, since a backward pass has no way back to PyTorch."""
    if gpu not in _working:
        try:
            stack.gpu_count()
            libraries.require_compiler(gpu)
            cublas.library(), cudnn()
            _working[gpu] = True
        except SetupError as error:
            _give_up(gpu, error)
    return _working[gpu]


def _give_up(gpu: int, error: SetupError) -> None:
    is_first = all(_working.values())
    _working[gpu] = False
    if is_first:
        reports.warn(f"cudnn_ops leaves its work to PyTorch. {error}")
