"""Every private name of PyTorch's that this front uses, so that a new release is checked here.

Some are the only way to do a thing. The others save a microsecond on each call.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import _C
from torch._functorch.utils import enable_single_level_autograd_function
from torch._prims_common import suggest_memory_format as _suggest_memory_format
from torch.autograd import forward_ad

any_requires_grad = _C._any_requires_grad
count_dispatch_modes = _C._len_torch_dispatch_stack
empty_on_current_gpu = _C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
fp32_precision = _C._get_fp32_precision_getter
is_any_autocast_enabled = _C._is_any_autocast_enabled
is_forward_mode_enabled = _C._is_fwd_grad_enabled
is_function_mode_enabled = _C._is_torch_function_mode_enabled
is_jit_tracing = _C._is_tracing
is_profiling = _C._autograd._profiler_enabled
profiled = _C._profiler._RecordFunctionFast
require: Callable[[Any, Callable[[], str]], None] = torch._check  # as a traced program runs
set_forward_mode = forward_ad._set_fwd_grad_enabled
single_level_function = enable_single_level_autograd_function
suggest_memory_format = _suggest_memory_format
will_run = _C._will_engine_execute_node

_AUTOCAST_KEYS = _C.DispatchKeySet(_C.DispatchKey.AutocastCPU).add(_C.DispatchKey.AutocastCUDA)


def is_deterministic() -> bool:
    return _C._get_deterministic_algorithms() or _C._get_cudnn_deterministic()


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation is at work."""
    return _C._are_functorch_transforms_active() or forward_ad._current_level >= 0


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
