"""Finds the stream that JAX computes on. It runs only once the caller has passed a JAX array.

JAX reuses memory in that stream's order, so making it wait for our work protects an array from
being reused or donated. Holding the array through DLPack would instead make a donation fail.
"""

import functools
import importlib
import queue
from typing import Any

import numpy as np

from .._runtime import lifetimes

TIMEOUT = 60  # seconds for JAX to dispatch what is ahead of the question


@functools.cache
def compute_stream(device: Any) -> int | None:
    """JAX tells only a callback. None if this release of JAX has no such callback."""
    jax = importlib.import_module("jax")
    try:
        callbacks = importlib.import_module("jax.experimental.buffer_callback")
    except ImportError:
        return None
    answer: queue.SimpleQueue[int] = queue.SimpleQueue()
    ask = callbacks.buffer_callback(
        lambda context, out: answer.put(context.stream), jax.ShapeDtypeStruct((1,), np.uint8)
    )
    # Compiled ahead, so that it runs now even if the caller is being traced.
    with jax.default_device(device):
        compiled = jax.jit(ask).lower().compile()
    lifetimes.keep_forever((compiled, compiled()))  # freeing a program may wait for the GPU
    return answer.get(timeout=TIMEOUT)
