"""A broken GPU stack: the check and the first failing call name the cause and the remedy."""

import json
import pickle
import re
import shlex
import sys
import tomllib
from importlib.metadata import PathDistribution
from types import SimpleNamespace

import pytest
from backends import Emulated
from conftest import why_no_gpu
from emulator import kernels_of
from packaging.requirements import Requirement
from processes import ROOT, python

import cudnn_ops as ops
from cudnn_ops._diagnose import environment
from cudnn_ops._diagnose.small_calls import CALLS
from cudnn_ops._runtime import diagnosis, driver, stack, wheels


def test_the_check_on_this_stack(cupy, tmp_path):
    done = python(ROOT / "scripts/check_env.py", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    failed = {f["name"]: f["detail"] for f in report["parts"] + report["calls"] if not f["ok"]}
    assert failed.keys() <= ({"driver", "GPUs"} if why_no_gpu() else set()), failed
    assert all("To fix it: " in detail for detail in failed.values())
    assert report["ok"] == ("GPUs" not in failed) == bool(report["calls"]) == (not why_no_gpu())
    assert done.returncode == (not report["ok"])


@pytest.mark.gpu
def test_the_check_on_a_gpu_runs_every_small_call():
    report = environment.report()
    assert not [f for f in report["parts"] + report["calls"] if not f["ok"]]
    assert len(report["calls"]) == len(CALLS)


def test_the_small_calls_reach_each_dense_path_and_route():
    calls = {call.name.removesuffix(", native"): call for call in CALLS}
    assert len(calls) == len(CALLS)

    def files(name):
        return {kernel.file for kernel in kernels_of(lambda: calls[name](calls[name].arrays()))}

    assert "convolution/overlap_add.cu" in files("conv_transpose (overlap-add)")
    assert "convolution/patch_product.cu" in files("conv_transpose (patches)")
    assert files("grid_sample_backward (sorted)") - files("grid_sample_backward")


@pytest.mark.parametrize("call", [c for c in CALLS if c.backend == "native"], ids=lambda c: c.name)
def test_the_kernels_meet_the_tolerance_of_the_check(emulator, call):
    got = Emulated(emulator).call(call, call.arrays())
    assert "of the CPU" in environment.agreement(call, got)
    with pytest.raises(RuntimeError, match="differs from the CPU"):
        environment.agreement(call, [1.01 * own for own in got])


# A part is taken away in a process of its own, since a library cannot be unloaded.

SABOTAGE = """
import json, sys
import cupy, numpy as np
from cuda import pathfinder
import cudnn_ops as ops
from cudnn_ops._diagnose import environment

fault, *calls = sys.argv[1:]
if calls:
    x, w = (cupy.asarray(np.ones(shape, "f")) for shape in ((1, 2, 2, 2), (2, 2, 2, 2)))
load, release = pathfinder.load_nvidia_dynamic_lib, cupy.cuda.runtime.runtimeGetVersion()

def load_the_others(name):
    if name.startswith(fault):
        raise pathfinder.DynamicLibNotFoundError(f"no lib{name}")
    return load(name)

if fault == "mixed":
    cupy.cuda.runtime.runtimeGetVersion = lambda: 12000 if release >= 13000 else 13000
elif fault == "headers":
    pathfinder.find_nvidia_header_directory = lambda name: None
else:
    pathfinder.load_nvidia_dynamic_lib = load_the_others

def outcome(call):
    try:
        eval(call)
    except ops.SetupError as error:
        return str(error)

failed = {name: part["detail"] for name, part in environment.parts().items() if not part["ok"]}
print(json.dumps([failed, list(map(outcome, calls))]))
"""
SHUFFLE = "ops.space_to_depth(x, 2)"
ON_CUDNN = "ops.conv(x, w, backend='cudnn')"
ON_CUBLAS = "ops.conv_transpose(x, w, stride=2, backend='native')"
MIXED = "CuPy is for CUDA 1[23], but found {} for 1[23] at /.* -m pip "
# For each fault, the parts that fail, with the message and a call that needs the part.
FAULTS = {
    "cudnn": {"cuDNN": ("cuDNN cannot be loaded .* install .*nvidia-cudnn-cu1", ON_CUDNN)},
    "cublas": {
        "cuBLAS": ("cuBLAS cannot be loaded .* install .*nvidia-cublas", ON_CUBLAS),
        "cuDNN": ("cuBLAS cannot be loaded .* install .*nvidia-cublas", ON_CUDNN),
    },
    "nvrtc": {"NVRTC": ("NVRTC cannot be loaded .* install .*nvidia-cuda-nvrtc", SHUFFLE)},
    "headers": {"headers": ("headers were not found.* install .*nvidia-cuda-runtime", SHUFFLE)},
    "mixed": {
        "cuBLAS": (MIXED.format("cuBLAS"), ON_CUBLAS),
        "cuDNN": (MIXED.format("cuDNN"), ON_CUDNN),
        "NVRTC": (MIXED.format("NVRTC"), SHUFFLE),
        "headers": (MIXED.format("headers"), None),
    },
}


def sabotaged(fault, *calls):
    done = python("-c", SABOTAGE, fault, *calls)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_check_names_the_faulty_parts_and_no_others(cupy, fault):
    failed, _ = sabotaged(fault)
    assert failed.keys() - {"driver", "GPUs"} == FAULTS[fault].keys()
    for part, (message, _) in FAULTS[fault].items():
        assert re.search(message, failed[part])


@pytest.mark.gpu
@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_call_that_needs_a_faulty_part_names_it(fault):
    expected = {call: message for message, call in FAULTS[fault].values() if call}
    _, outcomes = sabotaged(fault, *expected)
    for message, outcome in zip(expected.values(), outcomes, strict=True):
        assert re.search(message, str(outcome))


FIRST_CALLS = """
import numpy as np, cudnn_ops as ops

class Interface:
    __cuda_array_interface__ = dict(shape=(1, 1, 2), typestr="<f4", data=(256, False), version=3)

class DlPack:
    def __dlpack_device__(self):
        return 2, 0

assert ops.space_to_depth(np.ones((1, 1, 2)), 2).shape == (1, 2, 1)
for x in (Interface(), DlPack(), np.ones((1, 1, 2))):
    try:
        ops.space_to_depth(x, 2, backend="native")
    except (ops.SetupError, ops.UnsupportedError) as error:
        print(type(error).__name__, error)
"""


def assert_first_calls_say(message, **environment):
    done = python("-c", FIRST_CALLS, **environment)
    lines = done.stdout.splitlines()
    kinds = [line.split()[0] for line in lines]
    assert kinds == ["SetupError", "SetupError", "UnsupportedError"], done.stderr
    assert all(re.search(message, line) for line in lines), lines


@pytest.mark.parametrize("remains", ["raise ImportError('absent')", ""], ids=["absent", "emptied"])
def test_without_cupy(tmp_path, remains):
    (tmp_path / "cupy.py").write_text(remains)
    done = python("-m", "cudnn_ops", PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert re.search(r"FAIL +CuPy +CuPy cannot be imported", done.stdout)
    assert len(re.findall(r"-m pip install .*cupy-cuda1[23]x", done.stdout)) == 1
    message = "CuPy cannot be imported .* -m pip install .*cupy-cuda1[23]x"
    assert_first_calls_say(message, PYTHONPATH=str(tmp_path))


@pytest.mark.parametrize("variable", ["HOME", "CUPY_CACHE_DIR"])
def test_without_a_place_for_cupys_cache(cupy, monkeypatch, variable):
    monkeypatch.delenv("CUPY_CACHE_DIR", raising=False)
    message = "cannot write its kernel cache in /proc/absent.* To fix it: set CUPY_CACHE_DIR"
    assert_first_calls_say(message, **{variable: "/proc/absent"})


ON_ONES = """
import os, shutil, cupy, numpy, cudnn_ops as ops
x = cupy.asarray(numpy.ones((1, 1, 2, 2), "f"))
{}
print(ops.space_to_depth(x, 2).get().sum())
"""


@pytest.mark.gpu
def test_cupys_cache_may_be_read_only_or_deleted(tmp_path):
    done = python("-c", ON_ONES.format(""), CUPY_CACHE_DIR="/proc")
    assert re.search("SetupError: CuPy cannot write .* set CUPY_CACHE_DIR", done.stderr)
    deletion = "shutil.rmtree(os.environ['CUPY_CACHE_DIR'])"
    done = python("-c", ON_ONES.format(deletion), CUPY_CACHE_DIR=str(tmp_path / "cache"))
    assert done.stdout == "4.0\n", done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["auto", "native", "cudnn"])
def test_a_gpu_that_is_too_old(cupy, monkeypatch, backend):
    v100 = cupy.cuda.runtime.getDeviceProperties(0) | {"major": 7, "minor": 0}
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda index: v100)
    monkeypatch.setattr(stack, "device", stack.device.__wrapped__)
    with pytest.raises(ops.SetupError, match=r"\(sm_70\) is too old.* sm_75, such as a T4"):
        ops.affine_grid(cupy.ones((1, 2, 3)), (13, 17), align_corners=True, backend=backend)
    assert "too old" in environment.parts()["GPUs"]["detail"]


