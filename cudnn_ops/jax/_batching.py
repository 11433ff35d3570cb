"""vmap: one call with the mapped axis folded into the batch axis, or else a loop of calls."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp

from .._core.differentiation import Gradients
from .._core.layout import Array, Layout
from . import _sharding
from ._call import Call, Operands, present, spread

# Folding repeats an argument that is not mapped. Copies up to this size are always worth a loop,
# and larger ones if they take no more than the mapped arrays and the results do.
MAX_CHEAP_COPY = 64 * 2**20

Bind = Callable[[Call, Operands], Gradients]


def mapped(
    call: Call, bind: Bind, arrays: Sequence[Array], axes: Sequence[int | None]
) -> list[Array]:
    """The results for every item, stacked on their first axis."""
    given = zip(arrays, axes, strict=True)
    arrays = [a if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in given]
    is_mapped = tuple([isinstance(axis, int) for axis in call.operands(axes)])
    stacks = list(compress(call.operands(arrays), is_mapped))
    results = _stacked(call, bind, is_mapped, _sharding.alike(arrays))
    return [_sharding.split_like(stacks, result) for result in results]


def _stacked(call: Call, bind: Bind, is_mapped: Sequence[bool], arrays: list[Array]) -> list[Array]:
    operands = call.operands(arrays)
    count = len(next(compress(operands, is_mapped)))
    fold = _Fold(call, is_mapped, count)
    if not fold.is_possible() or not fold.is_cheap():
        looped: list[Array] = _looped(call, bind, is_mapped, arrays)
        return looped
    named = zip(call.operator.names, operands, strict=True)
    results = bind(call, [fold.folded(*own) for own in named])
    return [
        result.reshape(count, *layout.shape)
        for result, layout in zip(present(results), present(call.results), strict=True)
    ]


@partial(jax.jit, static_argnums=(0, 1, 2))  # or an eager vmap would compile its loop each time
def _looped(call: Call, bind: Bind, is_mapped: Sequence[bool], arrays: list[Array]) -> list[Array]:
    operands = call.operands(arrays)

    def one_item(items: list[Array]) -> list[Array]:
        given = zip(spread(items, is_mapped), operands, strict=True)
        return present(bind(call, [fixed if item is None else item for item, fixed in given]))

    results: list[Array] = jax.lax.map(one_item, list(compress(operands, is_mapped)))
    return results


class _Fold:
    """`count` calls with a batch of N each, as one with a batch of `count * N`."""

    def __init__(self, call: Call, is_mapped: Sequence[bool], count: int) -> None:
        operator = call.operator
        self._call, self._count = call, count
        self._arguments: dict[str, Any] = dict(zip(operator.names, call.arguments, strict=True))
        self._mapped = set(compress(operator.names, is_mapped))
        gradients = zip(operator.gradients, call.results, strict=False)  # none going forward
        self._gradients = {own.name: result for own, result in gradients if result}
        y: Any = self._arguments.get("dy", call.results[0])
        self._batch = y.shape[0]

    def is_possible(self) -> bool:
        """A gradient that is a sum over the batch would become one over all the items."""
        if any(map(self._call.rules.is_shared, self._mapped | self._gradients.keys())):
            return False
        return all(gradient.shape[0] == self._batch for gradient in self._gradients.values())

    def is_cheap(self) -> bool:
        copied, moved = 0, sum(result.nbytes for result in present(self._call.results))
        for name, own in self._arguments.items():
            if isinstance(own, Layout) and not self._stays(name):
                if name in self._mapped:
                    moved += own.nbytes
                if name not in self._mapped or own.shape[0] != self._batch:
                    copied += Layout.dense((self._batch, *own.shape[1:]), own.dtype).nbytes
        return copied <= moved or copied * self._count <= MAX_CHEAP_COPY

    def folded(self, name: str, operand: Any) -> Any:
        if self._stays(name):
            return operand
        own = self._arguments[name]
        rest = (own.shape if isinstance(own, Layout) else own)[1:]
        shape = (self._count * self._batch, *rest)
        if not isinstance(own, Layout):
            return shape
        items = operand if name in self._mapped else operand[None]
        return jnp.broadcast_to(items, (self._count, self._batch, *rest)).reshape(shape)

    def _stays(self, name: str) -> bool:
        """Whether the one array serves all the items as it is."""
        own, rules = self._arguments[name], self._call.rules
        if own is None or rules.is_shared(name):
            return True
        if name in self._mapped or name in self._gradients or not isinstance(own, Layout):
            return False
        return own.shape[0] == 1 and rules.may_broadcast(self._call, name)
