"""Runs one signature's program on a GPU, for any array library."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from logging import DEBUG
from types import SimpleNamespace
from typing import Any, NamedTuple

from .._core.layout import Array, Layout
from .._core.operator import Operator, log
from . import driver, lifetimes, loader, stack
from .plan_cache import tick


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


class Runner:
    """Plans once. After that, a call only allocates and launches."""

    def __init__(
        self,
        operator: Operator,
        backend: str,
        problem: Any,
        results: Sequence[Layout | None],
        front: Front,
    ) -> None:
        self.operator, self.problem, self.last_used = operator, problem, 0
        self._front, self._device = front, front.device
        self._current_stream, self._address = front.current_stream, front.address
        self._makers = [layout and front.maker(layout) for layout in results]
        self._only_maker = self._makers[0] if len(results) == 1 else None
        cuda = stack.working_cupy().cuda
        self._current_context = cuda.driver.ctxGetCurrent
        self._current_device = cuda.runtime.getDevice
        self._is_capturing = cuda.runtime.streamIsCapturing
        with self._on_device(), _beside_capture(front.current_stream()):
            self._context = self._current_context()
            device = stack.device(front.device)
            self.backend, self.program = operator.choose(backend, problem, device)
            self._steps = tuple(loader.bind(step, front.device) for step in self.program.steps)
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
            for step in self._steps:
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
        for step in self._steps:
            step(addresses, stream, allocate)

    def _on_device(self) -> AbstractContextManager[Any]:
        return stack.on_device(self._front.device, self._front.select_device)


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
