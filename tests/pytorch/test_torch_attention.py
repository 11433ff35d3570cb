"""deformable_attention under autograd, autocast, compilation and export."""

from functools import partial
from unittest import mock

import pytest
from attentions import by_grid_sample, random_call
from cases.attention import LEVELS
from switching import deterministic
from test_torch_pairings import stored
from torch_calls import device, ours, randn, torch  # noqa: F401

import cudnn_ops as ops
from cudnn_ops.torch import _front
from cudnn_ops.torch._request import describe


def leaves(device, batch=2, queries=5, shapes=LEVELS, dtype=torch.float64):
    torch.manual_seed(0)
    axes = batch, queries, 2, len(shapes), 2
    sizes = (batch, sum(h * w for h, w in shapes), 2, 4), (*axes, 2), axes
    value, offsets, weights = (randn(*size, device=device, dtype=dtype) for size in sizes)
    return [t.requires_grad_() for t in (value, 0.5 + 0.3 * offsets, weights)]


def with_gradients(function, value, shapes, *of_points, **keywords):
    y = function(value, shapes, *of_points, **keywords)
    return y, *torch.autograd.grad(y.sin().sum(), (value, *of_points))


def assert_agrees(function, tensors, shapes=LEVELS, given=None, **keywords):
    value, *of_points = tensors
    got = with_gradients(
        function, value, shapes if given is None else given, *of_points, **keywords
    )
    want = with_gradients(partial(by_grid_sample, torch), value, shapes, *of_points, **keywords)
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("seed", range(6))
def test_shapes_may_be_lists_or_a_tensor_on_either_device(device, seed):
    (value, shapes, *of_points), keywords = random_call(seed)
    tensors = [torch.from_numpy(a).to(device).requires_grad_() for a in (value, *of_points)]
    for given in (shapes, torch.tensor(shapes), torch.tensor(shapes, device=device).int()):
        assert_agrees(ours.deformable_attention, tensors, shapes, given, **keywords)


def test_only_the_gradients_that_are_needed_are_found(device):
    value, locations, weights = leaves(device)
    y = ours.deformable_attention(value.detach(), LEVELS, locations, weights.detach())
    want = by_grid_sample(torch, value, LEVELS, locations, weights)
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), locations) for own in (y, want)))


def test_deterministic_algorithms_choose_the_route_whose_bits_repeat(device):
    value, *of_points = leaves(device, queries=3000, dtype=torch.float32)
    run = partial(with_gradients, ours.deformable_attention, value, LEVELS, *of_points)
    want = run(deterministic=True)
    with deterministic(), mock.patch.object(_front, "plan", wraps=_front.plan) as plan:
        assert all(all(map(torch.equal, run(), want)) for _ in range(3))
    plans = [describe(*call.args)[1] for call in plan.call_args_list]
    assert [problem.deterministic for problem in plans] == [True, True]


def test_autocast_converts_nothing(device):
    value, locations, weights = leaves(device, dtype=torch.float32)
    with torch.autocast(device, torch.bfloat16):
        y = ours.deformable_attention(value.bfloat16(), LEVELS, locations, weights)
        assert ours.deformable_attention(value, LEVELS, locations, weights).dtype == torch.float32
    want = by_grid_sample(torch, value.bfloat16().float(), LEVELS, locations, weights)
    torch.testing.assert_close(y, want.bfloat16())


def test_a_second_derivative_is_refused(device):
    value, *of_points = leaves(device)
    y = ours.deformable_attention(value, LEVELS, *of_points)
    (dvalue,) = torch.autograd.grad(y.square().sum(), value, create_graph=True)
    with pytest.raises(ops.UnsupportedError, match="no second"):
        dvalue.sum().backward()


@pytest.mark.parametrize("as_tensor", [False, True])
def test_opcheck(device, as_tensor):
    value, *of_points = leaves(device)
    shapes, flat = torch.tensor(LEVELS, device=device), [n for size in LEVELS for n in size]
    arguments = value, shapes if as_tensor else None, *of_points, None if as_tensor else flat
    operator = torch.ops.cudnn_ops.deformable_attention
    torch.library.opcheck(operator, (*arguments, None, False, "auto"))


def test_one_compiled_graph_serves_every_size(device):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(
        ours.deformable_attention, fullgraph=True, dynamic=True, backend=backend
    )
    assert_agrees(compiled, leaves(device, 3, 7, [(5, 9), (6, 4)]), [(5, 9), (6, 4)])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_agrees(compiled, leaves(device, 5, 11, [(8, 3), (7, 6)]), [(8, 3), (7, 6)])


def test_an_exported_program_reads_its_shapes_as_it_runs(device):
    class Model(torch.nn.Module):
        def forward(self, value, shapes, locations, weights):
            return ours.deformable_attention(value, shapes, locations, weights)

    value, *of_points = tensors = leaves(device)
    shapes = torch.tensor(LEVELS, device=device)
    program = stored(torch.export.export(Model(), (value, shapes, *of_points)))
    assert_agrees(program.module(), tensors, [size[::-1] for size in LEVELS], shapes.flip(1))


def test_torch_func(device):
    value, *of_points = leaves(device)

    def per_item(function):
        gradient = torch.func.grad(lambda v: function(v, LEVELS, *of_points).sin().sum())
        return torch.func.vmap(gradient)(torch.stack([value, value.cos()]))

    want = per_item(partial(by_grid_sample, torch))
    torch.testing.assert_close(per_item(ours.deformable_attention), want)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        (torch.tensor([[5, 7], [3, 4], [1, 3]]), ValueError, "^shapes must add up"),
        (torch.tensor(LEVELS).float(), TypeError, "^shapes must consist of integers"),
        (torch.tensor([7, 7]), ValueError, "^shapes must have"),
        ([(7, 7, 1)], ValueError, "^shapes must have a height and a width"),
        (49, TypeError, "^shapes must be a sequence"),
    ],
)
def test_bad_shapes_on_the_host_are_refused(device, shapes, error, message):
    value, *of_points = leaves(device)
    with pytest.raises(error, match=message):
        ours.deformable_attention(value, shapes, *of_points)
