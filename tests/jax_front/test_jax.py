"""What the JAX functions take, refuse, compute and keep."""

import enum
import inspect
import logging
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arrays import assert_close, bfloat16, values
from front_calls import CALLS, FIRST
from processes import python

import cudnn_ops as ops
import cudnn_ops.jax as ours
from cudnn_ops._core import folding
from cudnn_ops.jax import _lowering

RANDOM = np.random.default_rng(0)
X, GRID = values(RANDOM, (2, 2, 4, 6)), 0.6 * values(RANDOM, (2, 3, 2))
LEVELS = CALLS["deformable_attention"].keywords["shapes"]
OF_SEVERAL = [name for name, call in FIRST.items() if len(call.shapes) > 1]
THETA = np.array([[1, 0.25, 0], [0, 1, 0.5]], "f4")

pytestmark = pytest.mark.usefixtures("jax_devices")


def arrays_of(name):
    return [array.astype("f4") for array in CALLS[name].arrays()]


def calls_in(function, *arguments):
    """Those of our operators at the top level of the traced function, outside any loop."""
    equations = jax.make_jaxpr(function)(*arguments).eqns
    return [own.params["call"] for own in equations if own.primitive.name == "cudnn_ops"]


@pytest.mark.parametrize("name", ours.__all__)
def test_the_signatures_are_the_array_functions_less_out(name):
    def parameters(module):
        own = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in own]

    assert parameters(ours) == [own for own in parameters(ops) if own[0] != "out"]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.complex64, np.uint8, np.int16])
def test_other_types(dtype):
    x = values(RANDOM, X.shape, dtype)
    assert_close(np.asarray(ours.grid_sample(x, GRID)), ops.grid_sample(x, GRID))
    assert_close(np.asarray(ours.resize(x, 5)), ops.resize(x, 5))


@pytest.mark.parametrize("dtype", [bool, jnp.float8_e4m3fn, np.int32])
def test_any_type_is_moved(dtype):
    x = X.round().astype(dtype)
    assert_close(np.asarray(ours.space_to_depth(x, 2)), ops.space_to_depth(x, 2), 0)


def test_attention_takes_traced_shapes_and_mixed_types():
    value, locations, weights = arrays_of("deformable_attention")
    given = value.astype(bfloat16), np.array(LEVELS), locations, weights.astype("f2")
    y = ops.deformable_attention(*given)
    want = ops.deformable_attention_backward(np.ones_like(y), *given)
    for shapes in (given[1], LEVELS):  # jit traces either
        own = given[0], shapes, *given[2:]
        assert_close(np.asarray(jax.jit(ours.deformable_attention)(*own)), y)
        gradient = jax.grad(lambda *own: ours.deformable_attention(*own).sum(), 3)
        assert_close(np.asarray(jax.jit(gradient)(*own)), want[2])


def test_arguments_as_people_pass_them():
    mode = enum.StrEnum("Mode", ["cubic"]).cubic
    want = np.asarray(ours.spatial_transformer(X, THETA, (3, 5), mode="cubic", fill=2))
    for theta in (THETA.tolist(), [[1, jnp.float32(0.25), 0], THETA[1].tolist()], THETA[None]):
        keywords = {"mode": mode, "fill": jnp.float32(2), "align_corners": np.False_}
        got = ours.spatial_transformer(jnp.asarray(X), theta, jnp.array([3, 5]), **keywords)
        assert_close(np.asarray(got), want)
    assert_close(np.asarray(ours.spatial_transformer(X, np.eye(2, 3, dtype=int))), X)
    assert_close(np.asarray(ours.resize(X, scale=jnp.float32(1.5))), ops.resize(X, scale=1.5))
    shift = jax.grad(lambda t: ours.spatial_transformer(X, [[1, 0.25, 0], [0, 1, t]]).sum())(0.5)
    dtheta = ops.spatial_transformer_backward(np.ones_like(X), X, THETA)[1]
    assert_close(np.asarray(shift), np.asarray(dtheta[1, 2]))


