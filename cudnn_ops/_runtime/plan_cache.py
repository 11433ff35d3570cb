"""The bounded cache of planned calls."""

import itertools
from collections.abc import Hashable
from typing import Protocol, TypeVar

from .._core.layout import MAX_ALIGNMENT

# A plan owns no GPU memory and nothing that grows with its arrays, so this bounds the bytes too.
MAX_PLANS = 1024
EVICTED_AT_ONCE = 32  # so that finding the oldest costs little per plan
ALIGNMENT_BITS = MAX_ALIGNMENT - 1  # the part of an address that belongs in a plan's key

tick = itertools.count().__next__  # the cache's clock


class Stamped(Protocol):
    last_used: int  # set to `tick()` on every call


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
