"""cudnn_ops.jax beside JAX's own functions, each under jit and timed by the clock."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

VOLUME, IMAGE, SCALE = (256, 256, 256), (4096, 4096), 1.25
GROUPS, CALLS_PER_GROUP = 9, 20
TOLERANCE = 1e-3  # of the norm: JAX's resize has float32 positions
CHAIN, MAX_HOST_MICROSECONDS = 100, 40

Record = dict[str, Any]
Function = Callable[..., Any]


def run() -> Iterator[Record]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    yield from _sampling()
    yield from _resizing()
    yield from _further_calls()


def _sampling() -> Iterator[Record]:
    """Each side has the coordinates in its own layout: JAX in planes, and ours point by point."""
    import jax
    import jax.numpy as jnp

    import cudnn_ops.jax

    x, dy = jax.random.uniform(jax.random.key(0), (2, *VOLUME))
    whole = jnp.indices(VOLUME, "f4")
    planes = whole + 3 * jnp.sin(whole[::-1] / 9 + 1)

    def ours(x: Any, grid: Any) -> Any:
        options = {"coords": "pixel", "indexing": "ij"}
        return cudnn_ops.jax.grid_sample(x[None, None], grid[None], **options)[0, 0]

    def in_planes(gradients: Any) -> Any:
        return gradients[0], jnp.moveaxis(gradients[1], -1, 0)

    peer = partial(jax.scipy.ndimage.map_coordinates, order=1)
    name, grid = f"map_coordinates, order 1, {_size(VOLUME)}", jnp.moveaxis(planes, 0, -1)
    yield _compared(f"{name}: forward", 2, (ours, x, grid), (peer, x, planes))
    sides = (_gradients(ours), dy, x, grid), (_gradients(peer), dy, x, planes)
    yield _compared(f"{name}: both gradients", 6, *sides, in_planes)


def _resizing() -> Iterator[Record]:
    import jax

    import cudnn_ops.jax

    size = tuple(int(n * SCALE) for n in IMAGE)
    x, dy = (jax.random.uniform(jax.random.key(0), shape) for shape in (IMAGE, size))

    def ours(x: Any) -> Any:
        return cudnn_ops.jax.resize(x[None, None], size)[0, 0]

    peer = partial(jax.image.resize, shape=size, method="linear")
    name = f"image.resize, linear by {SCALE}, {_size(IMAGE)}"
    yield _compared(f"{name}: forward", 25, (ours, x), (peer, x))
    yield _compared(f"{name}: gradient", 25, (_gradients(ours), dy, x), (_gradients(peer), dy, x))


def _further_calls() -> Iterator[Record]:
    """On arrays so small that the host's time decides."""
    import jax
    import jax.numpy as jnp

    import cudnn_ops.jax

    x, w = jnp.ones((1, 8, 8, 8)), jnp.ones((8, 8, 1, 1)) / 8
    barrier = jax.lax.optimization_barrier  # or XLA would make one kernel of JAX's chain
    chains = {
        "our kernel": (
            lambda x: cudnn_ops.jax.resize_nearest(x, 8),
            lambda x: barrier(x[..., ::-1]),
        ),
        "cuDNN": (
            lambda x: cudnn_ops.jax.conv_transpose(x, w, backend="cudnn"),
            lambda x: jax.lax.conv(x, w, (1, 1), "SAME"),
        ),
    }
    for name, steps in chains.items():
        ours, peer = (
            (_microseconds(_chain(step, 1 + CHAIN), x) - _microseconds(_chain(step, 1), x)) / CHAIN
            for step in steps
        )
        yield {
            "name": f"each further small call inside one jit: {name}",
            "ours": ours,
            "peer": peer,
            "target": f"{MAX_HOST_MICROSECONDS} µs",
            "met": ours <= MAX_HOST_MICROSECONDS,
        }


def _chain(step: Function, length: int) -> Function:
    def chain(x: Any) -> Any:
        for _ in range(length):
            x = step(x)
        return x

    return chain


def _gradients(function: Function) -> Function:
    import jax

    return lambda dy, *arrays: jax.vjp(function, *arrays)[1](dy)


def _compared(
    name: str, speed_up: float, ours: Any, peer: Any, like_peer: Function = lambda own: own
) -> Record:
    """`ours` and `peer` are each a function followed by its arguments."""
    import jax

    got, want = like_peer(jax.jit(ours[0])(*ours[1:])), jax.jit(peer[0])(*peer[1:])
    for own, expected in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        error = np.linalg.norm(own - expected) / np.linalg.norm(expected)
        if not error <= TOLERANCE:
            raise AssertionError(f"wrong result: {name} has a relative error of {error:.2e}")
    times = {"ours": _microseconds(*ours), "peer": _microseconds(*peer)}
    is_met = times["peer"] >= speed_up * times["ours"]
    return {"name": name, **times, "target": f"{speed_up}x", "met": is_met}


def _microseconds(function: Function, *arguments: Any) -> float:
    """The median over groups of back-to-back calls, each timed until the GPU has finished."""
    import jax

    compiled, times = jax.jit(function), []
    jax.block_until_ready(compiled(*arguments))
    for _ in range(GROUPS):
        start = time.perf_counter()
        for _ in range(CALLS_PER_GROUP):
            result = compiled(*arguments)
        jax.block_until_ready(result)
        times.append((time.perf_counter() - start) / CALLS_PER_GROUP)
    return 1e6 * statistics.median(times)


def _size(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