def test_empty_arrays():
    assert ours.resize(X[:0], 3).shape == (0, 2, 3, 3)
    assert jax.vmap(partial(ours.grid_sample, X))(GRID[None][:0]).shape == (0, 2, 2, 3)
    dx = jax.jit(jax.grad(lambda x: ours.grid_sample(x, GRID[:, :0]).sum()))(X)
    assert_close(np.asarray(dx), np.zeros_like(X))


@pytest.mark.parametrize(
    ("error", "message", "function"),
    [
        (ValueError, "grid must have shape", lambda x: ours.grid_sample(x, x)),
        (ValueError, "mode must be one of", lambda x: ours.grid_sample(x, GRID, mode={})),
        (ValueError, "backend must be one of", lambda x: ours.resize(x, 2, backend="xla")),
        (ValueError, "size must be 2", lambda x: ours.affine_grid(x[:, :, 0, :3], (5, 1, 2, 2))),
        (ValueError, "block must divide", lambda x: ours.space_to_depth(x, 4)),
        (ValueError, "theta must be", lambda x: ours.spatial_transformer(x, [[1], [2, 3]])),
        (TypeError, "w must have x's type", lambda x: ours.conv_transpose(x, x.astype("f2"))),
        (TypeError, "grid must be a JAX or NumPy array", lambda x: ours.grid_sample(x, None)),
        (TypeError, "whole bytes, got int4", lambda x: ours.space_to_depth(x.astype(jnp.int4), 2)),
        (
            TypeError,
            "an image of float8_e4m3fn has no gradient",
            lambda x: jax.vjp(partial(ours.resize_nearest, size=3), x.astype(jnp.float8_e4m3fn))[1](
                jnp.ones((*x.shape[:2], 3, 3), jnp.float8_e4m3fn)
            ),
        ),
        (TypeError, "must be constants", lambda x: ours.grid_sample(x, GRID, fill=x.min())),
    ],
)
def test_bad_arguments_raise_at_trace_time(error, message, function):
    with pytest.raises(error, match=message):
        jax.eval_shape(function, X)


def test_a_gpus_backend_is_refused_on_the_cpu():
    with pytest.raises(ops.UnsupportedError, match="needs GPU arrays"):
        ours.resize(jax.device_put(X, jax.devices("cpu")[0]), 3, backend="native")


def test_derivatives_that_are_lacking_are_refused():
    value, locations, weights = arrays_of("deformable_attention")

    def attended(scale):
        return ours.deformable_attention(value, LEVELS, scale * locations, weights).sum()

    def sampled(scale):
        return ours.grid_sample(X, scale * GRID, mode="cubic").sum()

    for message, derivative in (
        ("no second derivative", jax.grad(jax.grad(attended))),
        ("no forward mode", jax.jacfwd(attended)),
        ("no second derivative", jax.hessian(attended)),
        ("no third derivative", jax.grad(jax.grad(jax.grad(sampled)))),
        ("needs reverse mode", jax.jacfwd(jax.jacfwd(sampled))),
        ("no transpose by grid", jax.linear_transpose(sampled, 1.0)),
    ):
        for function in (derivative, jax.jit(derivative)):
            with pytest.raises(ops.UnsupportedError, match=message):
                function(1.0)


@pytest.mark.parametrize("name", ["resize", "conv_transpose"])
def test_linear_operators_have_higher_derivatives_and_a_transpose(name):
    call, (x, *others) = CALLS[name], arrays_of(name)
    y, dy = call.on(ops)(x, *others[:1], *[0 * b for b in others[1:]]), call.upstream().astype("f4")

    def linear(x):
        return call.on(ours)(x, *others[:1], *[0 * b for b in others[1:]])

    (dx,) = jax.linear_transpose(linear, x)(dy)
    assert_close(np.asarray(dx), call.cotangents(dy, x, *others)[0])
    third = jax.jacfwd(jax.jacfwd(jax.grad(lambda t: (linear(t**3 * x) * dy).sum())))
    assert jax.jit(third)(2.0) == pytest.approx(6 * (y * dy).sum(), rel=1e-4)


