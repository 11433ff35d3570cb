"""torchvision's deformable convolution under the switch."""

import pickle
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from deforming import random_layer
from processes import python
from switching import (
    assert_same_values,
    assert_switch_changes_nothing,
    deterministic,
    is_ours,
    leaving,
    recording,
    taking,
    with_gradients,
)
from torch_calls import device, ours, randn, torch  # noqa: F401

vision = pytest.importorskip("torchvision.ops")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


class Block(torch.nn.Module):
    def __init__(self, device, has_mask=True, channels=4):
        super().__init__()
        torch.manual_seed(0)
        self.points, self.has_mask = torch.nn.Conv2d(channels, 27, 1), has_mask
        self.layer = vision.DeformConv2d(channels, 6, 3, padding=1, bias=has_mask)
        self.to(device)

    def forward(self, x):
        offset, mask = self.points(x).split((18, 9), 1)
        return self.layer(x, offset, mask.sigmoid() if self.has_mask else None)


def image(device, dtype=torch.float32):
    return randn(2, 4, 5, 6, device=device, dtype=dtype)


def assert_all_same(got, want, tolerance=None):
    for own, stock in zip(got, want, strict=True):
        assert_same_values(own, stock, tolerance)


@pytest.mark.parametrize("seed", range(24))
def test_random_layers(device, seed):
    arrays, geometry = random_layer(seed, 2)
    names = [
        name
        for name, own in zip(("input", "offset", "weight", "bias", "mask"), arrays, strict=True)
        if own is not None
    ]
    tensors = [torch.tensor(own, device=device) for own in arrays if own is not None]
    if seed % 2:
        tensors[0] = tensors[0].contiguous(memory_format=torch.channels_last)

    def layer(*given):
        return vision.deform_conv2d(**dict(zip(names, given, strict=True)), **geometry)

    assert_switch_changes_nothing(layer, *tensors, calls=1)


def test_it_is_taken_if_torchvision_is_imported_later():
    program = """
import torch, cudnn_ops.torch as ours
ours.enable(always=True)
from torchvision.ops import deform_conv2d
deform_conv2d(torch.ones(1, 1, 2, 2), torch.zeros(1, 2, 2, 2), torch.ones(1, 1, 1, 1))
print(ours.report())
"""
    assert "deform_conv2d: 1 taken" in python("-c", program).stdout


@pytest.mark.parametrize(
    "stride", [2, np.int64(2), [2, 2], (np.int32(2), 2), torch.tensor([2, 2]), range(2, 4)]
)
def test_arguments_as_people_pass_them(stride):
    x, offset, w = (
        randn(1, 2, 3, 3),
        randn(1, 2, 2, 1 if type(stride) is range else 2),
        randn(2, 2, 1, 1),
    )
    want = vision.deform_conv2d(x, offset, w, None, stride)
    with ours.enable(always=True):
        assert_same_values(vision.deform_conv2d(x, offset, w, None, stride), want)


@pytest.mark.parametrize(
    "change",
    [
        {"offset": torch.zeros(2, 18, 5, 5)},
        {"offset": torch.zeros(2, 9, 5, 6)},
        {"offset": torch.zeros(2, 18, 5, 6).double()},
        {"weight": torch.zeros(6, 3, 3, 3)},
        {"weight": None},
        {"mask": torch.zeros(2, 18, 5, 6)},
        {"input": torch.zeros(4, 5, 6)},
        {"padding": -1},
        {"padding": "same"},
        {"stride": (1, 1, 1)},
        {"dilation": 1.0},
    ],
    ids=lambda change: next(iter(change)),
)
def test_bad_arguments_get_torchvisions_own_error(change):
    given = {
        "input": image("cpu"),
        "offset": torch.zeros(2, 18, 5, 6),
        "weight": torch.zeros(6, 4, 3, 3),
    }
    run = partial(vision.deform_conv2d, **given | {"padding": 1} | change)
    with pytest.raises((RuntimeError, ValueError, AttributeError)) as stock:
        run()
    with taking(0), pytest.raises(stock.type) as switched:
        run()
    assert str(switched.value) == str(stock.value)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_autocast_gives_the_inputs_type(dtype):
    block, lower = Block("cuda"), torch.float16 if dtype == torch.float16 else torch.bfloat16
    assert_switch_changes_nothing(
        torch.autocast("cuda", lower)(block), image("cuda", dtype), tolerance=2e-2
    )
    x, offset = image("cuda"), randn(2, 18, 5, 6, device="cuda", dtype=lower)
    assert_switch_changes_nothing(
        torch.autocast("cuda", lower)(partial(block.layer, offset=offset)), x
    )


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("switched", ["forward", "backward", "both"])
def test_a_checkpoint_may_outlast_the_switch(device, has_mask, switched):
    block, is_lowered = Block(device, has_mask), device == "cuda"
    x = image(device, torch.bfloat16 if is_lowered else torch.float32).requires_grad_()

    def step(first=nullcontext, second=nullcontext):
        with first(), torch.autocast(device, torch.bfloat16, enabled=is_lowered):
            y = checkpoint(lambda x: block(x).tanh(), x, use_reentrant=False)
        with second():
            return y, *torch.autograd.grad(y.sin().sum(), [x, *block.parameters()])

    contexts = [nullcontext if switched == other else taking for other in ("backward", "forward")]
    assert_all_same(step(*contexts), step(), 4e-2 if is_lowered else None)


