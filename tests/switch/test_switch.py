"""Turning the switch on and off, what it takes and leaves, and what it reports."""

import enum
import math
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations, product
from unittest import mock

import numpy as np
import processes
import pytest
from switching import (
    assert_same_layout,
    assert_same_values,
    assert_switch_changes_nothing,
    counts,
    deterministic,
    leaving,
    taking,
    with_gradients,
    with_torchscript,
)
from torch_calls import F, device, ours, randn, torch  # noqa: F401

from cudnn_ops import SetupError, UnsupportedError
from cudnn_ops._runtime import libraries, stack
from cudnn_ops.torch import _front, _private
from cudnn_ops.torch._switch import (
    affine_grid,
    depthwise,
    gains,
    hooks,
    router,
    sampling,
    shuffle,
    transposed,
)
from cudnn_ops.torch._switch import resize as resizes

early_grid_sample = F.grid_sample
early_conv_transpose2d = F.conv_transpose2d


def resize(x):
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


def traces():
    """All that the switch changes, and that anything but the switch reads."""
    from torch._decomp import decompositions

    names = [hook.operator.removesuffix(".default") for hook in hooks.HOOKS]
    names += "conv3d", "conv3d.padding", "_conv_depthwise2d"
    tables = [torch._C._dispatch_dump(f"aten::{name}") for name in names]
    own = F.interpolate.__code__, decompositions._upsample_linear_vec
    layers = [layer._conv_forward.__code__ for layer in (torch.nn.Conv1d, torch.nn.Conv2d)]
    in_python = dict(torch.ops.aten.conv2d.default.py_kernels)
    return tables, own, layers, in_python, torch.compiler.config.cache_key_tag


@pytest.fixture(autouse=True)
def nothing_is_left_for_an_earlier_tests_threads():
    ours.disable()


def test_disable_leaves_no_trace():
    before = traces()
    ours.enable(always=True)
    ours.enable()
    assert all(now != then for now, then in zip(traces(), before, strict=True))
    ours.disable()
    assert traces() == before
    ours.disable()


def test_a_block_restores_the_state_before_it_even_after_an_error():
    x, before = randn(1, 4, 2, 2), traces()
    with ours.enable("interpolate", always=True):
        with pytest.raises(KeyError), ours.enable(["pixel_shuffle"], always=True):
            F.pixel_shuffle(resize(x), 2)
            raise KeyError
        assert counts() == (1, 0) and "interpolate" not in ours.report()
        F.pixel_shuffle(resize(x), 2)
        assert counts() == (2, 0) and "interpolate: 1 taken" in ours.report()
    assert traces() == before and "is off" in ours.report()


def test_a_bad_argument_changes_nothing():
    before = traces()
    with pytest.raises(ValueError, match="only must be one of 'grid_sample'.* got 'conv2d'"):
        ours.enable(["interpolate", "conv2d"])
    with pytest.raises(TypeError, match="only must be"):
        ours.enable(True)
    with pytest.raises((TypeError, ValueError), match="always"):
        ours.enable(always="no")
    assert traces() == before


def test_names_may_be_members_of_an_enum():
    names = enum.StrEnum("Names", ["interpolate"])
    with taking(1, only=names.interpolate):
        resize(randn(1, 1, 2, 2))


def test_calls_are_taken_however_they_are_made(device):
    x, grid = randn(2, 4, 3, 3, device=device), randn(2, 3, 3, 2, device=device)
    layer = torch.nn.ConvTranspose2d(4, 2, 2, device=device, dtype=x.dtype)
    scripted = getattr(torch.jit, "script", lambda function: function)(resize)

    def in_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(resize, x).result()

    def in_inference_mode():
        with torch.inference_mode():
            return F.pixel_shuffle(x, 2)

    with torch.inference_mode():
        inferred = x.clone()
    for call in (
        lambda: early_grid_sample(x, grid, align_corners=True),
        lambda: early_conv_transpose2d(x, layer.weight),
        lambda: layer(x),
        lambda: torch.nn.Upsample(size=(np.int64(2), torch.tensor(5)), mode="area")(x),
        lambda: torch.nn.PixelUnshuffle(3)(x),
        lambda: scripted(x),
        lambda: resize(inferred),
        in_thread,
        in_inference_mode,
    ):
        with taking(1):
            got = call()
        assert counts() == (1, 0)
        assert_same_values(got, call())


