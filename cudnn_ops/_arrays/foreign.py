"""Borrows other libraries' GPU arrays: views them through CuPy, and orders our work with theirs.

DLPack and the CUDA array interface only put the owner's earlier work before ours. Nothing in them
stops the owner from then reusing, overwriting or reading the memory while ours is still queued.
"""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from .._core.layout import Array, DType, Shape
from .._runtime import lifetimes, stack
from ..errors import UnsupportedError
from . import jax_stream

DLPACK_GPU_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged
DLPACK_UNORDERED = -1  # in place of a stream
DLPACK_FLAGS_OFFSET, DLPACK_READ_ONLY = 24, 1  # in a DLManagedTensorVersioned
VERSIONED_CAPSULE = b"dltensor_versioned"

# The default stream that waits for, and holds up, every stream but the non-blocking ones.
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2


@dataclass(frozen=True)
class Borrowed:
    """It has the few methods of an array that the compat functions use."""

    view: Array  # a CuPy array, which keeps the owner's alive
    stream: int | None  # that the owner works on, if it says
    is_read_only: bool = False
    is_reused_in_order: bool = False  # once it is freed, only by later work on that stream
    tensor: Any = None  # if the owner is PyTorch

    @property
    def shape(self) -> Shape:
        return tuple(self.view.shape)

    @property
    def strides(self) -> Shape:
        return tuple(self.view.strides)

    @property
    def dtype(self) -> DType:
        dtype: DType = self.view.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return len(self.view)

    def transpose(self, axes: Shape) -> "Borrowed":
        return replace(self, view=self.view.transpose(axes))

    def reshape(self, shape: Shape) -> "Borrowed":
        return replace(self, view=self.view.reshape(shape))

    def mark_written(self) -> None:
        """So that autograd notices if it had saved the old values."""
        if self.tensor is not None:
            sys.modules["torch"].autograd.graph.increment_version(self.tensor)


