"""Pairings of compilation or export with torch.func, autocast, shapes and arguments.

The oracle is stock PyTorch, run eagerly. Wherever stock works in the same pairing, ours must agree
with it, or name a derivative that it lacks. Wherever stock fails, ours must not be wrong, and if it
fails too the test is skipped.
"""

import contextlib
import enum
import io

import numpy as np
import pytest
from deforming import by_grid_sample
from torch_calls import BASIC, F, device, ours, randn, torch  # noqa: F401

func, forward_ad, Dim = torch.func, torch.autograd.forward_ad, torch.export.Dim
FakeTensor = torch._subclasses.FakeTensor
pytestmark = pytest.mark.filterwarnings("ignore")


def warp(ops, x, theta):
    if ops is ours:
        return ours.spatial_transformer(x, theta)
    with torch.autocast(x.device.type, enabled=False):
        return F.grid_sample(x, F.affine_grid(theta, x.shape, False), align_corners=False)


def grid_of(ops, x):
    """Stock would find it in half precision under autocast."""
    with torch.autocast(x.device.type, enabled=ops is ours and torch.is_autocast_enabled()):
        return ops.affine_grid(x[:, :2, 0, :3], x.shape, False)


def weight(x):
    return torch.arange(48, dtype=x.dtype, device=x.device).view(4, 2, 2, 3).cos()


def attend(ops, x):
    """One head reads one level at one point for each pixel."""
    grid = x[:, :2].movedim(1, -1).tanh().flatten(1, 2)[:, :, None]
    weights = x[:, 2].flatten(1)
    if ops is not ours:
        sampled = F.grid_sample(x, grid, align_corners=False)[..., 0]
        return sampled.mT * weights[..., None]
    value, locations = x.flatten(2).mT[:, :, None], (grid[:, :, None, None] + 1) / 2
    return ours.deformable_attention(
        value, [x.shape[2:]], locations, weights[..., None, None, None]
    )


def deform(ops, x):
    convolve = ours.deform_conv2d if ops is ours else by_grid_sample
    with torch.autocast(x.device.type, enabled=ops is ours and torch.is_autocast_enabled()):
        return convolve(x, x.sin(), weight(x)[..., :1, :1], mask=x[:, :2])


def resized_loss(ops, x):
    (batch, _, height, width), options = x.shape, {"reduction": "none", "label_smoothing": 0.1}
    target = (
        torch.arange(batch * 2 * height * width, device=x.device).view(batch, 2 * height, width) % 4
    )
    if ops is ours:
        return ours.resize_cross_entropy(x, target, **options)
    return F.cross_entropy(F.interpolate(x, target.shape[1:], mode="bilinear"), target, **options)


def by_best_class(ops, x):
    if ops is ours:
        labels = ours.resize_labels(
            ours.resize_argmax(x, scale=(2, 1), dtype=torch.uint8), scale=(1, 2)
        )
    else:
        best = F.interpolate(x.detach(), scale_factor=(2, 1), mode="bilinear").argmax(1)
        labels = best.repeat_interleave(2, 2)  # the nearer of two taps always wins
    return labels[:, ::2, ::2] * x[:, 0]


# Each takes the library and one (N, 4, H, W) tensor, from which it makes all its arguments.
FAMILIES = {
    "grid_sample": lambda ops, x: ops.grid_sample(
        x, x[:, :2].movedim(1, -1).tanh(), align_corners=False
    ),
    "spatial_transformer": lambda ops, x: warp(ops, x, x[:, :2, 0, :3]),
    "affine_grid": grid_of,
    "conv_transpose": lambda ops, x: ops.conv_transpose2d(x, weight(x), None, 2, 1),
    "conv": lambda ops, x: ops.conv2d(x, weight(x), None, 2, 1, groups=2),
    "deform_conv": deform,
    "deformable_attention": attend,
    "depth_to_space": lambda ops, x: ops.pixel_shuffle(x, 2),
    "space_to_depth": lambda ops, x: ops.pixel_unshuffle(x, 2),
    "resize_nearest": lambda ops, x: ops.interpolate(x, scale_factor=2),
    "resize_nearest by a fraction": lambda ops, x: ops.interpolate(x, scale_factor=(1.5, 0.5)),
    "resize": lambda ops, x: ops.interpolate(x, scale_factor=(1.5, 0.5), mode="bilinear"),
    "resize_cross_entropy": resized_loss,
    "resize_argmax and resize_labels": by_best_class,
}
every_family = pytest.mark.parametrize("family", FAMILIES)


