"""One call of an operator, as the parameter of a JAX primitive."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._core.checks import Operand
from .._core.layout import Array, Layout
from .._core.operator import Operator
from .._core.transforms import Caller, Operands, replaced
from .._runtime.plan_cache import MAX_PLANS


@dataclass(frozen=True)
class TypedCall:
    """XLA hands over every array dense and row-major, so shapes and types say it all."""

    caller: Caller
    arguments: tuple[Operand | None, ...]

    @classmethod
    def of(cls, caller: Caller, operands: Operands) -> "TypedCall":
        return cls(
            caller, tuple([_dense(a.shape, a.dtype) if is_array(a) else a for a in operands])
        )

    def __repr__(self) -> str:
        return self.operator.name

    @property
    def operator(self) -> Operator:
        return self.caller.operator

    @property
    def problem(self) -> Any:
        """Raises for a bad argument."""
        try:
            return _described(self)
        except TypeError as error:
            refusal = error
        _described.__wrapped__(self)  # which names an option that cannot be hashed
        raise refusal

    @property
    def results(self) -> tuple[Layout | None, ...]:
        results: tuple[Layout | None, ...] = self.problem.results
        return results

    def operands(self, arrays: Iterable[Array]) -> Operands:
        """From the primitive's own, which are only the arrays."""
        return replaced(self.arguments, arrays, [isinstance(a, Layout) for a in self.arguments])


@functools.lru_cache(MAX_PLANS)
def _described(call: TypedCall) -> Any:
    return call.caller.call.problem(call.arguments)


def is_array(operand: Any) -> bool:
    return operand is not None and not isinstance(operand, tuple)


_dense = functools.lru_cache(MAX_PLANS)(Layout.dense)
