"""What a backend plans: steps over numbered buffers, as data that knows no array library."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .device import Device
from .layout import MAX_ALIGNMENT, Layout

Dim3 = tuple[int, int, int]
Round = TypeVar("Round")

# Gives the address of that many bytes, which last as long as the call's work. Raises MemoryError.
Allocate = Callable[[int], int]

# A step that is ready to run. It takes the addresses of all slots, and a stream.
Run = Callable[[Sequence[int], int, Allocate], None]

# A slot is an index into a call's addresses. The arguments and results count from the start, by
# name. From the end come NULL, whose address is 0, and then the scratch.
NULL = -1


class Buffer(NamedTuple):
    slot: int
    layout: Layout

    def cropped(self, axis: int, size: int) -> "Buffer":
        """A view of the first `size` along that axis."""
        shape = (*self.layout.shape[:axis], size, *self.layout.shape[axis + 1 :])
        return Buffer(self.slot, self.layout._replace(shape=shape))


class Kernel(NamedTuple):
    file: str  # its path from native/
    name: str  # with its template arguments


class Launch(NamedTuple):
    """A kernel's one parameter is the addresses in `slots`, followed by `params`."""

    kernel: Kernel
    grid: Dim3
    block: Dim3
    slots: tuple[int, ...]
    params: bytes
    shared: int = 0  # bytes of dynamic shared memory


class Zero(NamedTuple):
    """Clears a dense buffer."""

    buffer: Buffer


class MatrixProduct(NamedTuple):
    """result = left @ right, or += if it accumulates.

    They are (batch, rows, columns) arrays with contiguous rows or columns. A batch of 1 broadcasts.
    The result's rows are contiguous.
    """

    left: Buffer
    right: Buffer
    result: Buffer
    workspace: Buffer
    starts: tuple[int, ...]  # of the three matrices in their slots, in bytes
    tf32: bool
    accumulates: bool = False


TRANSPOSED = (0, 2, 1)  # the axes of a batch of matrices


def transposed(matrices: Buffer) -> Buffer:
    return matrices._replace(layout=matrices.layout.transpose(TRANSPOSED))


class LibraryStep(Protocol):
    """A call to cuDNN, which is ready to run as it is planned."""

    @property
    def workspace(self) -> int:
        """The bytes that it needs. It may ask for more, but can do without them."""

    @property
    def will_time_engines(self) -> bool:
        """Whether its next run tries other engines, which may need a larger workspace."""

    def __call__(self, addresses: Sequence[int], stream: int, allocate: Allocate) -> None: ...


Step = Launch | Zero | MatrixProduct | LibraryStep


class Program:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.scratch: dict[int, int] = {}  # each slot's bytes
        self.steps: list[Step] = []
        self._next_slot = NULL - 1

    @property
    def library_steps(self) -> list[LibraryStep]:
        return [step for step in self.steps if callable(step)]

    @property
    def memory(self) -> int:
        """The bytes that a call needs beside its arguments and results."""
        return sum(self.scratch.values()) + sum(step.workspace for step in self.library_steps)

    def allocate(self, layout: Layout) -> Buffer:
        slot, self._next_slot = self._next_slot, self._next_slot - 1
        self.scratch[slot] = max(self.scratch.get(slot, 0), layout.nbytes)
        return Buffer(slot, layout._replace(alignment=MAX_ALIGNMENT))

    def allocate_bytes(self, nbytes: int) -> Buffer:
        return self.allocate(Layout.dense((nbytes,), np.dtype(np.uint8)))

    def repeated(self, rounds: Iterable[Round]) -> Iterator[Round]:
        """Every round gets the same scratch from `allocate`."""
        first = self._next_slot
        for own in rounds:
            self._next_slot = first
            yield own

    def reuse(self, spent: Buffer, layout: Layout) -> Buffer:
        """Scratch in the place of some that no later step needs."""
        self.scratch[spent.slot] = max(self.scratch[spent.slot], layout.nbytes)
        return Buffer(spent.slot, layout)

    def zero(self, buffers: Iterable[Buffer | None]) -> "Program":
        self.steps += [Zero(buffer) for buffer in buffers if buffer and buffer.layout.size]
        return self
