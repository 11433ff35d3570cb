"""The switch takes depthwise convolutions however they are called, and leaves dense ones alone."""

import copy
import pickle
import re
from contextlib import nullcontext
from functools import partial
from unittest import mock

import pytest
from switching import (
    assert_same_layout,
    assert_same_values,
    assert_switch_changes_nothing,
    counts,
    deterministic,
    exact_convolutions,
    is_ours,
    leaving,
    recording,
    taking,
    with_gradients,
    with_torchscript,
)
from torch_calls import F, device, ours, randn, torch  # noqa: F401

from cudnn_ops.torch import _private
from cudnn_ops.torch._switch import depthwise, gains

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

RANKS = pytest.mark.parametrize("rank", [1, 2, 3])


def layer_of(rank, device="cpu", channels=4, kernel=3, dtype=torch.float64, **options):
    torch.manual_seed(0)
    options = {"groups": channels, "padding": 1, "device": device, "dtype": dtype} | options
    return getattr(torch.nn, f"Conv{rank}d")(channels, channels, kernel, **options)


def input_of(layer):
    sides = (5, 6, 7)[: layer.weight.dim() - 2]
    return randn(2, layer.in_channels, *sides).to(layer.weight)


def assert_layer_is_taken(layer, x, run=None):
    def function(x, w, bias):
        call = partial(torch.func.functional_call, layer, {"weight": w, "bias": bias})
        return run(call, x) if run else call(x)

    with exact_convolutions():
        assert_switch_changes_nothing(function, x, layer.weight, layer.bias, calls=1)
    assert counts() == (1, 0)


@RANKS
@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_layers_are_taken_in_both_passes_with_any_padding(rank, mode, device):
    for options in (
        {"stride": 2},
        {"channels": 1},
        {"padding": "valid", "dilation": 2},
        {"padding": "same", "kernel": 4},
        {"padding": "same", "kernel": 2, "dilation": 2},
    ):
        layer = layer_of(rank, device, padding_mode=mode, **options)
        x = input_of(layer)
        assert_layer_is_taken(layer, x)
        assert_layer_is_taken(layer, x[0])
        with taking(1):
            assert "Convolution" not in layer(x).grad_fn.name()


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("moved", ["input", "layer"])
def test_results_are_channels_last_where_pytorchs_are(rank, moved, device):
    last = torch.channels_last if rank == 2 else torch.channels_last_3d
    x = input_of(layer := layer_of(rank, device, dtype=torch.float32))
    if moved == "layer":
        layer.to(memory_format=last)
    assert_layer_is_taken(layer, x.contiguous(memory_format=last) if moved == "input" else x)


