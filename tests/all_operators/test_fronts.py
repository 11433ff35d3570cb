"""PyTorch's front and JAX's agree: in values, in derivatives, and in how many calls vmap makes."""

import importlib
import itertools
from functools import partial
from unittest import mock

import numpy as np
import pytest
from arrays import assert_close
from front_calls import CALLS, EVERY
from torch_calls import device, ours, torch  # noqa: F401

from cudnn_ops import UnsupportedError
from cudnn_ops._core import folding
from cudnn_ops._core.operator import Operator

jax = pytest.importorskip("jax")
in_jax = importlib.import_module("cudnn_ops.jax")
func, ITEMS = torch.func, 3
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(autouse=True)
def _float64_on_the_cpu():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


def on(device, arrays):
    return tuple(torch.tensor(array, device=device) for array in arrays)


def assert_same(tensors, arrays):
    got = [t.detach().resolve_conj().cpu().numpy() for t in jax.tree.leaves(tensors)]
    assert_close(tuple(got), tuple(map(np.asarray, jax.tree.leaves(arrays))), 1e-9)


def counted(run):
    """The result, and the name of each operator that ran."""
    names = []
    with (
        mock.patch.object(Operator, "log_choice", lambda self, _: names.append(self.name)),
        mock.patch("logging.Logger.isEnabledFor", lambda self, _: self.name == "cudnn_ops"),
    ):
        return jax.block_until_ready(run()), names


def test_both_fronts_have_every_function():
    assert set(in_jax.__all__) == EVERY.keys()
    for call in EVERY.values():
        y = call.on(ours)(*on("cpu", call.arrays()))
        assert_same(y, call.on(in_jax)(*call.arrays()))


def with_gradients(vjp, function, conjugated, dy, *arrays):
    """JAX's cotangents are the conjugates of PyTorch's."""
    y, pull_back = vjp(function, *arrays)
    return y, *map(conjugated, pull_back(conjugated(dy)))


def both_passes(call):
    return (
        partial(with_gradients, func.vjp, call.on(ours), lambda t: t),
        partial(with_gradients, jax.vjp, call.on(in_jax), jax.numpy.conj),
    )


@every_call
@pytest.mark.parametrize("backward", [False, True])
def test_vmap_makes_the_same_calls(device, call, backward):
    """Whichever arguments are mapped."""
    fixed = (call.upstream(), *call.arrays())[not backward :]
    many = (call.upstream(2, (ITEMS,)), *call.arrays(3, (ITEMS,)))[not backward :]
    of_tensors, of_arrays = both_passes(call) if backward else (call.on(ours), call.on(in_jax))
    for mapped in {*map(tuple, np.eye(len(fixed), dtype=bool)), (True,) * len(fixed)}:
        parts = zip(mapped, many, fixed, strict=True)
        given = [np.moveaxis(m, 0, -1) if is_mapped else f for is_mapped, m, f in parts]
        axes = tuple(-1 if is_mapped else None for is_mapped in mapped)
        got, ran = counted(partial(func.vmap(of_tensors, axes), *on(device, given)))
        want, ran_in_jax = counted(partial(jax.vmap(of_arrays, axes), *given))
        assert_same(got, want)
        assert len(ran) == len(ran_in_jax) > 0


@pytest.mark.parametrize("name", EVERY)
def test_vmap_over_the_first_argument_is_one_call(device, name):
    call = EVERY[name]
    first, *others = on(device, (call.arrays(1, (32,))[0], *call.arrays()[1:]))
    got, ran = counted(lambda: func.vmap(lambda x: call.on(ours)(x, *others))(first))
    assert len(ran) == 1
    torch.testing.assert_close(got, torch.stack([call.on(ours)(x, *others) for x in first]))