def test_other_operators_are_not_seen():
    x = randn(1, 2, 4, 4)
    with ours.enable(always=True):
        F.conv2d(x, randn(2, 2, 1, 1)), F.adaptive_avg_pool2d(x, 2)
        F.conv3d(x[..., None], randn(2, 2, 1, 1, 1)), torch.nn.Conv2d(2, 2, 1).double()(x)
        torch.nn.AdaptiveAvgPool2d(3)(x)
        assert ours.report() == "The cudnn_ops switch is on.\nIt has seen no calls."


@with_torchscript
def test_interpolate_can_be_scripted_while_it_is_on():
    def by_area(x):
        return F.interpolate(x, [2, 3], mode="area")

    x = randn(1, 2, 5, 5)
    with ours.enable(always=True):
        assert_same_values(torch.jit.script(by_area)(x), by_area(x))


def test_a_program_may_replace_pytorchs_functions(monkeypatch):
    x = randn(1, 2, 5, 5)
    with ours.enable():
        monkeypatch.setattr(F, "adaptive_avg_pool2d", lambda x, size: size)
        assert F.interpolate(x, 3, mode="area") == [3, 3]
    monkeypatch.setattr(F, "interpolate", partial(F.interpolate))
    with taking(1):
        resize(x)


def test_a_subclass_is_kept_and_sees_only_pytorchs_function(device):
    class Watching(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    seen, leaf = [], randn(1, 2, 3, 3, device=device).requires_grad_()
    x, grid = leaf.as_subclass(Watching), randn(1, 2, 2, 2, device=device)
    with taking(1):
        y = sample(x, grid)
        (gradient,) = torch.autograd.grad(y.as_subclass(torch.Tensor).sum(), leaf)
    assert seen == [F.grid_sample]
    assert (type(y), type(gradient)) == (Watching, torch.Tensor)


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_run_here_is_left_with_its_reason():
    from torch.testing._internal.two_tensor import TwoTensor

    x = randn(1, 4, 2, 2, dtype=torch.float32)
    for reason, tensor in (
        ("not on a CUDA GPU", x.to("meta")),
        ("quantized or complex", torch.complex(x, x)),
        ("quantized or complex", torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)),
        ("a TwoTensor has operators of its own", TwoTensor(x, x + 1)),
        ("empty", x[:0]),
    ):
        want = F.pixel_shuffle(tensor, 2)
        with ours.enable(always=True), torch.inference_mode(tensor.is_meta or tensor.is_quantized):
            got = F.pixel_shuffle(tensor, 2)
        assert counts() == (0, 1) and reason in ours.report()
        assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape)
    with leaving("not on a CUDA GPU", always=False):
        resize(x)
    for sparse in (x.to_sparse(), x.to_sparse_csr()):
        with leaving("sparse"), pytest.raises(RuntimeError, match="Sparse|strides"):
            sample(sparse, randn(1, 2, 2, 2, dtype=torch.float32))


def test_pytorchs_sampler_gains_no_bspline_mode():
    x, grid = randn(1, 2, 3, 3), randn(1, 2, 2, 2)
    with ours.enable(always=True), pytest.raises(ValueError, match=r"nn\.functional\.grid_sample"):
        sample(x, grid, "bspline")


def test_a_signature_is_judged_once():
    x = randn(1, 4, 2, 19)
    with mock.patch.object(resizes, "_resized", wraps=resizes._resized) as judged, taking(4):
        resize(x), resize(x + 1), resize(x[:, :3]), resize(x)
    assert judged.call_count == 2


def unallocated(*shape):
    return torch.empty(()).expand(shape)


def why_left(offer, is_training=True, is_compiled=False, slowness=1):
    return offer.work.why_no_gain(is_training, is_compiled, slowness)


