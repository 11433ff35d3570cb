"""Every private name of PyTorch's that this front uses, so that a new release is checked here.

Some are the only way to do a thing. The others save a microsecond on each call.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import _C
from torch._decomp import decompositions
from torch._functorch.utils import enable_single_level_autograd_function
from torch._guards import CompileContext
from torch._prims_common import suggest_memory_format as _suggest_memory_format
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.library import _scoped_library

Function = TypeVar("Function", bound=Callable[..., Any])

DIVERTED_RESIZE = decompositions, "_upsample_linear_vec"
TRACED_TYPES = FakeTensor, FunctionalTensor

any_requires_grad = _C._any_requires_grad
are_algorithms_deterministic = _C._get_deterministic_algorithms
count_dispatch_modes = _C._len_torch_dispatch_stack
empty_on_current_gpu = _C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
fp32_precision = _C._get_fp32_precision_getter
is_any_autocast_enabled = _C._is_any_autocast_enabled
is_cudnn_enabled = _C._get_cudnn_enabled
is_forward_mode_enabled = _C._is_fwd_grad_enabled
is_function_mode_enabled = _C._is_torch_function_mode_enabled
is_jit_tracing = _C._is_tracing
is_profiling = _C._autograd._profiler_enabled
native_functions = _C._nn
profiled = _C._profiler._RecordFunctionFast
require: Callable[[Any, Callable[[], str]], None] = torch._check  # as a traced program runs
reshaped_in_place = torch.ops.aten._unsafe_view.default  # whose result does not count as a view
scoped_library: Callable[..., AbstractContextManager[Any]] = _scoped_library
set_forward_mode = forward_ad._set_fwd_grad_enabled
single_level_function = enable_single_level_autograd_function
suggest_memory_format = _suggest_memory_format
will_run = _C._will_engine_execute_node

_AUTOCAST_KEYS = _C.DispatchKeySet(_C.DispatchKey.AutocastCPU).add(_C.DispatchKey.AutocastCUDA)
_BACKEND_SELECT = _C.DispatchKeySet(_C.DispatchKey.BackendSelect)
_AFTER_BACKEND_SELECT = _C._dispatch_keyset_full_after(_C.DispatchKey.BackendSelect)
_PYTHON_DISPATCHER = _C.DispatchKey.PythonDispatcher


def is_deterministic() -> bool:
    return _C._get_deterministic_algorithms() or _C._get_cudnn_deterministic()


def determinism() -> tuple[bool, bool]:
    """Whether all algorithms must be deterministic, and whether cuDNN's must."""
    return _C._get_deterministic_algorithms(), _C._get_cudnn_deterministic()


def is_forward_mode_active() -> bool:
    return forward_ad._current_level >= 0


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is at work."""
    return _C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_watched() -> bool:
    """Whether a dispatch mode, a tracer or one of those transforms sees the calls."""
    return bool(count_dispatch_modes() or is_transformed() or is_jit_tracing())


def current_gpu_getter() -> Callable[[], int]:
    return _C._cuda_getDevice


def current_stream_getter(device: int) -> Callable[[], int]:
    return partial(_C._cuda_getCurrentRawStream, device)


def below_autocast() -> AbstractContextManager[Any]:
    return _C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS)


def below_autograd(operator: Any, keys: Any, arguments: Sequence[Any]) -> Any:
    """Goes on with a call that has reached the operator's Autograd kernel."""
    with _C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & _C._after_autograd_keyset, *arguments)


def below_backend_select(operator: Any, keys: Any, arguments: Sequence[Any]) -> Any:
    return operator.redispatch(keys & _AFTER_BACKEND_SELECT, *arguments)


def stock_kernel(operator: Any, key: str) -> Callable[[Any, Sequence[Any]], Any]:
    """What an operator of PyTorch's does now for an autograd key. It takes keys and arguments."""
    call = torch.library.get_kernel(operator, key).call_boxed
    if not operator._can_decompose():  # it will go on below autograd, and should pass our kernel by
        return lambda keys, arguments: call(keys - _BACKEND_SELECT, *arguments)

    def composite(keys: Any, arguments: Sequence[Any]) -> Any:
        # Tracers turn on a dispatcher that prefers decompositions in Python.
        if count_dispatch_modes() and _C._dispatch_tls_is_dispatch_key_included(_PYTHON_DISPATCHER):
            return operator.decompose(*arguments)
        return call(keys, *arguments)

    return composite


def forget_dispatch(operator: Any) -> None:
    """The dispatcher in Python remembers which kernel it found for each key."""
    operator._dispatch_cache.clear()


def has_autocast_rule(name: str, device_type: str) -> bool:
    key = f"Autocast{device_type.upper()}"
    return bool(_C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key))


def convolves_channels_last(x: Any, w: Any, bias: Any, options: Sequence[Any]) -> bool:
    """`options` are the rest of aten.convolution's arguments. It raises if they are bad."""
    backend = _C._select_conv_backend(x, w, bias, *options)
    if w.dim() == 3:  # it takes signals as images of one row, and makes the input contiguous
        x, w = (x if x.is_contiguous() else w).unsqueeze(2), w.unsqueeze(2)
    return _C._conv_determine_backend_memory_format(x, w, backend) != torch.contiguous_format


def is_tracing() -> bool:
    """Whether something records the operators, or runs them on fake tensors."""
    modes = _C._TorchDispatchModeKey.__members__.values()
    return is_jit_tracing() or any(_C._get_dispatch_mode(mode) for mode in modes)


def is_compiling() -> bool:
    """Whether torch.compile, and not torch.export, traces this thread."""
    is_in_compiler = CompileContext.try_get() is not None
    return is_in_compiler and is_tracing() and not torch.compiler.is_exporting()


def is_dynamo_pass() -> bool:
    """While compiling, whether Dynamo itself makes the call, to learn its result's shape."""
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.FUNCTIONAL) is None


def guard_on(module: str, name: str) -> None:
    """The function that Dynamo is compiling becomes valid only for this global's present value."""
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource
    from torch._dynamo.symbolic_convert import InstructionTranslator, tls

    translator: InstructionTranslator | None = getattr(tls, "current_tx", None)
    if translator:  # which is gone if the compiler's later stages are put off until the first call
        source = AttrSource(translator.import_source(module), name)
        install_guard(source.make_guard(GuardBuilder.EQUALS_MATCH))


def never_compiled(function: Function) -> Function:
    """As torch.compiler.disable, at no cost to a call. Dynamo compiles what it finds running."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