def test_an_integer_result_has_no_gradient():
    labels = np.arange(X.size, dtype="i4").reshape(X.shape)

    def loss(grid):
        return (ours.grid_sample(labels, grid, mode="nearest") * grid[:, None, :, 0]).sum()

    want = ops.grid_sample(labels, GRID, mode="nearest").sum(1)
    assert np.array_equal(jax.grad(loss)(GRID), np.stack([want, 0 * want], -1))


@pytest.mark.parametrize("name", OF_SEVERAL)
def test_one_backward_call_computes_just_the_gradients_that_are_asked_for(name):
    arrays = arrays_of(name)
    for wanted in (*((i,) for i in range(len(arrays))), tuple(range(len(arrays)))):
        gradient = jax.grad(lambda *own: CALLS[name].on(ours)(*own).sum(), wanted)
        _, backward = calls_in(gradient, *arrays)
        assert tuple(i for i, result in enumerate(backward.results) if result) == wanted


@pytest.mark.parametrize("name", OF_SEVERAL)
def test_jit_does_not_compute_gradients_that_are_dropped(name, monkeypatch):
    call, arrays, lowered = CALLS[name], arrays_of(name), []
    dy, places = call.upstream().astype("f4"), _lowering._places
    monkeypatch.setattr(_lowering, "_places", lambda own: lowered.append(own) or places(own))
    for i, want in enumerate(call.cotangents(dy, *arrays)):
        got = jax.jit(lambda *own, i=i: jax.vjp(call.on(ours), *own)[1](dy)[i])(*arrays)
        assert_close(np.asarray(got), want)
        assert [j for j, result in enumerate(lowered.pop().results) if result] == [i]
        assert not lowered


def test_an_eager_vmap_that_loops_is_compiled_once(caplog):
    x, w, _ = arrays_of("conv_transpose")
    looped, weights = jax.vmap(partial(ours.conv_transpose, x)), np.stack([w, w])
    looped(weights)
    with jax.log_compiles():
        looped(weights)
    assert "Compiling" not in caplog.text


def test_an_image_is_not_kept_for_its_own_gradient():
    for function in (partial(ours.grid_sample, grid=GRID), partial(ours.resize, size=3)):
        _, pull_back = jax.vjp(function, X)
        assert X.shape not in [kept.shape for kept in jax.tree.leaves(pull_back)]


def test_vmap_folds_into_the_batch_and_repeats_no_single_image(monkeypatch):
    grids = np.stack([GRID] * 5)
    (call,) = calls_in(jax.vmap(jax.vmap(partial(ours.grid_sample, X[:1]))), grids[:, :, None])
    assert [own.shape for own in call.arguments] == [(1, 2, 4, 6), (10, 3, 2)]
    (call,) = calls_in(jax.vmap(partial(ours.grid_sample, X)), grids)
    assert [own.shape for own in call.arguments] == [(10, 2, 4, 6), (10, 3, 2)]
    monkeypatch.setattr(folding, "MAX_CHEAP_COPY", X.nbytes)
    looped = jax.vmap(partial(ours.grid_sample, X))
    assert not calls_in(looped, grids)
    assert_close(np.asarray(looped(grids)), np.stack([ops.grid_sample(X, GRID)] * 5))


def test_a_failure_while_running_is_an_exception_and_the_next_call_works(monkeypatch, caplog):
    def fail(*arguments):
        raise MemoryError("planted")

    function = jax.jit(lambda x: ours.resize_nearest(x, 7) + 1)
    with monkeypatch.context() as patch, caplog.at_level(logging.DEBUG, "cudnn_ops"):
        patch.setattr("cudnn_ops._core.operator.Operator.log_choice", fail)
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="planted"):
            function(X).block_until_ready()
    assert_close(np.asarray(function(X)), ops.resize_nearest(X, 7) + 1)


def test_jax_is_optional():
    program = "import sys, cudnn_ops; assert 'jax' not in sys.modules; sys.modules['jax'] = None"
    done = python("-c", f"{program}; import cudnn_ops.jax")
    assert "ImportError: cudnn_ops.jax needs JAX" in done.stderr and "extra 'jax'" in done.stderr
