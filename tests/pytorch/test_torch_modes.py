"""cudnn_ops.torch under compilation, export, autocast and PyTorch's global settings."""

import importlib
from functools import partial

import pytest
from torch_calls import BASIC, F, call, device, ours, randn, schema_of, torch  # noqa: F401

from cudnn_ops.torch import _front


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


def operators_of(call, tensors):
    """Every operator, with its arguments, up to the second derivative."""
    with Recorder() as recorder:
        y = call.function(*tensors)
        first = torch.autograd.grad(y.sin().sum(), tensors, create_graph=True)
        if call.has_second:
            sum(g.square().sum() for g in first).backward()
    return recorder.calls


def innermost(tensors):
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    moved = [
        t.contiguous(memory_format=formats[t.dim()]) if t.dim() in formats else t for t in tensors
    ]
    return [t.detach().requires_grad_() for t in moved]


@pytest.mark.parametrize("name", BASIC)
def test_opcheck(device, name):
    calls = operators_of(BASIC[name], innermost(BASIC[name].tensors(device)))
    first_uses = {op: args for op, args in reversed(calls) if op.namespace == "cudnn_ops"}
    assert {op._opname for op in first_uses} >= {schema_of(name)}
    for operator, arguments in first_uses.items():
        has_gradient = operator._opname != "grid_sample_second" and (
            BASIC[name].has_second or operator._opname == name
        )
        fresh = [
            a.detach().requires_grad_(has_gradient and a.is_floating_point())
            if isinstance(a, torch.Tensor)
            else a
            for a in arguments
        ]
        assert set(torch.library.opcheck(operator, fresh).values()) == {"SUCCESS"}


FAKED = BASIC | {
    "broadcast": call("grid_sample", (1, 4, 5, 6, 3), (2, 7, 3), channels_last=True),
    "one matrix": call("spatial_transformer", (2, 3, 4, 5), (3, 3), size=(2, 3, 6, 1)),
    "same": call("conv_transpose1d", (4, 5), (4, 3, 2), stride=3, groups=2, padding="same"),
    "sized": call("conv_transpose2d", (2, 1, 3, 3), (1, 2, 1, 1), stride=2, output_size=(5, 6)),
    "cropped": call("conv_transpose3d", (1, 2, 3, 3, 3), (2, 2, 2, 2, 2), padding=[(0, 1), 1, 0]),
    "blocks": call("space_to_depth", (2, 3, 4, 6, 2), block=(2, 3, 2)),
    "rows": call("interpolate", (2, 5, 3), size=7, channels_last=True),
}


def planar(tensors):
    """The last axis becomes the outermost but for the batch, as in a flow field."""
    moved = [t.movedim(-1, 1).contiguous().movedim(1, -1) if t.dim() > 2 else t for t in tensors]
    return [t.detach().requires_grad_() for t in moved]


@pytest.mark.parametrize("name", FAKED)
@pytest.mark.parametrize("arrange", [list, innermost, planar])
def test_fakes_have_the_real_shapes_and_strides(device, name, arrange):
    calls = operators_of(FAKED[name], arrange(FAKED[name].tensors(device)))
    own = [(operator, args) for operator, args in calls if operator.namespace == "cudnn_ops"]
    assert len(own) >= 2 + FAKED[name].has_second
    for operator, arguments in own:
        assert torch.library.opcheck(operator, arguments, test_utils="test_faketensor")


@pytest.mark.parametrize("name", BASIC)
def test_nothing_is_handed_to_pytorchs_own_operator(device, name):
    used = {op._opname for op, _ in operators_of(BASIC[name], BASIC[name].tensors(device))}
    words = ("grid_sampler", "affine_grid_generator", "convolution", "pixel_", "upsample")
    assert schema_of(name) in used and not [op for op in used if any(word in op for word in words)]


def model(x, theta, w):
    y = ours.grid_sample(x, ours.affine_grid(theta, x.shape), padding_mode=["zeros", "border"])
    y = y + ours.spatial_transformer(x, theta, fill=0.5)
    y = ours.conv_transpose2d(y, w, stride=2, padding=1, output_padding=(1, 1))
    y = ours.interpolate(ours.pixel_shuffle(y, 2), scale_factor=1.5, mode="nearest-exact")
    y = ours.depth_to_space(ours.space_to_depth(y, 2), 2)
    return ours.interpolate(ours.pixel_unshuffle(y, 2), size=x.shape[2:])


def model_inputs(device, n=2, h=5, w=6, dtype=torch.float32):
    shapes = ((n, 3, h, w), (n, 2, 3), (3, 8, 3, 3))
    return [randn(*shape, device=device, dtype=dtype).requires_grad_() for shape in shapes]


