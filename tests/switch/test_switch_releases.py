"""A release of PyTorch that lacks one of the private names breaks no program."""

import json

import processes
import pytest
from torch_calls import F, ours, randn, torch

from cudnn_ops.torch import _private

GROUPS = [value for value in vars(_private).values() if isinstance(value, _private.Names)]
OF_COMPILER = _private.DYNAMO, _private.INDUCTOR
PATHS = [path for group in GROUPS if group not in OF_COMPILER for path in group.paths.values()]

# PyTorch itself needs most of the names, so each is hidden from this package alone, in a fork.
WITHOUT_EACH = """
import cudnn_ops, json, os, pkgutil, sys, warnings, torch, torch.utils.flop_counter
F, resolve = torch.nn.functional, pkgutil.resolve_name
torch.set_num_threads(1)

def results():
    torch.manual_seed(0)
    x, w, theta = (torch.randn(s, requires_grad=True) for s in [(1, 4, 3, 3), (4, 4, 2), (1, 2, 3)])
    y = F.grid_sample(x, F.affine_grid(theta, x.shape, False), align_corners=False)
    y = F.interpolate(F.pixel_shuffle(F.interpolate(y, 4), 2), 4, mode="area")
    y = F.conv_transpose1d(y[0], w)
    return y, *torch.autograd.grad(y.sum(), (x, w, theta))

def without(hidden, path):
    return getattr(torch, "nothing") if path == hidden else resolve(path)

for hidden in json.loads(sys.argv[1]):
    if not os.fork():
        want = results()
        pkgutil.resolve_name = lambda path: without(hidden, path)
        with warnings.catch_warnings(record=True) as seen:
            import cudnn_ops.torch
            with cudnn_ops.torch.enable(always=True):
                assert all((a - b).abs().max() < 1e-3 for a, b in zip(results(), want))
        print(json.dumps([str(own.message) for own in seen]), flush=True)
        os._exit(0)
    assert not os.wait()[1], hidden
"""


def test_this_release_has_every_name():
    assert [name for group in GROUPS for name in group.look_up()] == []


@pytest.mark.unsanitized
def test_without_any_one_name_a_program_runs_after_one_warning():
    done = processes.python("-c", WITHOUT_EACH, json.dumps(PATHS), CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stderr
    for path, (message,) in zip(PATHS, map(json.loads, done.stdout.splitlines()), strict=True):
        assert f"PyTorch {torch.__version__}" in message and path.replace(":", ".") in message


def test_only_the_functions_that_need_a_name_are_left(monkeypatch):
    monkeypatch.delattr(torch._C, "_select_conv_backend")
    x = randn(1, 4, 3)
    with pytest.warns(RuntimeWarning, match="leaves conv_transpose1d"), ours.enable(always=True):
        F.interpolate(F.conv_transpose1d(x, x.permute(1, 0, 2)), 2)
    assert ours.report().splitlines()[1:] == ["interpolate: 1 taken, 0 left to PyTorch"]


def test_without_a_name_of_the_compilers_a_program_compiles_without_us(monkeypatch):
    monkeypatch.setitem(_private.DYNAMO.paths, "equals", "torch._dynamo.guards:nothing")
    torch.compiler.reset()
    x, compiled = randn(4, 1, 1), torch.compile(F.pixel_shuffle, backend="aot_eager")
    with pytest.warns(RuntimeWarning, match="lacks .*nothing"), ours.enable(always=True):
        assert compiled(x, 2).flatten().tolist() == x.flatten().tolist()
    assert "this release of PyTorch lacks something" in ours.report()
