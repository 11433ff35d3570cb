"""cudnn_ops.torch against torch.nn.functional: values, gradients, layouts and errors."""

import inspect
import itertools
import random

import numpy as np
import pytest
from torch_calls import F, device, ours, randn, torch  # noqa: F401

import cudnn_ops as ops

SEEDS = range(40)
PORTED = [name for name in ours.__all__ if hasattr(F, name)]


def in_some_layout(choose, tensor):
    kind = choose.choice(["dense", "innermost", "spaced", "shifted"])
    if kind == "innermost":
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    if kind == "spaced":
        return tensor.repeat_interleave(2, -1)[..., ::2]
    if kind == "shifted":
        return torch.cat([tensor.new_zeros(1), tensor.ravel()])[1:].view(tensor.shape)
    return tensor


def layout(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def assert_agrees(name, tensors, *arguments, same_layout=True, **keywords):
    """The result, its layout and every gradient."""
    answers = []
    for module in (ours, F):
        leaves = [t.detach().requires_grad_() for t in tensors]
        y = getattr(module, name)(*leaves, *arguments, **keywords)
        dy = torch.arange(y.numel(), device=y.device, dtype=y.dtype).cos().view(y.shape)
        answers.append((y, *torch.autograd.grad(y, leaves, dy)))
    call = f"{name}{[tuple(t.shape) for t in tensors]} {arguments} {keywords}"
    tolerance = 1e-10 if tensors[0].dtype == torch.float64 else 2e-4
    torch.testing.assert_close(*answers, rtol=tolerance, atol=tolerance, msg=lambda m: call + m)
    assert not same_layout or layout(answers[0][0]) == layout(answers[1][0]), call


@pytest.fixture(autouse=True)
def _exact_float32():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def seeded():
    for seed in SEEDS:
        choose = random.Random(seed)
        yield choose, choose.choice([torch.float32, torch.float64])


def test_grid_sample(device):
    for choose, dtype in seeded():
        rank, n = choose.choice([2, 3]), choose.randint(1, 3)
        pixels, points = ([choose.randint(1, 7) for _ in range(rank)] for _ in range(2))
        x = randn(n, choose.randint(1, 9), *pixels, device=device, dtype=dtype)
        grid = randn(n, *points, rank, device=device, dtype=dtype)
        assert_agrees(
            "grid_sample",
            [in_some_layout(choose, x), in_some_layout(choose, grid)],
            choose.choice(["bilinear", "nearest", "bicubic"][: 5 - rank]),
            choose.choice(["zeros", "border", "reflection"]),
            choose.choice([False, True]),
        )


def test_affine_grid(device):
    for choose, dtype in seeded():
        rank, n = choose.choice([2, 3]), choose.randint(1, 3)
        size = torch.Size([n, 3, *(choose.randint(2, 7) for _ in range(rank))])
        theta = in_some_layout(choose, randn(n, rank, rank + 1, device=device, dtype=dtype))
        assert_agrees("affine_grid", [theta], size, choose.choice([False, True]))


def test_conv_transpose(device):
    for choose, dtype in seeded():
        rank, groups = choose.randint(1, 3), choose.randint(1, 3)
        stride, dilation, kernel = ([choose.randint(1, 3) for _ in range(rank)] for _ in range(3))
        inputs, outputs = groups * choose.randint(1, 3), choose.randint(1, 3)
        batch = choose.choice([(), (1,), (3,)])
        shapes = [
            (*batch, inputs, *(choose.randint(3, 5) for _ in range(rank))),
            (inputs, outputs, *kernel),
            (groups * outputs,),
        ]
        x, w, bias = (randn(*shape, device=device, dtype=dtype) for shape in shapes)
        assert_agrees(
            f"conv_transpose{rank}d",
            [in_some_layout(choose, x), in_some_layout(choose, w), bias][: choose.randint(2, 3)],
            stride=stride,
            padding=choose.choice([0, 1, [1], [choose.randint(0, 1) for _ in range(rank)]]),
            output_padding=[choose.randrange(s) for s in stride],
            groups=groups,
            dilation=dilation,
            same_layout=False,
        )


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_conv_transpose_follows_either_arguments_memory_format(device, rank, dtype):
    formats = [torch.contiguous_format, {2: torch.channels_last, 3: torch.channels_last_3d}[rank]]
    x, w = (randn(n, 4, *[3] * rank, device=device, dtype=dtype) for n in (2, 4))
    for of_x, of_w in itertools.product(formats, formats):
        tensors = [x.contiguous(memory_format=of_x), w.contiguous(memory_format=of_w)]
        assert_agrees(f"conv_transpose{rank}d", tensors, stride=2)


def test_pixel_shuffles(device):
    for choose, dtype in seeded():
        r, leading = choose.randint(1, 3), choose.choice([(), (2,), (2,), (2, 3), (2, 1, 3)])
        c, h, w = (choose.randint(2, 4) for _ in range(3))
        for name, shape in (("shuffle", (c * r * r, h, w)), ("unshuffle", (c, h * r, w * r))):
            x = randn(*leading, *shape, device=device, dtype=dtype)
            x = in_some_layout(choose, x) if len(leading) < 2 else x
            assert_agrees(f"pixel_{name}", [x], r)


def test_interpolate_reads_the_indices_that_pytorch_reads(device):
    differing = []
    for seed in range(600):
        choose = random.Random(seed)
        rank = choose.randint(1, 3)
        sizes = [choose.randint(2, 5) for _ in range(rank)]
        sizes[choose.randrange(rank)] = choose.choice(
            [choose.randint(2, 12), choose.randint(2, 200)]
        )
        shape = (2, choose.choice([2, 4]), *sizes)
        x = torch.arange(np.prod(shape), device=device).view(shape)
        x = in_some_layout(choose, x.to(choose.choice([torch.float32, torch.float64, torch.uint8])))
        scales = [choose.choice([1.04, 2.03, choose.randint(5, 35) / 10]) for _ in sizes]
        keywords = choose.choice(
            [
                {"size": [choose.randint(1, 3 * n) for n in sizes]},
                {"scale_factor": scales},
                {"scale_factor": scales[0]},
                {"scale_factor": scales, "recompute_scale_factor": True},
            ]
        ) | {"mode": choose.choice(["nearest", "nearest-exact"])}
        got, want = ours.interpolate(x, **keywords), F.interpolate(x, **keywords)
        if not torch.equal(got, want) or layout(got) != layout(want):
            differing.append(f"{x.shape} {x.stride()} {x.dtype} {keywords}")
    assert not differing, "\n".join(differing)


def test_interpolates_gradient_at_whole_scales(device):
    for rank, mode in itertools.product((1, 2, 3), ("nearest", "nearest-exact")):
        x = randn(2, 3, *[4] * rank, device=device)
        assert_agrees("interpolate", [x], scale_factor=(2, 3, 0.5)[:rank], mode=mode)


def test_interpolates_gradient_is_the_adjoint_of_its_forward(device):
    for scale, mode in itertools.product((1.1, 1.3, 2.03, 0.7), ("nearest", "nearest-exact")):
        x = torch.arange(9.0 * 23, device=device).view(1, 1, 9, 23).requires_grad_()
        y = ours.interpolate(x, scale_factor=scale, mode=mode)
        y.sum().backward()
        assert torch.equal(x.grad.ravel(), y.long().ravel().bincount(minlength=x.numel()).float())


@pytest.mark.parametrize("name", PORTED)
def test_signatures_begin_with_pytorchs(name):
    own = inspect.signature(getattr(ours, name)).parameters.values()
    positional = [p for p in own if p.kind is p.POSITIONAL_OR_KEYWORD]
    if inspect.isbuiltin(theirs := getattr(F, name)):  # the first line of its docstring has it
        spelled = [p.name if p.default is p.empty else f"{p.name}={p.default}" for p in positional]
        assert f"{name}({', '.join(spelled)})" in theirs.__doc__
    else:
        expected = inspect.signature(theirs).parameters.values()
        assert [(p.name, p.default) for p in positional] == [(p.name, p.default) for p in expected]


FURTHER_OPTIONS = [
    ("grid_sample", [(1, 3, 4, 5, 6), (2, 7, 3)], {"mode": "cubic", "padding_mode": "wrap"}),
    ("grid_sample", [(2, 4, 5, 3), (2, 4, 5, 2)], {"coords": "flow", "channels_last": True}),
    ("grid_sample", [(2, 3, 4, 5), (1, 9, 2)], {"padding_mode": ["zeros", "wrap"], "fill": 1e-3}),
    ("grid_sample", [(2, 3, 4, 5), (1, 9, 2)], {"indexing": "ij", "fill": np.float32("nan")}),
    ("spatial_transformer", [(2, 3, 4, 5), (3, 3)], {"size": (3, 7), "fill": -2}),
    ("spatial_transformer", [(2, 4, 5, 3), (2, 2, 3)], {"channels_last": True}),
    ("conv_transpose1d", [(2, 5, 3), (3, 2, 4)], {"padding": "same", "channels_last": True}),
    ("conv_transpose2d", [(2, 3, 4, 5), (3, 2, 3, 3)], {"padding": [(0, 1), 2], "stride": 2}),
    ("conv_transpose2d", [(2, 3, 4, 5), (3, 2, 3, 3)], {"output_size": (10, 11), "stride": 2}),
    ("space_to_depth", [(2, 3, 4, 6)], {"block": (2, 3)}),
    ("depth_to_space", [(2, 5, 6)], {"block": 3, "order": "CRD", "channels_last": True}),
]


@pytest.mark.parametrize(("name", "shapes", "keywords"), FURTHER_OPTIONS)
def test_further_options_mean_what_they_do_for_arrays(device, name, shapes, keywords):
    tensors = [randn(*shape, device=device) for shape in shapes]
    on_arrays = getattr(ops, "conv_transpose" if name.startswith("conv") else name)
    want = torch.from_numpy(on_arrays(*(t.cpu().numpy() for t in tensors), **keywords))
    got = getattr(ours, name)(*tensors, **keywords)
    torch.testing.assert_close(got.cpu(), want, equal_nan=True)
    assert got.is_contiguous()


def test_theta_may_be_on_the_host(device):
    x = randn(2, 3, 4, 5, device=device)
    for theta in ([[1, 0, 0], [0, 1, 0]], np.eye(3, dtype=np.float32)):
        assert torch.equal(ours.spatial_transformer(x, theta), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_are_summed_in_float32(device, dtype):
    x, grid, w = (randn(*s, device=device) for s in ((2, 4, 9, 9), (2, 5, 5, 2), (4, 3, 3, 3)))
    x, grid, w = x.to(dtype), grid.float(), w.to(dtype)
    want = F.grid_sample(x.float(), grid, align_corners=False)
    torch.testing.assert_close(ours.grid_sample(x, grid), want.to(dtype))
    want = F.conv_transpose2d(x.float(), w.float())
    torch.testing.assert_close(ours.conv_transpose2d(x, w), want.to(dtype))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.complex128, torch.float8_e5m2])
