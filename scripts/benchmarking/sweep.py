"""Random calls through cudnn_ops.torch beside eager PyTorch, forward and backward."""

import multiprocessing
import os
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cudnn_ops.torch import enable, report

from . import timing
from .random_calls import Call, draw
from .rows import relative_error

Record = dict[str, Any]

CALLS = 390
GROUPS = 3
MAX_PROCESSES = 16  # each of which holds a few GiB of the GPU's memory
SLACK_RATIO, SLACK_MICROSECONDS = 1.1, 2  # beyond both together, a call has lost
SWITCH_SLACK_MICROSECONDS = 15  # by the clock
SWITCH_ROUNDS, LONG_MICROSECONDS = 9, 3000  # a longer call is timed in one round
COMPOSED = ("spatial_transformer", "deformable_attention")  # PyTorch rounds between their parts

# Against PyTorch in float32 at least. In float32, convolutions use TF32, and positions are rounded.
TOLERANCE = {torch.float64: 1e-6, torch.float32: 2e-3, torch.float16: 2e-3, torch.bfloat16: 1e-2}
# A position next to a tie or a kink may rightly round to either side, where the result is another.
STEP_TOLERANCE = 5e-2


def run(seed: int) -> Iterator[Record]:
    """Many processes check the calls, which also compiles the kernels. Then one times them."""
    processes, spawn = min(os.cpu_count() or 1, MAX_PROCESSES), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, spawn) as pool:
        errors = list(pool.map(partial(check, seed), range(CALLS)))
    for index, error in enumerate(errors):
        call = draw(seed, index)
        print(f"[{index + 1}/{CALLS}] {call.name}", file=sys.stderr, flush=True)
        yield {"seed": seed, "relative_error": error} | measure(call)


def _pass(function: Callable[..., Tensor], arguments: Sequence[Tensor], dy: Tensor) -> list[Tensor]:
    y = function(*arguments)
    return [y, *torch.autograd.grad(y, arguments, dy)]


def check(seed: int, index: int) -> float:
    call = draw(seed, index)
    arguments = call.arguments()
    dy = torch.randn_like(call.ours(*arguments))
    got = _pass(call.ours, arguments, dy)
    wide = torch.promote_types(call.dtype, torch.float32)
    widened = [t.detach().to(wide).requires_grad_() for t in arguments]
    wanted = _pass(call.exact or call.eager, widened, dy.to(wide))
    with enable():
        switched = _pass(call.eager, arguments, dy)
    error = _error(call, got, wanted)
    if call.family not in COMPOSED and _was_taken():
        error = max(error, _error(call, switched, wanted))
    torch.cuda.empty_cache()
    return error


def _error(call: Call, got: list[Tensor], wanted: list[Tensor]) -> float:
    errors = []
    for place, (own, want) in enumerate(zip(got, wanted, strict=True)):
        tolerance = STEP_TOLERANCE if place in call.with_steps else TOLERANCE[call.dtype]
        largest = torch.finfo(call.dtype).max  # a matrix's gradient can rightly overflow float16
        own, want = (t.detach().clamp(-largest, largest) for t in (own, want))
        try:
            errors.append(relative_error(own, want, tolerance))
        except AssertionError as error:
            raise AssertionError(f"{call.name}, result {place}: {error}") from None
    return max(errors)


def measure(call: Call) -> Record:
    """Each time is a pair: ours, and PyTorch's."""
    arguments = call.arguments()
    ours, eager = (_times(function, arguments) for function in (call.ours, call.eager))
    times = {part: (ours[part], eager[part]) for part in ours}
    met = not any(loses(*times[part]) for part in ("forward", "backward"))
    switch = _switch_times(call, arguments, eager["clock"])
    return {"family": call.family, "name": call.name, **times, "met": met, **switch}


def _switch_times(call: Call, arguments: Sequence[Tensor], microseconds: float) -> Record:
    """PyTorch's function by the clock, with the switch on and off in turns."""
    both = partial(_pass, call.eager, arguments, torch.randn_like(call.eager(*arguments)))
    on, off = [], []
    for _ in range(SWITCH_ROUNDS if microseconds < LONG_MICROSECONDS else 1):
        with enable():
            both()
            on.append(timing.clock_microseconds(both, 1))
        both()
        off.append(timing.clock_microseconds(both, 1))
    pair = statistics.median(on), statistics.median(off)
    met = not loses(*pair, SWITCH_SLACK_MICROSECONDS)
    return {"switch": pair, "taken": _was_taken(), "switch met": met}


def _times(function: Callable[..., Tensor], arguments: Sequence[Tensor]) -> dict[str, float]:
    y = function(*arguments)
    dy = torch.randn_like(y)
    backward = partial(torch.autograd.grad, y, arguments, dy, retain_graph=True)
    return {
        "forward": timing.gpu_microseconds(partial(function, *arguments), GROUPS),
        "backward": timing.gpu_microseconds(backward, GROUPS),
        "clock": timing.clock_microseconds(partial(_pass, function, arguments, dy), GROUPS),
    }


def _was_taken() -> bool:
    return bool(re.search(r"[1-9]\d* taken", report()))


def loses(ours: float, eager: float, slack: float = SLACK_MICROSECONDS) -> bool:
    return ours > SLACK_RATIO * eager + slack