def test_vmap_loops_where_folding_would_copy_too_much(monkeypatch):
    x, grids = torch.ones(2, 1, 30, 30), torch.zeros(ITEMS, 2, 1, 2)
    monkeypatch.setattr(folding, "MAX_CHEAP_COPY", x.nbytes)
    y, ran = counted(lambda: func.vmap(partial(ours.grid_sample, x))(grids))
    assert ran == ["grid_sample"] * ITEMS and y.tolist() == [[[[1]]] * 2] * ITEMS


def test_vmap_checks_each_item_and_not_the_folded_batch():
    with pytest.raises(ValueError, match="size must be 2 spatial sizes"):
        func.vmap(partial(ours.affine_grid, size=(6, 1, 2, 2)))(torch.ones(3, 2, 2, 3))
    with pytest.raises(ValueError, match="grid must have x's batch size 2"):
        func.vmap(ours.grid_sample)(torch.ones(3, 2, 1, 2, 2), torch.ones(3, 4, 1, 2))


def outcome(run):
    try:
        return run()
    except UnsupportedError:
        return None


@every_call
@pytest.mark.parametrize("modes", ["f", "fr", "rf", "ff"])
def test_forward_mode_works_in_both_or_in_neither(device, call, modes):
    """By each argument. The outer derivative is named first."""

    def derivative(library, function, convert, index):
        arrays, moves = convert(call.arrays()), convert(call.arrays(1))

        def loss(t):
            moved = [
                a + t * m if i == index else a
                for i, (a, m) in enumerate(zip(arrays, moves, strict=True))
            ]
            return (abs(function(*moved)) ** 2).sum()

        for mode in reversed(modes):
            loss = {"f": library.jacfwd, "r": library.jacrev}[mode](loss)
        return outcome(lambda: loss(convert([np.array(0.1)])[0]))

    if call.dtype != "f8" and modes != "f":
        pytest.skip("PyTorch's jacrev and jacfwd do not nest around complex values")
    for index in range(len(call.shapes)):
        got = derivative(func, call.on(ours), partial(on, device), index)
        want = derivative(jax, call.on(in_jax), list, index)
        assert (got is None) == (want is None)
        assert want is not None or modes in ("rf", "ff") or not call.record.second
        assert_same(got, want)


@every_call
def test_a_dual_tensor_as_dy(device, call):
    tensors, ad = [t.requires_grad_() for t in on(device, call.arrays())], torch.autograd.forward_ad
    y, (dy, move) = call.on(ours)(*tensors), on(device, [call.upstream(), call.upstream(2)])
    want = torch.autograd.grad(y, tensors, move, retain_graph=True)
    with ad.dual_level():
        got = torch.autograd.grad(y, tensors, ad.make_dual(dy, move))
        torch.testing.assert_close(tuple(ad.unpack_dual(g).tangent for g in got), want)


def test_an_integer_result_has_no_tangent():
    labels, grid = torch.arange(4).view(1, 1, 2, 2), torch.full((1, 1, 2), 0.5)

    def scaled(grid):
        return ours.grid_sample(labels, grid, "nearest") * grid[..., 0]

    assert func.jvp(scaled, (grid,), (torch.ones_like(grid),))[1].tolist() == [[[3]]]


@pytest.mark.parametrize(
    ("rank", "padding"), list(itertools.product((1, 2, 3), (0, (1,), "same", "valid")))
)
def test_conv_is_pytorchs(device, rank, padding):
    torch.manual_seed(0)
    x = torch.randn(2, 4, *(7, 6, 5)[:rank], dtype=torch.float64, device=device)
    w, bias = x.new_empty(6, 2, *(2, 3, 1)[:rank]).normal_(), x.new_empty(6).normal_()
    options = 1 if padding == "same" else 2, padding, (3, 1, 2)[:rank], 2

    def run(module, x):
        y, pull_back = func.vjp(
            lambda *t: getattr(module, f"conv{rank}d")(*t, *options), x, w, bias
        )
        return y, *pull_back(y.sin())

    for image in (x, x[0]):
        torch.testing.assert_close(run(ours, image), run(torch.nn.functional, image))
