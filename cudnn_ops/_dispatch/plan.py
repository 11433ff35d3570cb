"""A program that is ready to run, and the bounded cache of plans. It knows no array library."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from .._kernels import loader
from .._layout import Array
from .._program import Program

MAX_PLANS = 1024

Entry = TypeVar("Entry")


class Plan:
    """A front allocates the results and `scratch`, then calls each step (see `Run`)."""

    __slots__ = ("backend", "scratch", "steps", "uses_memory")

    def __init__(
        self, backend: str, program: Program, device: int, upload: Callable[[Array], int]
    ) -> None:
        self.backend = backend
        # For each slot after the operands: a table's address, or 0 and the bytes to allocate.
        self.scratch = tuple(
            (upload(program.tables[slot]) if slot in program.tables else 0, nbytes)
            for slot, nbytes in enumerate(program.scratch, start=program.operands)
        )
        # Only cuDNN's steps allocate for themselves.
        self.uses_memory = bool(self.scratch) or any(map(callable, program.steps))
        self.steps = tuple(loader.bind(step, device) for step in program.steps)


class PlanCache(dict[Hashable, Entry], Generic[Entry]):
    """Reading is a plain lookup, with no lock. When it is full, the oldest entry goes."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()

    def add(self, key: Hashable, entry: Entry) -> None:
        with self._lock:
            if len(self) >= MAX_PLANS:
                del self[next(iter(self))]
            self[key] = entry
