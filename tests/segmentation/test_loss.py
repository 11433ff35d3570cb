"""resize_cross_entropy against PyTorch's two steps, and at its edges."""

from functools import partial

import numpy as np
import pytest
from arrays import FLOATS, assert_close, bfloat16, innermost, planned_array, values
from emulator import programs_of

import cudnn_ops as ops

LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}
SIDES = {1: 200, 2: 14, 3: 6}
LOGITS, TARGET = np.zeros((2, 3, 4, 5), "f4"), np.zeros((2, 8, 9), "i8")


def both(place, logits, target, dy=1.0, **options):
    loss = place.resize_cross_entropy(logits, target, **options)
    dy = np.broadcast_to(dy, loss.shape).astype(loss.dtype)
    return loss, place.resize_cross_entropy_backward(dy, logits, target, **options)


def random_call(seed):
    random = np.random.default_rng(seed)
    rank, classes = random.integers(1, 4), random.choice([1, 2, 3, 7, 19, 40])
    inputs = random.integers(1, SIDES[rank], rank)
    ratios = random.choice([0.3, 1, 1.5, 2, 3, 4, random.uniform(0.2, 9)], rank)
    batch, size = random.integers(1, 3), np.maximum(inputs * ratios, 1).astype(int)
    logits = (4 * values(random, (batch, classes, *inputs), "f8")).astype(FLOATS[seed % 4])
    target = random.integers(classes, size=(batch, *size)).astype(random.choice(["u1", "i8"]))
    target[random.random(target.shape) < 0.2] = 255
    options = {"ignore_index": 255, "align_corners": random.random() < 0.4}
    options["reduction"] = random.choice(["mean", "sum", "none"])
    options["label_smoothing"] = random.choice([0, 0, 0.1, 1])
    if random.random() < 0.5:
        options["weight"] = random.uniform(0, 2, classes)
    dy = values(random, target.shape) if options["reduction"] == "none" else 3.0
    dy *= target.size if options["reduction"] == "mean" else 1  # so that the gradient is not tiny
    return (innermost(logits) if random.random() < 0.4 else logits), target, dy, options


def two_steps(torch, logits, target, dy, align_corners, weight=None, **options):
    x, F = torch.tensor(logits.astype("f8"), requires_grad=True), torch.nn.functional
    mode, weight = LINEAR_MODES[x.dim() - 2], None if weight is None else torch.tensor(weight)
    scores = F.interpolate(x, target.shape[1:], mode=mode, align_corners=align_corners)
    loss = F.cross_entropy(scores, torch.tensor(target).long(), weight, **options)
    loss.backward(torch.tensor(dy, dtype=torch.float64))
    wide = np.promote_types(logits.dtype, "f4")
    return loss.detach().numpy().astype(wide), x.grad.numpy().astype(logits.dtype)


def check_random_call(torch, place, seed):
    logits, target, dy, options = random_call(seed)
    got = both(place, logits, target, dy, **options)
    assert_close(got, two_steps(torch, logits, target, dy, **options))
    assert got[1].strides == ops.resize(logits, logits.shape[2:]).strides or 1 in logits.shape


@pytest.mark.parametrize("seed", range(24))
def test_random_calls_are_pytorchs(torch, anywhere, seed):
    check_random_call(torch, anywhere, seed)


