"""Loads libcudnn and declares its functions. Status codes become exceptions only here."""

import ctypes
import functools
from ctypes import c_char_p, c_size_t
from pathlib import Path
from typing import Any

from .._runtime import diagnosis, libraries
from ..errors import CudnnError
from .declarations import BROKEN_INSTALL, SIGNATURES

# cuDNN ends the process if it cannot open one of these when it first needs it.
SUB_LIBRARIES = ("graph", "ops", "cnn", "heuristic", "engines_precompiled")
MESSAGE_BYTES = 2048


class Library:
    def __init__(self) -> None:
        cublas, cublas_path = libraries.load("cublasLt", "cuBLAS")  # cuDNN aborts without it
        self._dll, self.path = libraries.load("cudnn", "cuDNN")
        for name in SUB_LIBRARIES:
            if not any(Path(self.path).parent.glob(f"libcudnn_{name}.so*")):
                raise diagnosis.broken(f"libcudnn_{name} is not beside {self.path}")
        self._dll.cudnnGetVersion.restype = self._dll.cudnnGetCudartVersion.restype = c_size_t
        self._dll.cudnnGetErrorString.restype = c_char_p
        self._dll.cudnnGetLastErrorString.argtypes = [c_char_p, c_size_t]
        self.version: int = self._dll.cudnnGetVersion()  # 10000 * major + 100 * minor + patch
        libraries.require_match("cuDNN", self._dll.cudnnGetCudartVersion() // 1000, self.path)
        self.cublas_version = libraries.library_version(cublas.cublasLtGetProperty)
        libraries.require_match("cuBLAS", self.cublas_version[0], cublas_path)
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
            return diagnosis.broken(message)
        return CudnnError(message, status)


@functools.cache
def library() -> Library:
    return Library()
