"""vmap: one call with the mapped axis folded into the batch axis, or else a loop of calls."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp

from .._core.folding import Fold
from .._core.layout import Array
from .._core.transforms import present, replaced
from . import _sharding
from ._call import TypedCall


def mapped(arrays: Sequence[Array], axes: Sequence[int | None], *, call: TypedCall) -> Any:
    """The results for every item, stacked on their first axis, and those axes."""
    given = zip(arrays, axes, strict=True)
    arrays = [a if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in given]
    is_mapped = tuple([isinstance(axis, int) for axis in call.operands(axes)])
    stacks = list(compress(call.operands(arrays), is_mapped))
    fold = Fold(call.caller, call.arguments, call.results, is_mapped, len(stacks[0]))
    whole = _sharding.alike(arrays)
    results = (
        fold.run(call.operands(whole)) if fold.is_worthwhile() else _looped(call, is_mapped, whole)
    )
    split = [_sharding.split_like(stacks, result) for result in present(results)]
    return split, [0] * len(split)


@partial(jax.jit, static_argnums=(0, 1))  # or an eager vmap would compile its loop each time
def _looped(call: TypedCall, is_mapped: Sequence[bool], arrays: list[Array]) -> list[Array]:
    operands = call.operands(arrays)

    def one_item(items: list[Array]) -> list[Array]:
        return present(call.caller.run(*replaced(operands, items, is_mapped)))

    results: list[Array] = jax.lax.map(one_item, list(compress(operands, is_mapped)))
    return results
