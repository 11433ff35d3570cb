"""Every private name of PyTorch's that this front uses, so that a new release is checked here.

Some are the only way to do a thing. The others save a microsecond on each call. None that is
missing stops the import: using it raises UnsupportedError, and the switch does not use it.
"""

import pkgutil
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

import torch

from ..errors import UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])


def lacking(names: Sequence[str]) -> str:
    return f"it lacks {', '.join(names)}"


def _misfit(names: Sequence[str]) -> str:
    return f"cudnn_ops does not fit PyTorch {torch.__version__}: {lacking(names)}"


class Names:
    """Some private names. `look_up` makes each an attribute, from its "module:dotted.path".

    A few attributes are never read. They are listed so that `look_up` checks a name that the code
    reaches in another way, such as `_dispatch_cache` on any operator.
    """

    def __init__(self, **paths: str) -> None:
        self.paths = paths

    def __getattr__(self, name: str) -> Any:
        if name not in self.paths:
            raise AttributeError(name)
        return partial(_refuse, self.paths[name])

    def look_up(self) -> list[str]:
        """Gives those that are missing."""
        missing = []
        for name, path in self.paths.items():
            try:
                setattr(self, name, pkgutil.resolve_name(path))
            except (AttributeError, ImportError):
                missing.append(path.replace(":", "."))
        return missing


def _refuse(path: str, *arguments: object) -> None:
    raise UnsupportedError(f"{_misfit([path.replace(':', '.')])}. To fix it, upgrade cudnn_ops")


_ON_CUDA = {
    "current_gpu": "torch:_C._cuda_getDevice",
    "current_stream": "torch:_C._cuda_getCurrentRawStream",
    "empty_on_current_gpu": "torch:_C._dynamo.guards._empty_strided_cuda",
}
# What the operators need. The switch runs them, so it needs these too.
FRONT = Names(
    after_autograd="torch:_C._after_autograd_keyset",
    any_requires_grad="torch:_C._any_requires_grad",
    are_algorithms_deterministic="torch:_C._get_deterministic_algorithms",
    are_transforms_active="torch:_C._are_functorch_transforms_active",
    below_autograd="torch:_C._AutoDispatchBelowAutograd",
    count_dispatch_modes="torch:_C._len_torch_dispatch_stack",
    excluding_keys="torch:_C._ExcludeDispatchKeyGuard",
    forward_mode_level="torch.autograd.forward_ad:_current_level",
    fp32_precision="torch:_C._get_fp32_precision_getter",
    is_any_autocast_enabled="torch:_C._is_any_autocast_enabled",
    is_cudnn_deterministic="torch:_C._get_cudnn_deterministic",
    is_forward_mode_enabled="torch:_C._is_fwd_grad_enabled",
    is_function_mode_enabled="torch:_C._is_torch_function_mode_enabled",
    is_jit_tracing="torch:_C._is_tracing",
    is_profiling="torch:_C._autograd._profiler_enabled",
    key="torch:_C.DispatchKey",
    key_set="torch:_C.DispatchKeySet",
    require="torch:_check",
    reshaped_in_place="torch:ops.aten._unsafe_view.default",
    set_forward_mode="torch.autograd.forward_ad:_set_fwd_grad_enabled",
    single_level_base="torch.autograd.function:_SingleLevelFunction",
    single_level_function="torch._functorch.utils:enable_single_level_autograd_function",
    unpack_dual="torch:_unpack_dual",
    will_run="torch:_C._will_engine_execute_node",
    **(_ON_CUDA if torch.version.cuda else {}),
)
PROFILER = Names(labelled="torch:_C._profiler._RecordFunctionFast")
# What the switch needs for any function. `enable` looks up these and the next two groups.
SWITCH = Names(
    can_decompose="torch._ops:OpOverload._can_decompose",
    compile_context="torch._guards:CompileContext.try_get",
    dispatch_cache="torch:ops.aten.pixel_shuffle.default._dispatch_cache",
    dispatch_mode="torch:_C._get_dispatch_mode",
    fake_tensor="torch._subclasses.fake_tensor:FakeTensor",
    frame_actions="torch:_C._dynamo.eval_frame._FrameAction",
    frame_strategy="torch:_C._dynamo.eval_frame._FrameExecStrategy",
    functional_tensor="torch._subclasses.functional_tensor:FunctionalTensor",
    is_cudnn_enabled="torch:_C._get_cudnn_enabled",
    is_key_included="torch:_C._dispatch_tls_is_dispatch_key_included",
    keys_after="torch:_C._dispatch_keyset_full_after",
    mode_keys="torch:_C._TorchDispatchModeKey",
    scoped_library="torch.library:_scoped_library",
    set_frame_strategy="torch:_C._dynamo.eval_frame.set_code_exec_strategy",
)
DIVERTED_NAME = "_upsample_linear_vec"
# For interpolate. The hooks for attention and deform_conv2d need `saved_tensor_hooks` too.
RESIZES = Names(
    diverted=f"torch._decomp.decompositions:{DIVERTED_NAME}",
    diverted_module="torch._decomp.decompositions:",
    has_kernel="torch:_C._dispatch_has_kernel_for_dispatch_key",
    native_functions="torch:_C._nn",
    saved_tensor_hooks="torch:_C._autograd._top_saved_tensors_default_hooks",
)
# For the transposed and the depthwise convolutions.
CONVOLUTIONS = Names(
    call_for_key="torch:ops.aten.conv2d.default._op_dk",
    depthwise_kernel="torch:ops.aten._conv_depthwise2d.default",
    depthwise_function="torch:_C._nn._conv_depthwise2d",
    layer_method="torch.nn:Conv2d._conv_forward",
    python_kernels="torch:ops.aten.conv2d.default.py_kernels",
    with_python_dispatcher="torch:_C._EnablePythonDispatcher",
    without_overrides="torch:_C.DisableTorchFunction",
    without_python_dispatcher="torch:_C._DisablePythonDispatcher",
    memory_format="torch:_C._conv_determine_backend_memory_format",
    select_backend="torch:_C._select_conv_backend",
)
# For the switch under torch.compile. These take seconds to import, so they wait for a compilation.
DYNAMO = Names(
    attribute_source="torch._dynamo.source:AttrSource",
    equals="torch._dynamo.guards:GuardBuilder.EQUALS_MATCH",
    install_guard="torch._dynamo.guards:install_guard",
    thread_state="torch._dynamo.symbolic_convert:tls",
)
INDUCTOR = Names(cacheable_functions="torch._inductor.config:unsafe_marked_cacheable_functions")