def test_any_type_is_moved(device, dtype):
    x = randn(2, 4, 3, 3, device=device).mul(3).round().to(dtype)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    assert torch.equal(ours.pixel_shuffle(x, 2).to(wide), F.pixel_shuffle(x.to(wide), 2))
    want = x.to(wide).repeat_interleave(2, -1)
    assert torch.equal(ours.interpolate(x, (3, 6)).to(wide), want)


def test_lazily_negated_and_conjugated_tensors_count_by_their_values(device):
    z = randn(1, 4, 3, 3, device=device, dtype=torch.complex64)
    for x in (z, z.conj(), z.imag, z.conj().imag):
        assert torch.equal(ours.pixel_shuffle(x, 2), F.pixel_shuffle(x, 2))


def test_empty_tensors(device):
    x, w = randn(0, 4, 3, 3, device=device), randn(4, 2, 3, 3, device=device).requires_grad_()
    assert ours.grid_sample(x, randn(0, 5, 6, 2, device=device)).shape == (0, 4, 5, 6)
    assert ours.pixel_shuffle(x[None], 2).shape == (1, 0, 1, 6, 6)
    assert ours.interpolate(x, scale_factor=2).shape == (0, 4, 6, 6)
    ours.conv_transpose2d(x, w).sum().backward()
    assert torch.equal(w.grad, torch.zeros_like(w))


