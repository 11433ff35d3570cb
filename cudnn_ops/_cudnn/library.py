"""Loads libcudnn and declares its functions. Status codes become exceptions only here."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from .. import _stack
from ..errors import CudnnError

# The tests compare these with the wheel's headers.
CONSTANTS = {
    "CUDNN_DATA_FLOAT": 0,
    "CUDNN_DATA_DOUBLE": 1,
    "CUDNN_DATA_HALF": 2,
    "CUDNN_SAMPLER_BILINEAR": 0,
}
BROKEN_INSTALL = {
    "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH": 1002,
    "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED": 1008,
    "CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING": 3008,
    "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE": 3009,
}

# Functions that return a cudnnStatus_t.
SIGNATURES: dict[str, list[Any]] = {
    "cudnnCreate": [POINTER(c_void_p)],
    "cudnnDestroy": [c_void_p],
    "cudnnSetStream": [c_void_p] * 2,
    "cudnnCreateTensorDescriptor": [POINTER(c_void_p)],
    "cudnnSetTensorNdDescriptor": [c_void_p, c_int, c_int, POINTER(c_int), POINTER(c_int)],
    "cudnnDestroyTensorDescriptor": [c_void_p],
    "cudnnCreateSpatialTransformerDescriptor": [POINTER(c_void_p)],
    "cudnnSetSpatialTransformerNdDescriptor": [c_void_p, c_int, c_int, c_int, POINTER(c_int)],
    "cudnnDestroySpatialTransformerDescriptor": [c_void_p],
    "cudnnSpatialTfGridGeneratorForward": [c_void_p] * 4,
    "cudnnSpatialTfGridGeneratorBackward": [c_void_p] * 4,
    "cudnnSpatialTfSamplerForward": [c_void_p] * 9,
    "cudnnSpatialTfSamplerBackward": [c_void_p] * 14,
}

# cuDNN ends the process if it cannot open one of these when it first needs it.
SUB_LIBRARIES = ("graph", "ops")
MESSAGE_BYTES = 2048


class Library:
    def __init__(self) -> None:
        self._dll, self.path = _stack.load_library("cudnn", "cuDNN")
        for name in SUB_LIBRARIES:
            if not any(Path(self.path).parent.glob(f"libcudnn_{name}.so*")):
                raise _stack.missing("cuDNN", f"libcudnn_{name} is not beside {self.path}")
        self._dll.cudnnGetVersion.restype = self._dll.cudnnGetCudartVersion.restype = c_size_t
        self._dll.cudnnGetErrorString.restype = c_char_p
        self._dll.cudnnGetLastErrorString.argtypes = [c_char_p, c_size_t]
        self.version: int = self._dll.cudnnGetVersion()  # 10000 * major + 100 * minor + patch
        cuda_major = self._dll.cudnnGetCudartVersion() // 1000
        if cuda_major != _stack.cupy().cuda.runtime.runtimeGetVersion() // 1000:
            raise _stack.mismatched("cuDNN", cuda_major)
        self.functions = {name: self._dll[name] for name in SIGNATURES}
        for name, function in self.functions.items():
            function.argtypes = SIGNATURES[name]

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.functions[name](*arguments):
            raise self._error(name, status)

    def _error(self, name: str, status: int) -> Exception:
        detail = ctypes.create_string_buffer(MESSAGE_BYTES)
        self._dll.cudnnGetLastErrorString(detail, MESSAGE_BYTES)
        message = f"{name} failed with {self._dll.cudnnGetErrorString(status).decode()} ({status})"
        if detail.value:
            message += f": {detail.value.decode(errors='replace').strip()}"
        if status in BROKEN_INSTALL.values():
            return _stack.missing("cuDNN", message)
        return CudnnError(message, status)


@functools.cache
def library() -> Library:
    return Library()
