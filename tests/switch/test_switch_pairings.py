"""The switch beside PyTorch's other features: tracers, transforms, compilation and processes."""

import importlib
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import processes
import pytest
from switching import (
    assert_same_layout,
    assert_same_values,
    assert_switch_changes_nothing,
    counts,
    deterministic,
    exact_convolutions,
    is_ours,
    leaving,
    recording,
    taking,
    with_gradients,
    with_torchscript,
)
from torch_calls import F, device, ours, randn, torch  # noqa: F401

CALLS = 8  # that a Model makes


class Model(torch.nn.Module):
    def __init__(self, device, sampler=True):
        super().__init__()
        torch.manual_seed(0)
        self.sampler, self.up = sampler, torch.nn.ConvTranspose2d(4, 4, 3, 2)
        self.theta = torch.nn.Parameter(torch.eye(2, 3) + 0.1 * torch.randn(2, 3))
        self.to(device, torch.float64)

    def forward(self, x):
        x = F.interpolate(self.up(x).sin(), scale_factor=2.0, mode="bilinear")
        x = F.pixel_unshuffle(F.interpolate(F.pixel_shuffle(x, 2), scale_factor=2.0), 2)
        grid = F.affine_grid(self.theta[None], (1, 1, 6, 7), False).expand(x.shape[0], -1, -1, -1)
        x = F.grid_sample(x, grid, "bicubic", align_corners=False) if self.sampler else x
        return F.interpolate(x, (5, 3), mode="area")


@pytest.fixture
def model(device):
    return Model(device)


@pytest.fixture
def x(device):
    torch.manual_seed(1)
    return randn(2, 4, 3, 4, device=device)


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("strict", [False, True])
def test_export_records_what_it_does_without_the_switch(strict, inference, model, x):
    def graphs():
        with torch.inference_mode(inference):
            program = torch.export.export(model, (x,), strict=strict)
            return str(program.graph), str(program.run_decompositions().graph)

    want = graphs()
    with taking(0):
        assert graphs() == want


@pytest.mark.filterwarnings("ignore")
@with_torchscript
def test_tracing_gives_no_new_warning(model, x):
    with ours.enable(), warnings.catch_warnings(action="error", category=torch.jit.TracerWarning):
        traced = torch.jit.trace(model.up, x)
    assert_same_values(traced(x), model.up(x))


@pytest.mark.filterwarnings("ignore")
@with_torchscript
def test_torchscripts_tracer_records_pytorchs_operators(model, x):
    with ours.enable(always=True):
        traced = torch.jit.trace(model, x)
        assert not is_ours(traced.inlined_graph) and "traced or exported" in ours.report()
    assert_same_values(traced(x), model(x))