@pytest.mark.gpu
def test_a_gpu_that_is_newer_than_nvrtc():
    if stack.device(0).capability < 80:
        pytest.skip("needs a GPU that is newer than sm_75")
    knows_only_75 = (
        "cupy.cuda.compiler._get_max_compute_capability = lambda: '75'\n"
        "cupy.cuda.nvrtc.getSupportedArchs = lambda: (75,)"
    )
    message = r"SetupError: This GPU \(sm_\d+\) is newer than NVRTC .* -m pip .*nvidia-cuda-nvrtc"
    assert re.search(message, python("-c", ON_ONES.format(knows_only_75)).stderr)


def test_without_a_gpu(cupy):
    message = (
        "No usable GPU .* To fix it: unset CUDA_VISIBLE_DEVICES"
        if driver.version()
        else "No NVIDIA driver was found. To fix it: install"
    )
    assert_first_calls_say(message, CUDA_VISIBLE_DEVICES="")
    done = python("-m", "cudnn_ops", "--json", CUDA_VISIBLE_DEVICES="")
    (gpus,) = [part for part in json.loads(done.stdout)["parts"] if part["name"] == "GPUs"]
    assert done.returncode == 1 and re.search(message, gpus["detail"])


@pytest.mark.gpu
def test_a_gpu_tensor_without_cupy(torch):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch is for the CPU")
    program = (
        "import sys; sys.modules['cupy'] = None\n"
        "import torch, cudnn_ops.torch as ops\n"
        "ops.pixel_shuffle(torch.ones(1, 4, 1, 1, device='cuda'), 2)"
    )
    message = "SetupError: CuPy cannot be imported .* -m pip install .*cupy-cuda1[23]x"
    assert re.search(message, python("-c", program).stderr)


