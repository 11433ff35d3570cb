"""NVRTC compiles the kernels for every architecture, with no GPU."""

import re

import pytest
from backends import Reference
from cases import ALL
from emulator import kernels_of

from cudnn_ops._runtime import sources, timing

SHARDS = 8


@pytest.fixture(scope="module")
def kernels():
    native = [case for case in ALL if "native" in case.backends and case.inputs]
    return sorted({timing.DELAY, *kernels_of(lambda: [case.run(Reference()) for case in native])})


def compiler_log(cupy, kernel, architecture):
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(sources.text(kernel.file), kernel.file, [], [])
    try:
        nvrtc.addNameExpression(program, kernel.name)
        options = [*sources.OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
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
    defined = set(re.findall(r"__global__ void __launch_bounds__\(.*?\)\s+(\w+)\(", text))
    assert defined == {kernel.name.partition("<")[0] for kernel in kernels}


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


@pytest.mark.parametrize("architecture", [75, 80, 100, 120])
def test_every_family_compiles(cupy, kernels, architecture):
    # One of each kernel for each feature that has a path of its own on some architecture.
    features = ("bfloat16", "float64", "Work<1, 1, 4", "Matrix")
    sample = {(k.name.partition("<")[0], *(f in k.name for f in features)): k for k in kernels}
    for kernel in sample.values():
        if architecture < 80 and kernel.file.startswith(
            ("convolution/patch_", "sampling/sample_staged")
        ):  # never planned there
            continue
        assert "warning" not in compiler_log(cupy, kernel, architecture)