@pytest.mark.parametrize("slowness", [0.6, 1, 3])
def test_the_quick_tests_leave_only_calls_that_would_not_gain(slowness):
    _private.CONVOLUTIONS.look_up()  # as `enable` does
    answers = []
    for channels, side, k in product((1, 30, 900), (9, 100, 400, 2000), range(3)):
        x, grid = unallocated(2, 4 * channels, side, side), unallocated(2, side, side, 2)
        w, groups = unallocated(4 * channels, (1, 3, 40)[k], 2, 2), 1 if k else 4 * channels
        filters = unallocated(4 * channels, 1, 2 * k + 1, 2 * k + 1)
        for is_small, offer, arguments in (
            (sampling.is_small_sampler, sampling.sampler, (x, grid, k, 0, False)),
            (shuffle.is_small_shuffle, partial(shuffle.shuffle, False), (x, 2)),
            (
                transposed.is_small,
                partial(transposed.offer, 2),
                (x, w, None, [2, 2], [0], [0], groups),
            ),
            (
                depthwise.is_small,
                partial(depthwise.offer, 2),
                (x, filters, None, [1], [k], [1], len(w)),
            ),
        ):
            answers.append(is_small(slowness, *arguments))
            reasons = {why_left(offer(*arguments), own, False, slowness) for own in (False, True)}
            assert not answers[-1] or None not in reasons
    assert 0.3 < np.mean(answers) < 0.7


def test_a_call_gains_by_its_size_its_crowding_and_what_it_is_compared_with():
    (kind,) = (own for own in resizes.RESIZES if own.operator == "upsample_bilinear2d")

    def to_65(side, batch=8):
        return resizes.filtered(kind, unallocated(batch, 256, side, side), [65, 65], False, None)

    assert why_left(to_65(33, batch=4)) == gains.TOO_SMALL
    assert why_left(to_65(1)) is None  # every atomic sum of a plane meets at one address
    assert why_left(to_65(1, batch=1), is_training=False) == gains.TOO_SMALL
    assert why_left(to_65(1024, batch=1)) == gains.TOO_SMALL  # it reads few of those pixels
    large = to_65(33, batch=64)
    assert why_left(large, is_training=False) is why_left(large, is_compiled=True) is None
    assert "torch.compile's own code" in why_left(large, is_training=False, is_compiled=True)
    x, w = unallocated(8, 64, 512, 512), unallocated(64, 64, 4, 4)
    assert "as fast" in why_left(transposed.offer(2, x, w, None, [2]))
    assert why_left(transposed.offer(2, x, w, unallocated(64), [2])) is None
    wide = unallocated(64, 64, 8, 8)
    assert "as fast" in why_left(transposed.offer(2, x, wide, unallocated(64), [4]))


@pytest.mark.parametrize(
    ("side", "stride", "has_bias", "reason"),
    [(3, 1, False, gains.AS_FAST), (3, 1, True, None), (3, 2, False, None), (5, 1, False, None)],
)
def test_cudnn_keeps_plain_3x3_depthwise_transposed_layers(side, stride, has_bias, reason):
    _private.CONVOLUTIONS.look_up()
    x = torch.empty(32, 87, 88, 192, dtype=torch.float16).movedim(-1, 1)
    w, bias = x.new_empty(192, 1, side, side), x.new_empty(192) if has_bias else None
    offer = transposed.offer(2, x, w, bias, [stride], [1], [0], 192)
    assert why_left(offer, is_training=False) == reason


