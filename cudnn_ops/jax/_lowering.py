"""Runs a call inside a compiled program, from a callback on XLA's own buffers and stream."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .._arrays import host
from .._arrays.foreign import dlpack_address
from .._core.layout import Layout
from .._core.transforms import present, spread
from .._runtime.plan_cache import MAX_PLANS
from .._runtime.runner import ReservedRunner
from ._call import TypedCall

# cuDNN's fastest engines often work on padded copies of all their arrays, in another layout.
TRIAL_COPIES, TRIAL_EXTRA_BYTES = 2, 16 * 2**20


def on_cpu(*arrays: jax.Array, call: TypedCall) -> list[jax.Array]:
    host.require_reference(call.caller.backend)
    problem, places = call.problem, _places(call)

    def compute(context: Any, results: list[Any], *arguments: Any) -> None:
        call.operator.log_choice("reference")
        operands = spread(map(np.asarray, (*arguments, *results)), places)
        host.compute(call.operator, problem, list(operands))

    results: list[jax.Array] = buffer_callback(compute, _result_types(call))(*arrays)
    return results


def on_gpu(*arrays: jax.Array, call: TypedCall) -> list[jax.Array]:
    """The last result of the callback is its scratch, unless it needs none."""
    types = _result_types(call)
    if not any(result.size for result in types):
        return [jnp.zeros(result.shape, result.dtype) for result in types]
    runners, places = _runners(call), _places(call)
    nbytes = max(runner.nbytes for runner in runners.values())
    scratch = [jax.ShapeDtypeStruct((nbytes,), np.uint8)] if nbytes else []

    def launch(context: Any, results: list[Any], *arguments: Any) -> None:
        found = map(dlpack_address, (*arguments, *results))
        addresses = [next(found) if place else 0 for place in places]
        _, device = results[0].__dlpack_device__()
        runners[device].run(addresses, next(found, 0), context.stream)

    # XLA may then replay the launches as a CUDA graph, without Python.
    may_replay = all(runner.is_capturable for runner in runners.values())
    callback = buffer_callback(launch, types + scratch, command_buffer_compatible=may_replay)
    results: list[jax.Array] = callback(*arrays)
    return results[: len(types)]


@functools.lru_cache(MAX_PLANS)
def _runners(call: TypedCall) -> dict[int, ReservedRunner]:
    """For each of the process's GPUs, since a program is lowered before it is given its own."""
    arrays = [own for own in (*call.arguments, *call.results) if isinstance(own, Layout)]
    trial = TRIAL_COPIES * sum(array.nbytes for array in arrays) + TRIAL_EXTRA_BYTES
    devices = [device.local_hardware_id for device in jax.local_devices(backend="cuda")]
    planned = call.operator, call.caller.backend, call.problem
    return {d: ReservedRunner(*planned, d, trial) for d in devices}


def _result_types(call: TypedCall) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(own.shape, own.dtype) for own in present(call.results)]


def _places(call: TypedCall) -> list[bool]:
    """Which of the operator's arguments and results are buffers."""
    return [isinstance(own, Layout) for own in (*call.arguments, *call.results)]
