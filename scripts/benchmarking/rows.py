"""What a benchmark row is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch


class Target(NamedTuple):
    """At most `floor` times the floor, or at least `peer` times as fast as the best peer."""

    floor: float | None = None
    peer: float | None = None
    of: str = ""  # the peer that is meant, if not the best. No other may then be faster than ours.

    def __str__(self) -> str:
        return f"{self.floor:.3g}x floor" if self.floor else f"{self.peer:.3g}x speed-up"

    def is_met(self, ours: float, floor: float | None, peers: dict[str, float]) -> bool:
        if self.floor:
            return ours <= self.floor * floor
        best = min(peers.values())
        return ours * self.peer <= peers.get(self.of, best) and (not self.of or ours <= best)


@dataclass
class Calls:
    ours: Callable[[], object]
    check: Callable[[], float]  # raises on a wrong result, else gives the relative error
    nbytes: int | None  # that the operator must read and write, if that is known
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)
    products: int = 0  # multiply-adds, where they may take longer than the bytes


class Row(NamedTuple):
    name: str
    target: Target
    prepare: Callable[[bool], Calls]  # takes whether to include torch.compile


def stock_forms(stock: Callable, compiled: bool) -> dict[str, Callable]:
    """PyTorch's function as the peers "eager" and, if it is wanted, "compile"."""
    torch.compiler.reset()
    forms = {"eager": stock}
    if compiled:
        forms["compile"] = torch.compile(stock, dynamic=False, fullgraph=True)
    return forms


def as_channels_last(values: torch.Tensor) -> torch.Tensor:
    """For any rank. The shape stays as it is."""
    return values.movedim(1, -1).contiguous().movedim(-1, 1)


def relative_error(got: object, want: torch.Tensor, tolerance: float) -> float:
    error = float((torch.from_dlpack(got).double() - want).norm()) / (float(want.norm()) or 1)
    if not error <= tolerance:
        raise AssertionError(f"wrong result: relative error {error:.2e}, allowed {tolerance:.0e}")
    return error