def test_estimates_leave_calls_that_only_look_slow():
    _private.CONVOLUTIONS.look_up(), _private.RESIZES.look_up()

    def of_grid(*size):
        theta = torch.zeros(size[0], len(size) - 2, len(size) - 1, requires_grad=True)
        return why_left(affine_grid.affine_grid(theta, size, False))

    assert of_grid(32, 1, 21, 21, 21) == of_grid(1, 1, 500, 500) == gains.TOO_SMALL
    assert of_grid(4, 1, 500, 500) is None
    (kind,) = (own for own in resizes.RESIZES if own.operator == "upsample_bilinear2d")
    x = torch.empty(4, 17, 17, 128, dtype=torch.bfloat16).movedim(-1, 1)
    assert why_left(resizes.filtered(kind, x, [136, 136], True, None)) == gains.TOO_SMALL
    x = torch.empty(8, 29, 29, 48, dtype=torch.float16).movedim(-1, 1)
    assert why_left(resizes.AREAS[2](x, [232, 232])) == gains.TOO_SMALL
    signal, w = unallocated(4, 768, 4600), unallocated(768, 1, 31).requires_grad_()
    for dtype, reason in ((torch.float16, gains.TOO_SMALL), (torch.bfloat16, None)):
        arguments = signal.to(dtype), w.to(dtype), None, [1], [15], [1], 768
        assert why_left(depthwise.offer(1, *arguments)) == reason
    x, grid = unallocated(4, 320, 17, 17), unallocated(4, 8, 8, 2)
    assert why_left(sampling.sampler(x, grid, 0, 0, True), False) == gains.TOO_SMALL  # on cuDNN
    assert why_left(sampling.sampler(x, grid, 0, 0, False), False) is None


def test_a_transposed_depthwise_volume_gains_by_its_channels():
    _private.CONVOLUTIONS.look_up()
    for channels, reason in ((512, None), (8, gains.TOO_SMALL)):
        x, w = unallocated(1, channels, 8, 8, 8), unallocated(channels, 1, 3, 3, 3)
        arguments = x, w, None, [2], [1], [0], channels
        assert why_left(transposed.offer(3, *arguments)) == reason
        assert transposed.is_small(1, *arguments) == bool(reason)


@pytest.mark.parametrize(
    ("bandwidth", "slowness"), [(1.0e12, 3.35), (3.35e12, 1), (4.8e12, 1), (8e12, 0.6025), (0, 1)]
)
def test_thresholds_follow_the_cards_bandwidth(bandwidth, slowness):
    with mock.patch.object(gains.driver, "bandwidth", return_value=bandwidth):
        assert gains.slowness.__wrapped__(0) == pytest.approx(slowness)
    offer = shuffle.shuffle(False, unallocated(8, 4, 512, 512), 2)
    assert why_left(offer, False, slowness=slowness) == (gains.TOO_SMALL if slowness < 3 else None)


@pytest.mark.gpu
def test_the_driver_knows_the_bandwidth():
    assert 1e11 < gains.driver.bandwidth(0) < 2e13


@pytest.mark.parametrize("to_depth", [False, True])
def test_a_shuffle_by_views_is_pytorchs(to_depth):
    stock = F.pixel_unshuffle if to_depth else F.pixel_shuffle
    for x in (randn(2, 8, 4, 6), randn(2, 4, 6, 8).movedim(-1, 1), randn(2, 8, 4, 12)[..., ::2]):
        y = shuffle.by_views(to_depth, x, 2)
        assert y.is_contiguous() and torch.equal(y, stock(x, 2))
        assert [shuffle.by_views(to_depth, x, factor) for factor in (-2, 1, 3)] == [None] * 3
    assert shuffle.by_views(to_depth, randn(1, *((1, 2, 2) if to_depth else (4, 1, 1))), 2) is None


@pytest.mark.gpu
@pytest.mark.parametrize("function", [F.pixel_shuffle, F.pixel_unshuffle])
def test_a_small_shuffle_passes_the_switch_once(function):
    x = randn(2, 8, 4, 6, device="cuda")
    with leaving(gains.TOO_SMALL, always=False):
        got = with_gradients(lambda x: function(x, 2).mul_(2), x)
    assert counts() == (0, 1)
    for own, want in zip(got, with_gradients(lambda x: 2 * function(x, 2), x), strict=True):
        assert torch.equal(own, want) and own.stride() == want.stride()


@pytest.mark.parametrize("error", [UnsupportedError, MemoryError, _front.OutOfMemoryError])
def test_a_call_that_fails_here_runs_in_pytorch(error):
    x = randn(1, 1, 13, 2)
    with leaving(f"raised {error.__name__}"), mock.patch.object(_front, "plan", side_effect=error):
        got = resize(x)
    assert torch.equal(got, resize(x))


def test_a_broken_stack_gives_one_warning_with_the_remedy():
    broken = mock.patch.object(stack, "gpu_count", side_effect=SetupError("No CuPy", "install it"))
    with broken, mock.patch.dict(router._working, clear=True), pytest.warns() as seen:
        assert not any(router.is_stack_working(gpu) for gpu in (0, 0, 1))
    assert [str(own.message).endswith("To fix it: install it") for own in seen] == [True]