def test_a_tangent_that_inductor_has_dropped_in_part_is_never_given():
    x, sample = image("cpu"), lambda x: FAMILIES["grid_sample"](ours, x)
    got = outcome(dual(torch.compile(sample)), x)
    if "that Inductor has compiled" not in str(got):  # recent releases leave such a call uncompiled
        assert_close(got, dual(sample)(x))


def test_every_function_has_a_family():
    assert FAMILIES.keys() >= BASIC.keys()


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def compiled(function, example, axes=None, backend="aot_eager"):
    return torch.compile(function, fullgraph=True, backend=backend, dynamic=bool(axes))


def exported(function, example, axes=None, strict=False):
    shapes = axes and [dict.fromkeys(axes, Dim.DYNAMIC)]
    return torch.export.export(Module(function), (example,), dynamic_shapes=shapes, strict=strict)


def stored(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


STAGES = {
    "eager": lambda function, *_: function,
    "compile": compiled,
    "export": lambda *arguments: stored(exported(*arguments)).module(),
    "strict export": lambda *arguments: exported(*arguments, strict=True).module(),
    "decomposed export": lambda *arguments: exported(*arguments).run_decompositions().module(),
    "inductor": lambda *arguments: compiled(*arguments, backend="inductor"),
}
# Inductor needs a C++ compiler and seconds a graph on the CPU, so it runs on a GPU alone.
ON_A_GPU = ("eager", "export", "inductor")
every_stage = pytest.mark.parametrize(
    ("stage", "device"),
    [(stage, "cpu") for stage in STAGES if stage != "inductor"]
    + [pytest.param(stage, "cuda", marks=pytest.mark.gpu) for stage in ON_A_GPU],
)


def loss(function):
    return lambda x: function(x).sin().sum()


def dual(function):
    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent

    return tangent


def mapped(function):
    return lambda x: func.vmap(function)(torch.stack([x, x.cos()]))


def lowered(function):
    def run(x):
        with torch.autocast(x.device.type, torch.bfloat16):
            return function(x)

    return run


REVERSE = {
    "grad": lambda f: func.grad(loss(f)),
    "jacrev": lambda f: func.jacrev(lambda x: f(x).sin().flatten(1).sum(1)),
    "grad of grad": lambda f: func.grad(loss(func.grad(loss(f)))),
    "vmap": mapped,
    "vmap of grad": lambda f: mapped(func.grad(loss(f))),
    "grad of vmap": lambda f: func.grad(loss(mapped(f))),
    "functionalize": func.functionalize,
    "autocast": lowered,
    "grad under autocast": lambda f: func.grad(loss(lowered(f))),
}
FORWARD = {
    "jvp": lambda f: lambda x: func.jvp(f, (x,), (x.cos(),))[1],
    "jvp of grad": lambda f: lambda x: func.jvp(func.grad(loss(f)), (x,), (x.cos(),))[1],
    "jacfwd": lambda f: lambda x: func.jacfwd(lambda s: f(x * s))(x.new_ones(())),
    "dual tensors": dual,
}
TRANSFORMS = REVERSE | FORWARD


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        # PyTorch 2.11 fails to print a guard that its own operators add on autograd's GPU thread.
        torch.autograd.set_multithreading_enabled(False),
        torch._dynamo.config.patch(
            capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
        ),
    ):
        yield


def image(device, n=2, h=4, w=6):
    return randn(n, 4, h, w, device=device, dtype=torch.float32)


def outcome(run, *arguments):
    """A result or an exception."""
    torch.compiler.reset()
    try:
        result = run(*arguments)
        # PyTorch's export of torch.func.grad does this, whatever the function.
        return TypeError("it has no values") if isinstance(result, FakeTensor) else result
    except Exception as error:
        return error
    finally:  # a failed trace leaves its transforms on
        with contextlib.suppress(RuntimeError):  # PyTorch 2.11 raises once it has emptied the stack
            torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(0)
        assert torch._C._functorch.get_dynamic_layer_stack_depth() == 0
        with contextlib.suppress(RuntimeError):  # if it has left no level of forward mode
            torch._C._exit_dual_level(0)
        forward_ad._current_level = -1
        torch._C._autograd._saved_tensors_hooks_enable()


