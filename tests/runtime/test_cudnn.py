"""The ctypes layer against the real libcudnn and its headers. None of this needs a GPU."""

import gc
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from backends import Reference
from cases import ALL
from devices import H100

import cudnn_ops as ops
from cudnn_ops._arrays import host
from cudnn_ops._core.layout import Layout
from cudnn_ops._cudnn import declarations
from cudnn_ops._cudnn import library as loading
from cudnn_ops._cudnn.descriptors import SpatialTransformerDescriptor, TensorDescriptor
from cudnn_ops._ops.convolution import cudnn_graph
from cudnn_ops._ops.convolution.geometry import Axis
from cudnn_ops._runtime import libraries

FLOAT = np.dtype(np.float32)
IMAGE = Layout.dense((2, 3, 4, 5), FLOAT)


@pytest.fixture(scope="module")
def library(cupy):
    return loading.library()


@pytest.fixture(scope="module")
def headers(library):
    text = "".join(
        path.read_text() for path in Path(library.path).parents[1].glob("include/cudnn*.h")
    )
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)


@pytest.fixture
def calls(library):
    """The names of the cuDNN functions called, all of which really run."""
    names, real = [], library.call

    def spy(name, *arguments):
        names.append(name)
        real(name, *arguments)

    with mock.patch.object(library, "call", spy):
        yield names


def test_constants_are_the_headers(headers):
    declared = {}
    for body in re.findall(r"enum\s*\w*\s*{(.*?)}", headers, flags=re.DOTALL):
        value = -1
        for name, given in re.findall(
            r"(CUDNN_\w+)(?:\s+CUDNN_DEPRECATED_ENUM)?\s*(?:=\s*(\w+))?\s*(?:,|$)", body
        ):
            value = declared[name] = (
                declared[given]
                if given in declared
                else int(given.rstrip("U") or str(value + 1), 0)
            )
    ours = declarations.CONSTANTS | declarations.BROKEN_INSTALL
    assert ours == {name: declared[name] for name in ours}


@pytest.mark.parametrize("name", declarations.SIGNATURES)
def test_signatures_are_the_headers_and_not_deprecated(headers, name):
    deprecated, parameters = re.search(
        rf"(CUDNN_DEPRECATED\s+)?cudnnStatus_t\s+CUDNNWINAPI\s+{name}\((.*?)\)", headers, re.DOTALL
    ).groups()
    assert not deprecated
    pointers = [
        bool(re.search(r"[*\[]|Descriptor_t|Handle_t|Stream_t", p)) for p in parameters.split(",")
    ]
    assert pointers == [
        not t.__name__.startswith(("c_int", "c_long")) for t in declarations.SIGNATURES[name]
    ]


def test_a_descriptor_is_freed_exactly_once(calls):
    with TensorDescriptor(IMAGE) as descriptor:
        assert descriptor.pointer
    descriptor.close()
    with pytest.raises(ValueError, match="closed"):
        assert descriptor.pointer
    del descriptor
    SpatialTransformerDescriptor(IMAGE.shape, FLOAT)  # never closed
    gc.collect()
    assert [name for name in calls if "Destroy" in name] == [
        "cudnnDestroyTensorDescriptor",
        "cudnnDestroySpatialTransformerDescriptor",
    ]


def test_a_failure_names_the_call_and_frees_the_descriptor(calls):
    with pytest.raises(
        ops.CudnnError, match="cudnnSetTensorNdDescriptor failed with CUDNN_STATUS_BAD_PARAM.*: .+"
    ) as error:
        TensorDescriptor(IMAGE._replace(strides=(0, 0, 0, 0)))
    assert error.value.status == 2000
    assert calls[-1] == "cudnnDestroyTensorDescriptor"


def plan_only(operator, problem, operands):
    operator.choose("cudnn", problem, H100)


@pytest.mark.parametrize(
    "case",
    [c for c in ALL if c.function in ("grid_sample", "spatial_transformer", "affine_grid")],
    ids=lambda c: c.name,
)
def test_sampler_plans_are_built_or_declined_and_leak_nothing(calls, case):
    assert case.inputs
    with mock.patch.object(host, "compute", plan_only):
        if "cudnn" in case.backends:
            case.run(Reference())
            assert calls
        else:
            with pytest.raises(ops.UnsupportedError, match="cuDNN"):
                case.run(Reference())
    assert sum("Create" in name for name in calls) == sum("Destroy" in name for name in calls)


@pytest.mark.parametrize("kind", cudnn_graph.OPERATIONS)
def test_a_convolution_graph_is_built_or_unwound(calls, kind):
    axes = [Axis(4, 8, 4, 2, 1, 1)] * 2
    layouts = [Layout.dense(shape, FLOAT) for shape in ((2, 6, 4, 4), (2, 4, 8, 8), (6, 2, 4, 4))]
    with cudnn_graph.convolution(kind, axes, layouts, None):
        assert calls.count("cudnnBackendFinalize") == 6
    with pytest.raises(
        ops.CudnnError, match="cudnnBackendFinalize failed with CUDNN_STATUS_BAD_PARAM"
    ):
        cudnn_graph.convolution(kind, [axis._replace(stride=3) for axis in axes], layouts, None)
    gc.collect()
    assert sum("Create" in name for name in calls) == sum("Destroy" in name for name in calls)


def test_a_missing_sub_library_is_an_error_and_not_an_abort(library, tmp_path):
    (tmp_path / "libcudnn.so.9").touch()
    lonely = mock.patch.object(
        libraries, "load", return_value=(None, str(tmp_path / "libcudnn.so.9"))
    )
    with (
        lonely,
        pytest.raises(ops.SetupError, match="libcudnn_graph .* pip install .*nvidia-cudnn"),
    ):
        loading.Library()