@pytest.mark.gpu
@pytest.mark.parametrize(("owner", "name"), [(libraries, "nvrtc"), (_front, "plan")])
def test_pytorch_runs_on_a_broken_stack(owner, name):
    x = randn(1, 1, 17, len(name), device="cuda")  # a signature that has no verdict yet
    broken = mock.patch.object(owner, name, side_effect=SetupError("No NVRTC", "install it"))
    with broken, mock.patch.dict(router._working, clear=True), pytest.warns() as seen:  # noqa: SIM117
        with leaving("the GPU stack is broken"):
            got = [resize(x), resize(x), F.pixel_unshuffle(x, 1)]
    assert len(seen) == 1 and torch.equal(got[0], resize(x))


def test_pytorchs_warnings_are_kept():
    with taking(1), pytest.warns(UserWarning, match="Default grid_sample"):
        F.grid_sample(randn(1, 1, 2, 2), randn(1, 2, 2, 2))
    with warnings.catch_warnings(action="error"), ours.enable():
        pass


def test_results_and_biases_may_be_changed_in_place():
    def change(x, w, bias):
        own = bias.clone()
        y = F.conv_transpose2d(x, w, own)
        own += 1
        return F.pixel_shuffle(y.relu_(), 2).mul_(2)

    assert_switch_changes_nothing(change, randn(2, 3, 3), randn(2, 4, 2, 2), randn(4), calls=2)


@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize("rank", [2, 3])
def test_the_resize_that_pytorch_diverts_keeps_its_type_and_layout(rank, channels, device):
    """On the CPU, `interpolate` does not divert it."""
    from torch._decomp import decompositions

    def diverted(x):
        with torch.autocast(device, torch.bfloat16):
            if device == "cpu":
                return decompositions._upsample_linear_vec(x, None, False, [1.5] * rank)
            return F.interpolate(x, scale_factor=1.5, mode=("bilinear", "trilinear")[rank - 2])

    x = randn(2, *[4] * rank, channels, device=device, dtype=torch.bfloat16).movedim(-1, 1)
    with deterministic():
        assert_switch_changes_nothing(diverted, x, calls=1)


@pytest.mark.parametrize(
    ("rank", "options"),
    [(rank, {"mode": mode}) for rank in (1, 2, 3) for mode in ("nearest", "area")]
    + [(1, {"mode": "linear"}), (3, {"mode": "trilinear"})]
    + [(2, {"mode": m, "antialias": a}) for m in ("bilinear", "bicubic") for a in (False, True)],
)
def test_a_resizes_gradient_has_pytorchs_layout(rank, options, device):
    def laid_out(size, is_last, dtype):
        values = randn(2, 3, *[size] * rank, device=device, dtype=dtype)
        return values.movedim(1, -1).contiguous().movedim(-1, 1) if is_last else values

    def gradient(x, dy_is_last):
        with torch.autocast(device, torch.float16, enabled=x.dtype == torch.float16):
            y = F.interpolate(x, 5, **options)
        return torch.autograd.grad(y, x, laid_out(5, dy_is_last, y.dtype))[0]

    dtypes = (torch.float32, torch.float16)[: 1 + (device == "cuda")]
    for dtype, x_is_last, dy_is_last in product(dtypes, (False, True), (False, True)):
        x = laid_out(6, x_is_last, dtype).requires_grad_()
        with taking(1):
            got = gradient(x, dy_is_last)
        assert_same_layout(got, gradient(x, dy_is_last))


NON_FINITE = (math.nan, math.inf, -math.inf, 3e38, 0.3)