MISSING_FROM_FRONT = FRONT.look_up()

any_requires_grad: Callable[..., bool] = FRONT.any_requires_grad
are_algorithms_deterministic: Callable[[], bool] = FRONT.are_algorithms_deterministic
count_dispatch_modes: Callable[[], int] = FRONT.count_dispatch_modes
fp32_precision: Callable[[str, str], str] = FRONT.fp32_precision
is_any_autocast_enabled: Callable[[], bool] = FRONT.is_any_autocast_enabled
is_function_mode_enabled: Callable[[], bool] = FRONT.is_function_mode_enabled
is_jit_tracing: Callable[[], bool] = FRONT.is_jit_tracing
is_profiling: Callable[[], bool] = FRONT.is_profiling
require: Callable[[Any, Callable[[], str]], None] = FRONT.require  # as a traced program runs
reshaped_in_place = FRONT.reshaped_in_place  # whose result does not count as a view
_are_transforms_active: Callable[[], bool] = FRONT.are_transforms_active
_is_cudnn_deterministic: Callable[[], bool] = FRONT.is_cudnn_deterministic
_forward_ad = torch.autograd.forward_ad

# A Function that one level of torch.func may apply. Without that class, torch.func fails.
SINGLE_LEVEL_BASE: type = vars(FRONT).get("single_level_base", torch.autograd.Function)

if _missing := PROFILER.look_up():
    warnings.warn(f"{_misfit(_missing)}, so profiles omit our calls", RuntimeWarning, stacklevel=1)
profiled = (lambda *_: nullcontext()) if _missing else PROFILER.labelled


def determinism_and_tf32(operation: str) -> tuple[bool, ...]:
    # Both of PyTorch's TF32 interfaces end in this value. `allow_tf32` raises once they are mixed.
    is_tf32 = fp32_precision("cuda", operation) == "tf32"
    return are_algorithms_deterministic(), _is_cudnn_deterministic(), is_tf32


def determinism() -> tuple[bool, ...]:
    """Whether all algorithms must be deterministic, and whether cuDNN's must."""
    return are_algorithms_deterministic(), _is_cudnn_deterministic()


def is_recording() -> bool:
    """Whether autograd does. A program can turn gradients on in inference mode, to no effect."""
    return torch.is_grad_enabled() and not torch.is_inference_mode_enabled()


def is_forward_mode_active() -> bool:
    return _forward_ad._current_level >= 0


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is at work."""
    return _are_transforms_active() or _forward_ad._current_level >= 0


def is_watched() -> bool:
    """Whether a dispatch mode, a tracer or one of those transforms sees the calls."""
    return bool(count_dispatch_modes() or is_transformed() or is_jit_tracing())


@cache
def _autocast_keys() -> Any:
    return FRONT.key_set(FRONT.key.AutocastCPU).add(FRONT.key.AutocastCUDA)


def below_autocast() -> AbstractContextManager[Any]:
    guard: AbstractContextManager[Any] = FRONT.excluding_keys(_autocast_keys())
    return guard


def below_autograd(operator: Any, keys: Any, arguments: Sequence[Any]) -> Any:
    """Goes on with a call that has reached the operator's Autograd kernel."""
    with FRONT.below_autograd():
        return operator.redispatch(keys & FRONT.after_autograd, *arguments)


