"""Deformable attention against grid_sample, its known kinds of fault, and its errors."""

import numpy as np
import pytest
from arrays import assert_close, bfloat16, values
from attentions import by_grid_sample, random_call
from backends import Gpu, Reference
from cases.attention import LEVELS, arguments
from numpy.testing import assert_array_equal

import cudnn_ops as ops

either_route = pytest.mark.parametrize("deterministic", [False, True])


def both_ways(place, given, **keywords):
    y = place.deformable_attention(*given, **keywords)
    dy = values(np.random.default_rng(1), y.shape, y.dtype)
    return dy, (y, *place.deformable_attention_backward(dy, *given, **keywords))


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize(
    ("place", "deterministic"),
    [
        pytest.param(Reference(), False, id="reference"),
        pytest.param(Gpu("auto"), False, id="gpu", marks=pytest.mark.gpu),
        pytest.param(Gpu("auto"), True, id="gpu, deterministic", marks=pytest.mark.gpu),
    ],
)
def test_values_and_gradients_are_those_of_grid_sample(torch, place, deterministic, seed):
    given, keywords = random_call(seed, (np.float32 if seed % 2 else np.float64,) * 3)
    value, shapes, *of_points = given
    dy, got = both_ways(place, given, deterministic=deterministic, **keywords)
    leaves = [torch.from_numpy(a).double().requires_grad_() for a in (value, *of_points)]
    y = by_grid_sample(torch, leaves[0], shapes, *leaves[1:], **keywords)
    wanted = y.detach(), *torch.autograd.grad(y, leaves, torch.from_numpy(dy).double())
    assert_close(got, tuple(want.numpy().astype(value.dtype) for want in wanted))


@either_route
def test_known_values(anywhere, deterministic):
    value = np.array([1, 2, 3, 4, 10], np.float32).reshape(1, 5, 1, 1)
    locations = np.array([0.5, 0.5, 0.75, 0.625], np.float32).reshape(1, 1, 1, 2, 1, 2)
    given = value, [(2, 2), (1, 1)], locations, np.array([[[[[0.25], [0.75]]]]], np.float32)
    y = anywhere.deformable_attention(*given)
    dvalue, _, dweights = anywhere.deformable_attention_backward(
        np.ones_like(y), *given, deterministic=deterministic
    )
    assert y.item() == 5.546875
    assert dweights.ravel().tolist() == [2.5, 6.5625]
    assert dvalue.ravel().tolist() == [0.0625] * 4 + [0.75 * 0.65625]


def test_positions_are_float32_beside_bfloat16_values(anywhere):
    value = (np.arange(200) % 2).astype(bfloat16).reshape(1, 200, 1, 1)
    locations = np.array([151.5 / 200, 0.5], np.float32).reshape(1, 1, 1, 1, 1, 2)
    weights = np.ones(locations.shape[:-1], bfloat16)
    assert anywhere.deformable_attention(value, [(1, 200)], locations, weights).item() == 1


@either_route
def test_a_location_that_is_not_finite_is_outside(anywhere, deterministic):
    value, shapes, locations, weights = arguments(np.random.default_rng(0), channels=1)
    spoiled = np.zeros(weights.shape, bool)
    spoiled[:, ::2, :, :, 1:] = True
    outside = np.where(spoiled[..., None], np.float32(-5), locations)
    locations[:, ::2, :, :, 1:] = [[np.nan, 0.5], [0.5, np.inf], [-3e38, -np.inf]]
    given = value, shapes, locations, np.where(spoiled, np.float32(np.nan), weights)
    _, got = both_ways(anywhere, given, deterministic=deterministic)
    assert_close(got, both_ways(Reference(), (value, shapes, outside, weights))[1])
    assert not got[2][spoiled].any() and not got[3][spoiled].any()


