"""A record alone gives a function both fronts, also for kinds that the package does not have."""

import functools
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from torch_calls import torch

from cudnn_ops import UnsupportedError
from cudnn_ops._core.function import Function, Spec
from cudnn_ops._core.layout import Layout
from cudnn_ops._core.operator import Argument
from cudnn_ops.torch._register import register
from cudnn_ops.torch._schema import Conventions

jax = pytest.importorskip("jax")
FLOAT32, INT64 = np.dtype("f4"), np.dtype("i8")
X, LABELS = np.sin(np.arange(24.0)).reshape(3, 2, 4).astype("f2"), np.array([[0, 3]] * 3, "i4")


class Options(NamedTuple):
    scale: float


def record(name, arguments, results, *references, **fields):
    def forward(call, *layouts):
        specs = results(call.options, *layouts[:-1])
        return SimpleNamespace(call=call, results=tuple(Layout.dense(*own) for own in specs))

    def backward(call, dy, *operands):
        given = {own.name: a for own, a in zip(arguments, operands, strict=False)}
        shapes = {name: getattr(a, "shape", a) for name, a in given.items() if name in call.wrt}
        types = {name: getattr(given[name], "dtype", dy.dtype) for name in shapes}
        names = [own.name for own in call.operator.gradients]
        results = [Layout.dense(shapes[n], types[n]) if n in shapes else None for n in names]
        return SimpleNamespace(call=call, results=tuple(results))

    describe = (forward, backward)[: len(references)]
    return Function(
        name, arguments, Options, describe, references, {}, keyed=Options, results=results, **fields
    )


def cross_entropy(problem, x, labels, y, log_sum):
    log_sum[...] = np.log(np.exp(x, dtype="f4").sum(1))
    y[...] = problem.call.options.scale * (log_sum - x[np.arange(len(x)), labels])


def cross_entropy_gradient(problem, dy, x, labels, log_sum, dx):
    slopes = np.exp(x - log_sum[:, None]) - np.eye(x.shape[1])[labels]
    dx[...] = problem.call.options.scale * dy[:, None] * slopes


def argmax(problem, x, y):
    y[...] = x.argmax(1)


def product(problem, a, b, bias, c, d, y):
    y[...] = a * b * c * (1 if d is None else d) + bias


def product_gradients(problem, dy, a, b, bias, c, d, *gradients):
    factors = [a, b, None, c, d]
    for i, gradient in enumerate(gradients):
        others = [f for j, f in enumerate(factors) if j != i and f is not None]
        if gradient is not None:
            gradient[...] = dy.sum(0) if i == 2 else dy * np.prod(others, 0)


LOSS = record(
    "trial_loss",
    (Argument("x"), Argument("labels", has_gradient=False)),
    lambda options, x, labels: (Spec(labels.shape, FLOAT32),) * 2,
    cross_entropy,
    cross_entropy_gradient,
    saved=("log_sum",),
)
ARGMAX = record(
    "trial_argmax",
    (Argument("x", has_gradient=False),),
    lambda options, x: (Spec(x.shape[:1], INT64),),
    argmax,
)
BIAS = Argument("bias", is_added=True, is_shared=True, shape_from_dy=lambda dy: dy[1:])
PRODUCT = record(
    "trial_product",
    (Argument("a", is_linear=True), Argument("b"), BIAS, Argument("c"), Argument("d", True)),
    lambda options, a, *others: (Spec(a.shape, a.dtype),),
    product,
    product_gradients,
)


@functools.cache
def in_pytorch(function):
    op = register(function, Conventions())

    def call(*tensors):
        results = op(tensors, (2.0, False, "auto"))
        return results[0] if function.saved else results

    return call


def in_jax(function):
    from cudnn_ops.jax._functions import _apply

    def call(*arrays):
        named = dict(zip(function.forward.names, arrays, strict=True))
        return _apply(function, "auto", False, scale=2.0, **named)

    return call


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.fixture(params=["PyTorch", "compiled PyTorch", "JAX"])
def front(request):
    if request.param == "JAX":
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            yield SimpleNamespace(of=in_jax, array=jax.numpy.asarray, func=jax, staged=jax.jit)
    else:
        staged = compiled if "compiled" in request.param else lambda function: function
        yield SimpleNamespace(of=in_pytorch, array=torch.tensor, func=torch.func, staged=staged)


def test_a_loss_with_a_saved_statistic_and_a_wider_result(front):
    x, labels = torch.tensor(X).float().requires_grad_(), torch.tensor(LABELS).long()
    want = 2 * torch.nn.functional.cross_entropy(x.mT, labels, reduction="none")
    loss, given = front.of(LOSS), (front.array(X), front.array(LABELS))
    y = front.staged(front.func.vmap(loss))(*given)
    assert np.asarray(y).dtype == np.float32
    np.testing.assert_allclose(y, want.detach(), rtol=1e-5)
    gradient = front.func.grad(lambda *own: loss(*own).sum())
    dx = front.staged(front.func.vmap(gradient))(*given)
    np.testing.assert_allclose(dx, *torch.autograd.grad(want.sum(), x), atol=2e-3)
    with pytest.raises(UnsupportedError, match="trial_loss has no second derivative"):
        front.func.grad(lambda x: gradient(x, given[1][0]).sum())(given[0][0])


def test_an_integer_result_without_a_gradient(front):
    best = front.of(ARGMAX)
    assert np.array_equal(front.staged(front.func.vmap(best))(front.array(X)), X.argmax(2))
    dx = front.staged(front.func.grad(lambda x: (best(x)[:, None] * x).sum()))(front.array(X[0]))
    assert np.array_equal(dx, np.broadcast_to(X[0].argmax(1)[:, None], X[0].shape))


def test_five_gradients_with_a_bias_among_them(front):
    (a, b, c), function = X.astype("f8"), front.of(PRODUCT)
    given = map(front.array, (a, b, a[0], c, a + b))
    gradients = front.staged(front.func.grad(lambda *own: function(*own).sum(), (0, 1, 2, 3, 4)))
    want = b * c * (a + b), a * c * (a + b), [2] * 4, a * b * (a + b), a * b * c
    for got, expected in zip(gradients(*given), want, strict=True):
        np.testing.assert_allclose(got, expected)


def test_eager_autograd_and_the_schemas():
    x, labels = torch.tensor(X[0]).double().requires_grad_(), torch.tensor(LABELS[0])
    want = 2 * torch.nn.functional.cross_entropy(x, labels.long(), reduction="sum")
    got = in_pytorch(LOSS)(x, labels).sum()
    torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in (got, want)), atol=1e-5, rtol=0)
    assert str(torch.ops.cudnn_ops.trial_loss_backward.default._schema) == (
        "cudnn_ops::trial_loss_backward(Tensor dy, Tensor x, Tensor labels, Tensor log_sum, "
        "float scale, bool deterministic, str backend) -> Tensor"
    )
    tensors = [t.requires_grad_() for t in torch.tensor(X).double().clone()]
    assert torch.autograd.gradcheck(
        lambda a, b, c: in_pytorch(PRODUCT)(a, b, a[0], c, None), tensors
    )
