"""cudnn_ops.torch under autograd: first and second derivatives, and only those that are needed."""

import itertools
import logging

import pytest
from torch_calls import BASIC, F, call, device, ours, randn, torch  # noqa: F401

import cudnn_ops as ops
from cudnn_ops import UnsupportedError
from cudnn_ops.torch import _front

IMAGE, GRID, VOLUME = (2, 2, 3, 4), (2, 2, 3, 2), (1, 2, 3, 2, 4)
CALLS = BASIC | {
    f"{mode} {padding}": call(
        "grid_sample", IMAGE, GRID, mode=mode, padding_mode=padding, align_corners=i % 3 == 0
    )
    for i, (mode, padding) in enumerate(
        itertools.product(("linear", "cubic"), ("zeros", "border", "reflection", "wrap"))
    )
}
CALLS |= {
    "nearest": call("grid_sample", IMAGE, GRID, mode="nearest"),
    "one volume": call("grid_sample", VOLUME, (2, 5, 3), fill=2),
    "cubic volume": call("grid_sample", VOLUME, (1, 4, 3), mode="cubic", indexing="ij"),
    "bspline": call("grid_sample", IMAGE, GRID, mode="bspline", padding_mode="reflection"),
    "bspline matrix": call("spatial_transformer", VOLUME, (3, 4), mode="bspline", fill=1),
    "one flow": call("grid_sample", (2, 3, 4, 2), (1, 3, 4, 2), coords="flow", channels_last=True),
    "perspective": call("spatial_transformer", IMAGE, (2, 3, 3), mode="cubic", fill=1),
    "one 3-D perspective": call("spatial_transformer", VOLUME, (4, 4), align_corners=True),
    "matrix in pixels": call(
        "spatial_transformer", (1, 2, 3, 4), (2, 2, 3), coords="pixel", indexing="ij", mode="cubic"
    ),
    "3-D grid": call("affine_grid", (2, 3, 4), size=(2, 1, 3)),
    "unbatched": call("conv_transpose1d", (4, 3), (4, 1, 3), groups=2, dilation=2, padding=1),
    "depthwise": call(
        "conv_transpose3d", VOLUME, (2, 1, 2, 1, 3), (2,), groups=2, stride=2, padding="same"
    ),
    "strided": call("conv1d", (4, 7), (6, 2, 3), groups=2, stride=2, padding=[(2, 0)]),
    "same": call("conv3d", VOLUME, (3, 2, 2, 1, 2), (3,), dilation=2, padding="same"),
    "unshuffle": call("pixel_unshuffle", (2, 1, 2, 2, 4), downscale_factor=2),
    "depth_to_space": call("depth_to_space", (2, 6, 2), block=3),
    "nearest-exact": call("interpolate", VOLUME, size=(2, 5, 4), mode="nearest-exact"),
    "trilinear": call("interpolate", VOLUME, size=(2, 5, 4), mode="trilinear", align_corners=True),
    "antialiased": call("interpolate", IMAGE, size=(5, 2), mode="bilinear", antialias=True),
    "area": call("interpolate", (2, 2, 7), size=3, mode="area"),
}


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck_and_gradgradcheck(device, name):
    function, tensors = CALLS[name].function, CALLS[name].tensors(device)
    options = {"fast_mode": True, "nondet_tol": 1e-12, "check_batched_grad": name in BASIC}
    has_second = CALLS[name].has_second
    assert torch.autograd.gradcheck(function, tensors, check_forward_ad=has_second, **options)
    if has_second:
        assert torch.autograd.gradgradcheck(function, tensors, check_fwd_over_rev=True, **options)


def penalty_gradients(function, tensors):
    """Of the squared gradients, as a gradient penalty has them."""
    first = torch.autograd.grad(function(*tensors).sin().sum(), tensors, create_graph=True)
    return torch.autograd.grad(sum(g.square().sum() for g in first), tensors)


def test_a_matrix_at_the_identity_has_the_second_derivative_of_its_grid(device):
    """Every position is then on a kink, and both derivatives must take the same side of it."""
    x, theta = randn(2, 3, 7, 11, device=device), torch.eye(2, 3, device=device).double()
    tensors = [x.requires_grad_(), theta.repeat(2, 1, 1).requires_grad_()]
    half = torch.tensor([5.0, 3.0], device=device)
    sites = torch.cartesian_prod(torch.arange(7.0), torch.arange(11.0)).flip(1).to(x) - half

    def by_grid(x, theta):
        change = theta - torch.eye(2, 3, device=device)
        moved = (sites / half) @ change[..., :2].mT + change[:, None, :, 2]
        return ours.grid_sample(x, sites + half + moved * half, coords="pixel").view(x.shape)

    got = penalty_gradients(lambda *t: ours.spatial_transformer(*t, align_corners=True), tensors)
    torch.testing.assert_close(got, penalty_gradients(by_grid, tensors))


def test_sites_on_the_horizon_leave_the_second_derivative_finite(device):
    x = randn(1, 2, 5, 5, device=device).requires_grad_()
    theta = torch.tensor([[0.3, 0, 0.1], [0, 0.3, 0.1], [1, 0, 0.5]]).to(x).requires_grad_()
    dx, dtheta = penalty_gradients(
        lambda *t: ours.spatial_transformer(*t, align_corners=True), [x, theta]
    )
    assert dx.isfinite().all() and dtheta.isfinite().all() and dtheta.any()


