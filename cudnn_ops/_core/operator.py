"""The record that ties an operator's parts together."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import SetupError, UnsupportedError
from . import checks, overlap
from .device import Device
from .layout import Layout, Shape
from .program import Program

BACKENDS = ("auto", "native", "cudnn")

LACKING = "cuDNN has no such operator"

log = logging.getLogger("cudnn_ops")


class Argument(NamedTuple):
    """An array argument, and what a caller may pass in its place."""

    name: str
    may_be_none: bool = False
    may_be_on_host: bool = False  # a small matrix, as a NumPy array or as nested lists
    may_be_shape: bool = False
    # From the array and dy's batch size to the order of its gradient's axes, if that is not plain.
    gradient_order: Callable[[Layout, int], Shape | None] | None = None


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    arguments: tuple[Argument, ...]
    # Takes `slots`, the arguments' layouts, `out`'s unless it gives gradients, and the options.
    # The problem that it gives has `results`, their layouts (None where unwanted).
    describe: Callable[..., Any]
    reference: Callable[..., None]  # takes the problem and the arrays, in the order of `slots`
    backends: Mapping[str, Callable[[Any, Device], Program | str]]  # a str declines
    order: Callable[[Any, Device], Sequence[str]] | None = None  # fastest first; else as listed
    gradients: tuple[Argument, ...] = ()  # the arguments whose gradients are its results

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(argument.name for argument in self.arguments)

    @cached_property
    def slots(self) -> dict[str, int]:
        """Each array's place among a call's. The results are "y", or "dx" and the like."""
        results = [f"d{argument.name}" for argument in self.gradients] or ["y"]
        return {name: slot for slot, name in enumerate([*self.names, *results])}

    def backward(self, describe: Callable[..., Any], reference: Callable[..., None]) -> "Operator":
        """The operator for its gradients, on the same backends. It takes dy first."""
        arguments = [argument._replace(may_be_shape=True) for argument in self.arguments]
        return replace(
            self,
            name=f"{self.name}_backward",
            arguments=(Argument("dy"), *arguments),
            describe=describe,
            reference=reference,
            gradients=self.arguments,
        )

    def problem(
        self,
        backend: object,
        layouts: Sequence[Layout | Shape | None],
        out: Layout | None,
        options: tuple[Any, ...],
    ) -> Any:
        checks.choice("backend", backend, BACKENDS)
        if self.gradients:
            return self.describe(self.slots, *layouts, *options)
        problem = self.describe(self.slots, *layouts, out, *options)
        if out is not None:
            overlap.check_distinct_elements(out)
        return problem

    def choose(self, backend: str, problem: Any, device: Device) -> tuple[str, Program]:
        """The first backend that accepts the problem, and its program."""
        automatic = self.order(problem, device) if self.order else self.backends
        reasons, broken = [], None
        for name in automatic if backend == "auto" else (backend,):
            try:
                answer = self.backends[name](problem, device) if name in self.backends else LACKING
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
