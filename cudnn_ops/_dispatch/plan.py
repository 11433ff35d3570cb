"""A program that is ready to run, and the bounded cache of plans. It knows no array library."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from .._kernels import loader
from .._layout import MAX_ALIGNMENT, Array
from .._program import Program

MAX_PLANS = 1024
ALIGNMENT_BITS = MAX_ALIGNMENT - 1  # the part of an address that belongs in a plan's key

Entry = TypeVar("Entry")


class Plan:
    """A front allocates the results and `scratch` (slot and bytes), then calls each step."""

    __slots__ = ("allocates", "backend", "scratch", "steps", "tables")

    def __init__(
        self, backend: str, program: Program, device: int, upload: Callable[[Array], int]
    ) -> None:
        self.backend = backend
        # For each slot after the operands, and then NULL: a table's address, else 0.
        slots = range(program.operands, program.operands + len(program.scratch) + 1)
        self.tables = [upload(program.tables[s]) if s in program.tables else 0 for s in slots]
        self.scratch = [
            (s, n) for s, n in zip(slots, program.scratch, strict=False) if s not in program.tables
        ]
        self.allocates = bool(self.scratch) or any(map(callable, program.steps))  # cuDNN's may
        self.steps = tuple(loader.bind(step, device) for step in program.steps)


def no_memory(nbytes: int) -> int:
    """The allocator for a plan that does not allocate."""
    raise AssertionError("this plan said that it uses no memory")


class PlanCache(dict[Hashable, Entry], Generic[Entry]):
    """Reading is a plain lookup, with no lock. When it is full, the oldest entry goes."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()

    def add(self, key: Hashable, entry: Entry) -> None:
        with self._lock:
            evicted = self.pop(next(iter(self))) if len(self) >= MAX_PLANS else None
            self[key] = entry
        del evicted  # outside the lock, since freeing its tables waits for the GPU
