"""Compiles kernels through CuPy, which caches them on disk, and makes steps runnable."""

import functools
import struct
from array import array
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from .._core.program import NULL, Allocate, Kernel, Launch, MatrixProduct, Run, Step, Zero
from . import cublas, diagnosis, libraries, lifetimes, sources, stack
from .driver import ERROR_OUT_OF_MEMORY

# A module that ran out of memory as it loaded never works again, and CuPy remembers modules by
# their source. So each failure adds an empty line to that kernel's source.
_failed_loads: Counter[Kernel] = Counter()


@functools.cache
def compiled(kernel: Kernel, device: int) -> Any:
    """The kernel, loaded on the current device. It stays loaded, for graphs that captured it."""
    libraries.nvrtc()
    libraries.headers()
    module = stack.cupy().RawModule(
        code=sources.text(kernel.file) + "\n" * _failed_loads[kernel],
        options=sources.OPTIONS,
        name_expressions=(kernel.name,),
    )
    try:
        diagnosis.kernel_cache().mkdir(parents=True, exist_ok=True)  # it may have been deleted
        function = module.get_function(kernel.name).kernel
    except Exception as error:
        _failed_loads[kernel] += 1
        _blame_full_gpu(error)
        diagnosis.blame_kernel_cache(error)
        libraries.blame_old_nvrtc(error)
        raise
    lifetimes.keep_forever(function)
    return function


def _blame_full_gpu(error: Exception) -> None:
    """The driver needs memory of its own, which no array library's pool can give it."""
    drivers_error: Any = stack.cupy().cuda.driver.CUDADriverError
    if isinstance(error, drivers_error) and error.status == ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU has too little free memory to start a kernel") from error


def bind(step: Step, device: int) -> Run:
    if isinstance(step, Launch):
        return _bind_launch(step, device)
    if isinstance(step, MatrixProduct):
        return cublas.bind(step)
    return _bind_zero(step) if isinstance(step, Zero) else step


def _bind_zero(step: Zero) -> Run:
    memset = stack.cupy().cuda.runtime.memsetAsync
    slot, nbytes = step.buffer.slot, step.buffer.layout.nbytes

    def run(addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        memset(addresses[slot], 0, nbytes, stream)

    return run


def _bind_launch(step: Launch, device: int) -> Run:
    # Going straight to the driver saves the microseconds that CuPy spends converting arguments.
    function = compiled(step.kernel, device).ptr
    driver = stack.cupy().cuda.driver
    if step.shared:
        # The limit is the kernel's, and so must serve its other plans too.
        static = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.funcSetAttribute(function, limit, stack.device(device).shared_per_block - static)
    launch = functools.partial(driver.launchKernel, function, *step.grid, *step.block, step.shared)
    # The first 8 bytes are the driver's list of parameters. Its one entry points at the rest.
    template = array("Q", bytes(8 * (1 + len(step.slots))) + step.params)
    write = struct.Struct(f"{1 + len(step.slots)}Q").pack_into
    select = itemgetter(NULL, *step.slots)  # which then gives a tuple even for one slot
    # In a loop, a pool hands out the same addresses again. Parameters are never rewritten, since
    # another thread may be launching with them.
    latest: tuple[Any, int, Any] = (None, 0, None)

    def run(addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        nonlocal latest
        pointers, start, params = latest
        if pointers != select(addresses):
            pointers, params = select(addresses), template[:]
            start = params.buffer_info()[0]
            write(params, 0, start + 8, *pointers[1:])
            latest = pointers, start, params
        try:
            launch(stream, start, 0)
        except RuntimeError as error:
            _blame_full_gpu(error)
            raise

    return run