def test_non_finite_coordinates_follow_pytorchs_cuda_kernel(device):
    x = torch.tensor([[[[1.0, 2.0, 4.0]]]], device=device)
    grid = torch.tensor([[[[value, 0] for value in NON_FINITE[:3]]]], device=device)
    for padding, values, dx in (
        ("zeros", [0, 0, 0], [0, 0, 0]),
        ("border", [1, 4, 1], [1, 0, 1]),
        ("reflection", [1, 1, 1], [0, 0, 0]),
    ):
        leaves = [t.clone().requires_grad_() for t in (x, grid)]
        with taking(2):
            y, cubic = (sample(*leaves, mode, padding) for mode in ("bilinear", "bicubic"))
        gradients = [g.flatten().tolist() for g in torch.autograd.grad(y.sum(), leaves)]
        assert (y.flatten().tolist(), gradients) == (values, [dx, [0] * 6])
        assert cubic.isnan().all()


@pytest.mark.gpu
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("shape", [(2, 3, 6, 7), (2, 8, 1, 5), (1, 2, 4, 5, 3)])
def test_non_finite_coordinates_give_what_pytorch_gives(shape, mode, padding):
    rank = len(shape) - 2
    mode = "bilinear" if (rank, mode) == (3, "bicubic") else mode
    # Reflected, a huge finite coordinate may land anywhere.
    values = [v for v in NON_FINITE if padding != "reflection" or v != 3e38]
    points = torch.cartesian_prod(*[torch.tensor(values, device="cuda")] * rank)
    grid = points.view(1, *[len(values)] * rank, rank).expand(shape[0], *[-1] * (rank + 1))
    x = randn(*shape, device="cuda", dtype=torch.float32)
    for align in (False, True):
        function = partial(sample, mode=mode, padding_mode=padding, align_corners=align)
        with torch.backends.cudnn.flags(enabled=False):
            assert_switch_changes_nothing(function, x, grid)
            want = with_gradients(function, x, grid)
        with deterministic(), taking(1):
            for own, stock in zip(with_gradients(function, x, grid), want, strict=True):
                assert_same_values(own, stock)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("align", [False, True])
def test_nearest_ties_fall_on_pytorchs_pixels(align, dtype):
    """Halving a label map puts every point on a tie, but for rounding."""
    x = torch.arange(202.0 * 198, device="cuda", dtype=dtype).view(1, 1, 202, 198)
    theta = torch.eye(2, 3, device="cuda", dtype=dtype)[None]
    grid = F.affine_grid(theta, (1, 1, 403, 395) if align else (1, 1, 101, 99), align)
    with taking(1):
        got = sample(x, grid, "nearest", align_corners=align)
    assert torch.equal(got, sample(x, grid, "nearest", align_corners=align))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_grid_has_pytorchs_bits_which_decide_ties(needs_gradient, dtype, device):
    theta = torch.tensor([[[1.1, 0, 0, 0.1], [0, 1, 0, 0], [0.3, 0, 1, 0]]], dtype=dtype)
    theta = theta.to(device).requires_grad_(needs_gradient)
    for align in (False, True):
        with taking(int(needs_gradient)):
            got = F.affine_grid(theta, (1, 1, 41, 67, 53), align)
        assert torch.equal(got, F.affine_grid(theta, (1, 1, 41, 67, 53), align))


@pytest.mark.parametrize("rank", [2, 3])
def test_a_grid_may_be_changed_in_place(rank, device):
    def doubled(theta):
        return F.affine_grid(theta, (1, 1, *[4] * rank), False).mul_(2)

    assert_switch_changes_nothing(doubled, randn(1, rank, rank + 1, device=device), calls=1)


def test_an_area_resize_that_pytorch_fails_at_is_never_too_small():
    _private.RESIZES.look_up()  # as `enable` does
    assert why_left(resizes.AREAS[1](unallocated(1, 19, 883012), [220753])) is None
    assert why_left(resizes.AREAS[2](unallocated(1, 1, 2, 70000), [1, 35000]), False) is None
    assert why_left(resizes.AREAS[1](unallocated(1, 19, 88301), [22075])) == gains.TOO_SMALL


@pytest.mark.gpu
def test_a_long_area_resize_is_taken_with_its_gradient():
    x = torch.randn(1, 19, 883012, device="cuda", requires_grad=True)
    with taking(1, always=False):
        y = F.interpolate(x, scale_factor=0.25, mode="area")
    torch.testing.assert_close(y, x.unflatten(2, (-1, 4)).mean(3))
    assert (torch.autograd.grad(y.sum(), x)[0] == 0.25).all()


