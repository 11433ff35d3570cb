"""interpolate's filtered modes against PyTorch's on the same device."""

import inspect
import math
import random

import pytest
from test_torch import in_some_layout, layout
from torch_calls import F, device, ours, randn, torch  # noqa: F401

import cudnn_ops as ops

HAS_LANCZOS = "lanczos" in inspect.getsource(F.interpolate)
MODES = [
    *((rank, "area", False) for rank in (1, 2, 3)),
    (1, "linear", False),
    (3, "trilinear", False),
    *((2, mode, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)),
]


def random_call(choose, rank, mode, antialias, longest):
    """A shape and keywords. Some scale factors leave an axis its size."""
    sizes = [choose.randint(1, 12) for _ in range(rank)]
    sizes[choose.randrange(rank)] = choose.choice(
        [choose.randint(2, 9), choose.randint(2, longest)]
    )
    scales = [max(choose.choice([1.04, 1, 2, choose.randint(2, 35) / 10]), 1.01 / n) for n in sizes]
    keywords = choose.choice(
        [
            {"size": [choose.randint(1, 3 * n) for n in sizes]},
            {"scale_factor": scales},
            {"scale_factor": choose.choice([1.04, max(scales)])},
            {"scale_factor": scales, "recompute_scale_factor": True},
        ]
    )
    if mode not in ("area", "lanczos"):
        keywords["align_corners"] = choose.choice([None, False, True])
    return (2, choose.choice([3, 16]), *sizes), keywords | {"mode": mode, "antialias": antialias}


def gradient(y, x):
    dy = torch.arange(y.numel(), device=y.device).cos().to(y.dtype).view(y.shape)
    return dy, *torch.autograd.grad(y, x, dy)


def assert_values_agree(device, rank, mode, antialias, stock_device):
    differing = []
    for seed in range(60):
        choose = random.Random(seed)
        torch.manual_seed(seed)
        shape, keywords = random_call(choose, rank, mode, antialias, 300)
        dtype, tolerance = choose.choice([(torch.float32, 1e-4), (torch.float64, 1e-11)])
        x = in_some_layout(choose, randn(*shape, device=device, dtype=dtype)).requires_grad_()
        got = ours.interpolate(x, **keywords)
        want = F.interpolate(x.to(stock_device), **keywords).to(device)
        if antialias and stock_device == "cpu" and got.shape[-1] == 1:
            continue  # PyTorch 2.13 has a fault there, which repeats one value down the column
        dy, dx = gradient(got, x)
        if not (error := (got - want).abs().max()) < tolerance:
            differing.append(f"{shape} {dtype} {keywords}: {error}")
        products = (got * dy).double().sum().item(), (x * dx).double().sum().item()
        assert math.isclose(*products, abs_tol=tolerance * got.numel() ** 0.5)
        if min(*shape, *got.shape) > 1:
            assert layout(got) == layout(want), (shape, x.stride(), keywords)
    assert not differing, "\n".join(differing)


@pytest.mark.parametrize(("rank", "mode", "antialias"), MODES)
def test_the_values_are_pytorchs_and_the_gradient_is_their_adjoint(device, rank, mode, antialias):
    assert_values_agree(device, rank, mode, antialias, device)


@pytest.mark.skipif(not HAS_LANCZOS, reason="this PyTorch has no Lanczos mode")
def test_lanczos_is_pytorchs():
    assert_values_agree("cpu", 2, "lanczos", True, "cpu")


def test_lanczos_runs_on_any_device(device):
    x = randn(2, 3, 40, 31)
    got = ours.interpolate(x.to(device), (17, 50), mode="lanczos", antialias=True)
    want = ops.resize(x.numpy(), (17, 50), mode="lanczos")
    torch.testing.assert_close(got.cpu(), torch.from_numpy(want))


