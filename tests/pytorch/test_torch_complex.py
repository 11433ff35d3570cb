"""Complex images in cudnn_ops.torch."""

from functools import partial

import pytest
from front_calls import FIRST, in_pytorch
from torch_calls import BASIC, F, device, ours, randn, torch  # noqa: F401

NAMES = ("grid_sample", "spatial_transformer", "resize_nearest", "resize")


def tensors_of(name, device):
    real, *others = BASIC[name].tensors(device)
    x = torch.complex(real, randn(*real.shape, device=device))
    return [x.detach().requires_grad_(), *others]


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in NAMES), ("grid_sample", {"fill": 1 - 2j})]
)
def test_complex_gradcheck_and_gradgradcheck(device, name, options):
    function, tensors = partial(BASIC[name].function, **options), tensors_of(name, device)
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("name", ["grid_sample", "resize"])
def test_a_conjugated_complex_image_is_pytorchs_on_each_part(device, name):
    x, *others = tensors = tensors_of(name, device)
    own = BASIC[name].function
    stock, keywords = in_pytorch(name, 2, FIRST[name].keywords)
    theirs = partial(getattr(F, stock), **keywords)
    got = own(x.conj(), *others).conj()
    want = torch.complex(theirs(x.real, *others), theirs(x.imag, *others))
    dy = torch.randn_like(want)
    torch.testing.assert_close(
        *([y, *torch.autograd.grad(y, tensors, dy)] for y in (got, want)), atol=1e-12, rtol=0
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_complex_call_compiles(name):
    options = {"fill": 2j} if name == "grid_sample" else {}
    function, tensors = partial(BASIC[name].function, **options), tensors_of(name, "cpu")
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    results = [f(*tensors) for f in (compiled, function)]
    torch.testing.assert_close(*([y, *torch.autograd.grad(y, tensors, y)] for y in results))