def test_it_is_compiled_but_not_exported(device):
    block, x, graphs = Block(device), image(device), []
    compiled = torch.compile(block, fullgraph=True, backend=recording(graphs))
    with taking(1):
        got = with_gradients(compiled, x)
    assert_all_same(got, with_gradients(compiled, x))
    assert [is_ours(graph) for graph in graphs] == [True, False]
    for strict in (False, True):
        with ours.enable(always=True):
            program = torch.export.export(block, (x,), strict=strict)
        assert not is_ours(program.graph) and "torchvision.deform_conv2d" in str(program.graph)


def convolved(x, offset, w):
    return vision.deform_conv2d(x, offset, w)


def operands():
    return randn(1, 2, 3, 3), randn(1, 2, 3, 3), randn(2, 2, 1, 1)


def test_a_compiled_graph_is_found_in_the_cache_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counts = pytest.importorskip("torch._dynamo.utils").counters["aot_autograd"]
    before = counts["autograd_cache_hit"]
    for _ in range(2):
        torch.compiler.reset()
        with ours.enable():
            torch.compile(convolved, fullgraph=True)(*operands())
    assert counts["autograd_cache_hit"] == before + 1


def test_a_captured_graph_pickles_and_outlives_the_switch():
    graphs, tensors = [], [t.requires_grad_() for t in operands()]
    with taking(2):
        torch.compile(convolved, backend=lambda graph, _: graphs.append(graph) or graph)(*tensors)
    (y,) = pickle.loads(pickle.dumps(graphs[0]))(*tensors)
    assert y.grad_fn.name() == convolved(*tensors).grad_fn.name()


def test_vmap_in_a_checkpoint():
    x, *others = operands()
    each = partial(checkpoint, torch.vmap(convolved, (0, None, None)), use_reentrant=False)
    assert_switch_changes_nothing(each, torch.stack([x, 2 * x]), *others)


def test_subclasses_and_tracers_see_torchvisions_operator():
    class Subclass(torch.Tensor):
        pass

    block, x = Block("cpu"), image("cpu")
    with leaving("not a plain tensor"):
        assert type(block(x.as_subclass(Subclass))) is Subclass
    if hasattr(torch.jit, "script"):
        with taking(0):
            traced = torch.jit.trace(block, x, check_trace=False)  # a check is an ordinary call
            for module in (torch.jit.script(block.layer), traced):
                assert "torchvision::deform_conv2d" in str(module.inlined_graph)


@pytest.mark.gpu
def test_large_layers_are_taken_by_default_and_all_under_deterministic_algorithms():
    small, large = Block("cuda"), Block("cuda", channels=64)
    with taking(1, always=False):
        small(image("cuda")), large(randn(4, 64, 128, 128, device="cuda", dtype=torch.float32))
    with taking(2, always=False), deterministic():
        first, second = (with_gradients(small, image("cpu").abs().sign().cuda()) for _ in range(2))
    assert all(map(torch.equal, first, second))