@pytest.mark.parametrize(("rank", "mode", "antialias"), MODES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_gradient_is_pytorchs_in_every_type(device, rank, mode, antialias, dtype):
    x = randn(2, 8, *(40, 24, 9)[:rank], device=device, dtype=dtype).requires_grad_()
    wide = x.detach().double().requires_grad_()
    keywords = {"size": (100, 10, 16)[:rank], "mode": mode, "antialias": antialias}
    got, want = ours.interpolate(x, **keywords), F.interpolate(wide, **keywords)
    dy, dx = gradient(got, x)
    tolerance = max(torch.finfo(dtype).eps, 2e-5)
    for own, stock in ((got, want), (dx, *torch.autograd.grad(want, wide, dy.double()))):
        assert own.dtype == dtype
        torch.testing.assert_close(own.double(), stock, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("mode", "antialias"),
    [(mode, antialias) for rank, mode, antialias in MODES if mode.startswith("bi")]
    + [("lanczos", True)] * HAS_LANCZOS,
)
def test_bytes_on_the_cpu_round_as_in_pytorch(mode, antialias):
    for seed in range(60):
        choose = random.Random(seed)
        torch.manual_seed(seed)
        shape, keywords = random_call(choose, 2, mode, antialias, 60)
        x = in_some_layout(choose, torch.randint(256, shape, dtype=torch.uint8))
        got, want = ours.interpolate(x, **keywords), F.interpolate(x, **keywords)
        assert torch.equal(got, want), (shape, keywords)


def test_a_long_signal_has_pytorchs_rounded_positions(device):
    """Exact positions would be up to a twentieth of a sample away.

    Some of PyTorch's builds for the CPU round a position twice, and others once. They differ where
    taking a half away crosses a power of two, so the outputs there are left out on the CPU.
    """
    x = randn(1, 8, 700001, device=device, dtype=torch.float32).requires_grad_()
    got, want = (own.interpolate(x, 1000003, mode="linear") for own in (ours, F))
    if device == "cpu":
        centres = (torch.arange(1000003).double() + 0.5) * 700001 / 1000003
        is_sure = centres.frexp().exponent == (centres - 0.5).frexp().exponent
        got, want = got * is_sure, want * is_sure
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(gradient(got, x), gradient(want, x))


def test_area_averages_whole_pixels(device):
    x = torch.tensor([[[0.0, 30, 90]]], device=device)
    assert ours.interpolate(x, 2, mode="area").tolist() == [[[15, 60]]]


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("scales", [(2, 1.2), (1.2, 1.2), (1, 1.2)])
def test_an_axis_that_keeps_its_size_is_copied_where_pytorch_copies_it(
    device, mode, antialias, scales
):
    x = torch.tensor([0.0, 12, 24, 36], device=device).repeat(1, 1, 2, 1)
    keywords = {"scale_factor": scales, "mode": mode, "antialias": antialias}
    torch.testing.assert_close(ours.interpolate(x, **keywords), F.interpolate(x, **keywords))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"mode": "cubic"}, ValueError, "mode must be one of"),
        ({"mode": "bspline"}, ValueError, "mode must be one of"),
        ({"mode": ["area"]}, ValueError, "mode must be one of"),
        ({"mode": "trilinear"}, NotImplementedError, "needs an input with 5 axes, got 4"),
        ({"mode": "area", "align_corners": False}, ValueError, "align_corners cannot"),
        ({"mode": "area", "antialias": True}, ValueError, "antialias cannot"),
        ({"mode": "lanczos"}, ValueError, "needs antialias=True"),
        ({"mode": "bicubic", "align_corners": "yes"}, TypeError, "align_corners must be"),
        ({"mode": "bicubic", "size": (3, -1)}, ValueError, "size must be from"),
        ({"mode": "bicubic", "size": None, "scale_factor": 1e8}, ValueError, "scale_factor asks"),
    ],
)
def test_a_bad_call_names_its_argument(keywords, error, message):
    with pytest.raises(error, match=message):
        ours.interpolate(torch.ones(1, 1, 4, 4), **{"size": 3} | keywords)
