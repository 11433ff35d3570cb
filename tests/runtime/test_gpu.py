"""What only a GPU shows: the plan cache, a missing cuDNN, a full GPU and huge sizes."""

from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from arrays import assert_close, values
from backends import Gpu
from cases import FAMILIES
from devices import DEVICES
from processes import output, python, start

import cudnn_ops as ops
from cudnn_ops._arrays import gpu
from cudnn_ops._diagnose.small_calls import CALLS
from cudnn_ops._runtime import stack

pytestmark = pytest.mark.gpu


def gradients(xp, seed=0, dtype=np.float16, **keywords):
    """A call with several steps and scratch memory, and the inputs that it reads."""
    random = np.random.default_rng(seed)
    inputs = [xp.asarray(values(random, s, dtype)) for s in ((2, 3, 8, 9), (2, 3, 8, 9), (2, 2, 3))]
    return lambda: ops.spatial_transformer_backward(*inputs, align_corners=True, **keywords), inputs


def assert_right(results, seed=0):
    assert_close(tuple(r.get() for r in results), gradients(np, seed)[0]())


def test_host_and_gpu_arrays_do_not_mix(cupy):
    x, grid = np.ones((1, 1, 2, 2)), np.ones((1, 2, 2, 2))
    for call in (
        lambda: ops.grid_sample(cupy.asarray(x), grid),
        lambda: ops.grid_sample(x, grid, out=cupy.asarray(x)),
        lambda: ops.spatial_transformer(x, cupy.eye(2, 3)),
    ):
        with pytest.raises(TypeError, match="is on a GPU and .* is a NumPy array"):
            call()


def test_cudnn_declines_deterministic_gradients(cupy):
    with pytest.raises(ops.UnsupportedError, match="deterministic"):
        gradients(cupy, backend="cudnn", deterministic=True)[0]()


def test_options_in_lists_and_sets_are_planned_once(cupy):
    gpu.calls.clear()
    call, _ = gradients(cupy, wrt={"x"}, padding_mode=["zeros", "wrap"])
    call()
    plans = list(gpu.calls.values())
    call()
    assert len(plans) == 1 and plans == list(gpu.calls.values())


def test_running_out_of_memory_leaves_the_next_call_working(cupy):
    with pytest.raises(MemoryError):
        ops.affine_grid(cupy.ones((1, 2, 3), np.float32), (2**20, 2**20))
    assert_right(gradients(cupy)[0]())


@pytest.mark.parametrize("call", [c for c in CALLS if "dense" in c.name], ids=lambda c: c.name)
def test_a_program_states_the_memory_that_it_takes(cupy, call):
    arrays, taken = list(map(cupy.asarray, call.arrays(batch=4, width=64))), []
    gpu.calls.clear()
    call(arrays, deterministic=True)

    def counted(nbytes):
        taken.append(nbytes)
        return cupy.get_default_memory_pool().malloc(nbytes)

    with cupy.cuda.using_allocator(counted):
        results = call(arrays, deterministic=True)
    (runner,) = gpu.calls.values()
    assert sum(taken) == runner.program.memory + sum(result.nbytes for result in results)


def test_the_device_record_has_the_published_limits():
    found = stack.device(0)
    published = [device for device in DEVICES.values() if device.capability == found.capability]
    if not published:
        pytest.skip("this GPU is not among the tests' devices")
    own = {"multiprocessors": found.multiprocessors, "l2_cache": found.l2_cache}
    assert found == published[0]._replace(**own)


def test_the_kernels_need_no_cudnn():
    program = """
import cuda.pathfinder as finder, cupy, cudnn_ops as ops
load = finder.load_nvidia_dynamic_lib
def without_cudnn(name):
    if name == "cudnn":
        raise finder.DynamicLibNotFoundError("absent")
    return load(name)
finder.load_nvidia_dynamic_lib = without_cudnn
x, theta = cupy.ones((1, 1, 2, 2)), cupy.eye(2, 3)
assert ops.spatial_transformer(x, theta).sum() == 4
assert "libcudnn" not in open("/proc/self/maps").read()
ops.spatial_transformer(x, theta, align_corners=True, backend="cudnn")
"""
    done = python("-c", program)
    assert "SetupError: cuDNN cannot be loaded" in done.stderr and "nvidia-cudnn-cu1" in done.stderr


@contextmanager
def full_gpu(cupy):
    runtime, size = cupy.cuda.runtime, cupy.cuda.Device().mem_info[1]
    with ExitStack() as held:
        while size:
            try:
                held.callback(runtime.free, runtime.malloc(size))
            except runtime.CUDARuntimeError:
                size //= 2
        yield


def failures_on_a_full_gpu(cupy):
    """Each case is tried on a full GPU, and must then work on an empty one."""
    cupy.empty(2**28, "u1")  # which the pool keeps, so that only the driver lacks memory
    failures = 0
    for case in [case for case in FAMILIES["sampling"] if "native" in case.backends][::12]:
        try:
            with full_gpu(cupy):
                case.run(Gpu("native"))
        except MemoryError:
            failures += 1
        assert_close(case.run(Gpu("native")), case.expected, case.tolerance)
    return failures


@pytest.mark.alone
def test_a_kernel_works_after_it_has_failed_to_load_on_a_full_gpu():
    program = "import cupy, test_gpu; print(test_gpu.failures_on_a_full_gpu(cupy))"
    assert int(output(start(program))) > 0


@pytest.mark.huge
def test_sampling_past_2_to_the_31_elements(cupy):
    shape = (3, 1, 27000, 27000)
    x = cupy.zeros(shape, np.float16)
    x[-1, 0, -1, -3:] = cupy.array([1, 2, 3])
    y = ops.spatial_transformer(x, np.array([[1, 0, 1], [0, 1, 0]], "f"), coords="pixel")
    assert y[-1, 0, -1, -5:].tolist() == [0, 1, 2, 3, 0]
    grid = cupy.full((3, 1, 2), 26999, np.float32)
    assert ops.grid_sample(x, grid, coords="pixel").ravel().tolist() == [0, 0, 3]
    dx, dtheta = ops.spatial_transformer_backward(
        y, x, np.array([[1, 0, 1], [0, 1, 0]], "f"), coords="pixel"
    )
    assert dx[-1, 0, -1, -5:].tolist() == [0, 0, 1, 2, 3]
    assert dtheta[:, 2].tolist() == [1 + 2 - 9, -14]