@pytest.mark.parametrize(
    "anywhere", ["reference", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("first", range(24, 184, 10))
@pytest.mark.unsanitized
def test_more_random_calls(torch, anywhere, first):
    for seed in range(first, first + 10):
        check_random_call(torch, anywhere, seed)


@pytest.mark.parametrize("dtype", FLOATS)
def test_logits_far_apart(anywhere, dtype):
    logits = np.broadcast_to(np.array([1000, -1000], dtype)[:, None, None], (1, 2, 3, 3))
    loss, dlogits = both(anywhere, logits, np.ones((1, 12, 12), int))
    assert loss == 2000
    assert_close(dlogits, (logits / 9000).astype(dtype))
    loss, dlogits = both(anywhere, logits, np.zeros((1, 10, 7), int))
    assert loss == 0 and not dlogits.any()


def test_huge_logits_that_are_equal_share_the_probability(anywhere):
    logits = np.broadcast_to(np.array([1e30, 3e29, -2e30], "f4"), (1, 4, 3, 3))
    loss, dlogits = both(anywhere, logits, np.zeros((1, 10, 7), int), reduction="sum")
    np.testing.assert_allclose(loss, 70 * np.log(4), rtol=1e-6)
    np.testing.assert_allclose(dlogits.sum((0, 2, 3)), [-52.5, 17.5, 17.5, 17.5], rtol=1e-6)


def test_smoothing_keeps_its_digits_when_the_logits_share_an_offset(anywhere):
    logits = np.round(8 * values(np.random.default_rng(0), (1, 600, 3, 3))).astype("f4") / 8
    target = np.zeros((1, 6, 6), int)
    got, want = (
        anywhere.resize_cross_entropy(logits + offset, target, label_smoothing=0.5)
        for offset in (1e5, 0)
    )
    np.testing.assert_allclose(got, want, rtol=1e-3)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_every_label_ignored(anywhere, smoothing):
    run = partial(both, anywhere, LOGITS, TARGET - 100, label_smoothing=smoothing)
    loss, dlogits = run()
    assert np.isnan(loss) and not dlogits.any()
    assert run(reduction="sum")[0] == 0


@pytest.mark.parametrize("masked", [-np.inf, np.finfo("f4").min])
@pytest.mark.parametrize("shape", [(1, 5, 3, 4), (1, 5, 2, 3, 3)])
@pytest.mark.parametrize("absent", [0, 4])
def test_a_class_that_is_masked_out_has_no_probability(anywhere, masked, shape, absent):
    """With the corners aligned, many taps have a weight of zero."""
    random = np.random.default_rng(0)
    logits, options = values(random, shape), {"align_corners": True, "reduction": "sum"}
    target = random.integers(4, size=(1, *[4 * n - 3 for n in shape[2:]]))
    want = both(ops, np.delete(logits, absent, 1), target, **options)
    logits[:, absent] = masked
    loss, dlogits = both(anywhere, logits, target + (absent == 0), **options)
    assert not dlogits[:, absent].any()
    assert_close((loss, np.delete(dlogits, absent, 1)), want)


def test_a_nan_reaches_only_the_pixels_that_count_and_read_it(anywhere):
    logits, target = np.zeros((1, 2, 5, 5), "f4"), np.zeros((1, 9, 9), "i1")
    logits[0, 1, 1, 1] = logits[0, 0, 4, 4] = np.nan
    target[:, 7:, 7:] = -100
    loss, dlogits = both(anywhere, logits, target, align_corners=True, reduction="none")
    assert np.isnan(loss[0, 1:4, 1:4]).all() and np.isnan(loss).sum() == 9
    assert np.isnan(dlogits[0, :, :3, :3]).all() and np.isnan(dlogits).sum() == 18


@pytest.mark.parametrize(
    ("dtype", "stray"),
    [("i8", 3), ("i8", -1), ("i8", 2**32), ("u8", 2**64 - 100), ("u1", 156), ("u4", 2**32 - 1)],
)
def test_a_label_that_is_no_class(anywhere, request, dtype, stray):
    """Some of these have the bits of -100, or of a class, in a narrower type."""
    target, weight = TARGET.astype(dtype), np.ones(3, "f4")
    target[1, 7, 8] = stray
    if "reference" in request.node.name:
        with pytest.raises(ValueError, match=f"target must .* from 0 to 2.* got {stray}$"):
            both(anywhere, LOGITS, target)
        return
    loss, dlogits = both(anywhere, LOGITS, target, weight=weight)
    assert np.isnan(loss) and np.isnan(dlogits[1, :, 3, 4]).all() and np.isfinite(dlogits[0]).all()
    assert np.isnan(anywhere.resize_cross_entropy(LOGITS, target, reduction="none")).sum() == 1


def test_thousands_of_classes(torch, anywhere):
    random = np.random.default_rng(0)
    logits, target = values(random, (1, 3001, 2, 2)), random.integers(3001, size=(1, 5, 4))
    options = {"align_corners": False, "reduction": "sum", "label_smoothing": 0.1}
    assert_close(
        both(anywhere, logits, target, **options), two_steps(torch, logits, target, 1, **options)
    )


def test_no_pixels(anywhere):
    loss, dlogits = both(anywhere, LOGITS + 1, TARGET[:, :0])
    assert np.isnan(loss) and dlogits.shape == LOGITS.shape and not dlogits.any()
    assert anywhere.resize_cross_entropy(LOGITS[:0], TARGET[:0], reduction="sum") == 0


def test_arguments_as_people_pass_them(xp):
    random = np.random.default_rng(0)
    logits, target = (
        xp.asarray(a) for a in (values(random, LOGITS.shape), random.integers(3, size=TARGET.shape))
    )
    plain = {"ignore_index": 1, "label_smoothing": 0.25, "align_corners": True}
    loss, dlogits = (
        ops.resize_cross_entropy(logits, target, **plain),
        ops.resize_cross_entropy_backward(xp.ones((), "f4"), logits, target, **plain),
    )
    other = {
        "ignore_index": np.uint8(1),
        "label_smoothing": np.array(0.25, bfloat16),
        "align_corners": np.True_,
    }
    out, last = xp.zeros(3, "f4")[1, ...], xp.moveaxis(logits, 1, -1).copy()
    assert ops.resize_cross_entropy(last, target, channels_last=True, out=out, **other) is out
    assert xp.allclose(out, loss)
    for dy in (2, 2.0, np.float16(2), xp.asarray(2.0)):
        got = ops.resize_cross_entropy_backward(dy, last, target, channels_last=True, **other)
        assert got.flags.c_contiguous and xp.allclose(
            xp.moveaxis(got, -1, 1), 2 * dlogits, atol=1e-7
        )


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (ValueError, r"target must have shape .* N = 2", {"target": TARGET[:1]}),
        (ValueError, "target must have shape .* 2 spatial axes", {"target": TARGET[:, None]}),
        (TypeError, "target must be one of int8.* got float32", {"target": TARGET.astype("f4")}),
        (ValueError, r"weight must have shape \(3,\)", {"weight": np.ones(4)}),
        (TypeError, "weight must be one of float16", {"weight": np.ones(3, int)}),
        (TypeError, "logits must be one of float16", {"logits": LOGITS.astype(int)}),
        (ValueError, "logits must have shape", {"logits": LOGITS[:, :, 0, 0]}),
        (ValueError, "logits must have at least one class", {"logits": LOGITS[:, :0]}),
        (ValueError, "logits must have a pixel", {"logits": LOGITS[:, :, :0]}),
        (ValueError, "reduction must be one of", {"reduction": "batchmean"}),
        (ValueError, "label_smoothing must be from 0 to 1", {"label_smoothing": 1.5}),
        (TypeError, "ignore_index must", {"ignore_index": 255.0}),
    ],
)
def test_bad_arguments_are_named(error, message, changes):
    arguments = {"logits": LOGITS, "target": TARGET} | changes
    for function in (ops.resize_cross_entropy, partial(ops.resize_cross_entropy_backward, 1.0)):
        with pytest.raises(error, match=message):
            function(**arguments)


