"""The public names are a contract: none comes or goes by accident."""

import importlib
import pkgutil
import re

import pytest
from processes import ROOT

import cudnn_ops as ops
from cudnn_ops import _ops
from cudnn_ops._core.function import Function
from cudnn_ops._diagnose.small_calls import CALLS
from cudnn_ops._switching.names import OF_NDIMAGE


def with_gradients(*names):
    return {*names, *(f"{name}_backward" for name in names)}


COMPAT = {
    "caffe2": with_gradients("resize_nearest_3d"),
    "cupyx_cudnn": {
        "CUDNN_TENSOR_NCHW",
        "CUDNN_TENSOR_NHWC",
        "convolution_backward_data",
        "convolution_backward_filter",
        "convolution_forward",
        "install",
    },
    "darknet": with_gradients("reorg"),
    "mxnet": with_gradients("bilinear_sampler", "grid_generator", "spatial_transformer"),
    "paddle": with_gradients(
        "conv2d_transpose",
        "conv3d_transpose",
        "depthwise_conv2d_transpose",
        "grid_sampler",
        "space_to_depth",
    ),
}
OPERATORS = {call.path for call in CALLS if "." not in call.path}


def test_the_package_exports_its_operators_and_errors():
    assert set(ops.__all__) == OPERATORS | {
        "compat",
        "ndimage",
        "CudnnError",
        "SetupError",
        "UnsupportedError",
    }
    assert set(ops.compat.__all__) == COMPAT.keys()
    in_ndimage = {call.path for call in CALLS} - OPERATORS
    assert {f"ndimage.{name}" for name in OF_NDIMAGE} == in_ndimage
    assert set(ops.ndimage.__all__) == {*OF_NDIMAGE, "enable", "disable", "report"}


def test_every_operators_folder_is_in_the_registry():
    """The shared tests take their calls from there."""
    for folder in pkgutil.iter_modules(_ops.__path__):
        members = vars(importlib.import_module(f"cudnn_ops._ops.{folder.name}.api")).values()
        records = [member for member in members if isinstance(member, Function)]
        assert records and all(own in _ops.FUNCTIONS and own.samples for own in records)


@pytest.mark.parametrize("framework", COMPAT)
def test_a_frameworks_module_has_its_own_operators_only(framework):
    """Paddle has a `grid_sample` too, for one, and ours has other defaults."""
    module = importlib.import_module(f"cudnn_ops.compat.{framework}")
    assert set(module.__all__) == COMPAT[framework]
    assert not [name for name in OPERATORS if getattr(module, name, None) is getattr(ops, name)]


def public_modules(package=ops):
    """Found without importing the optional ones. `errors` is indexed under the package."""
    found = [own.name for own in pkgutil.iter_modules(package.__path__)]
    return {f"{package.__name__}.{name}" for name in found if name[0] != "_" and name != "errors"}


MODULES = sorted(
    {"cudnn_ops", *public_modules(), *public_modules(ops.compat)} - {"cudnn_ops.compat"}
)


def test_the_index_has_a_section_for_each_public_module():
    text = (ROOT / "docs/functions.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"<!-- generated: (.+) -->", text)) == MODULES


def test_looking_for_a_missing_name_undoes_no_patch(monkeypatch):
    monkeypatch.setattr(ops, "resize", None)
    assert not hasattr(ops, "missing") and "resize" in dir(ops) and ops.resize is None