@pytest.mark.parametrize("name", ["grid_sample", "spatial_transformer", "conv_transpose"])
def test_deterministic_second_derivatives_repeat(device, name):
    tensors = BASIC[name].tensors(device, torch.float32)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        first, second = (penalty_gradients(BASIC[name].function, tensors) for _ in range(2))
    assert all(map(torch.equal, first, second))


def computed(run):
    """For each operator that `run()` plans, which of its results it computes."""
    _front.calls.clear()
    run()
    return [
        (planned.operator.name, [result is not None for result in planned.problem.results])
        for planned in _front.calls.values()
    ]


@pytest.mark.parametrize("name", ["grid_sample", "spatial_transformer", "conv_transpose"])
def test_only_the_needed_gradients_are_computed(device, name, monkeypatch):
    function, tensors = BASIC[name].function, BASIC[name].tensors(device)
    largest = max(t.numel() for t in (*tensors, function(*tensors)))
    monkeypatch.setattr("cudnn_ops.torch._autograd.MIN_PRUNED_VALUES", largest)
    for i, wanted in enumerate(tensors):
        expected = [(f"{name}_backward", [t is wanted for t in tensors])]
        alone = function(*(t if t is wanted else t.detach() for t in tensors)).sum()
        assert computed(alone.backward) == expected
        # The others require a gradient here too, but the caller does not ask for theirs.
        among_others = function(*tensors).sum()
        assert computed(lambda y=among_others, i=i: torch.autograd.grad(y, tensors[i])) == expected


@pytest.mark.parametrize("name", ["grid_sample", "conv_transpose"])
def test_a_small_call_leaves_no_gradient_that_was_not_asked_for(device, name):
    function, (first, *others) = BASIC[name].function, BASIC[name].tensors(device)
    (want,) = torch.autograd.grad(function(first, *(t.detach() for t in others)).sum(), first)
    function(first, *others).sum().backward(inputs=[first])
    torch.testing.assert_close(first.grad, want)
    assert all(t.grad is None for t in others)


def test_a_gradient_that_was_not_asked_for_need_not_be_supported(device, monkeypatch):
    function, (x, w, bias) = (
        BASIC["conv_transpose"].function,
        BASIC["conv_transpose"].tensors(device),
    )
    y, plan = function(x, w, bias), _front.plan

    def plan_all_but_dw(request, addresses):
        if "w" in request.call.wrt:
            raise UnsupportedError("no dw")
        return plan(request, addresses)

    _front.calls.clear()
    monkeypatch.setattr(_front, "plan", plan_all_but_dw)
    (dbias,) = torch.autograd.grad(y.sum(), bias, retain_graph=True)
    assert dbias.tolist() == [y[:, 0].numel()] * len(bias)
    with pytest.raises(UnsupportedError, match="no dw"):
        torch.autograd.grad(y.sum(), w)


def test_an_eikonal_step_scatters_only_in_its_last_pass(device):
    planes, points = BASIC["grid_sample"].tensors(device)
    distance = ours.grid_sample(planes, points).sum()
    (normals,) = torch.autograd.grad(distance, points, create_graph=True)
    last_pass = computed(lambda: normals.square().sum().backward(inputs=[planes]))
    assert last_pass == [("grid_sample_second", [False, True, False])]


def test_what_autograd_lacks_is_an_error():
    x, grid = BASIC["grid_sample"].tensors("cpu")
    derivative = ours.grid_sample(x, grid, mode="cubic")
    for _ in range(2):
        (derivative,) = torch.autograd.grad(derivative.sum(), grid, create_graph=True)
    with pytest.raises(ops.UnsupportedError, match="no third"):
        derivative.sum().backward()


@pytest.mark.parametrize("name", BASIC)
def test_torch_func_gives_per_sample_gradients(device, name):
    function = BASIC[name].function
    samples = [BASIC[name].tensors(device, seed=seed) for seed in range(2)]

    def loss(*tensors):
        return function(*tensors).sin().sum()

    gradient = torch.func.grad(loss, argnums=tuple(range(len(samples[0]))))
    got = torch.func.vmap(gradient)(*map(torch.stack, zip(*samples, strict=True)))
    each = [torch.autograd.grad(loss(*tensors), tensors) for tensors in samples]
    torch.testing.assert_close(got, tuple(map(torch.stack, zip(*each, strict=True))))


def test_a_linear_operator_lets_its_input_change_or_go(device):
    leaf = randn(1, 4, 3, 3, device=device).requires_grad_()
    x = leaf * 1
    y = ours.interpolate(x, scale_factor=2).sum() + ours.pixel_shuffle(x, 2).mul_(3).sum()
    x.zero_()
    y.backward()
    assert torch.equal(leaf.grad, torch.full_like(leaf, 7))


def test_the_backend_is_logged(device, caplog):
    with caplog.at_level(logging.DEBUG, "cudnn_ops"):
        ours.grid_sample(*BASIC["grid_sample"].tensors(device)).sum().backward()
    backend = "reference" if device == "cpu" else "native"
    assert caplog.messages == [f"grid_sample{s}: backend {backend}" for s in ("", "_backward")]