def with_gradients(function, tensors):
    y = function(*tensors)
    return y.detach().clone(), *(g.clone() for g in torch.autograd.grad(y.sin().sum(), tensors))


def assert_compiles_right(compiled, tensors):
    got, want = with_gradients(compiled, tensors), with_gradients(model, tensors)
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3)


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def test_one_compiled_graph_serves_every_size(device):
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_compiles_right(compiled, model_inputs(device, 4, 5, 6))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_compiles_right(compiled, model_inputs(device, 5, 9, 7))


def test_numbers_may_change_between_compiled_calls():
    def resample(x, grid, number):
        y = ours.pixel_shuffle(ours.interpolate(x, scale_factor=number)[None], 2)[0]
        return ours.grid_sample(y, grid, fill=number)

    compiled = torch.compile(resample, fullgraph=True, backend="aot_eager")
    for n, number in ((2, 1.5), (3, 2.25)):
        arguments = randn(n, 4, n, 5), randn(n, 9, 2), number
        assert torch.equal(compiled(*arguments), resample(*arguments))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(mode):
    compiled = torch.compile(model, fullgraph=True, mode=mode)
    _front.calls.clear()  # so that the plans are made while the graph's pool is in use
    for _ in range(4):  # a warm-up, a recording, and replays
        torch.compiler.cudagraph_mark_step_begin()
        assert_compiles_right(compiled, innermost(model_inputs("cuda")))


def test_export_keeps_the_batch_symbolic(device):
    class Model(torch.nn.Module):
        forward = staticmethod(model)

    batch = {0: torch.export.Dim("batch")}
    example = tuple(model_inputs(device, 4))
    exported = torch.export.export(Model(), example, dynamic_shapes=(batch, batch, None))
    assert "cudnn_ops.grid_sample" in exported.graph_module.code
    tensors = model_inputs(device, 7)
    torch.testing.assert_close(exported.module()(*tensors), model(*tensors))


def test_a_number_of_points_that_depends_on_data_compiles():
    def sample(x, points):
        return ours.grid_sample(x, points[points[:, 0] > 0][None])

    tensors = randn(1, 3, 4, 5), randn(9, 2)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        got = torch.compile(sample, fullgraph=True, backend="aot_eager")(*tensors)
    assert torch.equal(got, sample(*tensors))


def test_subclasses_meta_tensors_and_inference_mode():
    class Tagged(torch.Tensor):
        pass

    x, theta, w = model_inputs("cpu")
    want = model(x, theta, w)
    tagged = model(x.as_subclass(Tagged), theta, w)
    assert type(tagged) is Tagged and torch.equal(tagged, want)
    assert model(*model_inputs("meta")).shape == want.shape
    with torch.inference_mode():
        assert torch.equal(model(x, theta, w), want)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_lowers_convolutions_but_not_the_grid(device, dtype, compiled):
    def run(x, theta, w):
        with torch.autocast(device, dtype):
            y, grid = ours.conv_transpose2d(x, w), ours.affine_grid(theta.to(dtype), (40, 300))
            return y, grid, ours.grid_sample(y, grid), ours.conv_transpose2d(x.double(), w.double())

    x, theta, w = tensors = model_inputs(device)
    run = torch.compile(run, fullgraph=True, backend="aot_eager") if compiled else run
    y, grid, sampled, wide = run(*tensors)
    assert (y.dtype, grid.dtype, wide.dtype) == (dtype, torch.float32, torch.float64)
    assert torch.equal(grid, ours.affine_grid(theta.to(dtype).float(), (40, 300)))
    assert torch.equal(sampled, ours.grid_sample(y, grid))
    want = F.conv_transpose2d(x.to(dtype).float(), w.to(dtype).float())
    torch.testing.assert_close(y, want.to(dtype))
    assert {g.dtype for g in torch.autograd.grad(sampled.mean(), tensors)} == {torch.float32}


def planned_problems(function, tensors):
    """Those of the calls that are new to the cache."""
    known = set(_front.calls)
    function(*tensors).sum().backward()
    return [planned.problem for key, planned in _front.calls.items() if key not in known]


@pytest.mark.parametrize("name", ["grid_sample", "spatial_transformer", "conv_transpose"])
def test_either_switch_makes_later_calls_deterministic(device, name):
    def are_deterministic(function=BASIC[name].function):
        problems = planned_problems(function, BASIC[name].tensors(device))
        return [problem.deterministic for problem in problems]

    _front.calls.clear()
    assert are_deterministic() == [False, False]
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        assert are_deterministic() == [True, True]
    assert are_deterministic(partial(BASIC[name].function, deterministic=True)) == [True] * 2
    _front.calls.clear()
    torch.use_deterministic_algorithms(True)
    try:
        assert are_deterministic() == [True, True]
    finally:
        torch.use_deterministic_algorithms(False)