def assert_close(got, want, name=""):
    tolerance = 0.1 if "autocast" in name else 2e-3
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)


def agrees(got, want, name):
    return outcome(assert_close, got, want, name) is None


def is_lacking(error, name):
    needs_second = name in FORWARD or name == "grad of grad"
    return needs_second and "has no second derivative" in str(error)


def assert_as_stock(staged, plain, name=""):
    """Both take the library. `plain` is eager, and `staged` is the pairing."""
    want, got = outcome(plain, F), outcome(staged, ours)
    if isinstance(want, Exception):  # such as the second derivative of stock's sampler
        want = outcome(plain, ours)
    if got is None and outcome(staged, F) is None:
        pytest.skip("Inductor drops the tangent of PyTorch's own function too")
    if not isinstance(got, Exception):
        assert not isinstance(want, Exception), "it gave a result, which the eager call refuses"
        # Stock's trace can differ from its eager call, as in how it rounds a float32 scale.
        if not agrees(got, want, name) and not agrees(got, outcome(staged, F), name):
            assert_close(got, want, name)
    elif is_lacking(got, name):
        return
    elif isinstance(want, Exception) and not is_lacking(want, name):
        raise want
    elif agrees(outcome(staged, F), want, name):
        raise got
    else:
        pytest.skip("PyTorch's own function fails in this pairing too")


@every_family
@every_stage
@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("order", ["transform inside", "transform outside"])
@pytest.mark.thinned
def test_transforms(device, stage, family, name, order):
    x, transform, prepare = image(device), TRANSFORMS[name], STAGES[stage]

    def bound(ops):
        return lambda x: FAMILIES[family](ops, x)

    def staged(ops):
        if order == "transform inside":
            return prepare(transform(bound(ops)), x)(x)
        return transform(prepare(bound(ops), x))(x)

    assert_as_stock(staged, lambda ops: transform(bound(ops))(x), name)


@every_family
@pytest.mark.parametrize("name", REVERSE)
@pytest.mark.parametrize("sizes", ["dynamic", "chosen by a mask"])
@pytest.mark.thinned
def test_transforms_compile_with_symbolic_shapes(device, family, name, sizes):
    inputs = image(device, 3, 8, 6), image(device, 5, 6, 10)
    wrap = masked if sizes == "chosen by a mask" else lambda f: f

    def run(ops, prepare):
        function = wrap(REVERSE[name](lambda x: FAMILIES[family](ops, x)))
        return list(map(prepare(function, None, (0, 2, 3)), inputs))

    assert_as_stock(lambda ops: run(ops, compiled), lambda ops: run(ops, STAGES["eager"]), name)


@every_family
def test_vmap_over_an_empty_axis(family):
    x, function = image("cpu"), lambda x: FAMILIES[family](ours, x)
    assert func.vmap(function)(x[None][:0]).shape == (0, *function(x).shape)
    assert func.vmap(func.grad(loss(function)))(x[None][:0]).shape == (0, *x.shape)


def masked(function):
    return lambda x: function(x[x[:, 0, 0, 0] > 0])


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    return y, *torch.autograd.grad(y.sin().sum(), x)


@every_family
@every_stage
@pytest.mark.parametrize("sizes", ["dynamic", "chosen by a mask"])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.thinned
def test_symbolic_shapes(device, stage, family, sizes, memory_format):
    if sizes == "dynamic":
        inputs, wrap, axes = (
            [image(device, 3, 8, 6), image(device, 5, 6, 10)],
            lambda f: f,
            (0, 2, 3),
        )
    else:
        inputs, wrap, axes = [image(device, 5).abs() for _ in range(3)], masked, None
        for kept, x in zip((3, 1, 5), inputs, strict=True):
            x[kept:] *= -1
    inputs = [x.contiguous(memory_format=memory_format) for x in inputs]

    def run(ops, prepare):
        function = prepare(wrap(lambda x: FAMILIES[family](ops, x)), inputs[0], axes)
        return [with_gradient(function, x) for x in inputs]

    assert_as_stock(lambda ops: run(ops, STAGES[stage]), lambda ops: run(ops, STAGES["eager"]))


class Mode(enum.StrEnum):
    NEAREST = "nearest"
    BORDER = "border"


class OldMode(str, enum.Enum):  # noqa: UP042 (as MONAI's are, which print their names)
    NEAREST = "nearest"
    BORDER = "border"


