"""One call of an operator, as the parameter of a JAX primitive."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Protocol

from .._core.checks import Operand
from .._core.differentiation import Gradients
from .._core.layout import Array, Layout, Shape
from .._core.operator import Operator
from .._runtime.plan_cache import MAX_PLANS

# One for each of an operator's arguments: an array, None, or the shape that stands in for an array.
Operands = Sequence[Array | Shape | None]


class Rules(Protocol):
    """How a call behaves under JAX's transformations. Tangents and gradients may be None."""

    def pull_back(
        self, call: "Call", needs: Sequence[bool], arrays: Operands, upstream: Gradients
    ) -> Gradients:
        """The arguments' gradients from the results', with complex ones as in PyTorch."""

    def push_forward(self, call: "Call", arrays: Operands, tangents: Gradients) -> Gradients:
        """The results' tangents from the arguments'."""

    def is_read(self, call: "Call", name: str, needs: Sequence[bool]) -> bool:
        """Whether those two read the argument's values, when these arguments vary."""

    def is_shared(self, name: str) -> bool:
        """Whether the argument lacks the batch axis."""

    def may_broadcast(self, call: "Call", name: str) -> bool:
        """Whether the argument may have a batch of 1 beside a larger one."""


@dataclass(frozen=True)
class Call:
    """XLA hands over every array dense and row-major, so shapes and types say it all."""

    operator: Operator
    backend: str
    options: tuple[Any, ...]
    arguments: tuple[Operand | None, ...]
    rules: Rules

    def __repr__(self) -> str:
        return self.operator.name

    @property
    def problem(self) -> Any:
        """Raises for a bad argument."""
        try:
            hash(self)
        except TypeError:  # validation names the option
            _described.__wrapped__(self)
            raise
        return _described(self)

    @property
    def results(self) -> tuple[Layout | None, ...]:
        results: tuple[Layout | None, ...] = self.problem.results
        return results

    def with_operands(self, operands: Operands) -> "Call":
        return Call(self.operator, self.backend, self.options, layouts(operands), self.rules)

    def with_only(self, wanted: Iterable[object]) -> "Call":
        """For an operator with several gradients, whose last option names the wanted ones."""
        wrt = tuple([own.name for own in compress(self.operator.gradients, wanted)])
        return replace(self, options=(*self.options[:-1], wrt))

    def operands(self, arrays: Iterable[Array]) -> list[Any]:
        """From the primitive's own, which are only the arrays."""
        given = iter(arrays)
        return [next(given) if isinstance(own, Layout) else own for own in self.arguments]


@functools.lru_cache(MAX_PLANS)
def _described(call: Call) -> Any:
    return call.operator.problem(call.backend, call.arguments, None, call.options)


def is_array(operand: Any) -> bool:
    return operand is not None and not isinstance(operand, tuple)


def layouts(operands: Operands) -> tuple[Operand | None, ...]:
    given: Sequence[Any] = operands
    return tuple([_dense(own.shape, own.dtype) if is_array(own) else own for own in given])


_dense = functools.lru_cache(MAX_PLANS)(Layout.dense)


def spread(values: Iterable[Any], places: Iterable[object]) -> tuple[Any, ...]:
    """The values in the places that are true, and None in the others."""
    given = iter(values)
    return tuple([next(given) if place else None for place in places])


def present(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if value is not None]
