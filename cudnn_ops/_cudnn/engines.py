"""Chooses among cuDNN's engines for a graph, and runs the choice as a program's step."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from .. import _stack
from .._kernels import timing
from .._program import Allocate
from ..errors import CudnnError
from . import graph
from .graph import Descriptor
from .handles import Handle, handle
from .library import library

MAX_WORKSPACE = 2**32  # bytes
TIMED_ENGINES = 10
TIMING_MILLISECONDS = 50  # of running, after which no further engine is tried
TIMED_RUNS = 3


class Engine(NamedTuple):
    plan: Descriptor
    workspace: int


def usable_engines(operation: Descriptor, refused: set[str], owner: Handle) -> Iterator[Engine]:
    """Built on demand. Those that take seconds to compile serve only if there is no other."""
    deferred, found = [], False
    for config in graph.suggested_configs(operation):
        with suppress(CudnnError):  # the heuristics can count more than they fill
            notes = graph.notes(config)
            if notes & refused:
                continue
            if "RUNTIME_COMPILATION" in notes:
                deferred.append(config)
            elif built := _built(config, owner):
                found = True
                yield from built
    if not found:
        for config in deferred:
            yield from _built(config, owner)


def _built(config: Descriptor, owner: Handle) -> list[Engine]:
    try:
        engine = Engine(*graph.execution_plan(config, owner))
    except CudnnError:
        return []
    return [engine] if engine.workspace <= MAX_WORKSPACE else []


class Execution:
    """The step. Its first run may time several engines on the call's own arrays."""

    def __init__(
        self, operation: Descriptor, refused: set[str], slots: Sequence[int], timed: bool
    ) -> None:
        self._operation = operation  # the engines refer to it
        self._slots, self._to_be_timed = slots, timed
        # Another engine gives other bits, so a deterministic call runs out of memory instead.
        self._may_vary = "NONDETERMINISTIC" not in refused
        self._source = usable_engines(operation, refused, handle())
        # The best first. None is dropped: a graph may have captured it.
        self._engines: list[Engine] = []
        self._bound: tuple[object, Descriptor | None] = (None, None)
        self._lock = threading.Lock()  # an execution plan serves one thread at a time
        self.has_engine = next(self._candidates(), None) is not None

    def _candidates(self) -> Iterator[Engine]:
        yield from self._engines[:]
        for engine in self._source:
            self._engines.append(engine)
            yield engine

    def __call__(self, addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        tensors = tuple([addresses[slot] for slot in self._slots])
        with self._lock:
            if self._to_be_timed:
                self._to_be_timed = False
                if not _stack.is_capturing():
                    self._sort_by_time(tensors, stream, allocate)
            engine = self._engines[0]
            try:
                workspace = allocate(engine.workspace) if engine.workspace else 0
            except MemoryError as error:
                engine, workspace = self._smaller(engine.workspace, allocate, error)
            self._execute(engine, tensors, workspace, stream)

    def _smaller(self, too_much: int, allocate: Allocate, error: MemoryError) -> tuple[Engine, int]:
        if self._may_vary:
            for engine in self._candidates():
                if engine.workspace < too_much:
                    try:
                        return engine, allocate(engine.workspace) if engine.workspace else 0
                    except MemoryError:
                        too_much = engine.workspace
        raise error

    def _execute(
        self, engine: Engine, tensors: tuple[int, ...], workspace: int, stream: int
    ) -> None:
        # A pool tends to hand out the same addresses again, and a variant pack is costly to make.
        bound_to, pack = self._bound
        if pack is None or bound_to != (tensors, workspace):
            pack = graph.variant_pack(tensors, workspace)
            self._bound = (tensors, workspace), pack
        library().call(
            "cudnnBackendExecute", handle().on(stream), engine.plan.pointer, pack.pointer
        )

    def _sort_by_time(self, tensors: tuple[int, ...], stream: int, allocate: Allocate) -> None:
        """Twice over if time allows: the first round loads the engines, and leaves the GPU idle."""
        times: dict[Engine, float] = {}
        workspace, size, spent = 0, 0, 0.0
        for engine in chain.from_iterable(
            islice(self._candidates(), TIMED_ENGINES) for _ in range(2)
        ):
            with suppress(MemoryError, CudnnError):
                if engine.workspace > size:
                    workspace, size = allocate(engine.workspace), engine.workspace
                run = partial(self._execute, engine, tensors, workspace, stream)
                taken = timing.milliseconds(run, TIMED_RUNS, stream)
                times[engine] = min(taken, times.get(engine, taken))
                spent += taken * (TIMED_RUNS + 1)
            if spent > TIMING_MILLISECONDS:
                break
        self._engines.sort(key=lambda engine: times.get(engine, float("inf")))