@pytest.mark.gpu
def test_a_dense_bfloat16_layer_is_left_before_sm_80(monkeypatch):
    x, w = (torch.randn(2, n, 3, 3, device="cuda", dtype=torch.bfloat16) for n in (2, 5))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    with leaving("no bfloat16 convolution"):
        F.conv_transpose2d(x, w)


@pytest.mark.gpu
def test_small_calls_are_left_unless_algorithms_are_deterministic():
    small, large = (torch.randn(4, 8, n, n, device="cuda", requires_grad=True) for n in (8, 704))
    with taking(1, always=False):
        resize(small), resize(large)
        assert "1  the call is too small to gain" in ours.report()
    with taking(2, always=False), deterministic():
        resize(small), resize(large)


@pytest.mark.gpu
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_deterministic_algorithms_take_every_sampler_and_resize(rank):
    x = randn(2, 3, *[(4000, 60, 14)[rank - 1]] * rank, device="cuda", dtype=torch.float32)
    modes = ["nearest", "nearest-exact", "area", ("linear", "bilinear", "trilinear")[rank - 1]]
    options = [{"mode": mode} for mode in modes + ["bicubic"] * (rank == 2)]
    options += [own | {"antialias": True} for own in options[3:] if rank == 2]
    functions = [partial(F.interpolate, size=size, **own) for own in options for size in (9, 77)]
    if rank > 1:
        grid = randn(2, *[20] * rank, rank, device="cuda", dtype=torch.float32)
        modes = ("bilinear", "nearest", "bicubic")[: 5 - rank]
        functions += [partial(sample, grid=grid, mode=mode) for mode in modes]
    for function in functions:
        with deterministic(), taking(2, always=False):
            first, second = (with_gradients(function, x) for _ in range(2))
        assert all(map(torch.equal, first, second))
        want = with_gradients(function, x)
        assert_same_layout(first[0], want[0])
        assert_same_values(first[0], want[0], 1e-3)


def test_cudnns_deterministic_flag_does_not_slow_the_sampler():
    x, grid = randn(1, 1, 11, 3), randn(1, 2, 2, 2)
    with mock.patch.object(_front, "plan", wraps=_front.plan) as plan, taking(2):
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            sample(x, grid)
        with deterministic():
            sample(x, grid)
    assert [call.args[0].call.deterministic for call in plan.call_args_list] == [False, True]


def test_the_command_runs_a_script_as_python_does(tmp_path):
    (tmp_path / "beside.py").write_text("CODE = 7")
    (script := tmp_path / "train.py").write_text(
        "import atexit, pickle, sys, beside, torch\n"
        "class Saved: pass\n"
        "atexit.register(lambda: print(len(pickle.dumps(Saved())) > 0, __builtins__.__name__))\n"
        "torch.pixel_shuffle(torch.ones(4, 1, 1), 2)\n"
        "torch.pixel_unshuffle(torch.ones(4, 1, 1), 1)\n"
        "print(__name__, __file__, sys.argv)\n"
        "sys.exit(beside.CODE)\n"
    )
    given = os.path.relpath(script, processes.ROOT)
    arguments = "--report", "--only=pixel_shuffle", given, "--report", "-m", "--", "x"
    done = processes.python("-m", "cudnn_ops.torch", *arguments)
    seen = f"__main__ {processes.ROOT / given} {[given, '--report', '-m', '--', 'x']}"
    assert done.stdout == f"{seen}\nTrue builtins\n"
    assert done.returncode == 7
    assert "pixel_shuffle: 0 taken, 1 left" in done.stderr and "unshuffle" not in done.stderr


@pytest.mark.parametrize("rank", [2, 3])
def test_a_result_is_laid_out_as_pytorchs_where_axes_of_size_1_leave_it_open(rank):
    for shape, order in product(product((1, 2), repeat=rank + 2), permutations(range(rank + 2))):
        x = torch.empty_permuted(shape, order).zero_()
        want = F.interpolate(x, scale_factor=2)
        assert ours.interpolate(x, scale_factor=2).stride() == want.stride(), (shape, x.stride())
