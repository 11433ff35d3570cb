"""The axes along which a kernel walks a source and a target together."""

from collections.abc import Iterable, Sequence
from math import gcd
from typing import Any, NamedTuple


class Axis(NamedTuple):
    size: int  # in the target
    source: int  # strides
    target: int
    map: Any = None  # where the source's indices are not the target's

    @property
    def steps(self) -> tuple[int, int]:
        return self.source, self.target

    def continues(self, source: int, target: int) -> bool:
        return self.map is None and self.steps == (source, target)

    def in_units(self, unit: int) -> "Axis":
        return self._replace(source=self.source // unit, target=self.target // unit)


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes that walk the same way. They come the fastest first."""
    result: list[Axis] = []
    for axis in axes:
        last = result[-1] if result and result[-1].map is None else None
        if last and axis.continues(last.source * last.size, last.target * last.size):
            result[-1] = last._replace(size=last.size * axis.size)
        elif axis.size > 1 or axis.map is not None:
            result.append(axis)
    return result


def in_words(axes: Sequence[Axis], itemsize: int, alignment: int) -> tuple[int, list[Axis]]:
    """From strides in bytes to the widest word that moves the same bytes, and strides in words."""
    run, others = itemsize, list(axes)
    if others and others[0].continues(run, run):
        run *= others.pop(0).size
    word = gcd(alignment, run, *(step for axis in others for step in axis.steps))
    within_run = [Axis(run // word, 1, 1)] if run > word else []
    return word, within_run + [axis.in_units(word) for axis in others]
