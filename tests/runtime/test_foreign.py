"""Other libraries' GPU arrays: their owners cannot run ahead, and the host does not wait."""

import time
import weakref

import numpy as np
import pytest
from arrays import assert_close, bfloat16
from busy import busy, eventually
from numpy.testing import assert_array_equal
from processes import python

import cudnn_ops as ops
from cudnn_ops._diagnose.small_calls import CALLS
from cudnn_ops.compat import mxnet

pytestmark = [pytest.mark.gpu, pytest.mark.unsanitized]

X = np.arange(2 * 3 * 64 * 64, dtype=np.float32).reshape(2, 3, 64, 64)
PACKED = ops.space_to_depth(X, 2)


@pytest.fixture(params=["default stream", "non-blocking stream"])
def stream(request, cupy):
    """CuPy's current one."""
    is_default = request.param == "default stream"
    with cupy.cuda.Stream.null if is_default else cupy.cuda.Stream(non_blocking=True) as stream:
        ops.space_to_depth(cupy.asarray(X), 2)
        yield stream


class Described:
    """An array that has only the CUDA array interface."""

    def __init__(self, array, stream=None, read_only=False):
        self.array = array
        changes = {"stream": stream and stream.ptr, "data": (array.data.ptr, read_only)}
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class Shared:
    """An array that has only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "numba.cuda"])
def test_every_operator_takes_them(cupy, library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(library)
    upload = {
        "torch": lambda a: module.as_tensor(a, device="cuda"),
        "jax.numpy": lambda a: module.asarray(a),
        "numba.cuda": lambda a: module.to_device(a),
    }[library]
    for call in CALLS:
        results = call([upload(array) for array in call.arrays()])
        assert all(isinstance(result, cupy.ndarray) for result in results)
        assert_close(tuple(result.get() for result in results), call(call.arrays()))


def test_they_are_taken_in_place(cupy, torch):
    x, theta = torch.randn(2, 3, 4, 5, device="cuda"), [[1, 0, 0], [0, 1, 0]]
    for image in (x, x.bfloat16(), x.transpose(2, 3)):
        y, out = ops.spatial_transformer(image, theta), torch.empty_like(image)
        assert isinstance(y, cupy.ndarray) and torch.equal(torch.from_dlpack(y), image)
        assert ops.spatial_transformer(image, theta, out=out) is out and torch.equal(out, image)
    described = Described(cupy.from_dlpack(x))
    assert torch.equal(torch.from_dlpack(ops.spatial_transformer(described, theta)), x)
    with pytest.raises(ValueError, match="overlap"):
        ops.spatial_transformer(x, theta, out=x)
    with pytest.raises(TypeError, match="x cannot be shared"):
        ops.spatial_transformer(x.requires_grad_(), theta)


def test_a_jax_temporary_is_not_reused_before_it_is_read(jax, stream):
    x = jax.numpy.asarray(X)
    (x + x).block_until_ready(), (x - x).block_until_ready()
    with busy():
        y = ops.space_to_depth(x + x, 2)
        others = [x - x for _ in range(4)] + [jax.device_put(X) for _ in range(4)]
        time.sleep(0.1)  # for JAX to run ahead, if it can
    assert_array_equal(y.get(), 2 * PACKED)
    assert not others[0].any()


def test_the_first_jax_array_is_read_without_waiting_even_inside_a_trace(jax):
    program = """
import sys; sys.path.insert(0, "tests/support")
import busy, cupy, jax, cudnn_ops as ops
x = jax.numpy.ones((1, 1, 4)).block_until_ready()
ops.space_to_depth(cupy.ones(x.shape, x.dtype), 2)
results = []
with busy.busy():
    jax.eval_shape(lambda: results.append(ops.space_to_depth(x, 2)))
