"""Compiles kernels through CuPy, which caches them on disk, and makes steps runnable."""

import functools
import struct
from array import array
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from .._core.program import Allocate, Kernel, Launch, MatrixProduct, Run, Step, Zero
from . import cublas, sources
from . import lifetimes as _lifetimes
from . import stack as _stack


@functools.cache
def compiled(kernel: Kernel, device: int) -> Any:
    """The kernel, loaded on the current device. It stays loaded, for graphs that captured it."""
    _stack.nvrtc()
    _stack.headers()
    module = _stack.cupy().RawModule(
        code=sources.text(kernel.file), options=sources.OPTIONS, name_expressions=(kernel.name,)
    )
    try:
        _stack.kernel_cache().mkdir(parents=True, exist_ok=True)  # it may have been deleted
        function = module.get_function(kernel.name).kernel
    except Exception as error:
        _stack.blame_kernel_cache(error)
        _stack.blame_old_nvrtc(error)
        raise
    _lifetimes.keep_forever(function)
    return function


def bind(step: Step, device: int) -> Run:
    if isinstance(step, Launch):
        return _bind_launch(step, device)
    if isinstance(step, MatrixProduct):
        return cublas.bind(step)
    return _bind_zero(step) if isinstance(step, Zero) else step


def _bind_zero(step: Zero) -> Run:
    memset = _stack.cupy().cuda.runtime.memsetAsync
    slot, nbytes = step.buffer.slot, step.buffer.layout.nbytes

    def run(addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        memset(addresses[slot], 0, nbytes, stream)

    return run


def _bind_launch(step: Launch, device: int) -> Run:
    # Going straight to the driver saves the microseconds that CuPy spends converting arguments.
    function = compiled(step.kernel, device).ptr
    driver = _stack.cupy().cuda.driver
    if step.shared:
        limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.funcSetAttribute(function, limit, step.shared)
    launch = functools.partial(driver.launchKernel, function, *step.grid, *step.block, step.shared)
    # Word 0 is the driver's list of parameters. Its one entry points at the words after it.
    template = array("Q", bytes(8 * (1 + len(step.slots))) + step.words)
    write, select = struct.Struct(f"{1 + len(step.slots)}Q").pack_into, itemgetter(*step.slots)
    # In a loop, a pool hands out the same addresses again. Words are never rewritten, since another
    # thread may be launching with them.
    latest: tuple[Any, int, Any] = (None, 0, None)

    def run(addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        nonlocal latest
        pointers, start, words = latest
        if pointers != select(addresses):
            pointers, words = select(addresses), template[:]
            start = words.buffer_info()[0]
            write(words, 0, start + 8, *pointers)
            latest = pointers, start, words
        launch(stream, start, 0)

    return run
