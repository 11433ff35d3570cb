"""Runs the real kernel sources and launch records on the CPU, under ASan and UBSan.

Inside `emulator.active()`, the public functions send NumPy arrays through the native planner
instead of the reference. Races between threads cannot show here; only a GPU finds those.
"""

import ctypes
import functools
import os
import struct
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import cache
import numpy as np
from devices import H100

from cudnn_ops._arrays import host
from cudnn_ops._core.layout import MAX_ALIGNMENT, Layout
from cudnn_ops._core.program import NULL, Launch, MatrixProduct, Zero
from cudnn_ops._runtime import cublas, sources

HERE = Path(__file__).parent
COMPILE = [
    *("g++", "-std=c++17", "-O0", "-ffp-contract=off", "-Wno-unknown-pragmas"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
    # These two shorten the build. ASan makes the same checks, by calls instead of inline code.
    *("-fno-exceptions", "--param=asan-instrumentation-with-call-threshold=0"),
]
HEADER = "cuda_on_cpu.h"
KERNELS_PER_PROGRAM = 24
WITHOUT_BARRIERS = (
    "affine_grid_forward<",
    "copy<",
    "flow_grid<",
    "convolve_direct<",
    "correlate<",
    "correlate_direct<",
    "expand<",
    "contract<",
    "add_bias<",
    "resize_",
    "filter_direct<",
    "tabulate_weights<",
    "tabulate_taps<",
    "prepare_levels<",
    "sort_samples<",
    "gather_value<",
    "sort_offsets<",
    "gather_columns<",
    "sum_folds<",
    "sort_points<",
    "overlap_add<",
    "pack_weights<",
    "gather_points<",
    "realign<",
    "deinterleave<",
    "prefilter_short<",
    "find_inflows<",
)
POISON = 0xFF  # NaN in every float type


@contextmanager
def _computing_with(compute):
    """NumPy stands in for cuBLAS."""
    with (
        mock.patch.object(host, "compute", compute),
        mock.patch("cudnn_ops.ndimage._placing.MIN_LARGE_SIZE", np.inf),
        mock.patch.object(cublas, "library", lambda: None),
    ):
        yield


def _multiply(step, arrays):
    def matrices(buffer, start):
        array, layout = arrays[buffer.slot], buffer.layout
        assert start + layout.bounds[1] <= array.nbytes
        memory = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
        return np.ndarray(layout.shape, layout.dtype, memory, start, layout.strides)

    left, right = (m.astype(np.float64) for m in map(matrices, step[:2], step.starts))
    result = matrices(step.result, step.starts[2])
    result[...] = left @ right + (result if step.accumulates else 0)


def programs_of(run, device=H100):
    """The native programs of `run()`'s calls on NumPy arrays. Their results are left unwritten."""
    found = []

    def record(operator, problem, operands):
        found.append(operator.choose("native", problem, device)[1])

    with _computing_with(record):
        run()
    return found


def launches_of(run, device=H100):
    return [s for program in programs_of(run, device) for s in program.steps if type(s) is Launch]


def kernels_of(run):
    return {launch.kernel for launch in launches_of(run)}


def _compile_with(*arguments, source=None):
    done = subprocess.run([*COMPILE, *arguments], input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[:6000]


@functools.cache
def _toolchain():
    """All but the kernels' sources that a program depends on."""
    version = subprocess.check_output([COMPILE[0], "--version"], text=True)
    return version, COMPILE, [(HERE / name).read_text() for name in (HEADER, "main.cc")]


@functools.cache
def _source(file):
    return f'#include "{HEADER}"\n' + sources.text(file).replace(sources.text("common/ptx.cuh"), "")


@functools.cache
def _note_path(kernel):
    """Of the note that names the kernel's program, and gives its number there."""
    return cache.path_for(_toolchain(), _source(kernel.file), kernel.name)


def _find(kernel):
    """The program and the number, or None if the cache lacks either."""
    note = _note_path(kernel)
    if not note.exists():
        return None
    name, number = note.read_text().split()
    return (note.with_name(name), int(number)) if note.with_name(name).exists() else None


def _compile(shared_arguments, kernels):
    entries = ",\n".join(f"emulator::entry<{kernel.name}>()" for kernel in kernels)
    source = f"{_source(kernels[0].file)}const emulator::Entry emulator::ENTRIES[] = {{{entries}}};"
    program = cache.path_for(_toolchain(), source)
    with cache.writing(program) as draft:
        _compile_with(*shared_arguments, "-x", "c++", "-", "-o", draft, source=source)
    for number, kernel in enumerate(kernels):
        with cache.writing(_note_path(kernel)) as draft:
            draft.write_text(f"{program.name} {number}")


class Emulator:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.prepared = set()  # for callers to note what they have built

    @functools.cached_property
    def _shared_arguments(self):
        """What every program shares is compiled once."""
        _compile_with("-x", "c++-header", HERE / HEADER, "-o", self.folder / f"{HEADER}.gch")
        _compile_with("-c", HERE / "main.cc", "-o", self.folder / "main.o")
        return f"-I{self.folder}", self.folder / "main.o"

    def build(self, kernels):
        """Compiling many kernels at once is much faster than one by one."""
        by_file = defaultdict(list)
        for kernel in sorted(set(kernels)):
            if not _find(kernel):
                by_file[kernel.file].append(kernel)
        batches = [
            group[start : start + KERNELS_PER_PROGRAM]
            for group in by_file.values()
            for start in range(0, len(group), KERNELS_PER_PROGRAM)
        ]
        if batches:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(functools.partial(_compile, self._shared_arguments), batches))

    def active(self):
        return _computing_with(self._compute)

    def _compute(self, operator, problem, operands):
        _, program = operator.choose("native", problem, H100)
        self.build(step.kernel for step in program.steps if isinstance(step, Launch))
        for result in operands[len(operator.arguments) :]:
            if result is not None:
                result[...] = np.full(result.itemsize, POISON, np.uint8).view(result.dtype)
        scratch = [np.full(nbytes, POISON, np.uint8) for nbytes in program.scratch.values()]
        arrays = [*operands, *reversed(scratch), None]
        assert len(operands) == len(operator.slots)
        for step in program.steps:
            if isinstance(step, Zero):
                array = arrays[step.buffer.slot]
                assert step.buffer.layout.nbytes <= array.nbytes
                ctypes.memset(array.ctypes.data, 0, step.buffer.layout.nbytes)
            elif isinstance(step, MatrixProduct):
                _multiply(step, arrays)
            else:
                self._launch(step, arrays)

    def _launch(self, launch, arrays):
        executable, number = _find(launch.kernel)
        slots = sorted({slot for slot in launch.slots if slot != NULL and arrays[slot] is not None})
        bounds = [Layout.of(arrays[slot]).bounds for slot in slots]
        spans = [
            (arrays[slot].ctypes.data + low, high - low)
            for slot, (low, high) in zip(slots, bounds, strict=True)
        ]
        on_fibers = not launch.kernel.name.startswith(WITHOUT_BARRIERS)
        message = [
            _words(number, on_fibers, *launch.grid, *launch.block, launch.shared, len(slots))
        ]
        for start, size in spans:
            message += [_words(size, start % MAX_ALIGNMENT), ctypes.string_at(start, size)]
        message.append(_words(len(launch.slots)))
        for slot in launch.slots:
            i = slots.index(slot) if slot in slots else -1
            message.append(_words(i, -bounds[i][0]))
        message += [_words(len(launch.params)), launch.params]

        environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run(
            executable, input=b"".join(message), capture_output=True, env=environment
        )
        assert done.returncode == 0, f"{launch.kernel.name}\n{done.stderr.decode()[:4000]}"
        output = done.stdout
        for start, size in spans:
            if output[:size] != ctypes.string_at(start, size):
                ctypes.memmove(start, output, size)
            output = output[size:]


def _words(*values):
    return struct.pack(f"<{len(values)}q", *values)
