"""The reference against PyTorch, SciPy, finite differences and the adjoint identity, in float64."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage
from arrays import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st

import cudnn_ops as ops

SCIPY_MODES = {
    "grid-constant": {"padding_mode": "zeros", "fill": 1.5},
    "grid-wrap": {"padding_mode": "wrap"},
    "nearest": {"padding_mode": "border"},
    "mirror": {"padding_mode": "reflection", "align_corners": True},
    "reflect": {"padding_mode": "reflection"},
}


@st.composite
def calls(draw, torch_only):
    """Arrays and options for a sampler, with either a grid or a matrix."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rank, batch, channels = (
        draw(st.integers(2, 3)),
        draw(st.integers(1, 3)),
        draw(st.integers(1, 3)),
    )
    pixels, points = (draw(st.tuples(*[st.integers(1, 6)] * rank)) for _ in range(2))
    modes = ["nearest", "bilinear", "bicubic"][: 2 if torch_only and rank == 3 else 3]
    modes += [] if torch_only else ["bspline"]
    paddings = st.sampled_from(["zeros", "border", "reflection", "wrap"][: 4 - torch_only])
    options = {"mode": draw(st.sampled_from(modes)), "align_corners": draw(st.booleans())}
    options["padding_mode"] = draw(paddings if torch_only else st.tuples(*[paddings] * rank))
    is_matrix, rows, batches = draw(st.booleans()), rank, (batch, batch)
    if not torch_only:
        options["coords"] = draw(st.sampled_from(["normalized", "pixel", "flow"][: 3 - is_matrix]))
        options["indexing"] = draw(st.sampled_from(["xy", "ij"]))
        rows += draw(st.booleans())
        batches = draw(st.sampled_from([batches, (1, batch), (batch, 1)]))
    if is_matrix:
        source = np.eye(rows, rank + 1) + random.uniform(-0.7, 0.7, (batches[1], rows, rank + 1))
        source[:, rank:] = np.eye(rank + 1)[rank] + 0.05 * source[:, rank:]
    else:
        source = random.uniform(-3, 3, (batches[1], *points, rank))
    name = "spatial_transformer" if is_matrix else "grid_sample"
    options |= {"size": points} if is_matrix else {}
    return SimpleNamespace(
        forward=getattr(ops, name),
        backward=getattr(ops, f"{name}_backward"),
        x=random.standard_normal((batches[0], channels, *pixels)),
        dy=random.standard_normal((batch, channels, *points)),
        source=source,
        options=options,
        random=random,
    )


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@settings(max_examples=400)
@given(call=calls(torch_only=True))
def test_values_and_gradients_are_pytorchs(torch, call):
    x, source = (torch.tensor(a, requires_grad=True) for a in (call.x, call.source))
    options, grid = dict(call.options), source
    if options.pop("size", None):
        grid = torch.nn.functional.affine_grid(source, call.dy.shape, options["align_corners"])
    y = torch.nn.functional.grid_sample(x, grid, **options)
    y.backward(torch.tensor(call.dy))
    assert_close(call.forward(call.x, call.source, **call.options), y.detach().numpy())
    gradients = call.backward(call.dy, call.x, call.source, **call.options)
    assert_close(gradients, (x.grad.numpy(), source.grad.numpy()))


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@given(size=st.lists(st.integers(1, 6), min_size=2, max_size=3), align=st.booleans())
def test_affine_grid_is_pytorchs(torch, size, align):
    random, rank = np.random.default_rng(size), len(size)
    theta = torch.tensor(random.standard_normal((2, rank, rank + 1)), requires_grad=True)
    grid = torch.nn.functional.affine_grid(theta, (2, 3, *size), align)
    dgrid = random.standard_normal(grid.shape)
    grid.backward(torch.tensor(dgrid))
    matrices = theta.detach().numpy()
    assert_close(ops.affine_grid(matrices, size, align_corners=align), grid.detach().numpy())
    dtheta = ops.affine_grid_backward(dgrid, matrices.shape, (2, 3, *size), align_corners=align)
    assert_close(dtheta, theta.grad.numpy())


@settings(max_examples=300)
@given(call=calls(torch_only=False))
def test_dx_is_the_adjoint(call):
    y = call.forward(call.x, call.source, **call.options)
    dx, _ = call.backward(call.dy, call.x.shape, call.source, wrt="x", **call.options)
    assert np.vdot(y, call.dy) == pytest.approx(np.vdot(call.x, dx), abs=1e-10)


