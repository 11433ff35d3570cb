"""NVRTC compiles the kernels for every architecture, with no GPU."""

import re
from contextlib import nullcontext, suppress
from functools import partial
from math import prod

import cache
import pytest
from backends import Reference
from cases import ALL
from devices import DEVICES, H100, T4
from emulator import launches_of

from cudnn_ops import UnsupportedError
from cudnn_ops._ops.sampling.kernels import schedules
from cudnn_ops._runtime import sources, timing

SHARDS = 9
REGISTERS_PER_BLOCK = 2**16
DRIVERS_SHARED_BYTES = 1024  # per block


def launches_on(device):
    launches = []
    for case in ALL:
        if "native" in case.backends and case.inputs:
            # A T4 has no tensor-core kernels, and leaves their cases to cuDNN.
            with suppress(UnsupportedError) if device == T4 else nullcontext():
                launches += launches_of(partial(case.run, Reference()), device)
    return launches


@pytest.fixture(scope="module")
def kernels():
    return sorted({timing.DELAY, *(launch.kernel for launch in launches_on(H100))})


def compiler_log(cupy, kernel, architecture):
    nvrtc = cupy.cuda.nvrtc
    options = [*sources.OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    inputs = nvrtc.getVersion(), sources.text(kernel.file), kernel.name, options
    return cache.text(partial(compiled, nvrtc, kernel, options), *inputs)


def compiled(nvrtc, kernel, options):
    """Gives the log."""
    program = nvrtc.createProgram(sources.text(kernel.file), kernel.file, [], [])
    try:
        nvrtc.addNameExpression(program, kernel.name)
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            pytest.fail(f"{kernel.name}\n{nvrtc.getProgramLog(program)}")
        assert nvrtc.getCUBIN(program)
        return nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)


def test_the_cases_reach_every_kernel(kernels):
    text = "".join(path.read_text() for path in sources.folder().glob("*/*.cu"))
    defined = set(
        re.findall(r"__global__ void __launch_bounds__\(.*?\)\s+(\w+)\(", text, re.DOTALL)
    )
    assert defined == {kernel.name.partition("<")[0] for kernel in kernels}


@pytest.mark.thinned
@pytest.mark.parametrize("shard", range(SHARDS))
def test_no_kernel_spills_or_warns_on_sm_90(cupy, kernels, shard):
    faulty = []
    for kernel in kernels[shard::SHARDS]:
        log = compiler_log(cupy, kernel, 90)
        if (
            re.search(r" [1-9][0-9]* bytes spill stores", log)
            or "spill stores" not in log
            or "warning" in log
        ):
            faulty.append(
                f"{kernel.name}: {re.findall(r'.*warning.*|[0-9]+ bytes spill stores', log)}"
            )
    assert not faulty, "\n".join(faulty)


@pytest.mark.parametrize("name", [n for n in DEVICES if n != "H100"])
def test_every_family_compiles_and_fits(cupy, name):
    """One launch of each kernel for each feature that has a path of its own on some GPU."""
    device, features = DEVICES[name], ("bfloat16", "float64", "Work<1, 1, 4", "Matrix")
    sample = {
        (launch.kernel.name.partition("<")[0], *(f in launch.kernel.name for f in features)): launch
        for launch in sorted(launches_on(device), key=lambda launch: launch.shared)
    }
    for launch in sample.values():
        log = compiler_log(cupy, launch.kernel, device.capability)
        assert "warning" not in log
        registers = int(re.search(r"Used (\d+) registers", log)[1])
        shared = sum(map(int, re.findall(r"(\d+) bytes smem", log))) + launch.shared
        assert registers * prod(launch.block) <= REGISTERS_PER_BLOCK, launch.kernel
        assert shared <= device.shared_per_block, launch.kernel
        if "sample_staged" in launch.kernel.name:
            assert shared + DRIVERS_SHARED_BYTES <= schedules.STAGED_BYTES