@RANKS
@pytest.mark.parametrize("padding", [1, "same"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_gives_pytorchs_types(rank, padding, dtype, device):
    layer = layer_of(rank, device, dtype=torch.float32, padding=padding)
    x = input_of(layer).to(dtype)

    def outcome():
        with torch.autocast(device, torch.bfloat16):
            y = layer(x)
        return y, *torch.autograd.grad(y.sum(), list(layer.parameters()))

    with taking(1):
        got = outcome()
    for own, want in zip(got, outcome(), strict=True):
        assert_same_values(own, want, 0.04)


@pytest.mark.parametrize("padding", [1, "same"])
def test_every_call_of_conv3d_is_taken(padding, device):
    x, w = randn(2, 1, 4, 5, 6, device=device), randn(1, 1, 3, 1, 3, device=device)
    assert_switch_changes_nothing(partial(F.conv3d, padding=padding), x, w, calls=1)
    with taking(1), torch.inference_mode():
        torch.conv3d(x, w, padding=padding)


def test_pytorchs_own_kernel_is_replaced_in_the_forward_pass(device):
    x, w, bias = (
        randn(2, 3, 5, 6, device=device),
        randn(3, 1, 3, 2, device=device),
        randn(3, device=device),
    )
    with taking(1):
        y = torch.ops.aten._conv_depthwise2d(x, w, (3, 2), bias, (2, 1), (1, 0), (1, 2))
    assert_same_values(y, F.conv2d(x, w, bias, (2, 1), (1, 0), (1, 2), 3))


@pytest.mark.gpu
@pytest.mark.parametrize("rank", [1, 2])
def test_functional_calls_are_taken_forward(rank):
    x = randn(2, 3, *[9] * rank, device="cuda", dtype=torch.float32)
    w = x.new_ones(1, 1, *[4] * rank).expand(3, -1, *[-1] * rank)
    function = partial(getattr(F, f"conv{rank}d"), stride=2, groups=3)
    assert_switch_changes_nothing(function, x, w, calls=1)
    with taking(1), torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        assert function(x, w).dtype == torch.bfloat16


@RANKS
def test_a_layer_that_is_left_is_counted_once_and_a_dense_one_never(rank, device):
    layer, dense = layer_of(rank, device), layer_of(rank, device, groups=2)
    with ours.enable(), deterministic():
        dense(layer(input_of(layer)))
    assert counts() == (0, 1) and "depthwise_conv" in ours.report()


@pytest.mark.gpu
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_small_layer_goes_straight_to_pytorchs_kernel_once_it_is_known(mode, autocast):
    layer = layer_of(2, "cuda", dtype=torch.float32, stride=2)
    x = input_of(layer).transpose(2, 3)

    def outcome(x):
        with mode(), torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            y = layer(x)
        return [y, *torch.autograd.grad(y.sum(), list(layer.parameters()))] if y.grad_fn else [y]

    wanted = outcome(x)
    with ours.enable():
        outcome(x)
        names = _private.CONVOLUTIONS
        with mock.patch.object(
            names, "depthwise_function", wraps=names.depthwise_function
        ) as direct:
            results, negated = outcome(x), outcome(torch._neg_view(-x))
    assert direct.call_count == 2 * (mode is not torch.enable_grad) and counts() == (0, 3)
    for got, want in zip(results + negated, 2 * wanted, strict=True):
        assert torch.equal(got, want) and (got.dtype, got.stride()) == (want.dtype, want.stride())


class Watching(torch.Tensor):
    seen = ()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.seen += (function,)
        return super().__torch_function__(function, types, args, kwargs)


@RANKS
@pytest.mark.parametrize("always", [False, True])
def test_a_subclass_sees_only_pytorchs_function(rank, always, device):
    x = input_of(layer := layer_of(rank, device)).as_subclass(Watching)
    Watching.seen = ()
    with taking(int(always), always=always):
        y = layer(x)
    assert Watching.seen == (getattr(F, f"conv{rank}d"),) and sum(counts()) == 1
    assert_same_values(y, layer(x))


@RANKS
def test_a_layer_is_taken_under_a_default_device(rank, device):
    def run(call, x):
        with torch.device(device):
            return call(x)

    layer = layer_of(rank, device)
    assert_layer_is_taken(layer, input_of(layer), run)


def test_a_program_may_replace_pytorchs_function(monkeypatch):
    layer = layer_of(2)
    with taking(0):
        monkeypatch.setattr(F, "conv2d", lambda *arguments: len(arguments))
        assert layer(input_of(layer)) == 7


def test_a_program_may_replace_the_layers_module(monkeypatch):
    layer = layer_of(2)
    with taking(0):
        monkeypatch.setattr(torch.nn.modules.conv, "F", mock.Mock(conv2d=lambda *_: "theirs"))
        assert layer(input_of(layer)) == "theirs"


@pytest.mark.parametrize(
    "option", [{"groups": 4.0}, {"stride": (1.0, 1.0)}, {"padding": ((1, 1),) * 2}]
)
def test_options_that_are_not_integers_get_pytorchs_error(option):
    x = input_of(layer := layer_of(2))
    with taking(1), pytest.raises(TypeError, match=r"conv2d\(\) received an invalid combination"):
        layer(x)
        vars(layer).update(option)
        layer(x)


@RANKS
@pytest.mark.parametrize("always", [False, True])
def test_gradients_turned_on_in_inference_mode_have_no_effect(rank, always, device):
    x = input_of(layer := layer_of(rank, device))
    with taking(3 * always, always=always), torch.inference_mode(), torch.enable_grad():
        assert not any(layer(own).requires_grad for own in (x, x + 1, x + 2))


@pytest.mark.gpu
def test_a_small_layer_follows_cudnns_switch():
    x = input_of(layer := layer_of(2, "cuda", 8, dtype=torch.float32))
    x = x.contiguous(memory_format=torch.channels_last)
    with taking(0, always=False):
        with torch.backends.cudnn.flags(enabled=False):
            layer(x)
        got = layer(x)
    assert_same_layout(got, layer(x))


def test_layers_may_be_copied_and_pickled_while_it_is_on():
    x = input_of(layer := layer_of(2))
    with taking(2):
        results = [own(x) for own in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)))]
    for y in results:
        assert_same_values(y, layer(x))


