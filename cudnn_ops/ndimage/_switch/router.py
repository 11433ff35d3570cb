"""Decides on each call, runs it here or by the original, and counts it."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from time import perf_counter
from typing import Any

from ..._runtime import driver
from ..._switching import reports
from ..._switching.reports import BROKEN, TAKEN, TOO_SMALL
from . import gains, work
from .gains import Account
from .work import Arguments, Work

UNUSUAL = "an argument is of an unusual kind"
NOT_YET = "the calls so far would not repay the start-up"
STOPPED = "an interrupt or a failure stopped it part of the way"
BUSY = "the GPU has been slower than the CPU lately"


@dataclass
class Library:
    name: str
    trade: Callable[[Work, Arguments, int], gains.Trade]
    account: Account
    is_on_host: bool
    lasting_reason: str | None = None  # for leaving every large call

    def give_up(self, cause: object) -> str:
        if self.lasting_reason is not BROKEN:
            self.lasting_reason = BROKEN
            reports.warn(f"cudnn_ops leaves its work to {self.name}. {cause}")
        return BROKEN


SCIPY = Library("SciPy", gains.over_scipy, Account(gains.START_SECONDS), is_on_host=True)
CUPY = Library("CuPy", gains.over_cupy, Account(gains.START_SECONDS_BESIDE_CUPY), is_on_host=False)


@dataclass(eq=False)
class Router:
    library: Library
    function: str
    original: Callable[..., Any]
    always: bool

    def call(self, **arguments: Any) -> Any:
        start, library = perf_counter(), self.library
        try:
            shape = arguments["input"].shape
            size = prod(shape)
            own = work.OF_FUNCTION[self.function](arguments, size, len(shape))
            (spared, cost), reason = library.trade(own, arguments, size), TOO_SMALL
        except Exception:  # the original will say if anything is wrong
            spared, cost, reason = 0, 0, UNUSUAL
        try:
            if spared > cost or self.always:
                reason = STOPPED  # which stands if the next line raises
                reason, result = self._consider(arguments, spared, cost)
                if reason is TAKEN:
                    return result
            return self.original(**arguments)
        finally:
            seconds = perf_counter() - start
            reports.count((library.name, self.function, reason), seconds)
            if reason is NOT_YET:
                if library.is_on_host:  # CuPy's calls return before their work is done
                    library.account.note_speed(spared, seconds)
                library.account.note_missed(spared, cost)

    def _consider(self, arguments: Arguments, spared: float, cost: float) -> tuple[str, Any]:
        """Gives TAKEN and the result, or else the reason for leaving the call."""
        account = self.library.account
        if not self.always:
            if self.library.lasting_reason:
                return self.library.lasting_reason, None
            # Without a driver, starting costs nothing, and gives the warning.
            if not account.can_afford(spared, cost) and driver.is_installed():
                return BUSY if account.has_started else NOT_YET, None
        return _uncompiled(self._take)(arguments, spared)

    def _take(self, arguments: Arguments, expected: float) -> tuple[str, Any]:
        try:
            taking = importlib.import_module(".taking", __package__)
        except Exception as error:  # such as a script's own `queue.py`, which hides Python's
            return self.library.give_up(f"It cannot import its operators: {error!r}"), None
        outcome: tuple[str, Any] = taking.take(self, arguments, expected)
        return outcome


def _uncompiled(function: Callable[..., tuple[str, Any]]) -> Callable[..., tuple[str, Any]]:
    """Within a compiled function, torch.compile would turn our NumPy code into PyTorch's."""
    disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
    return disable(function) if disable else function
