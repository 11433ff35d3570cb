"""Counts the calls that the switches take and leave, and words the reports.

If the launcher asks for a report, each process counts straight into a file of its own, mapped into
memory. So nothing is lost when a process is killed.
"""

import itertools
import mmap
import os
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

FOLDER_VARIABLE = "CUDNN_OPS_REPORT"
TAKEN = "taken"
TOO_SMALL = "the call is too small to gain"
BROKEN = "the GPU stack is broken"
ROW = struct.Struct("2d240s")  # calls, seconds, and the fields of a Kind with a tab between them
MAX_ROWS = 1024  # of a file


class Kind(NamedTuple):
    library: str
    function: str
    reason: str  # TAKEN, or why the calls were left


class Entry(NamedTuple):
    kind: Kind
    calls: int
    seconds: float


class _Counters(dict[tuple[str, str, str], Any]):
    """This process's calls and seconds, by Kind."""

    def __init__(self) -> None:
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self.clear()
        self.at_restart: dict[tuple[str, str, str], list[float]] = {}
        self._rows: Iterator[memoryview] | None = None

    def __missing__(self, kind: tuple[str, str, str]) -> Any:
        self._rows = self._rows or _new_rows()
        row = next(self._rows, None) or memoryview(bytearray(ROW.size))
        ROW.pack_into(row, 0, 0, 0, "\t".join(kind).encode())
        return self.setdefault(kind, row.cast("d")[:2])


def _new_rows() -> Iterator[memoryview]:
    """Of a new file. There are none if no report is wanted, or if the launcher has ended."""
    with suppress(KeyError, OSError):
        name = f"{os.getpid()}-{os.urandom(4).hex()}"
        with open(os.path.join(os.environ[FOLDER_VARIABLE], name), "x+b") as file:
            os.posix_fallocate(file.fileno(), 0, MAX_ROWS * ROW.size)  # or a full disk would crash
            memory = memoryview(mmap.mmap(file.fileno(), 0))
        return iter([memory[n * ROW.size : (n + 1) * ROW.size] for n in range(MAX_ROWS)])
    return iter(())


_counters = _Counters()


def count(kind: tuple[str, str, str], seconds: float = 0) -> None:
    counter = _counters[kind]
    counter[0] += 1
    counter[1] += seconds


@contextmanager
def uncounted(library: str, function: str) -> Iterator[None]:
    """For calls that are not the program's. It may also miss those of another thread."""
    before = {kind: counter[0] for kind, counter in _counters.copy().items()}
    yield
    for kind, counter in _counters.copy().items():
        if kind[:2] == (library, function):
            counter[0] = before.get(kind, 0.0)


def restart(*libraries: str) -> None:
    """For this process's own report. The launcher's has every call."""
    for kind, counter in _counters.copy().items():
        if kind[0] in libraries:
            _counters.at_restart[kind] = counter.tolist()


def of_this_process(is_on: bool, *libraries: str) -> str:
    entries = []
    for kind, (calls, seconds) in _counters.copy().items():
        earlier = _counters.at_restart.get(kind, (0, 0))
        if kind[0] in libraries:
            entries.append(Entry(Kind(*kind), int(calls - earlier[0]), seconds - earlier[1]))
    lines = _lines(entries) or ["It has seen no calls."]
    return "\n".join([f"The cudnn_ops switch is {'on' if is_on else 'off'}.", *lines])


def of_all_processes(folder: str) -> str:
    entries, files = [], list(os.scandir(folder))
    for path in files:
        with open(path, "rb") as file:
            data = file.read()
        for calls, seconds, text in ROW.iter_unpack(data[: len(data) - len(data) % ROW.size]):
            if calls:
                kind = Kind(*text.rstrip(b"\0").decode(errors="ignore").split("\t", 2))
                entries.append(Entry(kind, int(calls), seconds))
    processes = "1 process" if len(files) == 1 else f"{len(files)} processes"
    return "\n".join([f"The cudnn_ops switches saw calls in {processes}.", *_lines(entries)])


def _lines(entries: Iterable[Entry]) -> list[str]:
    """A line for each function, and under it one for each reason, the most frequent first."""
    totals: defaultdict[Kind, list[Any]] = defaultdict(lambda: [0, 0])
    for kind, calls, seconds in entries:
        totals[kind][0] += calls
        totals[kind][1] += seconds
    lines, summed = [], [Entry(kind, *total) for kind, total in sorted(totals.items()) if total[0]]
    for (library, function), group in itertools.groupby(summed, lambda entry: entry.kind[:2]):
        own = sorted(group, key=lambda entry: -entry.calls)
        taken = [e for e in own if e.kind.reason == TAKEN]
        left = [e for e in own if e.kind.reason != TAKEN]
        lines.append(
            f"{function}: {sum(e.calls for e in taken)} taken{_duration(taken)}, "
            f"{sum(e.calls for e in left)} left to {library}{_duration(left)}"
        )
        lines += [f"{e.calls:10}  {e.kind.reason}{_duration([e])}" for e in left]
    return lines


def _duration(entries: list[Entry]) -> str:
    """PyTorch's calls are not timed."""
    seconds = sum(entry.seconds for entry in entries)
    return f" ({seconds:.3f} s)" if seconds else ""


def warn(message: str) -> None:
    """A program that makes errors of warnings works without the switch, so it must go on."""
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    except RuntimeWarning as warning:
        warnings.showwarning(warning, RuntimeWarning, __file__, 0)