def below_backend_select(operator: Any) -> Callable[[Any, Sequence[Any]], Any]:
    """What an operator of PyTorch's does after that key. It takes keys and arguments."""
    after = SWITCH.keys_after(FRONT.key.BackendSelect)
    return lambda keys, arguments: operator.redispatch(keys & after, *arguments)


def stock_kernel(operator: Any, key: str) -> Callable[[Any, Sequence[Any]], Any]:
    """What an operator of PyTorch's does now for an autograd key. It takes keys and arguments."""
    call = torch.library.get_kernel(operator, key).call_boxed
    backend_select, in_python = FRONT.key_set(FRONT.key.BackendSelect), FRONT.key.PythonDispatcher
    if not SWITCH.can_decompose(operator):  # it goes on below autograd, and should pass ours by
        return lambda keys, arguments: call(keys - backend_select, *arguments)

    def composite(keys: Any, arguments: Sequence[Any]) -> Any:
        # Tracers turn on a dispatcher that prefers decompositions in Python.
        if count_dispatch_modes() and SWITCH.is_key_included(in_python):
            return operator.decompose(*arguments)
        return call(keys, *arguments)

    return composite


@contextmanager
def composite_in_python(operator: Any, kernel: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile, the dispatcher in Python calls `kernel` with the stock one and the arguments."""
    key, table = FRONT.key.CompositeImplicitAutograd, operator.py_kernels
    before = table.get(key)
    table[key] = partial(kernel, before or partial(operator._op_dk, key))
    forget_dispatch(operator)
    try:
        yield
    finally:
        table.pop(key, None)
        table.update({key: before} if before else {})
        forget_dispatch(operator)


def forget_dispatch(operator: Any) -> None:
    """The dispatcher in Python remembers which kernel it found for each key."""
    operator._dispatch_cache.clear()


def has_autocast_rule(name: str, device_type: str) -> bool:
    return bool(RESIZES.has_kernel(f"aten::{name}", f"Autocast{device_type.upper()}"))


def has_saved_tensor_hooks() -> bool:
    """As it does within a checkpoint."""
    return RESIZES.saved_tensor_hooks(False) is not None


def convolves_channels_last(x: Any, w: Any, bias: Any, options: Sequence[Any]) -> bool:
    """`options` are the rest of aten.convolution's arguments. It raises if they are bad."""
    backend = CONVOLUTIONS.select_backend(x, w, bias, *options)
    if w.dim() == 3:  # it takes signals as images of one row, and makes the input contiguous
        x, w = (x if x.is_contiguous() else w).unsqueeze(2), w.unsqueeze(2)
    return bool(CONVOLUTIONS.memory_format(x, w, backend) != torch.contiguous_format)


def is_traced(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, SWITCH.fake_tensor | SWITCH.functional_tensor)


def is_tracing() -> bool:
    """Whether something records the operators, or runs them on fake tensors."""
    modes = SWITCH.mode_keys.__members__.values()
    return is_jit_tracing() or any(SWITCH.dispatch_mode(mode) for mode in modes)


def is_compiling() -> bool:
    """Whether torch.compile, and not torch.export, traces this thread."""
    is_in_compiler = SWITCH.compile_context() is not None
    return is_in_compiler and is_tracing() and not torch.compiler.is_exporting()


def is_dynamo_pass() -> bool:
    """While compiling, whether Dynamo itself makes the call, to learn its result's shape."""
    return SWITCH.dispatch_mode(SWITCH.mode_keys.FUNCTIONAL) is None


def guard_on(module: str, name: str) -> None:
    """The function that Dynamo is compiling becomes valid only for this global's present value."""
    if missing := DYNAMO.look_up():
        raise AttributeError(lacking(missing))
    translator = getattr(DYNAMO.thread_state, "current_tx", None)
    if translator:  # which is gone if the compiler's later stages are put off until the first call
        source = DYNAMO.attribute_source(translator.import_source(module), name)
        DYNAMO.install_guard(source.make_guard(DYNAMO.equals))


def mark_cacheable(function: Callable[..., Any]) -> None:
    """Or a graph that calls it would miss the cache on disk. Each thread has its own marks."""
    if not INDUCTOR.look_up():
        name = f"{function.__module__}.{function.__name__}"
        INDUCTOR.cacheable_functions[name] = name


def never_compiled(function: Function) -> Function:
    """As torch.compiler.disable, at no cost to a call. Dynamo compiles what it finds running."""
    skip = SWITCH.frame_actions.SKIP
    SWITCH.set_frame_strategy(function.__code__, SWITCH.frame_strategy(skip, skip))
    return function


def constant_when_compiled(function: Function) -> Function:
    """As torch.compiler.assume_constant_result, which takes a second to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_run_by_inductor() -> bool:
    """Whether the code that Inductor has generated is among the callers."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(name.startswith("torch._inductor.runtime.compile_tasks") for name in callers)
