"""The JAX functions on XLA's stream and in XLA's memory."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arrays import assert_close, values
from busy import busy
from cases import ALL
from front_calls import INVERSES
from processes import python

import cudnn_ops as ops
import cudnn_ops.jax as ours
from cudnn_ops._arrays import jax_stream

RANDOM = np.random.default_rng(0)
# A third of those without patched limits. JAX makes every view dense.
CASES = [case for case in ALL if case.function in ours.__all__ and not case.limits][::3]

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_table_of_cases(case):
    arguments, dy = case.inputs
    is_array = [isinstance(own, np.ndarray) for own in arguments]
    if dy.dtype.kind in "SUMm" or dy.dtype.type is np.void:
        pytest.skip("JAX has no such type")
    varied = [i for i, own in enumerate(arguments) if is_array[i] and own.dtype.kind not in "biu"]

    def function(*arrays):
        given = dict(enumerate(arguments)) | dict(zip(varied, arrays, strict=True))
        return getattr(ours, case.function)(*given.values(), **case.keywords)

    with jax.enable_x64(True):
        arrays = [jnp.asarray(arguments[i]) for i in varied]
        assert_close(np.asarray(function(*arrays)), case.expected[0], case.tolerance)
        if case.backward == {} and case.function not in INVERSES:
            got = jax.jit(lambda dy, *own: jax.vjp(function, *own)[1](dy))(dy.conj(), *arrays)
            want = case.expected[-1] if isinstance(case.expected[-1], tuple) else case.expected[-1:]
            got = tuple(np.asarray(own).conj().astype(own.dtype) for own in got)
            assert_close(got, tuple(w for w in want if w is not None)[: len(got)], case.tolerance)


def layers(x, grid, w, backend):
    """Kernels with and without scratch, cuBLAS or cuDNN, and XLA's own work between them."""
    y = ours.grid_sample(x * 2, grid, deterministic=True)
    y = ours.resize(jnp.tanh(y), scale=0.4, mode="lanczos")
    doubled = partial(ours.conv_transpose, stride=2, padding=1, backend=backend)
    dense = doubled(*jax.lax.stop_gradient((y, w)))  # the native backend lacks its gradients
    y = doubled(y, w[:, :1], groups=len(w)) * dense
    return (ours.space_to_depth(y + 1, 2) ** 2).mean()


def inputs():
    shapes = (2, 32, 50, 60), (2, 70, 80, 2), (32, 32, 4, 4)
    return [0.5 * values(RANDOM, shape) for shape in shapes]


@pytest.mark.parametrize("backend", ["native", "cudnn"])
def test_a_program_gives_new_results_each_time_with_none_of_cupys_memory(cupy, request, backend):
    """From its second run on, XLA may replay a part of it as a CUDA graph."""
    cpu = jax.devices("cpu")[0]
    step = jax.jit(jax.value_and_grad(layers, (0, 1, 2)), static_argnums=3)
    pool, held = cupy.cuda.MemoryPool(), []
    request.addfinalizer(partial(cupy.cuda.set_allocator, cupy.cuda.get_allocator()))
    cupy.cuda.set_allocator(pool.malloc)  # for every thread, since XLA has its own
    for _ in range(4):
        given = inputs()
        held.append(jax.device_put(given))  # so that the addresses change
        got, want = step(*held[-1], backend), step(*jax.device_put(given, cpu), "auto")
        for own, expected in zip(*map(jax.tree.leaves, (got, want)), strict=True):
            scale = float(abs(expected).max())
            assert_close(np.asarray(own) / scale, np.asarray(expected) / scale, 1e-4)
    assert not pool.total_bytes()


@pytest.mark.unsanitized
@pytest.mark.parametrize("backend", ["native", "cudnn"])
def test_the_host_does_not_wait(cupy, backend):
    step, given = jax.jit(jax.grad(partial(layers, backend=backend))), jax.device_put(inputs())
    for _ in range(3):
        want = np.asarray(step(*given))
    handle = jax_stream.compute_stream(jax.devices("gpu")[0])
    stream = cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    with busy(stream):
        got = step(*given)
        assert not got.is_ready()
    assert_close(np.asarray(got), want)


def test_a_backend_that_declines_raises_as_the_program_is_compiled():
    with pytest.raises(ops.UnsupportedError, match="cuDNN has no such operator"):
        jax.jit(partial(ours.resize, size=3, backend="cudnn")).lower(inputs()[0])


@pytest.mark.huge
@pytest.mark.unsanitized
def test_with_jaxs_default_memory_settings():
    """JAX then holds most of the GPU, and CuPy is allowed none."""
    program = """
import os
del os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"]
import jax, jax.numpy as jnp, cudnn_ops.jax as ours
x, w = jnp.ones((8, 64, 256, 256)), jnp.ones((64, 32, 2, 2))
def loss(x):
    y = ours.conv_transpose(x, w, stride=2, backend="cudnn")
    return ours.spatial_transformer(y, jnp.eye(2, 3), deterministic=True).sum()
total, dx = jax.jit(jax.value_and_grad(loss))(x)
print(float(total) / 2**32, dx.min(), dx.max())
"""
    done = python("-c", program, CUPY_GPU_MEMORY_LIMIT="1")
    assert [*map(float, done.stdout.split())] == pytest.approx([1, 128, 128]), done.stderr