X, GRID, W = torch.ones(1, 4, 6, 6), torch.ones(1, 2, 2, 2), torch.ones(4, 1, 3, 3)
BAD_CALLS = [
    (lambda: ours.interpolate(X), ValueError, "got neither"),
    (lambda: ours.interpolate(X, 3, 2.0), ValueError, "got both"),
    (lambda: ours.interpolate(X, 3, align_corners=False), ValueError, "align_corners"),
    (lambda: ours.interpolate(X, 3, antialias=True), ValueError, "antialias"),
    (lambda: ours.interpolate(X, 3, recompute_scale_factor=True), ValueError, "recompute"),
    (lambda: ours.interpolate(X, (3, 3, 3)), ValueError, "size must be one integer"),
    (lambda: ours.interpolate(X, 3.0), TypeError, "size must consist of integers"),
    (lambda: ours.interpolate(X, scale_factor=(2,)), ValueError, "scale_factor must be one"),
    (lambda: ours.interpolate(X, scale_factor=float("nan")), ValueError, "positive and finite"),
    (lambda: ours.interpolate(X, scale_factor="2"), TypeError, "real numbers"),
    (lambda: ours.interpolate(X[0, 0], scale_factor=2), ValueError, "1 to 3 spatial axes"),
    (lambda: ours.grid_sample(X.numpy(), GRID), TypeError, "input must be a torch.Tensor"),
    (lambda: ours.grid_sample(X, GRID.long()), TypeError, "grid must be one of float16"),
    (lambda: ours.grid_sample(X, GRID, mode=["nearest"]), ValueError, "mode must be one of"),
    (lambda: ours.grid_sample(X, GRID, padding_mode=0), TypeError, "padding_mode"),
    (lambda: ours.grid_sample(X, GRID, padding_mode=["wrap"]), ValueError, "padding_mode"),
    (lambda: ours.grid_sample(X, GRID, fill="1"), TypeError, "fill"),
    (lambda: ours.grid_sample(X, GRID, backend="native"), ops.UnsupportedError, "needs GPU"),
    (lambda: ours.grid_sample(X, GRID.to("meta")), TypeError, "x on cpu, grid on meta"),
    (lambda: ours.grid_sample(X.to("meta"), W.to("meta")), ValueError, "grid must have shape"),
    (lambda: ours.affine_grid(GRID[0], (1, 1, 2, 2)), ValueError, "theta must have shape"),
    (lambda: ours.affine_grid(torch.ones(1, 2, 3), (-1, 2)), ValueError, "negative"),
    (lambda: ours.conv_transpose1d(X, W), ValueError, "input must have 1 spatial axes"),
    (lambda: ours.conv_transpose2d(X, W.double()), TypeError, "w must have x's type"),
    (lambda: ours.conv_transpose2d(X, W, [1.0]), TypeError, "bias must be a torch.Tensor"),
    (lambda: ours.conv_transpose2d(X, W, stride=1.0), TypeError, "stride"),
    (lambda: ours.conv_transpose2d(X, W, padding=(1, 1, 1)), ValueError, "padding"),
    (lambda: ours.conv_transpose2d(X, W, padding=""), ValueError, "padding"),
    (lambda: ours.conv_transpose2d(X, W, output_padding=1), ValueError, "output_padding"),
    (lambda: ours.pixel_shuffle(X, 0), ValueError, "upscale_factor must be positive"),
    (lambda: ours.pixel_shuffle(X, 3), ValueError, "divides x's 4 channels"),
    (lambda: ours.pixel_unshuffle(X[0, 0], 2), ValueError, r"\(\*, C, H, W\)"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS)
def test_bad_calls_name_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()
