"""fuse_attention on small models from `transformers`."""

import copy
import io
import sys
from unittest import mock

import pytest
from torch_calls import device, ours, torch  # noqa: F401

from cudnn_ops.torch import _cores, _fuse

DETECTORS = pytest.importorskip("detectors").DETECTORS
KINDS_OF_CORE = ["Deformable DETR", "Mask2Former", "D-FINE"]
pytestmark = pytest.mark.filterwarnings("error:fuse_attention")


@pytest.fixture
def calls(device, monkeypatch):
    """Counts the calls that reach our operator. Those on the CPU are made to reach it too."""
    if device == "cpu":
        monkeypatch.setattr(_fuse, "_runs_here", lambda value: True)
    with mock.patch.object(_cores, "attend", wraps=_cores.attend) as attend:
        yield attend


def pair(name, device, dtype=torch.float64):
    detector = DETECTORS[name]
    stock = detector.build().to(device, dtype)
    fused = copy.deepcopy(stock)
    assert ours.fuse_attention(fused) == detector.layers
    return stock, fused, detector.inputs(device, dtype)


def outputs(model, inputs):
    leaves = torch.utils._pytree.tree_leaves(model(**inputs))
    return [t for t in leaves if torch.is_tensor(t) and t.is_floating_point()]


def with_gradients(model, inputs):
    results = outputs(model, inputs)
    sum(t.nan_to_num(0, 0, 0).sin().sum() for t in results).backward()
    return results, {name: p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize("name", DETECTORS)
def test_outputs_and_gradients_are_stocks(device, calls, name):
    stock, fused, inputs = pair(name, device)
    want = with_gradients(stock, inputs)
    assert calls.call_count == 0
    torch.testing.assert_close(with_gradients(fused, inputs), want, rtol=1e-5, atol=1e-5)
    assert calls.call_count == DETECTORS[name].layers
    torch.testing.assert_close(fused.state_dict(), stock.state_dict(), rtol=0, atol=0)
    assert ours.fuse_attention(fused) == 0


@pytest.mark.parametrize("name", DETECTORS)
def test_types_under_autocast_are_stocks(device, calls, name):
    def types(model):
        found = []
        for layer in model.modules():
            if hasattr(layer, "sampling_offsets"):
                layer.register_forward_hook(lambda *call: found.append(call[2][0].dtype))
        with torch.autocast(device, torch.bfloat16), torch.no_grad():
            return [t.dtype for t in outputs(model, inputs)] + found

    stock, fused, inputs = pair(name, device, torch.float32)
    assert types(fused) == types(stock)
    assert calls.called


@pytest.mark.parametrize("name", KINDS_OF_CORE)
def test_a_copy_and_a_saved_model_stay_fused(device, calls, name):
    stock, fused, inputs = pair(name, device)
    file = io.BytesIO()
    torch.save(fused, file)
    file.seek(0)
    for other in (copy.deepcopy(fused), torch.load(file, weights_only=False)):
        calls.reset_mock()
        torch.testing.assert_close(outputs(other, inputs), outputs(stock, inputs))
        assert calls.call_count == DETECTORS[name].layers


def test_a_fused_layer_can_be_subclassed_as_sharding_does():
    _, fused, _ = pair("Mask2Former", "cpu")
    layer = next(module for module in fused.modules() if hasattr(module, "sampling_offsets"))
    layer.__class__ = type("Sharded", (type("Mixin", (), {}), type(layer)), {})
    assert type(copy.deepcopy(layer)) is type(layer)


@pytest.mark.parametrize("name", KINDS_OF_CORE)
def test_cpu_tensors_keep_the_models_own_code(name):
    stock, fused, inputs = pair(name, "cpu", torch.float32)
    with mock.patch.object(_cores, "attend", side_effect=AssertionError):
        torch.testing.assert_close(outputs(fused, inputs), outputs(stock, inputs), rtol=0, atol=0)


@pytest.mark.parametrize("name", KINDS_OF_CORE)
def test_a_compiled_layer_calls_our_operator(device, monkeypatch, name):
    if device == "cpu":
        monkeypatch.setattr(_fuse, "_runs_here", lambda value: True)
    stock, fused, inputs = pair(name, device)
    graphs = []
    torch.compiler.reset()
    for model in (stock, fused):  # which must not share a graph
        layer = next(m for m in model.modules() if hasattr(m, "sampling_offsets"))
        layer.compile(backend=lambda graph, _: graphs.append(graph.code) or graph)
    want = outputs(stock, inputs)
    assert "cudnn_ops" not in "".join(graphs)
    torch.testing.assert_close(outputs(fused, inputs), want)
    assert "torch.ops.cudnn_ops.deformable_attention" in "".join(graphs)


@pytest.mark.parametrize("name", ["RT-DETRv2", "D-FINE"])
def test_the_discrete_method_is_left_alone(name):
    assert ours.fuse_attention(DETECTORS[name].build(decoder_method="discrete")) == 0


def swapped(value, value_spatial_shapes, sampling_locations, attention_weights):
    locations = sampling_locations.flip(-1)
    return ours.deformable_attention(value, value_spatial_shapes, locations, attention_weights)


@pytest.mark.parametrize("core", [swapped, lambda value, shapes, locations, weights: value])
def test_a_release_with_another_core_is_left_alone_with_a_warning(monkeypatch, request, core):
    model = DETECTORS["Mask2Former"].build()
    kinds = [type(module) for module in model.modules()]
    monkeypatch.setattr(sys.modules[kinds[0].__module__], "multi_scale_deformable_attention", core)
    _fuse._fused_class.cache_clear()
    request.addfinalizer(_fuse._fused_class.cache_clear)
    with pytest.warns(UserWarning, match="does not recognise the code of Mask2FormerPixelDecoder"):
        assert ours.fuse_attention(model) == 0
    assert [type(module) for module in model.modules()] == kinds


def test_other_models_and_the_random_generator_are_untouched():
    assert ours.fuse_attention(torch.nn.Linear(2, 2)) == 0
    model = DETECTORS["D-FINE"].build()
    state = torch.get_rng_state()
    assert ours.fuse_attention(model) == 2 and torch.equal(torch.get_rng_state(), state)
    with pytest.raises(TypeError, match=r"^model must be"):
        ours.fuse_attention("a name")
