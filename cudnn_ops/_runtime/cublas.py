"""The one thing that the native kernels leave to cuBLAS: plain matrix products."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from .._core.layout import Layout
from .._core.program import Allocate, MatrixProduct, Run
from . import libraries
from .handles import Handles

# From cublas_api.h and library_types.h.
DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
COMPUTE_32F, COMPUTE_64F, COMPUTE_32F_FAST_TF32 = 68, 70, 77
DISALLOW_REDUCED_PRECISION_REDUCTION = 16
GEMM_DEFAULT = -1
STATUS_ALLOC_FAILED = 3

_MATRIX = (c_void_p, c_int, c_int, c_longlong)  # address, type, leading dimension, batch stride
SIGNATURES = {
    "cublasCreate_v2": (POINTER(c_void_p),),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmStridedBatchedEx": (
        *(c_void_p, *[c_int] * 5),
        *(c_void_p, *_MATRIX, *_MATRIX),
        *(c_void_p, *_MATRIX),
        *[c_int] * 3,
    ),
}


@functools.cache
def library() -> Any:
    """libcublas, which is installed with cuDNN's wheels."""
    dll, path = libraries.load("cublas", "cuBLAS")
    libraries.require_match("cuBLAS", libraries.library_version(dll.cublasGetProperty)[0], path)
    dll.cublasGetStatusString.restype = c_char_p
    for name, types in SIGNATURES.items():
        getattr(dll, name).argtypes = types
    return dll


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        error = MemoryError if status == STATUS_ALLOC_FAILED else RuntimeError
        raise error(f"{name} failed: {library().cublasGetStatusString(status).decode()} ({status})")


class _Handle:
    def __init__(self) -> None:
        self._pointer, self._stream = c_void_p(), 0
        _call("cublasCreate_v2", ctypes.byref(self._pointer))
        _call("cublasSetMathMode", self._pointer, DISALLOW_REDUCED_PRECISION_REDUCTION)

    def on(self, stream: int) -> c_void_p:
        if stream != self._stream:
            _call("cublasSetStream_v2", self._pointer, stream)
            self._stream = stream
        return self._pointer


_handles = Handles("cuBLAS", _Handle)


def _operand(matrices: Layout) -> tuple[bool, tuple[int, int, int]]:
    """Whether cuBLAS must transpose it, and the arguments after its address.

    cuBLAS stores columns, so it sees the transpose of a matrix whose rows are contiguous.
    """
    (_, rows, columns), (batch, row_step, column_step) = matrices.shape, matrices.steps
    by_columns = columns > 1 and column_step != 1
    leading = max(column_step, rows) if by_columns else max(row_step, columns)
    return by_columns, (DATA_TYPES[matrices.type_name], leading, batch)


def bind(step: MatrixProduct) -> Run:
    (batch, rows, columns), depth = step.result.layout.shape, step.left.layout.shape[2]
    is_double = step.result.layout.dtype.itemsize == 8
    real = c_double if is_double else c_float
    one, kept = (ctypes.byref(real(value)) for value in (1, step.accumulates))
    compute = COMPUTE_64F if is_double else COMPUTE_32F_FAST_TF32 if step.tf32 else COMPUTE_32F
    # The result's transpose is the product of the transposes, in reverse.
    buffers = (step.right, step.left, step.result)
    (transposes_a, a), (transposes_b, b), (_, c) = (_operand(buffer.layout) for buffer in buffers)
    head = (transposes_a, transposes_b, columns, rows, depth, one)
    tail, workspace = (batch, compute, GEMM_DEFAULT), step.workspace.layout.nbytes

    def run(addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        handle = _handles.current().on(stream)
        _call("cublasSetWorkspace_v2", handle, addresses[step.workspace.slot], workspace)
        _call(
            "cublasGemmStridedBatchedEx",
            *(handle, *head),
            *(addresses[step.right.slot] + step.starts[1], *a),
            *(addresses[step.left.slot] + step.starts[0], *b),
            *(kept, addresses[step.result.slot] + step.starts[2], *c, *tail),
        )

    return run
