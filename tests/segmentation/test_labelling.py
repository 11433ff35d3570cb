"""resize_argmax and resize_labels against `resize`, and at their edges."""

from fractions import Fraction

import numpy as np
import pytest
from arrays import FLOATS, innermost, values
from cases.segmentation import regions

import cudnn_ops as ops
from cudnn_ops._ops.resize.problem import Options, exact_filters
from cudnn_ops._ops.segmentation.kernels.runs import most_in_a_cell

SIDES = {1: 200, 2: 24, 3: 10}


def random_geometry(random):
    rank = random.integers(1, 4)
    inputs = random.integers(4, SIDES[rank], rank)
    scale = random.choice([0.3, 1, 1.5, 2, 2, 3, random.uniform(0.3, 9 / rank)], rank)
    sized = {"scale": scale} if random.random() < 0.5 else {"size": (inputs * scale).astype(int)}
    return inputs, sized | {"align_corners": random.random() < 0.3}


@pytest.mark.parametrize("seed", range(24))
def test_the_argmax_is_that_of_resized_scores(anywhere, seed):
    random = np.random.default_rng(seed)
    inputs, geometry = random_geometry(random)
    scores = values(random, (2, random.choice([1, 2, 7, 40]), *inputs), FLOATS[seed % 4])
    best = anywhere.resize_argmax(innermost(scores) if seed % 3 else scores, **geometry)
    resized = ops.resize(scores.astype("f8"), **geometry)
    chosen = np.take_along_axis(resized, best[:, None], 1)[:, 0]
    assert best.dtype == np.int64 and (chosen > resized.max(1) - 1e-6).all()


@pytest.mark.parametrize("seed", range(24))
def test_the_vote_is_that_of_one_resized_mask_for_each_label(anywhere, seed):
    random = np.random.default_rng(seed)
    inputs, geometry = random_geometry(random)
    labels = regions(random, (2, *inputs), ["u1", "i2", "u4", "i8"][seed % 4], [1, 8, 8][seed % 3])
    found = np.unique(labels)
    masks = np.stack([labels == label for label in found], 1).astype("f8")
    want = found[ops.resize(masks, **geometry).round(9).argmax(1)]
    got = anywhere.resize_labels(labels, **geometry)
    assert got.dtype == labels.dtype and np.array_equal(got, want)


@pytest.mark.parametrize("arrange", [np.asarray, innermost])
def test_ties_infinities_and_nans_are_as_in_numpy(anywhere, arrange):
    """These scores and weights leave nothing to round."""
    random, kinds = np.random.default_rng(0), np.array([-np.inf, 0, 1, np.inf, np.nan], "f4")
    scores = random.choice(kinds, (3, 40, 4, 4), p=[0.1, 0.78, 0.1, 0.01, 0.01])
    scores[0], geometry = -np.inf, {"size": 13, "align_corners": True}
    best = anywhere.resize_argmax(arrange(scores), **geometry)
    assert np.array_equal(best, ops.resize(scores, **geometry).argmax(1))


def test_half_precision_scores_are_not_rounded(anywhere):
    scores = np.array([[[2048, 2048], [2048, 2050]]], "f2")
    assert anywhere.resize_argmax(scores, 4).tolist() == [[0, 1, 1, 1]]


def test_no_label_lies_between_two(anywhere):
    assert anywhere.resize_labels(np.array([[1, 9]]), 4).tolist() == [[1, 1, 9, 9]]
    huge = np.array([[2**64 - 1, 2**64 - 2]], "u8")
    assert np.array_equal(anywhere.resize_labels(huge, 3), huge[:, [0, 1, 1]])


@pytest.mark.parametrize("other", [-5, 9])
def test_rounding_does_not_decide_a_tie(anywhere, other):
    """At a third of the way on both axes, one corner weighs as much as its two neighbours."""
    labels = np.array([[[1, other], [other, 7]]], "i1")
    assert anywhere.resize_labels(labels, 4, align_corners=True)[0, 1, 1] == min(1, other)


@pytest.mark.parametrize("aligned", [False, True])
def test_no_cell_has_more_outputs_than_the_planner_allows(aligned):
    geometries = [((size,), None) for size in range(1, 130)]
    geometries += [(None, (Fraction(3) + Fraction(n, 10**14),)) for n in range(-3, 4)]
    for inputs in (1, 2, 3, 7, 16, 33):
        for size, scale in geometries:
            ratios = scale and tuple(own.as_integer_ratio() for own in scale)
            (own,) = exact_filters(
                (inputs,), Options(size, ratios, "linear", aligned, False, False)
            )
            outputs, taps, _ = own.entries()
            low = taps[np.searchsorted(outputs, np.arange(own.size))]
            assert np.bincount(np.where(own.positions() < 0, 0, low + 1)).max() <= most_in_a_cell(
                own
            )


def test_arguments_as_people_pass_them():
    scores = values(np.random.default_rng(0), (1, 3, 4, 5))
    want = ops.resize_argmax(scores, (8, 6))
    last = np.moveaxis(scores, 1, -1)
    for dtype in (np.uint8, "u1", np.dtype("uint8"), np.str_("uint8")):
        got = ops.resize_argmax(last, scale=[2, np.float32(1.2)], dtype=dtype, channels_last=True)
        assert got.dtype == np.uint8 and np.array_equal(got, want)


@pytest.mark.parametrize(
    ("error", "message", "run"),
    [
        (TypeError, "dtype must be an integer type", lambda x: ops.resize_argmax(x, 2, dtype="f4")),
        (TypeError, "dtype must be an integer type", lambda x: ops.resize_argmax(x, 2, dtype=None)),
        (
            ValueError,
            "dtype must hold the 129 classes",
            lambda x: ops.resize_argmax(x, 2, dtype="i1"),
        ),
        (TypeError, "scores must be one of float16", lambda x: ops.resize_argmax(x.astype(int), 2)),
        (ValueError, "exactly one of size and scale", ops.resize_argmax),
        (TypeError, "labels must be one of int8", lambda x: ops.resize_labels(x, 2)),
        (ValueError, "labels must have shape", lambda x: ops.resize_labels(x[None] > 0, 2)),
        (ValueError, "labels must have a pixel", lambda x: ops.resize_labels(x[:, :0] > 0, 2)),
    ],
)
def test_bad_arguments_are_named(error, message, run):
    with pytest.raises(error, match=message):
        run(np.zeros((1, 129, 2, 2)))