@either_route
def test_a_nan_stays_with_the_taps_that_read_it(anywhere, deterministic):
    """It must reach exactly the results that any other change of those values reaches."""

    def results(place, planted, **keywords):
        given = arguments(np.random.default_rng(0), channels=1)
        given[0][0, 6, 0] = given[0][1, 35, 1] = planted  # at the ends of rows, and of a level
        dy = np.ones((2, 9, 2), np.float32)
        dy[1, 4, 0] = planted
        gradients = place.deformable_attention_backward(dy, *given, **keywords)
        return place.deformable_attention(*given), *gradients

    got = results(anywhere, np.nan, deterministic=deterministic)
    for own, one, other in zip(got, results(ops, 1), results(ops, 1e6), strict=True):
        assert_close(own, np.where(one == other, one, np.nan))
        assert 0 < np.isnan(own).mean() < 0.3


def test_a_shape_stands_in_for_an_array_that_is_not_read(anywhere):
    value, shapes, locations, weights = given = arguments(np.random.default_rng(0), channels=1)
    dy, (_, dvalue, _, dweights) = both_ways(Reference(), given)
    backward = anywhere.deformable_attention_backward
    got = backward(dy, value.shape, shapes, locations, weights, wrt="value")
    assert_close(got, (dvalue, None, None))
    got = backward(dy, value, shapes, locations, weights.shape, wrt=["weights"])
    assert_close(got, (None, None, dweights))
    with pytest.raises(ValueError, match=r"^value must be an array"):
        backward(dy, value.shape, shapes, locations, weights)


def test_shapes_and_counts_as_people_pass_them(xp, torch):
    value, shapes, *of_points = arguments(np.random.default_rng(0), points=(1, 2, 3))
    value, *of_points = map(xp.asarray, (value, *of_points))
    want = ops.deformable_attention(value, shapes, *of_points, points=(1, 2, 3))
    for kind in (
        list,
        torch.tensor,
        np.array,
        xp.array,
        lambda s: xp.array(s, np.uint8)[::-1].copy()[::-1],
    ):
        got = ops.deformable_attention(value, kind(shapes), *of_points, points=np.arange(1, 4))
        assert_array_equal(got.tolist(), want.tolist())


BAD_CALLS = [
    ({"shapes": LEVELS[:2]}, ValueError, "^shapes must add up to the 49 pixels"),
    ({"shapes": [(7, 7, 1)]}, ValueError, "^shapes must have a height and a width"),
    ({"shapes": [(-7, -7)]}, ValueError, "^shapes must have a height and a width"),
    ({"shapes": [7, 7]}, ValueError, "^shapes must have a height and a width"),
    ({"shapes": [(7.0, 7)]}, TypeError, "^shapes must consist of integers"),
    ({"shapes": zip([7], [7], strict=True)}, TypeError, "^shapes must consist of integers"),
    ({"shapes": None}, TypeError, "^shapes "),
    ({"shapes": [(7, 7)]}, ValueError, r"^locations must .* which is \(2, 9, 2, 1, 4, 2\)"),
    ({"value": (2, 49, 64)}, ValueError, "^value must have shape"),
    ({"value": (2, 49, 4, 16)}, ValueError, r"^locations must .* which is \(2, 9, 4, 3, 4, 2\)"),
    ({"value": (1, 49, 2, 32)}, ValueError, "^locations must have shape"),
    ({"locations": (2, 9, 2, 3, 4, 3)}, ValueError, "^locations must have shape"),
    ({"locations": (2,)}, ValueError, "^locations must have shape"),
    ({"weights": (2, 9, 2, 3, 5)}, ValueError, "^weights must have shape"),
    ({"points": (4, 4, 4)}, ValueError, r"^locations must have shape .*sum\(points\)"),
    ({"points": (6, 6)}, ValueError, "^points must be a count for each of 3 levels"),
    ({"points": 4}, ValueError, "^points must be a count"),
    ({"points": (13, -1, 0)}, ValueError, "^points must be a count"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD_CALLS)
def test_a_bad_call_names_its_argument(xp, changes, error, message):
    arrays = {"value": (2, 49, 2, 32), "locations": (2, 9, 2, 3, 4, 2), "weights": (2, 9, 2, 3, 4)}
    given = {"shapes": LEVELS} | arrays | changes
    given |= {name: xp.ones(given[name]) for name in arrays}
    with pytest.raises(error, match=message):
        ops.deformable_attention(**given)
    with pytest.raises(error, match=message):
        ops.deformable_attention_backward(xp.ones((2, 9, 64)), **given)