# The command, for environments that are described by their wheels' metadata.

CU12 = {
    "cupy-cuda12x": "14.2.0",
    "nvidia-cudnn-cu12": "9.10.2.21",
    "nvidia-cublas-cu12": "12.8.4.1",
    "nvidia-cuda-nvrtc-cu12": "12.8.93",
    "nvidia-cuda-runtime-cu12": "12.8.90",
}
LIBRARIES_13 = {
    "nvidia-cudnn-cu13": "9.19.0.56",
    "nvidia-cublas": "13.1.0.3",
    "nvidia-cuda-nvrtc": "13.0.88",
    "nvidia-cuda-runtime": "13.0.96",
}
CUPY_13, TORCH_13 = {"cupy-cuda13x": "14.2.0"}, {"torch": "2.11.0"}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def install(installed, driver=13000):
        for name, version in installed.items():
            pin = 'Requires-Dist: nvidia-cudnn-cu13==9.19.0.56; platform_system == "Linux"\n'
            (tmp_path / name).mkdir()
            (tmp_path / name / "METADATA").write_text(
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                + pin * (name == "torch")
            )
        found = {name: PathDistribution(tmp_path / name) for name in installed}
        monkeypatch.setattr(wheels, "_distribution", found.get)
        monkeypatch.setattr("cudnn_ops._runtime.driver.version", lambda: driver)
        monkeypatch.delitem(sys.modules, "cupy", raising=False)

    return install


