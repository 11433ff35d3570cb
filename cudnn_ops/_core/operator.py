"""The record that ties an operator's layers together."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SetupError, UnsupportedError
from . import checks, overlap
from .layout import Layout, Shape
from .program import Program

BACKENDS = ("auto", "native", "cudnn")

LACKING = "cuDNN has no such operator"

log = logging.getLogger("cudnn_ops")


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    arguments: tuple[str, ...]  # the names of its arrays
    # Takes the arrays' layouts, `out`'s if it is a forward operator, and the options.
    # The problem that it gives has `results`, their layouts (None where unwanted).
    describe: Callable[..., Any]
    reference: Callable[..., None]
    backends: Mapping[str, Callable[[Any], Program | str]]  # a str declines
    order: Callable[[Any], Sequence[str]] | None = None  # fastest first; by default as listed

    @property
    def is_backward(self) -> bool:
        return self.arguments[0] == "dy"

    def problem(
        self,
        backend: object,
        layouts: Sequence[Layout | Shape | None],
        out: Layout | None,
        options: tuple[Any, ...],
    ) -> Any:
        checks.choice("backend", backend, BACKENDS)
        if self.is_backward:
            return self.describe(*layouts, *options)
        problem = self.describe(*layouts, out, *options)
        if out is not None:
            overlap.check_distinct_elements(out)
        return problem

    def choose(self, backend: str, problem: Any) -> tuple[str, Program]:
        """The first backend that accepts the problem, and its program."""
        automatic = self.order(problem) if self.order else self.backends
        reasons, broken = [], None
        for name in automatic if backend == "auto" else (backend,):
            try:
                answer = self.backends[name](problem) if name in self.backends else LACKING
            except SetupError as error:  # the next backend may not need the missing part
                log.info("%s: backend %s is unusable: %s", self.name, name, error)
                broken = broken or error
                continue
            if isinstance(answer, Program):
                return name, answer
            reasons.append(f"backend {name!r}: {answer}")
        raise broken or UnsupportedError(f"{self.name} cannot run this call. " + "; ".join(reasons))

    def log_choice(self, backend: str) -> None:
        log.debug("%s: backend %s", self.name, backend)
