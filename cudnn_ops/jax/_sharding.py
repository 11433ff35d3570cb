"""The part of a JAX type that says how an array lies on several devices.

An operator sees whole arrays: under `shard_map` each device's own, and elsewhere a gathered copy.
"""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from .._core.layout import Array, DType, Layout, Shape


def alike(arrays: Iterable[Array]) -> list[Array]:
    """The arrays, whole, and varying along every mesh axis along which one of them does.

    Saying so makes JAX add up the devices' gradients of an array that they share.
    """
    whole = [(own, jax.typeof(own)) for own in map(_whole, arrays)]
    axes = frozenset().union(*[kind.manual_axis_type.varying for _, kind in whole])
    return [_varying(own, axes - kind.manual_axis_type.varying) for own, kind in whole]


def _whole(array: Array) -> Array:
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, sharding.update(spec=PartitionSpec()))


def _varying(array: Array, axes: frozenset[str]) -> Array:
    return jax.lax.pcast(array, tuple(axes), to="varying") if axes else array


def split_like(stacks: Iterable[Array], result: Array) -> Array:
    """With its first axis split as theirs is, which vmap expects of every mapped array."""
    for sharding in [jax.typeof(own).sharding for own in stacks]:
        if axes := sharding.spec[0]:
            return jax.sharding.reshard(result, sharding.update(spec=PartitionSpec(axes)))
    return result


def type_beside(argument: Any, result: Layout) -> Any:
    """The type of a result, given that of an argument from `alike`."""
    sharding = argument.sharding.update(spec=PartitionSpec())
    return argument.update(result.shape, result.dtype, weak_type=False, sharding=sharding)


def zeros_beside(argument: Array, shape: Shape, dtype: DType) -> Array:
    return alike([argument, jnp.zeros(shape, dtype)])[1]