def changes(error):
    """What the error's command removes, and what it installs."""
    steps = {"uninstall": [], "install": []}
    for step in error.remedy.split(" && "):
        interpreter, _, module, *words = shlex.split(step)
        assert interpreter == sys.executable
        if module == "pip":
            steps[words[0]] = [word for word in words[1:] if word != "-y"]
    return set(steps["uninstall"]), set(steps["install"])


def extra(major):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {str(Requirement(text)) for text in project["optional-dependencies"][f"cu{major}"]}


@pytest.mark.parametrize(
    ("installed", "driver", "major"),
    [
        pytest.param({}, None, 12, id="bare, no driver"),
        pytest.param({}, 12080, 12, id="bare, older driver"),
        pytest.param({}, 13000, 13, id="bare"),
        pytest.param(LIBRARIES_13, 13000, 13, id="no CuPy"),
        pytest.param(CU12, 13000, 12, id="damaged"),
        pytest.param(CU12 | LIBRARIES_13, 13000, 12, id="both sets"),
        pytest.param(CU12 | CUPY_13, 13000, 13, id="both CuPy builds"),
    ],
)
def test_the_command_leaves_one_whole_extra(machine, installed, driver, major):
    machine(installed, driver)
    assert changes(diagnosis.broken("It is broken")) == (set(installed), extra(major))


def test_pytorchs_set_stays_at_the_versions_that_it_pins(machine):
    machine(CU12 | LIBRARIES_13 | TORCH_13)
    added = {"cupy-cuda13x>=14.2", "cuda-pathfinder>=1.8.1", *LIBRARIES_13, "torch==2.11.0"}
    assert changes(diagnosis.broken("It is broken")) == ({*CU12, *LIBRARIES_13}, added)


def test_an_old_driver_is_offered_the_older_wheels(machine):
    machine(CUPY_13 | LIBRARIES_13 | TORCH_13, driver=12080)
    with pytest.raises(ops.SetupError, match="up to 12.8, but .* PyTorch will need") as caught:
        diagnosis.driver_release()
    assert changes(caught.value) == ({*CUPY_13, *LIBRARIES_13}, extra(12))


def test_a_driver_too_old_for_any_wheels(machine):
    machine(CU12, driver=11080)
    with pytest.raises(ops.SetupError, match="up to 11.8, and 12 is needed.* install NVIDIA's"):
        diagnosis.driver_release()


def test_a_setup_error_keeps_its_remedy_across_processes():
    error = pickle.loads(pickle.dumps(ops.SetupError("It is absent", "install it")))
    assert (str(error), error.remedy) == ("It is absent. To fix it: install it", "install it")
    assert str(ops.SetupError("Plain")) == "Plain"


def test_two_builds_of_cupy_fail_the_check(machine):
    machine(CU12 | CUPY_13)
    with pytest.raises(ops.SetupError, match="Two builds of CuPy .* 12 and 13 are mixed"):
        environment.PARTS["CuPy"]()


def test_an_old_cupy_is_refused(machine, monkeypatch):
    machine(CU12 | {"cupy-cuda12x": "13.6.0"})
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(__version__="13.6.0"))
    with pytest.raises(ops.SetupError, match="CuPy 13.6.0 is older than 14.2"):
        stack.cupy.__wrapped__()
