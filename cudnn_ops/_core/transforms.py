"""The derivatives of any function, in terms of its operators. They know no framework.

Forward mode needs no rules of its own. The backward operator is linear in dy, so its gradient by dy
is the forward operator's tangent. Its own tangent is a product with a Hessian, which is symmetric.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from ..errors import UnsupportedError
from .function import Function
from .layout import Array, Shape
from .operator import Call, Operator

# One for each of an operator's arguments: an array, None, or the shape of one that is not read.
Operands = Sequence[Any]
Gradients = tuple[Array | None, ...]  # None is a gradient or tangent of zero, or one not wanted
Needs = Sequence[int]  # for each argument, whether its gradient is wanted


def require_gradients(function: Function, needs: Needs) -> None:
    for own in compress(function.arguments, needs):
        if not own.has_gradient:
            raise UnsupportedError(f"{function.name} has no gradient by {own.name}")


@dataclass(frozen=True, eq=False)  # since it is hashed on every eager call
class Framework:
    """What these rules need from PyTorch or JAX. Arrays also have +, *, indexing and reshape."""

    module: Any  # with NumPy's concatenate, stack and where
    run: Callable[["Caller", Operands], Gradients]
    problem: Callable[["Caller", Operands], Any]
    arange: Callable[[int, Array], Array]  # with that array's type and device
    astype: Callable[[Array, Any], Array]  # to a type of NumPy's, or of its own
    broadcast_to: Callable[[Array, Shape], Array]
    multiply_add: Callable[[Array, Array, Array], Array]  # a + b * c, rounded once on a GPU
    has_channels_first: bool = False  # in every image, whatever `channels_last` says
    is_known: Callable[[Any], bool] = bool  # whether a condition on symbolic sizes holds
    typical: Callable[[Shape], Shape] = tuple  # plain integers for such sizes


class Caller(NamedTuple):
    """A call of one of a function's operators in a framework. It can call the others alike.

    Beside the forward and the backward one, a function may have an operator for its second
    derivative. That takes the backward operator's arguments, and a direction for the last of them.
    """

    xp: Framework
    function: Function
    operator: Operator  # from here on, as in a Call
    options: Any
    backend: str
    deterministic: bool
    wrt: tuple[str, ...] = ()

    @property
    def call(self) -> Call:
        return Call(*self[2:])

    def of(self, operator: Operator, needs: Needs = ()) -> "Caller":
        xp, function, _, options, backend, deterministic, _ = self
        wrt = tuple(compress(operator.names, needs))
        return Caller(xp, function, operator, options, backend, deterministic, wrt)

    def run(self, *operands: Any) -> Gradients:
        return self.xp.run(self, operands)

    def forward(self, *operands: Any) -> Any:
        return self.xp.run(self.of(self.function.forward), operands)[0]

    def backward(self, needs: Needs, dy: Array, *operands: Any) -> Gradients:
        """A gradient or None for each of the function's arguments."""
        if adjoint := self.function.adjoint:
            return (self._replace(options=adjoint(self.options)).forward(dy),)
        gradients = self.xp.run(self.of(self.function.backward, (False, *needs)), (dy, *operands))
        return spread(gradients, self.function.have_gradients)

    def second(self, needs: Needs, operands: Operands, upstream: Gradients) -> Gradients:
        """The gradients of <what `backward` gives, upstream>, by dy and by each argument."""
        if self.function.second is None:
            name = self.function.name
            raise UnsupportedError(f"{name} has no second derivative, and no forward mode")
        return self.function.second(self, needs, operands, upstream)

    def pull_back(self, needs: Needs, operands: Operands, upstream: Gradients) -> Gradients:
        """The operands' gradients from the results', with complex ones as in PyTorch."""
        operator = self.operator
        if operator is self.function.forward:
            require_gradients(self.function, needs)
            return self.backward(needs, upstream[0], *operands)
        if operator is self.function.backward:
            return self.second(needs, operands, spread(upstream, self.function.have_gradients))
        self._require_only_direction(needs)
        last = self.of(self.function.backward, [*[False] * (len(operands) - 2), True])
        return *[None] * (len(operands) - 1), last.push_forward(operands[:-1], upstream)[-1]

    def push_forward(self, operands: Operands, tangents: Gradients, y: Any = None) -> Gradients:
        """The results' tangents from the operands'. `y` is like the forward operator's result."""
        operator, wanted = self.operator, self.wrt
        if operator is self.function.forward:
            return self.second((True, *[False] * len(operands)), (y, *operands), tangents)[:1]
        if operator is not self.function.backward:
            self._require_only_direction([tangent is not None for tangent in tangents])
            return self.run(*operands[:-1], tangents[-1])
        dy_move, *moves = tangents
        totals = (None,) * len(operator.gradients)
        by_dy = totals if dy_move is None else self.run(dy_move, *operands[1:])
        if not present(moves):
            return by_dy
        _, *others = self.second([name in wanted for name in operator.names], operands, (*moves,))
        return tuple(map(add, by_dy, compress(others, self.function.have_gradients)))

    def _require_only_direction(self, varied: Needs) -> None:
        """The second derivative is linear in its direction, so that needs no further operator."""
        if any(varied[:-1]):
            raise UnsupportedError(
                f"{self.function.name} has no third derivative, and its second one needs reverse "
                "mode for the first, as a Hessian has it"
            )


def linear(caller: Caller, needs: Needs, operands: Operands, upstream: Gradients) -> Gradients:
    """The rule `second`, for a linear function of one array."""
    return caller.forward(*upstream) if needs[0] else None, None


def add(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a + b


def replaced(old: Iterable[Any], values: Iterable[Any], places: Iterable[Any]) -> tuple[Any, ...]:
    """The values in the places that are true, and the old ones in the others."""
    given = iter(values)
    return tuple([next(given) if place else own for place, own in zip(places, old, strict=False)])


def spread(values: Iterable[Any], places: Iterable[Any]) -> tuple[Any, ...]:
    """As `replaced`, with None in the other places."""
    given = iter(values)
    return tuple([next(given) if place else None for place in places])


def present(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if value is not None]
