"""A program that is ready to run, and the bounded cache of plans. It knows no array library."""

import itertools
from collections.abc import Hashable
from typing import Any, Protocol, TypeVar

from .._core.layout import MAX_ALIGNMENT
from .._core.operator import Operator
from . import driver as _driver
from . import loader
from . import stack as _stack

# A plan owns no GPU memory and nothing that grows with its arrays, so this bounds the bytes too.
MAX_PLANS = 1024
EVICTED_AT_ONCE = 32  # so that finding the oldest costs little per plan
ALIGNMENT_BITS = MAX_ALIGNMENT - 1  # the part of an address that belongs in a plan's key

tick = itertools.count().__next__  # the cache's clock


class Plan:
    """A front allocates the results and `scratch` (slot and bytes), then calls each step."""

    __slots__ = ("allocates", "backend", "scratch", "spare_slots", "steps")

    def __init__(self, operator: Operator, backend: str, problem: Any, device: int) -> None:
        """`device` must be current."""
        _stack.require_supported_gpu()
        with _driver.relaxed_capture_mode():
            self.backend, program = operator.choose(backend, problem)
            self.steps = tuple(loader.bind(step, device) for step in program.steps)
        self.scratch = list(enumerate(program.scratch, program.operands))
        self.spare_slots = [0] * (len(self.scratch) + 1)  # the addresses of scratch, then NULL
        self.allocates = bool(self.scratch) or any(map(callable, program.steps))  # cuDNN's may


def no_memory(nbytes: int) -> int:
    """The allocator for a plan that does not allocate."""
    raise AssertionError("this plan said that it uses no memory")


class Stamped(Protocol):
    last_used: int  # its front sets this to `tick()` on every call


Entry = TypeVar("Entry", bound=Stamped)


class PlanCache(dict[Hashable, Entry]):
    """When it is full, the entries that have been unused for longest go.

    It has no lock, which would slow every call and could be held when the process forks.
    """

    def add(self, key: Hashable, entry: Entry) -> None:
        if len(self) >= MAX_PLANS:
            by_age = sorted(self.copy().items(), key=lambda item: item[1].last_used)
            for old, _ in by_age[: EVICTED_AT_ONCE - MAX_PLANS]:
                self.pop(old, None)
        entry.last_used = tick()
        self[key] = entry