print(results[0].sum())
"""
    done = python("-c", program)
    assert done.stdout == "4.0\n", done.stderr


def test_a_jax_array_that_is_still_being_computed_is_awaited_on_the_gpu(jax, stream):
    @jax.jit
    def slowly(x, matrix):
        for _ in range(200):
            matrix = matrix @ matrix
        return x + matrix[0, 1]

    arguments = jax.numpy.asarray(X), jax.numpy.eye(8192)
    slowly(*arguments).block_until_ready()
    x = slowly(*arguments)
    y = ops.space_to_depth(x, 2)
    assert not x.is_ready()
    assert_array_equal(y.get(), PACKED)


def test_a_jax_array_may_be_donated_after_the_call(jax, stream):
    cleared = jax.jit(lambda x: x - x, donate_argnums=0)
    cleared(jax.numpy.asarray(X)).block_until_ready()
    x = jax.numpy.asarray(X)
    with busy(seconds=0.3):
        y = ops.space_to_depth(x, 2)
        assert not np.asarray(cleared(x)).any()
    assert_array_equal(y.get(), PACKED)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_a_jax_array_is_read_only(jax, dtype):
    x, out = jax.numpy.asarray(X, dtype), jax.numpy.zeros(PACKED.shape, dtype)
    with pytest.raises(ValueError, match="out must be writable"):
        ops.space_to_depth(x, 2, out=out)
    assert not out.any()


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_pytorch_cannot_overwrite_a_tensor_before_it_is_read(torch, stream, on_side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        x = torch.as_tensor(X, device="cuda")
        (x + x).zero_()
        torch.cuda.synchronize()
        with busy():
            from_temporary, from_kept = ops.space_to_depth(x + x, 2), ops.space_to_depth(x, 2)
            torch.empty_like(x).zero_(), x.zero_()
            time.sleep(0.1)  # for PyTorch's stream to run ahead, if it can
    assert_array_equal(from_temporary.get(), 2 * PACKED)
    assert_array_equal(from_kept.get(), PACKED)


def test_a_tensor_that_is_still_being_computed_is_awaited_on_the_gpu(cupy, torch, stream):
    x, side = torch.as_tensor(X, device="cuda"), cupy.cuda.Stream(non_blocking=True)
    x.add_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)), busy(side):
        y = ops.space_to_depth(x.add_(1), 2)
    assert_array_equal(y.get(), PACKED + 1)


def test_out_is_ready_for_pytorchs_current_stream(cupy, torch, stream):
    x = cupy.asarray(X)
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.zeros(PACKED.shape, device="cuda")
        out.cpu()
        with busy(seconds=0.3):
            assert_array_equal(ops.space_to_depth(x, 2, out=out).cpu(), PACKED)


def test_autograd_notices_that_out_was_overwritten(torch):
    x, out = torch.as_tensor(X, device="cuda"), torch.ones(PACKED.shape, device="cuda")
    loss = (torch.ones_like(out, requires_grad=True) * out).sum()
    with pytest.raises(ValueError, match="out must have"):
        ops.space_to_depth(x, 4, out=out)
    loss.backward(retain_graph=True)
    ops.space_to_depth(x, 2, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensors_lazy_sign_and_conjugate_count(torch):
    z = 1j * torch.as_tensor(X, device="cuda")
    assert_array_equal(ops.space_to_depth(z.conj().imag, 2).get(), -PACKED)
    assert_array_equal(ops.space_to_depth(z.conj(), 2).get(), -1j * PACKED)
    with pytest.raises(TypeError, match="out cannot be shared .* negated"):
        ops.space_to_depth(z.real.clone(), 1, out=z.conj().imag)


def test_the_per_thread_default_stream(jax):
    program = """
