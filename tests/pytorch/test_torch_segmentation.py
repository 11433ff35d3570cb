"""The fused loss, the argmax and the vote on tensors."""

import numpy as np
import pytest
from switching import deterministic
from torch_calls import F, device, ours, randn, torch  # noqa: F401

import cudnn_ops as ops


def inputs(device, dtype=torch.float64):
    torch.manual_seed(0)
    logits = randn(3, 5, 4, 6, device=device, dtype=dtype).requires_grad_()
    return logits, torch.randint(5, (3, 9, 17)).to(device)


def two_steps(logits, target, **options):
    scores = F.interpolate(logits, target.shape[1:], mode="bilinear")
    return F.cross_entropy(scores, target, **options)


def with_gradient(function, logits, *others, **options):
    loss = function(logits, *others, **options)
    return loss, *torch.autograd.grad(loss.square().sum(), logits)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_loss_is_pytorchs_two_steps(device, reduction, is_compiled):
    (logits, target), fused = inputs(device), ours.resize_cross_entropy
    options = {"weight": randn(5, device=device).exp(), "ignore_index": 2, "label_smoothing": 0.1}
    if is_compiled:
        torch.compiler.reset()
        backend = "inductor" if device == "cuda" else "aot_eager"
        fused = torch.compile(fused, fullgraph=True, backend=backend)
    got = with_gradient(fused, logits, target, reduction=reduction, **options)
    want = with_gradient(two_steps, logits, target, reduction=reduction, **options)
    torch.testing.assert_close(got, want)


def test_sizes_and_smoothing_may_change_in_a_compiled_loss():
    torch.compiler.reset()
    fused = torch.compile(
        ours.resize_cross_entropy, dynamic=True, fullgraph=True, backend="aot_eager"
    )
    logits, target = inputs("cpu")
    for rows, options in enumerate(({}, {"label_smoothing": 0.1}, {"label_smoothing": 0.2}), 7):
        own = logits, target[:, :rows]
        torch.testing.assert_close(fused(*own, **options), two_steps(*own, **options))


@pytest.mark.parametrize("scale", [1.3, np.float32(1.3), torch.tensor(1.3)])
def test_a_compiled_call_reads_a_scale_as_the_same_fraction(scale):
    torch.compiler.reset()
    resize = torch.compile(ours.resize_labels, backend="aot_eager")
    assert resize(torch.zeros(1, 10, 20, dtype=torch.long), scale=scale).shape == (1, 13, 26)


def test_what_is_saved_gives_the_kernels_gradient(emulator):
    logits, target = inputs("cpu", torch.float32)
    for reduction in ("mean", "none"):
        with emulator.active():
            got = with_gradient(ours.resize_cross_entropy, logits, target, reduction=reduction)
        want = with_gradient(two_steps, logits, target, reduction=reduction)
        torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


def test_half_precision_under_autocast_and_deterministic_algorithms(device):
    logits, target = inputs(device, torch.bfloat16)
    logits = logits.contiguous(memory_format=torch.channels_last)
    with torch.autocast(device, torch.bfloat16), deterministic():
        loss, dlogits = with_gradient(ours.resize_cross_entropy, logits, target)
    want = with_gradient(two_steps, logits.float(), target)
    assert dlogits.stride() == logits.stride()
    torch.testing.assert_close((loss, dlogits), (want[0], want[1].bfloat16()))


def test_it_keeps_its_inputs_and_8_bytes_a_pixel(device):
    logits, target = inputs(device, torch.float32)
    loss = ours.resize_cross_entropy(logits, target)
    kept = loss.grad_fn.saved_tensors
    more = sum(t.nbytes for t in kept if t is not None) - logits.nbytes - target.nbytes
    assert more == 8 * target.numel() + 4 * len(target)


def test_per_sample_gradients_of_a_mean(device):
    logits, target = inputs(device)

    def each(loss):
        return torch.func.vmap(torch.func.grad(loss))(logits[:, None], target[:, None])

    torch.testing.assert_close(each(ours.resize_cross_entropy), each(two_steps))


def test_derivatives_that_are_lacking_are_refused():
    (logits, target), weight = inputs("cpu"), torch.ones(5, requires_grad=True)
    with pytest.raises(ops.UnsupportedError, match="no gradient by weight"):
        ours.resize_cross_entropy(logits, target, weight=weight)
    each = torch.vmap(lambda own: ours.resize_cross_entropy(logits, target, weight=own))
    with pytest.raises(ops.UnsupportedError, match="no gradient by weight"):
        each(weight.expand(2, 5)).sum().backward()
    loss = ours.resize_cross_entropy(logits, target)
    (dlogits,) = torch.autograd.grad(loss, logits, create_graph=True)
    with pytest.raises(ops.UnsupportedError, match="no second derivative"):
        dlogits.square().sum().backward()


def test_arguments_as_people_pass_them(device):
    logits, target = inputs(device)
    last, want = (
        logits.movedim(1, -1),
        two_steps(logits, target, ignore_index=1, label_smoothing=0.25),
    )
    options = {"ignore_index": torch.tensor(1), "label_smoothing": np.float32(0.25)}
    torch.testing.assert_close(
        ours.resize_cross_entropy(last, target.byte(), channels_last=True, **options), want
    )
    best = ops.resize_argmax(logits.numpy(force=True), scale=(1.3, 2))
    for scale in ((1.3, 2), (np.float32(1.3), torch.tensor(2)), torch.tensor([1.3, 2])):
        got = ours.resize_argmax(last, scale=scale, dtype=torch.int16, channels_last=True)
        assert got.dtype == torch.int16 and got.tolist() == best.tolist()
    voted = ops.resize_labels(target.numpy(force=True) > 2, (5, 20))
    assert ours.resize_labels(target > 2, torch.Size([5, 20])).tolist() == voted.tolist()


@pytest.mark.parametrize(
    ("error", "message", "run"),
    [
        (TypeError, "target must be one of", lambda x, t: ours.resize_cross_entropy(x, t.float())),
        (ValueError, "target must have shape", lambda x, t: ours.resize_cross_entropy(x, t[1:])),
        (
            TypeError,
            "weight must be a torch",
            lambda x, t: ours.resize_cross_entropy(x, t, weight=[1]),
        ),
        (
            TypeError,
            "label_smoothing must",
            lambda x, t: ours.resize_cross_entropy(x, t, label_smoothing="0"),
        ),
        (
            TypeError,
            "dtype must be an integer",
            lambda x, t: ours.resize_argmax(x, 2, dtype=x.dtype),
        ),
        (ValueError, "scale must be positive", lambda x, t: ours.resize_argmax(x, scale=-1)),
        (TypeError, "scale must consist of", lambda x, t: ours.resize_labels(t, scale="2")),
        (ValueError, "without channels", lambda x, t: ours.resize_labels(t[:, None], (4, 4))),
        (ValueError, "exactly one of size and scale", lambda x, t: ours.resize_labels(t)),
    ],
)
def test_bad_arguments_are_named(error, message, run):
    with pytest.raises(error, match=message):
        run(*inputs("cpu"))
