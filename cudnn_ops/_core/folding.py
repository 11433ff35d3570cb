"""For vmap: many calls with a batch of N each, as one call with a batch of `count * N`."""

from itertools import compress
from math import prod
from typing import Any

from .layout import Shape
from .operator import Argument
from .transforms import Caller, Gradients, Needs, Operands, present

# Folding repeats an argument that is not mapped. Copies up to this size are always worth a loop,
# and larger ones if they take no more than the mapped arrays and the results do.
MAX_CHEAP_COPY = 64 * 2**20


class Fold:
    """`items` and `results` are the arrays of one valid call. They need no values."""

    def __init__(
        self, caller: Caller, items: Operands, results: Operands, is_mapped: Needs, count: int
    ) -> None:
        self._caller, self._xp, self._results, self._count = caller, caller.xp, results, count
        self._items = dict(zip(caller.operator.arguments, items, strict=True))
        self._mapped = set(compress(caller.operator.names, is_mapped))
        self._y: Shape = (items if caller.operator.gradients else results)[0].shape

    def is_worthwhile(self) -> bool:
        """Whether one folded call is right, and copies little. If not, each item needs a call."""
        if not self._y:  # a sum over the batch would become one over all the items
            return False
        copied, moved = 0, sum(self._bytes(own.shape, own) for own in present(self._results))
        for argument, item in self._items.items():
            if self._stays(argument):
                continue
            is_mapped, (batch, *rest) = argument.name in self._mapped, self._shape(argument)
            is_broadcast = not self._xp.is_known(batch == self._y[0])
            # A gradient that is a sum over the batch would become one over all the items.
            if argument.is_shared or (is_broadcast and argument.name in self._caller.wrt):
                return False
            if hasattr(item, "shape"):
                moved += self._bytes(item.shape, item) * is_mapped
                copied += self._bytes((self._y[0], *rest), item) * (is_broadcast or not is_mapped)
        return copied <= moved or copied * self._xp.typical((self._count,))[0] <= MAX_CHEAP_COPY

    def run(self, operands: Operands) -> Gradients:
        """A mapped operand has the items on its first axis, and so does every result."""
        caller = self._caller
        if for_any_batch := caller.function.for_any_batch:
            caller = caller._replace(options=for_any_batch(caller.options, self._y))
        results: Any = caller.run(*map(self._folded, self._items, operands))
        pairs = zip(self._results, results, strict=True)
        return tuple([item and own.reshape(self._count, *item.shape) for item, own in pairs])

    def _folded(self, argument: Argument, operand: Any) -> Any:
        if self._stays(argument):
            return operand
        (batch, *rest), leading = self._shape(argument), (self._count, self._y[0])
        shape = (self._count * self._y[0], *rest)
        if not hasattr(operand, "shape"):
            return shape
        items = operand.reshape(self._count if argument.name in self._mapped else 1, batch, *rest)
        return self._xp.broadcast_to(items, (*leading, *rest)).reshape(shape)

    def _stays(self, argument: Argument) -> bool:
        """Whether the one array serves all the items as it is."""
        if argument.name in self._mapped or argument.name in self._caller.wrt:
            return False
        if self._items[argument] is None or argument.is_shared:
            return True
        return argument.may_broadcast and self._xp.is_known(self._shape(argument)[0] == 1)

    def _shape(self, argument: Argument) -> Shape:
        """With a batch axis."""
        shape: Shape = getattr(self._items[argument], "shape", self._items[argument])
        return (1, *shape) if len(shape) == argument.unbatched_rank else shape

    def _bytes(self, shape: Shape, like: Any) -> int:
        return int(prod(self._xp.typical(shape)) * like.dtype.itemsize)
