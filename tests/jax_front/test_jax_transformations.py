"""Every JAX function equals the array function, with its gradients, under each transformation."""

import itertools

import jax
import numpy as np
import pytest
from arrays import assert_close
from front_calls import CALLS, EVERY
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads

import cudnn_ops as ops
import cudnn_ops.jax as ours

ITEMS = 3

pytestmark = pytest.mark.usefixtures("jax_devices", "float64")


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


def with_cotangents(function):
    def both(dy, *arrays):
        y, pull_back = jax.vjp(function, *arrays)
        return y, *pull_back(dy)

    return both


def expected(call, dy, *arrays):
    return call.on(ops)(*arrays), *call.cotangents(dy, *arrays)


def stacked(items):
    return tuple(map(np.stack, zip(*items, strict=True)))


def check(got, want):
    assert all(isinstance(own, jax.Array) for own in got)
    assert_close(tuple(map(np.asarray, got)), tuple(want))


@pytest.mark.parametrize("name", sorted(EVERY.keys() - CALLS.keys()))
def test_a_function_without_a_gradient(name):
    function, (many,) = EVERY[name].on(ours), EVERY[name].arrays(3, (ITEMS,))
    want = np.stack(list(map(EVERY[name].on(ops), many)))
    check([function(many[0]), jax.jit(jax.vmap(function))(many)], [want[0], want])


def test_eagerly_and_under_jit_and_checkpoint(call, jax_devices):
    function, given = call.on(ours), (call.upstream(), *call.arrays())
    assert function(*given[1:]).devices() == {jax_devices[0]}
    check(with_cotangents(function)(*given), expected(call, *given))
    check(with_cotangents(jax.jit(function))(*given), expected(call, *given))
    check(jax.jit(with_cotangents(jax.checkpoint(function)))(*given), expected(call, *given))


def test_derivatives_match_differences(call):
    function, arrays = jax.jit(call.on(ours)), call.arrays()
    options = {"eps": 1e-6, "atol": 1e-5, "rtol": 1e-5}
    if not call.record.second:
        check_grads(function, arrays, 1, ["rev"], **options)
        return
    check_grads(function, arrays, 2, ["rev"], **options)
    # Its results are the forward and the backward operator's.
    check_grads(
        jax.jit(with_cotangents(function)), [call.upstream(), *arrays], 1, ["fwd"], **options
    )


def test_each_derivative_alone(call):
    """The other arguments are then constants, and the arrays that are not read are left out."""
    dy, *arrays = given = call.upstream(), *call.arrays()
    for i, array in enumerate(arrays if len(arrays) > 1 else ()):

        def gradient(dy, *arrays, i=i):
            function = call.on(ours)
            return jax.vjp(lambda a: function(*arrays[:i], a, *arrays[i + 1 :]), arrays[i])[1](dy)

        check(jax.jit(gradient)(dy, *arrays), expected(call, *given)[1 + i : 2 + i])
        if call.record.second:
            of_itself = jax.jit(lambda a, i=i: gradient(dy, *arrays[:i], a, *arrays[i + 1 :]))
            check_grads(of_itself, [array], 1, eps=1e-6, atol=1e-5, rtol=1e-5)
            check_grads(jax.jit(gradient), given, 1, ["rev"], eps=1e-6, atol=1e-5, rtol=1e-5)


def test_vmap_of_gradients_over_one_argument_or_all(call):
    fixed = call.upstream(), *call.arrays()
    many = call.upstream(2, (ITEMS,)), *call.arrays(3, (ITEMS,))
    for mapped in (*np.eye(len(fixed), dtype=bool), np.ones(len(fixed), bool)):
        parts = list(zip(mapped, many, fixed, strict=True))
        items = [[m[i] if own else f for own, m, f in parts] for i in range(ITEMS)]
        given = [np.moveaxis(m, 0, -1) if own else f for own, m, f in parts]
        axes = tuple(-1 if own else None for own in mapped)
        got = jax.jit(jax.vmap(with_cotangents(call.on(ours)), axes))(*given)
        check(got, stacked(expected(call, *item) for item in items))


def test_gradients_of_vmap_and_of_scan(call):
    function, many = call.on(ours), (call.upstream(2, (ITEMS,)), *call.arrays(3, (ITEMS,)))
    want = stacked(itertools.starmap(lambda *item: expected(call, *item), zip(*many, strict=True)))

    def scanned(*arrays):
        return jax.lax.scan(lambda _, item: (None, function(*item)), None, arrays)[1]

    check(with_cotangents(jax.vmap(function))(*many), want)
    check(jax.jit(with_cotangents(scanned))(*many), want)