import cupy, jax.numpy, torch, cudnn_ops as ops
assert cupy.cuda.get_current_stream().ptr == cupy.cuda.runtime.streamPerThread
x = torch.arange(4.0, device="cuda").view(1, 1, 4)
out = torch.empty(1, 2, 2, device="cuda")
print(ops.space_to_depth(x, 2, out=out).tolist(), ops.space_to_depth(jax.numpy.ones((1, 1, 2)), 2))
"""
    done = python("-c", program, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM="1")
    assert done.stdout.startswith("[[[0.0, 2.0], [1.0, 3.0]]]"), done.stderr


def test_a_stream_that_the_interface_names_is_ordered_both_ways(cupy, stream):
    x, theirs = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
    out = cupy.zeros(PACKED.shape, np.float32)
    x += 0
    stream.synchronize()
    with busy(theirs):
        with theirs:
            x += 1
        y = ops.space_to_depth(Described(x, theirs), 2)
    assert_array_equal(y.get(), PACKED + 1)
    with busy(seconds=0.3):
        ops.space_to_depth(Described(x, theirs), 2, out=Described(out, theirs))
        with theirs:
            x += 1
            assert_array_equal(out.get(), PACKED + 1)


def test_numbas_stream_is_ordered_both_ways(cupy, stream):
    numba = pytest.importorskip("numba.cuda")
    theirs = cupy.cuda.Stream(non_blocking=True)
    x = numba.to_device(X, stream=numba.external_stream(theirs.ptr))
    zeros = numba.to_device(0 * X, stream=x.stream)
    theirs.synchronize()
    with busy(theirs):
        ops.space_to_depth(x, 2)
    with busy(seconds=0.3):
        y = ops.space_to_depth(x, 2)
        x.copy_to_device(zeros, stream=x.stream)
        theirs.synchronize()
    assert_array_equal(y.get(), PACKED)


@pytest.mark.parametrize("wrap", [Described, Shared])
def test_out_is_written_on_return_if_its_owner_names_no_stream(cupy, stream, wrap):
    x, out = cupy.asarray(X), cupy.zeros(PACKED.shape, np.float32)
    with busy(seconds=0.3):
        ops.space_to_depth(x, 2, out=wrap(out))
        assert_array_equal(out.get(cupy.cuda.Stream(non_blocking=True)), PACKED)
    with pytest.raises(ValueError, match="out must be writable"):
        ops.space_to_depth(x, 2, out=Described(out, read_only=True))


def test_an_array_is_kept_until_it_has_been_read_and_no_longer(cupy, stream):
    """Through a function that takes views of its arguments."""
    x, grid = cupy.asarray(X), Described(cupy.zeros((2, 2, 3, 3), np.float32))
    mxnet.bilinear_sampler(x, grid.array)
    with busy():
        mxnet.bilinear_sampler(x, grid)
        alive = weakref.ref(grid)
        del grid
        assert alive()
    assert eventually(lambda: not alive())


def test_tensors_may_be_captured_in_a_cupy_graph(cupy, torch):
    x, out = torch.as_tensor(X, device="cuda"), torch.zeros(PACKED.shape, device="cuda")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        ops.space_to_depth(x, 2, out=out)
        x += 1
        torch.cuda.synchronize()
        negated = (1j * x).conj().imag
        stream.begin_capture()
        ops.space_to_depth(x, 2, out=out)
        with pytest.raises(TypeError, match="x cannot be shared .* negated"):
            ops.space_to_depth(negated, 2, out=out)
        stream.end_capture().launch(stream)
        stream.synchronize()
    assert_array_equal(out.cpu(), PACKED + 1)


def test_a_pytorch_graph_includes_the_call_or_refuses_it(cupy, torch):
    x, out = torch.as_tensor(X, device="cuda"), torch.zeros(PACKED.shape, device="cuda")
    graph = torch.cuda.CUDAGraph()
    ops.space_to_depth(x + 1, 2, out=out)
    with torch.cuda.graph(graph):
        with pytest.raises(ops.UnsupportedError, match="would leave this call out"):
            ops.space_to_depth(x, 2, out=out)
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            ops.space_to_depth(x + 1, 2, out=out)
    x += 1
    graph.replay()
    assert_array_equal(out.cpu(), PACKED + 2)


def test_an_array_is_used_on_its_own_gpu(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs a second GPU")
    with cupy.cuda.Device(1):
        x, out = cupy.asarray(X), cupy.zeros(PACKED.shape, np.float32)
        arrays = Described(x), Described(out)
    assert ops.space_to_depth(arrays[0], 2).device.id == 1
    ops.space_to_depth(arrays[0], 2, out=arrays[1])
    assert_array_equal(out.get(), PACKED)