@settings(max_examples=300)
@given(call=calls(torch_only=False), fill=st.sampled_from([0, 2.5]))
def test_coordinate_gradients_match_finite_differences(call, fill):
    options, step = (
        call.options | {"fill": fill},
        1e-7 * call.random.standard_normal(call.source.shape),
    )
    ahead, behind = (call.forward(call.x, call.source + s, **options) for s in (step, -step))
    _, gradient = call.backward(call.dy, call.x, call.source, **options)
    assert np.vdot(gradient, step) == pytest.approx(
        np.vdot(ahead - behind, call.dy) / 2, rel=1e-5, abs=1e-12
    )


@pytest.mark.parametrize("shape", [(7, 9), (4, 6, 5), (1, 2)])
@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(("order", "own_mode"), [(1, "linear"), (3, "bspline")])
def test_pixel_coordinates_are_scipys(shape, mode, order, own_mode):
    random, rank = np.random.default_rng(1), len(shape)
    image, points = random.standard_normal(shape), random.uniform(-20, 25, (500, rank))
    theta = np.eye(rank, rank + 1) + random.uniform(-1.5, 1.5, (rank, rank + 1))
    theirs = {"order": order, "mode": mode, "cval": 1.5, "prefilter": False}
    ours = {"mode": own_mode, "coords": "pixel", "indexing": "ij", **SCIPY_MODES[mode]}
    sampled = ops.grid_sample(image[None, None], points[None], **ours)
    assert_close(sampled[0, 0], scipy.ndimage.map_coordinates(image, points.T, **theirs))
    warped = ops.spatial_transformer(image[None, None], theta, **ours)
    assert_close(warped[0, 0], scipy.ndimage.affine_transform(image, theta, **theirs))


@pytest.mark.parametrize("shape", [(17, 19), (14, 16, 15)])
@pytest.mark.parametrize("mode", ["grid-wrap", "mirror", "reflect"])
def test_a_bspline_interpolates_after_the_spline_filter(shape, mode):
    random, rank = np.random.default_rng(1), len(shape)
    image, points = random.standard_normal(shape), random.uniform(-20, 35, (500, rank))
    x = scipy.ndimage.spline_filter(image, mode=mode)[None, None]
    ours = {"mode": "bspline", "coords": "pixel", "indexing": "ij", **SCIPY_MODES[mode]}
    assert_close(ops.spatial_transformer(x, np.eye(rank, rank + 1), **ours)[0, 0], image)
    sampled = ops.grid_sample(x, points[None], **ours)
    assert_close(sampled[0, 0], scipy.ndimage.map_coordinates(image, points.T, mode=mode))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_cubic_in_3d_is_the_2d_kernel_along_every_pair_of_axes(padding):
    random = np.random.default_rng(2)
    plane, points = random.standard_normal((1, 1, 6, 7)), random.uniform(-3, 9, (1, 200, 2))
    options = {"mode": "cubic", "coords": "pixel", "indexing": "ij", "padding_mode": padding}
    for axis in range(3):
        volume = np.stack([plane] * 5, axis=2 + axis)
        got = ops.grid_sample(volume, np.insert(points, axis, 1.3, axis=2), **options)
        assert_close(got, ops.grid_sample(plane, points, **options))


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("rank", [2, 3])
def test_flow_and_perspective_are_the_pixel_grids_that_they_describe(rank, indexing):
    random, shape = np.random.default_rng(3), (4, 5, 6)[:rank]
    x, flow = random.standard_normal((2, 2, *shape)), random.standard_normal((2, *shape, rank))
    sites = np.moveaxis(np.indices(shape)[:: 1 if indexing == "ij" else -1], 0, -1)
    pixel = {"coords": "pixel", "indexing": indexing}
    assert_close(
        ops.grid_sample(x, flow, coords="flow", indexing=indexing),
        ops.grid_sample(x, sites + flow, **pixel),
    )
    theta = np.eye(rank + 1) + random.uniform(-0.05, 0.05, (rank + 1, rank + 1))
    mapped = np.insert(sites, rank, 1, axis=-1) @ theta.T
    grid = (mapped[..., :-1] / mapped[..., -1:])[None]
    assert_close(ops.spatial_transformer(x, theta, **pixel), ops.grid_sample(x, grid, **pixel))
