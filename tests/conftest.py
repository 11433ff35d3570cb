import functools
import importlib.util
import os
import shutil
from collections import defaultdict
from unittest import mock

import pytest
from backends import Emulated, Gpu, Reference
from cases.convolution import TINY
from emulator import Emulator
from hypothesis import HealthCheck, settings

from cudnn_ops._cudnn import engines
from cudnn_ops._runtime import cublas

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# JAX reads these as it starts. Otherwise each worker would take three quarters of the GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

THINNING = 3  # a `thinned` test runs one in this many of its combinations


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail GPU tests without a GPU")
    parser.addoption(
        "--require-tools",
        action="store_true",
        help="fail, instead of skipping, without PyTorch, g++, CuPy or cuDNN",
    )
    parser.addoption(
        "--shard", default="1/1", metavar="I/N", help="run every Nth test, from the Ith"
    )
    parser.addoption(
        "--exhaustive", action="store_true", help="run every combination of the thinned tests"
    )
    parser.addoption("--no-pool", action="store_true", help="turn CuPy's memory pool off")
    parser.addoption(
        "--no-engines",
        action="store_true",
        help="skip a test once it reaches a cuDNN convolution, and poison cuBLAS's results",
    )


def thin(items):
    """Keeps the combinations whose values' positions add up to a multiple of THINNING.

    So if a parameter has THINNING values or more, every combination of the others still runs.
    """
    seen = defaultdict(list)

    def position(item, name, value):
        values = seen[item.function, name]
        if value not in values:
            values.append(value)
        return values.index(value)

    def is_kept(item):
        if not item.get_closest_marker("thinned") or item.get_closest_marker("gpu"):
            return True
        return sum(position(item, *pair) for pair in item.callspec.params.items()) % THINNING == 0

    return list(filter(is_kept, items))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    # Thinning comes before -k and -m, so that they select from the same combinations.
    if not config.getoption("--exhaustive"):
        items[:] = thin(items)
    for item in items:
        if item.get_closest_marker("huge"):  # so that no two of them run at once
            item.add_marker(pytest.mark.xdist_group("huge"))
    yield
    index, count = map(int, config.getoption("--shard").split("/"))
    items[:] = items[index - 1 :: count]


def pytest_configure(config):
    if config.getoption("--no-pool"):
        import cupy

        cupy.cuda.set_allocator(None)
    if config.getoption("--no-engines"):
        engines.Execution.__call__ = lambda *_: pytest.skip("reached a cuDNN convolution")
        cublas.bind = functools.partial(bind_after_nan, cublas.bind)


def bind_after_nan(bind, step):
    """initcheck misses some of cuBLAS's writes. One that is really missing still shows, as NaN.

    cuBLAS gets no workspace, so that it cannot split a sum. initcheck would miss the writes of the
    partial sums too.
    """
    import cupy

    product, result = bind(step._replace(workspace=step.workspace.cropped(0, 0))), step.result

    def run(addresses, stream, allocate):
        if not step.accumulates:
            start = addresses[result.slot] + step.starts[2]
            cupy.cuda.runtime.memsetAsync(start, 0xFF, result.layout.nbytes, stream)
        product(addresses, stream, allocate)

    return run


@functools.cache
def why_no_gpu():
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        return f"no GPU: {error}"
    return None


def unavailable(config, option, reason):
    (pytest.fail if config.getoption(option) else pytest.skip)(reason)


def pytest_runtest_setup(item):
    if item.get_closest_marker("alone") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("it fills the GPU, so it runs only with -n0")
    if item.get_closest_marker("gpu") and why_no_gpu():
        unavailable(item.config, "--require-gpu", why_no_gpu())
    if item.get_closest_marker("huge"):
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()
        if cupy.cuda.Device().mem_info[0] < 24 * 2**30:
            pytest.skip("needs 24 GiB of free GPU memory")


def tool(config, name):
    if not importlib.util.find_spec(name):
        unavailable(config, "--require-tools", f"{name} is not installed")
    return importlib.import_module(name)


@pytest.fixture(scope="session", autouse=True)
def no_call_is_tiny():
    """Or else few tests would reach the kernels of real sizes. Some cases put the limit back."""
    with mock.patch(*TINY, 0):
        yield


@pytest.fixture(scope="session")
def torch(pytestconfig):
    module = tool(pytestconfig, "torch")
    module.set_num_threads(1)
    return module


@pytest.fixture(scope="session")
def cupy(pytestconfig):
    return tool(pytestconfig, "cupy")


@pytest.fixture(scope="session")
def jax(pytestconfig):
    return tool(pytestconfig, "jax")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def jax_devices(request, jax):
    """Those of each platform in turn. The first is the default."""
    devices = jax.devices(request.param)
    with jax.default_device(devices[0]):
        yield devices


@pytest.fixture(scope="session")
def emulator(pytestconfig, tmp_path_factory):
    if not shutil.which("g++"):
        unavailable(pytestconfig, "--require-tools", "g++ is not installed")
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture(params=["reference", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def anywhere(request):
    """The package's functions on NumPy arrays, run in each place in turn."""
    if request.param == "emulated":
        return Emulated(request.getfixturevalue("emulator"))
    return Reference() if request.param == "reference" else Gpu("auto")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def xp(request):
    """NumPy, then CuPy."""
    return importlib.import_module("numpy" if request.param == "cpu" else "cupy")