class Mixed(torch.nn.Module):
    """Three depthwise calls, and two dense ones."""

    def __init__(self, device):
        super().__init__()
        self.plane, self.dense = (
            layer_of(2, device, padding_mode="reflect"),
            layer_of(2, device, groups=1),
        )
        self.signal, self.volume = layer_of(1, device, padding="same"), layer_of(3, device)
        self.mixing = layer_of(3, device, groups=1)

    def forward(self, x):
        x = self.signal(self.dense(self.plane(x).sin()).flatten(2))
        return self.mixing(self.volume(x.unflatten(2, (2, 3, -1))))


@pytest.fixture
def model(device):
    return Mixed(device)


@pytest.fixture
def x(device):
    return randn(2, 4, 5, 6, device=device)


@pytest.mark.parametrize("strict", [False, True])
def test_export_records_what_it_does_without_the_switch(strict, model, x):
    def graphs():
        program = torch.export.export(model, (x,), strict=strict)
        return [str(own.graph) for own in (program, *map(program.run_decompositions, (None, {})))]

    want = graphs()
    with taking(0):
        assert graphs() == want
    assert graphs() == want


def test_fx_records_pytorchs_function():
    class Own(torch.nn.Conv2d):
        pass

    with taking(0):
        graph = torch.fx.symbolic_trace(torch.nn.Sequential(Own(2, 2, 3, groups=2))).graph
    assert [node.target for node in graph.nodes if node.op == "call_function"] == [F.conv2d]


