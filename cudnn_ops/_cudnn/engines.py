"""Chooses among cuDNN's engines for a graph, and runs the choice as a program's step."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from .._core.program import Allocate
from .._runtime import driver, lifetimes, stack, timing
from ..errors import CudnnError, SetupError
from . import graph
from .graph import Descriptor
from .handles import handle
from .library import library

# One engine may lack a library that the others do without, so a SetupError does not end the search.
ENGINE_FAILURES = (CudnnError, SetupError)

MAX_WORKSPACE = 2**32  # bytes
TIMED_ENGINES, FINALISTS = 10, 5
MAX_PACKS = 32  # kept for a signature, which every block of a model may share
TIMED_RUNS = 3
CAREFUL_MILLISECONDS = 25  # once the timed runs have taken this long, each engine gets only one
TIMING_MILLISECONDS = 400  # once they have taken this long, no further engine is tried


class Search(Enum):
    """Which engines a first run times."""

    NONE = auto()
    SUGGESTED = auto()  # the first TIMED_ENGINES
    EVERY_KIND = auto()  # also one configuration of each other engine that is ready to run
    COMPILED_TOO = auto()  # also the first that cuDNN must compile


class Config(NamedTuple):
    descriptor: Descriptor
    is_compiled: bool  # by cuDNN, as its plan is built
    engine: int


class Engine(NamedTuple):
    plan: Descriptor
    workspace: int


class Refusals(NamedTuple):
    notes: set[str]
    indices: set[int]

    def bars(self, index: int, notes: set[str]) -> bool:
        return index in self.indices or bool(notes & self.notes)


def usable_configs(
    operation: Descriptor, refused: Refusals, faults: list[SetupError]
) -> Iterator[Config]:
    """The likely fastest first, but those that cuDNN must compile come last.

    Signs of a broken install are added to `faults`.
    """
    deferred = []
    for config in _suggested_configs(operation, faults):
        with _skipping_failure(faults):  # the heuristics can count more than they fill
            index, notes = graph.engine_of(config)
            if refused.bars(index, notes):
                continue
            if "RUNTIME_COMPILATION" in notes:
                deferred.append(Config(config, True, index))
            else:
                yield Config(config, False, index)
    yield from deferred


def _suggested_configs(operation: Descriptor, faults: list[SetupError]) -> Iterator[Descriptor]:
    for mode in graph.HEURISTICS:
        with _skipping_failure(faults):
            yield from graph.suggested_configs(operation, mode)


@contextmanager
def _skipping_failure(faults: list[SetupError]) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        faults.append(error.with_traceback(None))
    except CudnnError:
        pass


class Execution:
    """The step. Its first run may time several engines on the call's own arrays."""

    def __init__(
        self, operation: Descriptor, refused: Refusals, slots: Sequence[int], search: Search
    ) -> None:
        self._operation, self._refused = operation, refused
        self._slots, self._search = slots, search
        self._is_deterministic, self._has_run = "NONDETERMINISTIC" in refused.notes, False
        # The best first. None is dropped: a graph may have captured it.
        self._engines: list[Engine] = []
        self._configs_tried = 0
        self._packs: dict[tuple[object, int], graph.VariantPack] = {}
        self._lock = threading.Lock()  # an execution plan serves one thread at a time
        faults: list[SetupError] = []
        self.has_engine = next(self._further_engines(faults, may_compile=True), None) is not None
        if faults and not self.has_engine:
            raise faults[0]

    @property
    def workspace(self) -> int:
        return self._engines[0].workspace

    @property
    def will_time_engines(self) -> bool:
        return self._search is not Search.NONE

    def _candidates(self, may_compile: bool = True) -> Iterator[Engine]:
        return chain(self._engines[:], self._further_engines([], may_compile))

    def _further_engines(self, faults: list[SetupError], may_compile: bool) -> Iterator[Engine]:
        """Built on demand. cuDNN is asked afresh, since its suggestions take 0.7 MB to keep."""
        configs = usable_configs(self._operation, self._refused, faults)
        for config in islice(configs, self._configs_tried, None):
            if config.is_compiled and not may_compile:
                return
            self._configs_tried += 1
            yield from self._built(config, faults)

    def _built(self, config: Config, faults: list[SetupError]) -> list[Engine]:
        """Its engine, unless that cannot be had."""
        with _skipping_failure(faults):
            engine = Engine(*graph.execution_plan(config.descriptor, handle()))
            if config.is_compiled:  # unloading its code would wait for the whole device
                lifetimes.keep_forever(engine)
            if engine.workspace <= MAX_WORKSPACE:
                self._engines.append(engine)
                return [engine]
        return []

    def _other_kinds(self) -> Iterator[Engine]:
        """The first configuration of each engine that is ready to run and has not had one tried."""
        seen = set()
        for place, config in enumerate(usable_configs(self._operation, self._refused, [])):
            if config.is_compiled:
                return
            if place >= self._configs_tried and config.engine not in seen:
                yield from self._built(config, [])
            seen.add(config.engine)

    def _first_compiled(self) -> list[Engine]:
        """The first engine that cuDNN must compile, unless it has been tried."""
        for place, config in enumerate(usable_configs(self._operation, self._refused, [])):
            if config.is_compiled:
                return self._built(config, []) if place >= self._configs_tried else []
        return []

    def __call__(self, addresses: Sequence[int], stream: int, allocate: Allocate) -> None:
        tensors = tuple([addresses[slot] for slot in self._slots])
        with self._lock:
            if self._search is not Search.NONE:
                search, self._search = self._search, Search.NONE
                if not stack.is_capturing():
                    with driver.relaxed_capture_mode():
                        self._sort_by_time(search, tensors, stream, allocate)
            try:
                self._run(self._engines[0], tensors, stream, allocate)
            except (MemoryError, *ENGINE_FAILURES) as error:
                if not self._run_another(isinstance(error, MemoryError), tensors, stream, allocate):
                    raise
            self._has_run = True

    def _run(
        self, engine: Engine, tensors: tuple[int, ...], stream: int, allocate: Allocate
    ) -> None:
        workspace = allocate(engine.workspace) if engine.workspace else 0
        self._execute(engine, tensors, workspace, stream)

    def _run_another(
        self, lacked_memory: bool, tensors: tuple[int, ...], stream: int, allocate: Allocate
    ) -> bool:
        """Whether one ran in place of the first. Unless memory was short, it stays the first."""
        # Another engine gives other bits, so a deterministic call keeps one that has ever run.
        if self._is_deterministic and (lacked_memory or self._has_run):
            return False
        too_much = self._engines[0].workspace if lacked_memory else math.inf
        for engine in islice(self._candidates(), 1, None):
            if engine.workspace >= too_much:
                continue
            try:
                self._run(engine, tensors, stream, allocate)
            except MemoryError:
                if self._is_deterministic:
                    raise
                too_much = engine.workspace
            except ENGINE_FAILURES:
                continue
            else:
                if not lacked_memory:
                    self._engines.sort(key=lambda other: other is not engine)
                return True
        return False

    def _execute(
        self, engine: Engine, tensors: tuple[int, ...], workspace: int, stream: int
    ) -> None:
        # A pool tends to hand out the same addresses again, and a variant pack is costly to make.
        pack = self._packs.get((tensors, workspace))
        if pack is None:
            if len(self._packs) >= MAX_PACKS:
                self._packs.clear()
            pack = self._packs[tensors, workspace] = graph.VariantPack(tensors, workspace)
        plan = engine.plan.pointer
        library().call("cudnnBackendExecute", handle().on(stream), plan, pack.pointer)

    def _contestants(self, search: Search) -> Iterator[Engine]:
        suggested = islice(self._candidates(may_compile=False), TIMED_ENGINES)
        yield from islice(suggested, 1)
        if search is Search.COMPILED_TOO:  # before a slow engine has used up the time
            yield from self._first_compiled()
        yield from suggested
        if search is not Search.SUGGESTED:
            yield from self._other_kinds()

    def _sort_by_time(
        self, search: Search, tensors: tuple[int, ...], stream: int, allocate: Allocate
    ) -> None:
        """The best few are timed again: the first round loads engines, and leaves the GPU idle."""
        times: dict[Engine, float] = {}
        workspace, size, spent = 0, 0, 0.0

        def rounds() -> Iterator[Engine]:
            yield from self._contestants(search)
            yield from sorted(times, key=times.__getitem__)[:FINALISTS]

        for engine in rounds():
            runs = TIMED_RUNS if spent < CAREFUL_MILLISECONDS else 1
            with suppress(MemoryError, *ENGINE_FAILURES):
                if engine.workspace > size:
                    workspace, size = allocate(engine.workspace), engine.workspace
                run = partial(self._execute, engine, tensors, workspace, stream)
                taken = timing.milliseconds(run, runs, stream)
                times[engine] = min(taken, times.get(engine, taken))
                spent += taken * (runs + 1)
            if spent > TIMING_MILLISECONDS:
                break
        self._engines.sort(key=lambda engine: times.get(engine, math.inf))
