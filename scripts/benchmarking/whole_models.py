"""Whole models with the switch and fuse_attention, beside stock PyTorch."""

import copy
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from cudnn_ops.torch import enable, fuse_attention

from .models import MODELS, NO_SLOWER, Edit, Forward, Model
from .rows import relative_error

Record = dict[str, Any]

MIN_ROUNDS, MAX_ROUNDS, SECONDS = 4, 60, 5  # for each model
BYTES_PER_PROCESS = 28 * 2**30  # of the GPU's memory
TOLERANCE = 5e-2  # of the loss or the result, after many layers in bfloat16


def run() -> Iterator[Record]:
    """Several processes check the models, which also compiles the kernels. Then one times them."""
    torch.cuda.empty_cache()
    processes = max(torch.cuda.mem_get_info()[0] // BYTES_PER_PROCESS, 1)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        checks = list(pool.map(check, MODELS))
    # Once the profiler has run in a process, its launches stay slower. So the clock comes first.
    clocked = [by_the_clock(model) for model in MODELS]
    for model, checked, figures in zip(MODELS, checks, clocked, strict=True):
        yield judged(model, checked | figures | by_the_profiler(model))


class Side:
    """A model with the switch on or off."""

    def __init__(self, model: Model, module: nn.Module, forward: Forward, is_on: bool) -> None:
        self.model, self.module, self.forward, self.is_on = model, module, forward, is_on
        if model.is_trained:  # at a rate of 0, so that every step is the same
            self.optimizer = torch.optim.AdamW(module.parameters(), lr=0, fused=True)

    @contextmanager
    def active(self, is_deterministic: bool = False) -> Iterator[None]:
        torch.use_deterministic_algorithms(is_deterministic or self.model.is_deterministic)
        try:
            with enable() if self.is_on else nullcontext():
                yield
        finally:
            torch.use_deterministic_algorithms(False)

    def step(self) -> list[Tensor]:
        """Gives the loss and the gradients, or the result."""
        torch.manual_seed(0)
        autocast = torch.autocast("cuda", torch.bfloat16, enabled=self.model.is_autocast)
        with autocast, torch.set_grad_enabled(self.model.is_trained):
            result = self.forward(self.module)
        if not self.model.is_trained:
            return [result]
        result.backward()
        self.optimizer.step()
        gradients = [p.grad for p in self.optimizer.param_groups[0]["params"] if p.grad is not None]
        self.optimizer.zero_grad()
        return [result.detach(), *gradients]


def _sides(model: Model) -> tuple[Side, Side]:
    """On, and off."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        module, forward = model.build()
    fused = copy.deepcopy(module.cuda().train(model.is_trained))
    fuse_attention(fused)
    before, after = forward if isinstance(forward, Edit) else (forward, forward)
    return Side(model, fused, after, is_on=True), Side(model, module, before, is_on=False)


def check(model: Model) -> Record:
    sides, results = _sides(model), []
    for side in sides:
        with side.active():
            results.append(side.step()[0])
    try:
        error = relative_error(results[0], results[1].double(), TOLERANCE)
    except AssertionError as failure:
        raise AssertionError(f"{model.name}: {failure}") from None
    repeats = [_repeats(side) for side in sides]
    del sides, side, results
    torch.cuda.empty_cache()
    return {"name": model.name, "relative_error": error, "repeats": repeats}


def _repeats(side: Side) -> str:
    """Whether two steps under deterministic algorithms give the same bits."""
    try:
        with side.active(is_deterministic=True):
            first, second = side.step(), side.step()
    except RuntimeError as error:
        if "deterministic implementation" not in str(error):
            raise
        return f"refused: {str(error).split()[0]}"
    return "yes" if all(map(torch.equal, first, second)) else "no"


@contextmanager
def _timed_sides(model: Model) -> Iterator[tuple[Side, Side]]:
    """After one step each, with cuDNN's flags as a program has them by default."""
    print(model.name, file=sys.stderr, flush=True)
    with torch.backends.cudnn.flags(enabled=True):
        sides = _sides(model)
        for side in sides:
            with side.active():
                side.step()
        yield sides


def _of_each(sides: tuple[Side, Side], measure: Callable[[Side], float]) -> list[float]:
    figures = []
    for side in sides:
        with side.active():
            figures.append(measure(side))
    return figures


def by_the_clock(model: Model) -> Record:
    """Each figure is a pair: on, and off. The two take turns, since the host's speed drifts."""
    with _timed_sides(model) as sides:
        memory, rounds = _of_each(sides, _peak_gibibytes), []
        end = time.perf_counter() + SECONDS
        while len(rounds) < (MAX_ROUNDS if time.perf_counter() < end else MIN_ROUNDS):
            rounds.append(_of_each(sides, _wall_milliseconds))
    walls = [statistics.median(times) for times in zip(*rounds, strict=True)]
    return {"wall": walls, "memory": memory}


def by_the_profiler(model: Model) -> Record:
    with _timed_sides(model) as sides:
        return {"gpu time": _of_each(sides, _gpu_milliseconds)}


def judged(model: Model, record: Record) -> Record:
    least = {"wall": model.wall, "gpu time": model.gpu, "memory": model.memory}
    met = all(record[key][1] >= record[key][0] * (factor or 0) for key, factor in least.items())
    return record | {"target": _target(model), "met": met}


def _target(model: Model) -> str:
    wall = "no slower" if model.wall == NO_SLOWER else f"wall {model.wall}"
    others = {"GPU": model.gpu, "memory": model.memory}
    return ", ".join([wall, *[f"{name} {factor}" for name, factor in others.items() if factor]])


def _wall_milliseconds(side: Side) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    side.step()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def _gpu_milliseconds(side: Side) -> float:
    """The sum over a step's kernels and copies."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        _wall_milliseconds(side)
    on_gpu = torch.autograd.DeviceType.CUDA
    events = [e for e in profile.events() if e.device_type == on_gpu and not e.is_user_annotation]
    return sum(event.device_time for event in events) / 1e3


def _peak_gibibytes(side: Side) -> float:
    """Beyond the weights, the inputs and the optimiser's state."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    side.step()
    return (torch.cuda.max_memory_allocated() - before) / 2**30