class Count(enum.IntEnum):
    TWO = 2


class OldCount(int, enum.Enum):
    TWO = 2


def sample(ops, x, *options):
    return ops.grid_sample(x, 2 * x[:, :2].movedim(1, -1), *options)


def resize(ops, x, scale, recompute=None):
    return ops.interpolate(x, scale_factor=scale, recompute_scale_factor=recompute)


def depends_on_data(x):
    count = (x[0, 0, 0, :2] * 0 + 1).sum().long().item()
    torch._check(count >= 2)
    return count


# Each gives 2, from the input.
TWOS = {
    "IntEnum": lambda x: Count.TWO,
    "integer Enum": lambda x: OldCount.TWO,
    "new NumPy": lambda x: np.int64(2),
    "one element": lambda x, two=torch.tensor([2]): two,  # noqa: B008
    "NumPy": lambda x, two=np.int32(2): two,  # noqa: B008
    "tensor": lambda x, two=torch.tensor(2): two,  # noqa: B008
    "symbolic": lambda x: x.shape[3] // 5,
    "data": depends_on_data,
}
INTEGER_USES = {
    "size": lambda ops, x, n: ops.interpolate(x, n),
    "sizes": lambda ops, x, n: ops.interpolate(x, [n, 7]),
    "scale": resize,
    "recomputed scale": lambda ops, x, n: resize(ops, x, n, True),
    "grid size": lambda ops, x, n: ops.affine_grid(x[:, :2, 0, :3], [x.shape[0], 1, n, 3], False),
    "factor": lambda ops, x, n: ops.pixel_shuffle(x, n),
    "stride": lambda ops, x, n: ops.conv_transpose2d(
        x, weight(x), None, (n, n), [n, n], 1, n, [1, n]
    ),
}
# In float32, 10 * 0.7 is 7. In float64 it is a little less.
FRACTIONS = {
    "float": lambda x: 0.7,
    "float32": lambda x, scale=np.float32(0.7): scale,  # noqa: B008
    "float64": lambda x, scale=np.float64(0.7): scale,  # noqa: B008
    "a float tensor": lambda x, scale=torch.tensor(0.7): scale,  # noqa: B008
    "a symbolic fraction": lambda x: 7 / x.shape[3],
    "a fraction from data": lambda x: depends_on_data(x) * 0.35,
}
FRACTION_USES = {
    "scale": resize,
    "scales": lambda ops, x, scale: resize(ops, x, (2, scale)),
    "recomputed scale": lambda ops, x, scale: resize(ops, x, scale, True),
}
WORDS = {
    kind.__name__: lambda x, words=(kind("nearest"), kind("border")): words  # noqa: B008
    for kind in (Mode, OldMode, np.str_)
}
WORD_USES = {
    "sampler modes": lambda ops, x, words: sample(ops, x, *words, False),
    "resize mode": lambda ops, x, words: ops.interpolate(x, 7, mode=words[0]),
}
FLAGS = {"NumPy": lambda x: np.True_, "int": lambda x: 1}
FLAG_USES = {
    "align_corners": lambda ops, x, flag: sample(ops, x, "bilinear", "zeros", flag),
    "grid corners": lambda ops, x, flag: ops.affine_grid(x[:, :2, 0, :3], x.shape, flag),
    "recompute": lambda ops, x, flag: resize(ops, x, 1.25, flag),
}
ARGUMENTS = [
    pytest.param(use, kind, id=f"{use_name} as {kind_name}")
    for uses, kinds in (
        (INTEGER_USES, TWOS),
        (FRACTION_USES, FRACTIONS),
        (WORD_USES, WORDS),
        (FLAG_USES, FLAGS),
    )
    for use_name, use in uses.items()
    for kind_name, kind in kinds.items()
]


@every_stage
@pytest.mark.parametrize(("use", "kind"), ARGUMENTS)
@pytest.mark.parametrize("axes", [None, (0, 2, 3)], ids=["static", "dynamic"])
@pytest.mark.thinned
def test_arguments(device, stage, use, kind, axes):
    x = image(device, 3, 5, 10)

    def run(ops, prepare):
        return prepare(lambda x: use(ops, x, kind(x)), x, axes)(x)

    assert_as_stock(lambda ops: run(ops, STAGES[stage]), lambda ops: run(ops, STAGES["eager"]))
