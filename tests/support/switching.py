"""What the tests of the switch share: a call's outcome with it off and on."""

import re
from contextlib import contextmanager

import pytest
from torch_calls import ours, torch

TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}

with_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this release of PyTorch has no TorchScript"
)


def counts():
    """Calls taken and left, over all functions."""
    pairs = re.findall(r"(\d+) taken, (\d+) left", ours.report())
    return tuple(sum(int(pair[i]) for pair in pairs) for i in range(2))


@contextmanager
def taking(calls=None, **options):
    """Fails unless the block has that many calls taken, or by default some."""
    with ours.enable(**{"always": True} | options):
        yield
    assert counts()[0] == calls if calls is not None else counts()[0], ours.report()


@contextmanager
def leaving(reason, **options):
    with taking(0, **options):
        yield
    assert reason in ours.report()


@contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def exact_convolutions():
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def with_gradients(function, *tensors):
    """The result, and the gradient of each floating-point tensor."""
    leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
    y = function(*leaves)
    if not y.requires_grad:
        return [y]
    dy = torch.arange(y.numel(), device=y.device).view(y.shape).sin().to(y.dtype)
    if y.dim() > 2 and y.shape[0] % 2:  # channels-last, whatever the result is
        dy = dy.movedim(1, -1).contiguous().movedim(-1, 1)
    return [y, *torch.autograd.grad(y, [t for t in leaves if t.requires_grad], dy)]


def assert_same_values(got, want, tolerance=None):
    """To rounding, measured against the largest finite value."""
    assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype)
    tolerance = tolerance or TOLERANCES.get(want.real.dtype, 0)
    finite = want[want.isfinite()].abs() if tolerance else want[:0]
    scale = max(finite.max().item(), 1) if finite.numel() else 1
    torch.testing.assert_close(got, want, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_same_layout(got, want):
    """The strides of an axis of size 1 matter only as far as they suggest a memory format."""
    from torch._prims_common import suggest_memory_format

    def layout(t):
        strides = [stride for size, stride in zip(t.shape, t.stride(), strict=True) if size > 1]
        return strides, suggest_memory_format(t)

    assert not want.numel() or layout(got) == layout(want)


def assert_switch_changes_nothing(function, *tensors, tolerance=None, calls=None):
    want = with_gradients(function, *tensors)
    with taking(calls):
        got = with_gradients(function, *tensors)
    assert_same_layout(got[0], want[0])
    for own, stock in zip(got, want, strict=True):
        assert_same_values(own, stock, tolerance)


def is_ours(graph):
    return bool(re.search(r"cudnn_ops(::|\.)", str(graph)))


def recording(graphs):
    """A backend for torch.compile that keeps the forward graphs."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.backends.debugging import boxed_nop as nop

    def keep(graph, inputs):
        graphs.append(graph)
        return nop(graph, inputs)

    torch.compiler.reset()
    return aot_autograd(fw_compiler=keep, bw_compiler=nop)