def test_both_tf32_interfaces_are_followed(device):
    cudnn = torch.backends.cudnn

    def allows_tf32(**keywords):
        _front.calls.clear()
        tensors = BASIC["conv_transpose"].tensors(device, torch.float32)
        problems = planned_problems(partial(BASIC["conv_transpose"].function, **keywords), tensors)
        (allowed,) = {problem.allow_tf32 for problem in problems}
        return allowed

    try:
        for allowed in (False, True):
            cudnn.allow_tf32 = allowed
            assert allows_tf32() == allowed != allows_tf32(allow_tf32=not allowed)
        for precision in ("ieee", "tf32"):
            cudnn.conv.fp32_precision = precision
            assert allows_tf32() == (precision == "tf32")
    finally:
        cudnn.allow_tf32 = False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no jit.trace")
def test_jit_tracing_is_refused_since_it_would_freeze_sizes():
    with pytest.raises(NotImplementedError, match="use torch.export"):
        torch.jit.trace(lambda x: ours.interpolate(x, scale_factor=2), torch.ones(1, 1, 2, 2))


def flops(ops, *tensors, name="conv_transpose2d", **keywords):
    counter = importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False)
    with counter:
        y = getattr(ops, name)(*tensors, **keywords)
        if y.requires_grad:
            y.sum().backward()
    return counter.get_total_flops()


def test_the_flop_counter_counts_convolutions_as_it_does_pytorchs(device):
    x, w, bias = (randn(*shape, device=device) for shape in ((1, 2, 3, 3), (2, 4, 2, 2), (4,)))
    assert flops(ours, x, w) == 576
    assert flops(ours, x[0], w, stride=2, groups=2) == flops(F, x, w, stride=2, groups=2)
    for tensor in (bias, w, x):
        tensor.requires_grad_()
        assert flops(ours, x, w, bias, stride=3) == flops(F, x, w, bias, stride=3)
        plain = x, w.transpose(0, 1), bias
        assert flops(ours, *plain, name="conv2d") == flops(F, *plain, name="conv2d") > 0


@pytest.mark.parametrize("name", BASIC)
@pytest.mark.parametrize("training", [False, True])
def test_the_profiler_sees_each_operator_once(device, name, training):
    tensors, on_host = BASIC[name].tensors(device), [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=on_host, record_shapes=True) as profiler:
        with torch.set_grad_enabled(training):
            y = BASIC[name].function(*tensors)
        if training:
            y.sum().backward()
    events = [event for event in profiler.events() if event.name.startswith("cudnn_ops::")]
    name = schema_of(name)
    backward = name if name == "shuffle" else f"{name}_backward"
    expected = [f"cudnn_ops::{name}", f"cudnn_ops::{backward}"][: 1 + training]
    assert [event.name for event in events] == expected
    assert events[0].input_shapes[0] == list(tensors[0].shape)


def test_autocast_acts_on_an_exported_program(device):
    class Model(torch.nn.Module):
        def forward(self, x, theta, w):
            return ours.conv_transpose2d(x, w), ours.affine_grid(theta.half(), (2, 3))

    tensors = tuple(model_inputs(device))
    with torch.autocast(device, torch.bfloat16):  # which must leave no cast in the program
        program = torch.export.export(Model(), tensors).module()
        assert [y.dtype for y in program(*tensors)] == [torch.bfloat16, torch.float32]
        assert program(tensors[0].bfloat16(), *tensors[1:])[0].dtype == torch.bfloat16
    assert [y.dtype for y in program(*tensors)] == [torch.float32, torch.float16]


def test_a_whole_scale_exports_with_named_dynamic_sizes(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ours.pixel_unshuffle(ours.interpolate(x, scale_factor=2), 2)

    sizes = {2: torch.export.Dim("height"), 3: torch.export.Dim("width")}
    program = torch.export.export(Model(), (randn(2, 3, 4, 5),), dynamic_shapes=[sizes])
    torch.export.save(program, tmp_path / "model.pt2")
    x = randn(2, 3, 7, 9)
    assert torch.equal(torch.export.load(tmp_path / "model.pt2").module()(x), Model()(x))


def test_batches_that_depend_on_data_are_not_broadcast_unnoticed():
    class Model(torch.nn.Module):
        def forward(self, x, grid):
            return ours.grid_sample(x[x[:, 0, 0, 0] > 0], grid)

    x, grid = torch.ones(3, 1, 2, 2), torch.zeros(3, 1, 1, 2)
    program = torch.export.export(Model(), (x, grid)).module()
    assert program(x, grid).ravel().tolist() == [1, 1, 1]
    x[1:] = -1
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        program(x, grid)
