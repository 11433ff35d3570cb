"""What a backend plans: steps over numbered buffers, as data that knows no array library."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .layout import MAX_ALIGNMENT, Layout

Dim3 = tuple[int, int, int]

# Gives the address of that many bytes, which last as long as the call's work. Raises MemoryError.
Allocate = Callable[[int], int]

# A step that is ready to run. It takes every buffer's address followed by 0, and a stream.
Run = Callable[[Sequence[int], int, Allocate], None]

NULL = -1  # the slot of the 0 after the addresses


class Buffer(NamedTuple):
    slot: int
    layout: Layout


class Kernel(NamedTuple):
    file: str  # its path from native/
    name: str  # with its template arguments


class Launch(NamedTuple):
    """A kernel's one parameter is the addresses in `slots`, followed by `words`."""

    kernel: Kernel
    grid: Dim3
    block: Dim3
    slots: tuple[int, ...]
    words: bytes
    shared: int = 0  # bytes of dynamic shared memory


class Zero(NamedTuple):
    """Clears a dense buffer."""

    buffer: Buffer


class MatrixProduct(NamedTuple):
    """result = left @ right, for (batch, rows, columns) arrays with contiguous rows or columns.

    A batch of 1 broadcasts. The result's rows are contiguous.
    """

    left: Buffer
    right: Buffer
    result: Buffer
    workspace: Buffer
    starts: tuple[int, int]  # of `left` and `right` in their slots, in bytes
    tf32: bool


Step = Launch | Zero | MatrixProduct | Run


class Program:
    """The first slots are the call's arguments and results, in that order. Scratch follows."""

    def __init__(self, operands: int) -> None:
        self.operands = operands
        self.scratch: list[int] = []  # sizes in bytes
        self.steps: list[Step] = []

    def allocate(self, layout: Layout) -> Buffer:
        self.scratch.append(layout.nbytes)
        return Buffer(
            self.operands + len(self.scratch) - 1, layout._replace(alignment=MAX_ALIGNMENT)
        )

    def reuse(self, spent: Buffer, layout: Layout) -> Buffer:
        """Scratch in the place of some that no later step needs."""
        index = spent.slot - self.operands
        self.scratch[index] = max(self.scratch[index], layout.nbytes)
        return Buffer(spent.slot, layout)

    def zero(self, buffers: Iterable[Buffer | None]) -> "Program":
        self.steps += [Zero(buffer) for buffer in buffers if buffer and buffer.layout.size]
        return self