@with_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "error::torch.jit.TracerWarning")
def test_torchscript_records_pytorchs_operators(model, x):
    with ours.enable(always=True):
        programs = torch.jit.script(model), torch.jit.trace(model, x)
    for program in programs:
        assert not is_ours(program.inlined_graph)
        assert_same_values(program(x), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_code_follows_the_switch(dynamic, model, x):
    def function(x):
        return model(F.conv2d(x, model.plane.weight, padding=1, groups=4))

    compiled = torch.compile(
        function, backend=recording(graphs := []), fullgraph=True, dynamic=dynamic
    )
    for state in (partial(taking, 4), nullcontext):
        with state():
            got = with_gradients(compiled, x)
        for own, want in zip(got, with_gradients(function, x), strict=True):
            assert_same_values(own, want)
    assert [len(re.findall(r"cudnn_ops\.conv\b", graph.code)) for graph in graphs] == [4, 0]


def test_compiled_code_is_taken_under_autocast_and_in_inference_mode(model, x, device):
    model, x = model.float(), x.float()
    compiled = torch.compile(model, backend=recording(graphs := []), fullgraph=True)
    with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
        with taking(3):
            got = compiled(x)
        assert_same_values(got, model(x))
    assert is_ours(*graphs)


def test_transforms_and_second_derivatives_are_pytorchs(model, x):
    def penalty(x):
        (dx,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        return dx.square().sum()

    assert_switch_changes_nothing(penalty, x, calls=3)
    per_item = torch.func.vmap(torch.func.grad(lambda item: model(item[None]).square().sum()))
    with taking():
        got = per_item(x)
    assert_same_values(got, per_item(x))
    with leaving("forward-mode"):
        _, got = torch.func.jvp(model, (x,), (x,))
    assert_same_values(got, torch.func.jvp(model, (x,), (x,))[1])


@RANKS
@pytest.mark.parametrize("is_on", [(True, False), (False, True)])
def test_the_switch_may_change_before_a_checkpoint_is_recomputed(rank, is_on, device):
    from torch.utils.checkpoint import checkpoint

    layer = layer_of(rank, device, kernel=4, padding="same")
    x = input_of(layer).requires_grad_()
    with taking(1) if is_on[0] else nullcontext():
        loss = checkpoint(lambda x: layer(x).sin().sum(), x, use_reentrant=False)
    with taking(1) if is_on[1] else nullcontext():
        loss.backward()
    assert_same_values(x.grad, torch.autograd.grad(layer(x).sin().sum(), x)[0])


def test_which_layers_gain():
    def why_left(shape, kernel, outputs=1, is_last=False, is_compiled=False, dilation=None):
        (batch, channels, *sides), ones = shape, (1,) * len(kernel)
        sizes = shape, (batch, channels * outputs, *sides), (channels * outputs, 1, *kernel)
        layer = depthwise.Layer(
            *sizes, ones, dilation or ones, channels, torch.float32, False, is_last, True
        )
        return depthwise._work(layer).why_no_gain(True, is_compiled, 1)

    assert why_left((128, 144, 56, 56), (3, 3)) is None
    assert why_left((1, 144, 56, 56), (3, 3)) == gains.TOO_SMALL
    assert why_left((128, 144, 56, 56), (3, 3), is_last=True) == gains.AS_FAST
    assert why_left((128, 96, 56, 56), (7, 7), is_last=True, is_compiled=True) is None
    assert why_left((1, 1, 168, 192, 224), (9, 1, 1)) is None
    assert why_left((1, 256, 8, 8, 8), (3, 3, 3), is_last=True) is None
    assert why_left((1, 4, 580, 756), (3, 3)) is None  # its dw has few warps, and long planes
    assert why_left((2, 1, 128, 128, 128), (3, 3, 3), outputs=32) == gains.AS_FAST
    assert why_left((64, 2048, 33, 33), (3, 3), dilation=(12, 12)) == gains.AS_FAST
    assert why_left((512, 1024, 7, 7), (31, 31)) == gains.AS_FAST


@pytest.mark.gpu
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_a_large_layer_is_taken_by_default_and_gives_the_same_bits(is_deterministic):
    layer = layer_of(2, "cuda", 96, 7, torch.float32, padding=3)
    x = torch.randn(32, 96, 56, 56, device="cuda", requires_grad=True)

    def outcome():
        y = layer(x)
        return y, *torch.autograd.grad(y, [x, *layer.parameters()], y)

    with taking(2, always=False), deterministic() if is_deterministic else nullcontext():
        first, second = outcome(), outcome()
    assert all(map(torch.equal, first, second))
    for own, want in zip(first, outcome(), strict=True):
        assert_same_values(own, want)
        assert_same_layout(own, want)


@pytest.mark.gpu
def test_inductor_runs_layers_that_are_taken():
    model, x = Mixed("cuda"), randn(2, 4, 5, 6, device="cuda")
    torch.compiler.reset()
    with taking(3):
        got = with_gradients(torch.compile(model, fullgraph=True), x)
    for own, want in zip(got, with_gradients(model, x), strict=True):
        assert_same_values(own, want)
