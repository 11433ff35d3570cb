"""Runs one signature's program on a GPU, for any array library."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate
from logging import DEBUG
from types import SimpleNamespace
from typing import Any, NamedTuple

from .._core.layout import Array, Layout
from .._core.operator import Operator, log
from .._core.program import Launch, Zero
from . import driver, lifetimes, loader, stack
from .plan_cache import tick

ALIGNMENT = 256  # bytes, as from cudaMalloc


class Front(NamedTuple):
    """An array library on one GPU. Its allocator must reuse memory in the order of the stream."""

    device: int
    select_device: Callable[[int], AbstractContextManager[Any]]
    current_stream: Callable[[], int]
    allocate: Callable[[int], Any]  # gives the owner of that many bytes of scratch
    scratch_address: Callable[[Any], int]
    maker: Callable[[Layout], Callable[[], Array]]  # gives a function that allocates a result
    address: Callable[[Array], int]
    graphs_own_scratch: bool  # whether what it allocates in a capture stays reserved for the graph


class Plan:
    """A problem's program on the current GPU, with its kernels loaded."""

    def __init__(self, operator: Operator, backend: str, problem: Any, device: int) -> None:
        self.operator, self.problem = operator, problem
        self.backend, self.program = operator.choose(backend, problem, stack.device(device))
        self.steps = tuple(loader.bind(step, device) for step in self.program.steps)


class Runner(Plan):
    """Plans once. After that, a call only allocates and launches."""

    def __init__(
        self,
        operator: Operator,
        backend: str,
        problem: Any,
        results: Sequence[Layout | None],
        front: Front,
    ) -> None:
        self._front, self._device, self.last_used = front, front.device, 0
        self._current_stream, self._address = front.current_stream, front.address
        self._makers = [layout and front.maker(layout) for layout in results]
        self._only_maker = self._makers[0] if len(results) == 1 else None
        cuda = stack.working_cupy().cuda
        self._current_context = cuda.driver.ctxGetCurrent
        self._current_device = cuda.runtime.getDevice
        self._is_capturing = cuda.runtime.streamIsCapturing
        with self._on_device(), _beside_capture(front.current_stream()):
            self._context = self._current_context()
            super().__init__(operator, backend, problem, front.device)
        self._spare_slots = [0] * (len(self.program.scratch) + 1)  # for scratch, and NULL
        self._uses_memory = bool(self.program.scratch or self.program.library_steps)

    def run(self, addresses: list[int], out: Array = None) -> Any:
        """`addresses` are the arguments', followed by `out`'s if there is one."""
        context = self._current_context()  # which, as a rule, spares asking for the device
        if context != self._context and (not context or self._current_device() != self._device):
            with self._on_device():
                return self.run(addresses, out)
        if out is not None:
            results = out
        elif self._only_maker:
            results = self._only_maker()
            addresses.append(self._address(results))
        else:
            results = tuple([make and make() for make in self._makers])
            addresses += [0 if result is None else self._address(result) for result in results]
        addresses += self._spare_slots
        stream, self.last_used = self._current_stream(), tick()
        if log.isEnabledFor(DEBUG):
            self.operator.log_choice(self.backend)
        if not self._uses_memory:
            for step in self.steps:
                step(addresses, stream, _no_memory)
        elif stream and self._is_capturing(stream):
            self._capture(addresses, stream)
        else:
            self._run_with_memory(addresses, stream, [])  # which is freed with the work in flight
        return results

    def _capture(self, addresses: list[int], stream: int) -> None:
        """The graph needs the steps' engines, and the scratch."""
        held: list[object] = []
        lifetimes.keep_for_graph(stream, (self, None if self._front.graphs_own_scratch else held))
        with _beside_capture(stream):
            self._run_with_memory(addresses, stream, held)

    def _run_with_memory(self, addresses: list[int], stream: int, held: list[object]) -> None:
        def allocate(nbytes: int) -> int:
            held.append(self._front.allocate(nbytes))
            return self._front.scratch_address(held[-1])

        for slot, nbytes in self.program.scratch.items():
            addresses[slot] = allocate(nbytes)
        for step in self.steps:
            step(addresses, stream, allocate)

    def _on_device(self) -> AbstractContextManager[Any]:
        return stack.on_device(self._front.device, self._front.select_device)


class ReservedRunner(Plan):
    """For a compiler such as XLA, which allocates all of a call's memory before it runs.

    Beside the arguments and results, a call gets one buffer of `nbytes`. It holds the scratch, and
    then a workspace that the library steps use in turn.
    """

    def __init__(
        self, operator: Operator, backend: str, problem: Any, device: int, trial_workspace: int
    ) -> None:
        """With `trial_workspace` bytes, cuDNN can time engines that need more than its first."""
        with stack.on_device(device), driver.relaxed_capture_mode():
            super().__init__(operator, backend, problem, device)
        # The slots count from the end, so the first to be allocated comes last.
        sizes = [-(-nbytes // ALIGNMENT) * ALIGNMENT for nbytes in self.program.scratch.values()]
        *self._starts, self._workspace_start = accumulate(reversed(sizes), initial=0)
        steps = self.program.library_steps
        trial = trial_workspace if any(step.will_time_engines for step in steps) else 0
        self._workspace = max([trial, *(step.workspace for step in steps)])
        self.nbytes = self._workspace_start + self._workspace
        # cuDNN and cuBLAS need a handle for each thread, which cannot be made during a capture.
        self.is_capturable = all(isinstance(step, Launch | Zero) for step in self.program.steps)

    def run(self, addresses: list[int], buffer: int, stream: int) -> None:
        """`addresses` are those of the arguments and results. The GPU must be the current one."""

        def workspace(nbytes: int) -> int:
            if nbytes > self._workspace:
                raise MemoryError(f"a step needs {nbytes} bytes, and has {self._workspace}")
            return buffer + self._workspace_start

        addresses += [buffer + start for start in self._starts]
        addresses.append(0)  # for NULL
        if log.isEnabledFor(DEBUG):
            self.operator.log_choice(self.backend)
        for step in self.steps:
            step(addresses, stream, workspace)


def _no_memory(nbytes: int) -> int:
    raise AssertionError("this program said that it uses no memory")


def _beside_capture(stream: int) -> AbstractContextManager[None]:
    """Lets this thread load kernels while any stream is capturing.

    A capturing `stream` is also made CuPy's current one, where the steps look for a capture.
    """
    cuda = stack.cupy().cuda
    # Leaving the block would forget a stream that was made current by its `use` method.
    is_other = stream and stream != cuda.get_current_stream().ptr
    is_capturing = is_other and cuda.runtime.streamIsCapturing(stream)
    return _in_capture(stream) if is_capturing else driver.relaxed_capture_mode()


@contextmanager
def _in_capture(stream: int) -> Iterator[None]:
    external = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
    with driver.relaxed_capture_mode(), stack.cupy().cuda.Stream.from_external(external):
        yield