def test_make_fx_records_pytorchs_operators(model, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = str(make_fx(model)(x).graph)
    with leaving("traced or exported"):
        assert str(make_fx(model)(x).graph) == graph


@pytest.mark.filterwarnings("ignore")
def test_onnx_export_records_pytorchs_operators(x, device):
    pytest.importorskip("onnxscript")
    model, x = Model(device).float().eval(), x.float()
    model.forward = lambda x: F.interpolate(model.up(x), scale_factor=2.0, mode="bilinear")
    with taking(0):
        program = torch.onnx.export(model, (x,), dynamo=True, verbose=False)
    assert {"ConvTranspose", "Resize"} <= {node.op_type for node in program.model.graph}


def test_forward_mode_is_pytorchs(x, device):
    model = Model(device, sampler=False)
    with leaving("forward-mode"):
        got = torch.func.jvp(model, (x,), (x,))
    for own, want in zip(got, torch.func.jvp(model, (x,), (x,)), strict=True):
        assert_same_values(own, want)


def test_forward_mode_can_start_after_the_forward_pass(model, x):
    from torch.autograd import forward_ad

    with taking(CALLS):
        y = model(x.requires_grad_())
    tangent = torch.randn_like(y)
    with forward_ad.dual_level():
        (dual,) = torch.autograd.grad(y, x, forward_ad.make_dual(y.detach(), tangent))
        got = forward_ad.unpack_dual(dual).tangent
    assert_same_values(got, torch.autograd.grad(model(x), x, tangent)[0])


@pytest.mark.parametrize("shape", [(2, 2, 4, 5), (1, 2, 3, 4, 3)])
def test_third_derivatives_are_pytorchs(shape, device):
    """Its older releases have no second one."""

    def third(x, grid):
        mode = "bicubic" if len(shape) == 4 else "bilinear"
        loss = F.grid_sample(x, grid + x.mean(), mode, "border", False).sin().sum()
        for _ in range(2):
            gradients = torch.autograd.grad(loss, (x, grid), create_graph=True)
            loss = sum(gradient.square().sum() for gradient in gradients)
        return loss

    torch.manual_seed(0)
    rank = len(shape) - 2
    tensors = randn(*shape, device=device), 0.5 * randn(shape[0], *[3] * rank, rank, device=device)
    try:
        with_gradients(third, *tensors)
    except RuntimeError as error:
        assert "not implemented" in str(error)
        with taking(1), pytest.raises(RuntimeError, match="derivative for aten::grid_sampler"):
            with_gradients(third, *tensors)
    else:
        assert_switch_changes_nothing(third, *tensors, calls=1)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_function_transforms_and_batched_gradients_work(model, x):
    per_item = torch.func.vmap(torch.func.grad(lambda item: model(item[None]).square().sum()))
    for function in (
        torch.func.grad(lambda x: model(x).square().sum()),
        per_item,
        partial(
            torch.autograd.functional.jacobian, lambda x: model(x).sum((1, 2, 3)), vectorize=True
        ),
    ):
        with taking():
            got = function(x)
        assert_same_values(got, function(x))


def test_a_flop_counter_counts_the_same(model, x):
    from torch.utils.flop_counter import FlopCounterMode

    def flops():
        with FlopCounterMode(display=False) as counter:
            model.up(x).sum().backward()
        return counter.get_total_flops()

    with taking(1):
        got = flops()
    assert got == flops() > 0


@pytest.fixture
def checkpoint():
    """Where compiling a torch.func call has failed in an earlier test, its hooks are still off."""
    torch._C._autograd._saved_tensors_hooks_enable()
    return importlib.import_module("torch.utils.checkpoint").checkpoint


@pytest.mark.parametrize("kind", ["reentrant", "plain", "selective"])
def test_activation_checkpointing_works(kind, model, x, checkpoint):
    from torch.utils.checkpoint import create_selective_checkpoint_contexts

    options = {"use_reentrant": kind == "reentrant"}
    if kind == "selective":
        kept = [torch.ops.aten.convolution.default, torch.ops.aten.sin.default]
        options["context_fn"] = partial(create_selective_checkpoint_contexts, kept)

    def gradient():
        leaf = x.clone().requires_grad_()
        checkpoint(model, leaf, **options).square().sum().backward()
        return leaf.grad

    with taking():
        got = gradient()
    assert_same_values(got, gradient())


def test_pytorch_can_recompute_a_checkpoint_that_ran_here(device, checkpoint):
    """The image and the grid have one shape, so nothing would notice if they changed places."""

    def warp(x, grid):
        return F.conv_transpose2d(F.grid_sample(x, grid, align_corners=False), x, grid[0, 0, 0])

    def forward_here(x, grid):
        with taking(2):
            return checkpoint(warp, x, grid, use_reentrant=False)

    torch.manual_seed(0)
    tensors = 0.5 * randn(2, 2, 2, 2, 2, device=device)
    pairs = with_gradients(forward_here, *tensors), with_gradients(warp, *tensors)
    for got, want in zip(*pairs, strict=True):
        assert_same_values(got, want)


RESIZES_IN_PYTHON = {
    "area of a signal": ((5,), partial(F.interpolate, size=3, mode="area")),
    "area of an image": ((5, 4), partial(F.interpolate, size=(3, 1), mode="area")),
    "area of a volume": ((5, 4, 3), partial(F.interpolate, size=2, mode="area")),
    "mean of a signal": ((5,), partial(F.interpolate, size=1, mode="area")),
    "mean of a volume": ((5, 4, 3), partial(F.interpolate, size=1, mode="area")),
    "area under vmap": ((5, 4), torch.vmap(partial(F.interpolate, size=3, mode="area"))),
    "area under autocast": ((5, 4, 3), lambda x: area_under_autocast(x)),
    "diverted image": ((5, 4), lambda x: diverted(x, [7, 9], False, None)),
    "diverted volume": ((5, 4, 3), lambda x: diverted(x, None, True, [2.0] * 3)),
}


def area_under_autocast(x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return F.interpolate(x.bfloat16(), 2, mode="area")


def diverted(*arguments):
    """What `interpolate` calls on a GPU under deterministic algorithms."""
    return importlib.import_module("torch._decomp.decompositions")._upsample_linear_vec(*arguments)


@pytest.mark.parametrize("is_on", [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("name", RESIZES_IN_PYTHON)
def test_the_switch_may_change_before_a_checkpoint_is_recomputed(name, is_on, device, checkpoint):
    size, resize = RESIZES_IN_PYTHON[name]

    def net(x):
        return resize(x.sin()).sin().sum()

    x = randn(2, 3, *size, device=device).requires_grad_()
    with taking(1) if is_on[0] else nullcontext():
        loss = checkpoint(net, x, use_reentrant=False)
    with taking(1) if is_on[1] else nullcontext():
        loss.backward()
    assert_same_values(x.grad, torch.autograd.grad(net(x), x)[0], 0.02 * ("autocast" in name))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_code_follows_the_switch(dynamic, model, x):
    graphs = []
    compiled = torch.compile(model, backend=recording(graphs), fullgraph=True, dynamic=dynamic)
    wanted = with_gradients(model, x)
    for state in (partial(taking, CALLS), partial(taking, 0), nullcontext):
        with state():
            for got, want in zip(with_gradients(compiled, x), wanted, strict=True):
                assert_same_values(got, want)
    assert list(map(is_ours, graphs)) == [True, False]


def test_compiled_calls_have_the_types_and_layouts_of_compiled_pytorch(device):
    def function(x, theta):
        with torch.autocast(device, torch.bfloat16):
            modes = ("nearest", "bilinear", "bicubic", "area")
            results = [F.interpolate(x, scale_factor=2.0, mode=mode) for mode in modes]
            results.append(F.interpolate(x.float(), (2, 3), mode="bilinear", antialias=True))
            return [*results, F.pixel_unshuffle(x, 2), F.affine_grid(theta, (1, 1, 2, 500), False)]

    x = randn(2, 4, 6, 3, device=device, dtype=torch.bfloat16).movedim(-1, 1)
    theta = randn(1, 2, 3, device=device, dtype=torch.float32)
    wanted = torch.compile(function, backend=recording(graphs := []))(x, theta)
    with taking(6):
        results = torch.compile(function, backend=recording(graphs))(x, theta)
    stock, own = graphs
    assert own.code.count("cudnn_ops.") == 6 and not re.search("index|upsample|pool", own.code)
    # Inductor gives the layouts that were traced, which PyTorch's kernels do not always have.
    traced = [node.meta["val"] for node in stock.graph.output_node().args[0]]
    for got, want, like in zip(results, wanted, traced, strict=True):
        assert_same_values(got, want)
        assert_same_layout(got, like)


def test_compiling_works_in_inference_mode_and_after_a_graph_break(model, x):
    @torch.compiler.disable(recursive=False)
    def not_compiled(x):
        return torch.conv_transpose2d(x, model.up.weight)

    def both(x):
        return model(not_compiled(x))

    graphs = []
    with torch.inference_mode():
        with taking():
            got = torch.compile(both, backend=recording(graphs))(x)
        assert len(graphs) == 1
        assert_same_values(got, both(x))


def test_a_program_may_set_its_own_cache_tag(model, x):
    config = torch.compiler.config
    with taking(CALLS), config.patch(cache_key_tag="mine"):
        torch.compile(model, backend=recording(graphs := []))(x)
        assert re.fullmatch(r"mine\[cudnn_ops .*\]", config.cache_key_tag)
    assert is_ours(*graphs) and config.cache_key_tag == ""


def test_a_function_may_be_compiled_in_another_thread(model, x):
    compiled = torch.compile(model, backend=recording(graphs := []))
    with ThreadPoolExecutor(1) as pool:
        with taking(CALLS):
            got = pool.submit(compiled, x).result()
            assert "cudnn_ops" in pool.submit(lambda: torch.compiler.config.cache_key_tag).result()
            config = torch.compiler.config
            pool.submit(lambda: setattr(config, "cache_key_tag", config.cache_key_tag)).result()
        assert pool.submit(lambda: config.cache_key_tag).result() == ""
    assert is_ours(*graphs)
    assert_same_values(got, model(x))


COMPILING = """
import sys, torch
if sys.argv[1] == "on":
    import cudnn_ops.torch
    cudnn_ops.torch.enable(always=True)
compiled = torch.compile(lambda x, w: torch.conv_transpose2d(x, w))
x, w = torch.ones(2, 1, 1, 2, 2, device=sys.argv[2])
compiled(x, w)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    y = compiled(x, w)
print(y.sum().item(), any("cudnn_ops" in event.name for event in profile.events()))
"""


@pytest.mark.unsanitized
def test_a_graph_cached_with_the_switch_on_is_not_used_with_it_off(tmp_path, device):
    def run(state):
        done = processes.python(
            "-c", COMPILING, state, device, TORCHINDUCTOR_CACHE_DIR=str(tmp_path)
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("on") == "16.0 True\n"
    assert list((tmp_path / "aotautograd").iterdir())
    assert run("off") == "16.0 False\n"


@pytest.mark.gpu
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_inductor_keeps_the_calls_that_it_does_as_well(is_deterministic):
    def function(x):
        y = F.interpolate(F.interpolate(x, scale_factor=2.0), scale_factor=2.0, mode="bilinear")
        return F.pixel_shuffle(y, 2)

    torch.compiler.reset()
    x = torch.randn(8, 8, 256, 256, device="cuda")
    with taking(3 if is_deterministic else 1, always=False):  # noqa: SIM117
        with deterministic() if is_deterministic else nullcontext():
            got = with_gradients(torch.compile(function, fullgraph=True), x)
    for own, want in zip(got, with_gradients(function, x), strict=True):
        assert_same_values(own, want)


@pytest.mark.gpu
def test_a_training_step_can_be_captured_in_a_cuda_graph():
    model, x = Model("cuda"), randn(2, 4, 3, 4, device="cuda")
    with taking(), exact_convolutions():
        graphed = torch.cuda.make_graphed_callables(Model("cuda"), (x.clone().requires_grad_(),))
    assert counts()[1] == 0
    for own, want in zip(with_gradients(graphed, x + 1), with_gradients(model, x + 1), strict=True):
        assert_same_values(own, want)


class Resized(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return F.interpolate(torch.full((1, 1, 2, 2), float(index)), (3, 3), mode="area")


@pytest.mark.unsanitized
@pytest.mark.filterwarnings("ignore")
def test_forked_loaders_work_beside_a_training_step(model, x):
    loader = torch.utils.data.DataLoader(Resized(), num_workers=2, multiprocessing_context="fork")
    with deterministic(), ours.enable(always=x.is_cpu):
        model(x).sum().backward()
        assert [batch.mean().item() for batch in loader] == [0, 1, 2, 3]
        assert counts() == (CALLS, 0)


def test_distributed_tensors_are_left_and_distributed_models_are_taken(model, x, tmp_path, device):
    import torch.distributed as dist
    from torch.distributed.tensor import DeviceMesh, Replicate, distribute_tensor

    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        shared = distribute_tensor(x.cpu(), DeviceMesh("cpu", [0]), [Replicate()])
        weight = distribute_tensor(randn(4, 4, 1, 1), shared.device_mesh, [Replicate()])
        with leaving("a DTensor has operators of its own"):
            got = F.conv_transpose2d(shared, weight)
        assert torch.equal(got.to_local(), F.conv_transpose2d(shared, weight).to_local())
        with taking(CALLS):
            torch.nn.parallel.DistributedDataParallel(own := Model(device))(x).sum().backward()
    finally:
        dist.destroy_process_group()
    model(x).sum().backward()
    for got, want in zip(own.parameters(), model.parameters(), strict=True):
        assert_same_values(got.grad, want.grad)