def test_shard_map_adds_up_the_gradients_of_what_the_devices_share(call, jax_devices):
    """The first argument is split over the devices. A GPU may be the only one."""
    count, mesh = len(jax_devices), Mesh(jax_devices, "i")
    dy, first, others = call.upstream(2, (count,)), call.arrays(3, (count,))[0], call.arrays()[1:]
    items = [expected(call, dy[i], first[i], *others) for i in range(count)]
    y, dfirst, *shares = stacked(items)
    function = jax.shard_map(
        lambda first, *others: call.on(ours)(first[0], *others)[None],
        mesh=mesh,
        in_specs=(P("i"), *[P()] * len(others)),
        out_specs=P("i"),
    )
    got = jax.jit(with_cotangents(function))(dy, first, *others)
    check(got, (y, dfirst, *(share.sum(0) for share in shares)))
    assert len(got[0].devices()) == count


@pytest.mark.parametrize("name", ["grid_sample", "spatial_transformer", "conv_transpose"])
def test_second_derivatives_under_shard_map(name, jax_devices):
    call, (first, *others) = CALLS[name], CALLS[name].arrays()

    def loss(first, *others):
        return (call.on(ours)(first, *others) ** 2).sum()

    def penalty(firsts, *others):
        gradients = jax.grad(loss, range(1 + len(others)))(firsts[0], *others)
        return jax.lax.psum((gradients[0] ** 2).sum(), "i")

    specs = {"in_specs": (P("i"), *[P()] * len(others)), "out_specs": P()}
    function = jax.jit(jax.shard_map(penalty, mesh=Mesh(jax_devices, "i"), **specs))
    firsts = np.stack([first * (1 + i) for i in range(len(jax_devices))])
    check_grads(function, [firsts, *others], 1, eps=1e-6, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_sharded_arrays_outside_shard_map(jax_devices, axis_type):
    call, mesh = CALLS["grid_sample"], Mesh(jax_devices[:2], "i", axis_types=(axis_type,))
    dy, x, grid = call.upstream(), *call.arrays()
    with jax.set_mesh(mesh):
        split = jax.device_put(x, NamedSharding(mesh, P("i")))
        for function in (with_cotangents(call.on(ours)), jax.jit(with_cotangents(call.on(ours)))):
            check(function(dy, split, grid), expected(call, dy, x, grid))


@pytest.mark.parametrize("name", ["grid_sample", "conv_transpose"])
def test_vmap_over_an_axis_that_is_split(name, jax_devices):
    """The sampler is folded. The convolution loops, for each item's gradient of its weights."""
    call, mesh = CALLS[name], Mesh(jax_devices[:2], "i", axis_types=(AxisType.Explicit,))
    many, others = (call.upstream(2, (2,)), call.arrays(3, (2,))[0]), call.arrays()[1:]
    with jax.set_mesh(mesh):
        split = jax.device_put(many, NamedSharding(mesh, P("i")))
        got = jax.jit(jax.vmap(lambda *own: with_cotangents(call.on(ours))(*own, *others)))(*split)
    check(got, stacked(expected(call, *item, *others) for item in zip(*many, strict=True)))
    assert all(jax.typeof(own).sharding.spec[0] == "i" for own in got)


@pytest.mark.parametrize("name", ["grid_sample", "one perspective", "conv_transpose"])
def test_hessians_agree_in_both_modes(name):
    x, second, *others = CALLS[name].arrays()

    def loss(second):
        return (CALLS[name].on(ours)(x, second, *others) ** 2).sum()

    hessian = np.asarray(jax.jit(jax.hessian(loss))(second))
    assert hessian.any()
    check([jax.jit(jax.jacrev(jax.grad(loss)))(second)], [hessian])


@pytest.mark.parametrize("name", ["grid_sample", "one perspective", "conv_transpose", "resize"])
def test_mapped_tangents_can_be_transposed(name):
    """JAX does that for a function whose own derivative rule calls jax.jvp."""
    call = CALLS[name]
    function = jax.custom_jvp(call.on(ours))
    function.defjvp(lambda arrays, tangents: jax.jvp(call.on(ours), arrays, tangents))
    many = call.upstream(2, (ITEMS,)), *call.arrays(3, (ITEMS,))
    want = stacked(expected(call, *item) for item in zip(*many, strict=True))
    check(jax.jit(with_cotangents(jax.vmap(function)))(*many), want)
