"""One pass of a function, forward or backward, and a call of it."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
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

Planners = Mapping[str, Callable[[Any, Device], Program | str]]  # by backend. A str declines.
BackendOrder = Callable[[Any, Device], Sequence[str]]  # fastest first


class Argument(NamedTuple):
    """An array argument: what a caller may pass in its place, and how the result depends on it."""

    name: str
    may_be_none: bool = False
    may_be_on_host: bool = False  # a small matrix, as a NumPy array or as nested lists
    may_be_shape: bool = False
    has_gradient: bool = True
    is_linear: bool = False  # so its own gradient does not read it
    is_added: bool = False  # as a bias is, so no gradient reads it, and its own reads only dy
    is_shared: bool = False  # by the whole batch, so it has no batch axis
    may_broadcast: bool = False  # it may have a batch of 1 beside a larger one
    unbatched_rank: int | None = None  # with this many axes, it is one item without a batch axis
    shape_from_dy: Callable[[Shape], Shape] | None = None  # if dy's shape implies this one's
    # From the array and dy's batch size to the order of its gradient's axes, if that is not plain.
    gradient_order: Callable[[Layout, int], Shape | None] | None = None


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    arguments: tuple[Argument, ...]
    options: type[Any]  # a NamedTuple
    # Takes the checked Call, the arguments' layouts, and `out`'s unless it gives gradients.
    # The problem that it gives has `results`, their layouts (None where unwanted).
    describe: Callable[..., Any]
    reference: Callable[..., None]  # takes the problem and the arrays, in the order of `slots`
    backends: Planners
    order: BackendOrder | None = None  # the default is that of `backends`
    gradients: tuple[Argument, ...] = ()  # the arguments whose gradients are its results
    saved: tuple[str, ...] = ()  # the results that follow y

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(argument.name for argument in self.arguments)

    @cached_property
    def slots(self) -> dict[str, int]:
        """Each array's place among a call's. The results are "y", or "dx" and the like."""
        results = [f"d{argument.name}" for argument in self.gradients] or ["y", *self.saved]
        return {name: slot for slot, name in enumerate([*self.names, *results])}

    def reads(self, varied: Collection[str]) -> tuple[bool, ...]:
        """For each argument, whether a derivative by the named ones depends on its values."""
        names = {own.name for own in self.arguments if own.name in varied and not own.is_added}
        return tuple(
            not own.is_added and bool(names - {own.name} if own.is_linear else names)
            for own in self.arguments
        )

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


class Call(NamedTuple):
    """A call without its arrays."""

    operator: Operator
    options: Any  # may be a plain tuple until it is checked, since that is quicker to make
    backend: str = "auto"
    deterministic: bool = False
    wrt: Any = None  # names the gradients that are wanted. Once it is checked, it is a set.

    @property
    def slots(self) -> dict[str, int]:
        return self.operator.slots

    def problem(self, layouts: Sequence[checks.Operand | None], out: Layout | None = None) -> Any:
        """Raises for a bad argument."""
        operator = self.operator
        given = [
            own.name for own in operator.gradients if layouts[self.slots[own.name]] is not None
        ]
        checked = Call(
            operator,
            operator.options(*self.options),
            checks.choice("backend", self.backend, BACKENDS),
            checks.flag("deterministic", self.deterministic),
            checks.wanted_gradients(self.wrt, given),
        )
        problem = operator.describe(checked, *layouts, *(() if operator.gradients else (out,)))
        if out is not None:
            overlap.check_distinct_elements(out)
        return problem