def is_on_gpu(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in DLPACK_GPU_DEVICES
    return hasattr(value, "__cuda_array_interface__")


def borrow(name: str, value: Any, writable: bool) -> Borrowed | None:
    """The current stream then waits for the owner's work. None if it is not an array on a GPU."""
    try:
        # DLPack comes first, since it carries bfloat16.
        if not hasattr(value, "__dlpack_device__"):
            return _by_interface(value) if hasattr(value, "__cuda_array_interface__") else None
        kind, device = value.__dlpack_device__()
        if kind not in DLPACK_GPU_DEVICES:
            return None
        with stack.on_device(device):
            if _is_instance(value, "torch", "Tensor"):
                return _from_pytorch(value, writable)
            return _by_dlpack(value)
    except BufferError as error:
        raise TypeError(f"{name} cannot be shared by its library: {error}") from error


@contextmanager
def viewed(arrays: Sequence[Any], out: Any) -> Iterator[list[Any]]:
    """Gives the arrays and then `out`, with CuPy views in place of the borrowed ones."""
    borrowed = [a for a in (*arrays, out) if type(a) is Borrowed]
    views = [a.view if type(a) is Borrowed else a for a in (*arrays, out)]
    if not borrowed:
        yield views
        return
    with stack.on_device(borrowed[0].view.data.device_id):
        try:
            yield views
        finally:  # a call that fails may have queued some of its steps
            give_back(borrowed, None if views[-1] is out else out)
    if views[-1] is not out:
        out.mark_written()


def give_back(arrays: Sequence[Borrowed], out: Borrowed | None) -> None:
    """Follows the queueing of work on `arrays`, which include `out`. Their device is current."""
    cuda, ours = stack.cupy().cuda, _current_stream()
    # An array that can change and names no stream is most likely used on the default one.
    owners = {a.stream or LEGACY_STREAM for a in arrays if a.stream or not a.is_read_only}
    for stream in owners:
        _order(ours, stream)
    # Holding the others too would waste memory whenever the host runs ahead of the GPU.
    held = [array for array in arrays if not array.is_reused_in_order]
    if held and not stack.is_capturing():
        done = cuda.Event(disable_timing=True)
        done.record()
        if out is not None and out.stream is None:
            done.synchronize()
        else:
            lifetimes.keep_until(done, ours, held)


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _current_stream() -> int:
    return int(stack.cupy().cuda.get_current_stream().ptr) or LEGACY_STREAM


def _is_capturing(stream: int) -> bool:
    return stream != LEGACY_STREAM and bool(stack.cupy().cuda.runtime.streamIsCapturing(stream))


def _order(first: int, second: int) -> None:
    """Makes stream `second` wait for the work that is now on `first`. The host does not wait."""
    # A graph cannot be tied to work outside it.
    if first != second and _is_capturing(first) == _is_capturing(second):
        cuda = stack.cupy().cuda
        event = cuda.Event(disable_timing=True)
        cuda.runtime.eventRecord(event.ptr, first)
        cuda.runtime.streamWaitEvent(second, event.ptr)


def _follow(owner: int) -> None:
    """Puts the work that is to come on CuPy's current stream after that on the owner's."""
    ours = _current_stream()
    if _is_capturing(owner) and not _is_capturing(ours):
        raise UnsupportedError(
            "the array's library is capturing a CUDA graph, which would leave this call out. Make "
            "its stream CuPy's current one with cupy.cuda.Stream.from_external, or for tensors "
            "use cudnn_ops.torch"
        )
    _order(owner, ours)


def _from_pytorch(tensor: Any, writable: bool) -> Borrowed:
    if tensor.is_neg() or tensor.is_conj():  # DLPack cannot say so
        if writable or stack.is_capturing():  # where a copy would not do
            raise BufferError("it is a negated or conjugated view; pass a plain tensor")
        tensor = tensor.resolve_conj().resolve_neg()
    view = stack.cupy().from_dlpack(_Exporter(tensor, DLPACK_UNORDERED))
    if view.size and not view.data.ptr:
        raise BufferError("it has no memory of its own")
    stream = sys.modules["torch"]._C._cuda_getCurrentRawStream(tensor.get_device()) or LEGACY_STREAM
    _follow(stream)
    return Borrowed(view, stream, is_reused_in_order=True, tensor=tensor)


def _by_dlpack(value: Any) -> Borrowed:
    ours = _current_stream()
    # Not every library takes the per-thread stream, which follows the legacy one in any case.
    exporter = _Exporter(value, LEGACY_STREAM if ours == PER_THREAD_STREAM else ours)
    view = stack.cupy().from_dlpack(exporter)
    if _is_instance(value, "jax", "Array"):  # whose array interface would wait for the GPU
        stream = jax_stream.compute_stream(*value.devices())
        return Borrowed(view, stream, is_read_only=True, is_reused_in_order=stream is not None)
    try:
        interface = value.__cuda_array_interface__
    except (AttributeError, KeyError, TypeError):  # no interface, or none for this type
        return Borrowed(view, None, exporter.is_read_only)
    return Borrowed(view, interface.get("stream"), exporter.is_read_only or interface["data"][1])


def _by_interface(value: Any) -> Borrowed:
    cupy, interface = stack.working_cupy(), value.__cuda_array_interface__
    (address, is_read_only), stream = interface["data"], interface.get("stream")
    runtime = cupy.cuda.runtime
    # On any other device CuPy would copy it, and given a stream CuPy would make the host wait.
    device = runtime.pointerGetAttributes(address).device if address else runtime.getDevice()
    unordered = SimpleNamespace(__cuda_array_interface__={**interface, "stream": None}, owner=value)
    with stack.on_device(device):
        view = cupy.asarray(unordered)
        _follow(stream or LEGACY_STREAM)
    return Borrowed(view, stream, is_read_only)


class _Exporter:
    """Stands between an array and CuPy, to choose the stream and to see the read-only flag."""

    def __init__(self, array: Any, stream: int) -> None:
        self._array, self._stream, self.is_read_only = array, stream, False

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream: Any = None, **keywords: Any) -> Any:
        capsule = self._array.__dlpack__(stream=self._stream, **keywords)
        if _capsule_is_valid(capsule, VERSIONED_CAPSULE):
            flags = _capsule_pointer(capsule, VERSIONED_CAPSULE) + DLPACK_FLAGS_OFFSET
            self.is_read_only = bool(ctypes.c_uint64.from_address(flags).value & DLPACK_READ_ONLY)
        return capsule


def dlpack_address(array: Any) -> int:
    """The `data` field, with which a DLPack tensor starts."""
    capsule = array.__dlpack__()
    return ctypes.c_size_t.from_address(_capsule_pointer(capsule, b"dltensor")).value


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_capsule_is_valid = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_capsule_pointer = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)