@pytest.mark.parametrize("classes", [2, 150, 5000])
@pytest.mark.parametrize("last", [False, True])
def test_scratch_is_at_most_12_bytes_a_pixel(classes, last):
    logits = planned_array((8, classes, 128, 128), bfloat16, last)
    target, dy = planned_array((8, 512, 512), "i8"), np.ones((), "f4")
    (forward,) = programs_of(lambda: ops.resize_cross_entropy(logits, target))
    (backward,) = programs_of(lambda: ops.resize_cross_entropy_backward(dy, logits, target))
    assert forward.memory < target.size and backward.memory < 9 * target.size


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("shape", [(4, 21, 65, 65), (2, 5, 20, 24, 28)])
def test_twenty_runs_give_the_same_bits(cupy, shape):
    random = np.random.default_rng(0)
    target = random.integers(shape[1], size=(shape[0], *[3 * n + 1 for n in shape[2:]]))
    arrays = cupy.asarray(values(random, shape)), cupy.asarray(target)
    loss = partial(ops.resize_cross_entropy, *arrays)
    gradient = partial(ops.resize_cross_entropy_backward, 1.0, *arrays)
    assert len({loss().tobytes() + gradient().tobytes() for _ in range(20)}) == 1


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize(
    ("batch", "classes", "side", "ratio"),
    [(60, 2100, 136, 4), (33, 2, 1024, 8)],
    ids=["2^31 logits, and 139 GiB of scores", "2^31 labels"],
)
def test_arrays_past_2_to_the_31_elements(cupy, batch, classes, side, ratio):
    """All is ignored but a corner of the last image."""
    random, options = np.random.default_rng(0), {"ignore_index": -1, "reduction": "sum"}
    corner, labels = (
        values(random, (1, classes, 3, 3), "f2"),
        random.integers(2, size=(1, 3 * ratio, 3 * ratio)),
    )
    labels[:, :ratio], labels[:, :, :ratio] = -1, -1
    logits = cupy.zeros((batch, classes, side, side), "f2")
    target = cupy.full((batch, side * ratio, side * ratio), -1, "i1")
    logits[-1:, :, -3:, -3:], target[-1:, -3 * ratio :, -3 * ratio :] = map(
        cupy.asarray, (corner, labels)
    )
    assert max(logits.size, target.size) > 2**31
    loss = ops.resize_cross_entropy(logits, target, **options).get()
    dlogits = ops.resize_cross_entropy_backward(1.0, logits, target, **options)
    assert_close((loss, dlogits[-1:, :, -3:, -3:].get()), both(ops, corner, labels, **options))
    best = ops.resize_argmax(logits, scale=ratio, dtype="i2")[-1:, -2 * ratio :, -2 * ratio :]
    assert np.array_equal(best.get(), ops.resize_argmax(corner, scale=ratio)[:, ratio:, ratio:])
    del logits, dlogits, best
    voted = ops.resize_labels(target, scale=(1, 2))[-1:, -2 * ratio :, -4 * ratio :].get()
    assert np.array_equal(voted, ops.resize_labels(labels, scale=(1, 2))[:, ratio:, 2 * ratio :])
