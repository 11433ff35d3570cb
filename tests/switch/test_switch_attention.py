"""The switch takes other libraries' deformable attention, and fuse_attention knows the same."""

import importlib
import sys

import pytest
from processes import ROOT
from switching import counts, leaving, taking
from torch.utils.checkpoint import checkpoint
from torch_calls import device, ours, torch  # noqa: F401

from cudnn_ops.torch import _fuse

DETECTORS = pytest.importorskip("detectors").DETECTORS
ONLY = {"only": "deformable_attention"}
# A module of each library, the name of its core, and how that lays out its arguments.
LIBRARIES = {
    "ultralytics.nn.modules.utils": ("multi_scale_deformable_attn_pytorch", False, True),
    "rfdetr.ops.ms_deform_attn_func": ("ms_deform_attn_core_pytorch", True, False),
    "mmcv.ops.multi_scale_deform_attn": ("multi_scale_deformable_attn_pytorch", False, False),
}


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Gives a function that writes a stand-in for a library's module, and imports it."""

    def imported(name, corners=False):
        core, is_planar, is_merged = LIBRARIES[name]
        source = (ROOT / "tests/support/attention_layer.py").read_text().replace("core", core)
        path = tmp_path.joinpath(*name.split(".")).with_suffix(".py")
        path.parent.mkdir(parents=True)
        for package in path.parents[: name.count(".")]:  # so that it hides an installed one
            (package / "__init__.py").touch()
        path.write_text(
            f"{source}\nIS_PLANAR, IS_MERGED, CORNERS = {is_planar, is_merged, corners}"
        )
        importlib.invalidate_caches()
        return importlib.import_module(name)

    monkeypatch.syspath_prepend(tmp_path)
    yield imported
    tops = tuple(name.partition(".")[0] for name in LIBRARIES)
    for name in [name for name in sys.modules if name.startswith(tops)]:
        del sys.modules[name]


def layer_and_input(module, device):
    torch.manual_seed(0)
    x = torch.randn(2, 14, 8, dtype=torch.float64, device=device, requires_grad=True)
    return module.Layer().to(device, torch.float64), x


def with_gradient(layer, x, **options):
    y = layer(x)
    return y, *torch.autograd.grad(y.sin().sum(), x, **options)


@pytest.mark.parametrize("name", DETECTORS)
def test_transformers_models_give_their_own_outputs(device, name):
    model, inputs = (
        DETECTORS[name].build().to(device).double(),
        DETECTORS[name].inputs(device, torch.float64),
    )

    def outputs():
        leaves = torch.utils._pytree.tree_leaves(model(**inputs))
        return [t for t in leaves if torch.is_tensor(t)]

    want = outputs()
    with taking(DETECTORS[name].layers, always=device == "cpu", **ONLY):
        torch.testing.assert_close(outputs(), want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_that_is_imported_later_is_taken(device, library, name):
    with taking(1, **ONLY):
        layer, x = layer_and_input(library(name), device)
        got = with_gradient(layer, x)
    torch.testing.assert_close(got, with_gradient(layer, x))


@pytest.mark.parametrize("name", LIBRARIES)
def test_fuse_attention_knows_the_same_libraries(device, library, name, monkeypatch):
    monkeypatch.setattr(_fuse, "_runs_here", lambda value: True)
    layer, x = layer_and_input(library(name), device)
    want = with_gradient(layer, x)
    assert ours.fuse_attention(layer) == 1
    monkeypatch.delattr(torch.nn.functional, "grid_sample")
    torch.testing.assert_close(with_gradient(layer, x), want)


def test_a_core_that_computes_something_else_is_left(library):
    layer, x = layer_and_input(library("ultralytics.nn.modules.utils", corners=True), "cpu")
    with taking(0, **ONLY):
        layer(x)
    with pytest.warns(UserWarning, match="does not recognise the code of Layer"):
        assert ours.fuse_attention(layer) == 0


@pytest.fixture
def small(library, device):
    return layer_and_input(library("rfdetr.ops.ms_deform_attn_func"), device)


def test_a_second_derivative_is_the_cores_own(small):
    layer, x = small

    def second():
        return torch.autograd.grad(with_gradient(layer, x, create_graph=True)[1].square().sum(), x)

    with taking(only="grid_sample"):  # whose second derivative older releases of PyTorch lack
        want = second()
    with taking():
        torch.testing.assert_close(second(), want)
    assert "deformable_attention: 1 taken" in ours.report()


def test_a_checkpoint_may_outlast_the_switch(small):
    layer, x = small
    with leaving("checkpoint", **ONLY):
        y = checkpoint(layer, x, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(y.sin().sum(), x)[0], with_gradient(layer, x)[1])


def test_autocast_gives_the_cores_type(small, device):
    layer, x = small[0].float(), small[1].float()
    with torch.autocast(device, torch.bfloat16):
        want = layer(x)
        with taking(1, **ONLY):
            torch.testing.assert_close(layer(x), want, rtol=0.05, atol=0.05)


def test_it_is_compiled_but_not_exported(small):
    (layer, x), graphs = small, []
    compiled = torch.compile(layer, fullgraph=True, backend=lambda g, _: graphs.append(g.code) or g)
    torch.compiler.reset()
    want = layer(x)
    with ours.enable(always=True, **ONLY):
        torch.testing.assert_close(compiled(x), want)
        for strict in (False, True):
            assert (
                "cudnn_ops" not in torch.export.export(layer, (x,), strict=strict).graph_module.code
            )
    compiled(x)
    assert counts()[0] == 1 and ["ops.cudnn_ops" in code for code in graphs] == [True, False]
