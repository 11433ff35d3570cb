"""The one record of a differentiable function, from which every front derives its own code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from .layout import Array, DType, Shape
from .operator import Argument, BackendOrder, Operator, Planners

DY = Argument("dy", is_linear=True)


class Spec(NamedTuple):
    """An array without its strides. Its sizes may be symbolic."""

    shape: Shape
    dtype: DType


class Sample(NamedTuple):
    """A small call of a public function, for the environment check and the shared tests."""

    # From a batch size and a width to the arrays' shapes, by the names of the function's
    # parameters. With "dy" before them, it is a call of the backward function too.
    shapes: Callable[[int, int], dict[str, Shape]]
    keywords: Mapping[str, Any] = {}
    label: str = ""  # tells it from the function's other samples
    backends: tuple[str, ...] = ("native",)
    dtype: str = "float32"
    adjusted: Mapping[str, Callable[[Array], Array]] = {}  # for arrays that must not be mere noise
    types: Mapping[str, str] = {}  # of the arrays that do not have `dtype`
    function: str = ""  # its path in the package, if that is not the record's name

    def type_of(self, name: str) -> str:
        return self.types.get(name, self.dtype)


@dataclass(frozen=True, eq=False)
class Function:
    """Its operators are `forward` and, if there is a second `describe`, `backward`.

    Args:
        options: A NamedTuple, whose annotations give PyTorch's schema. Fields with a default are
            left out of that. `backend`, `deterministic` and `wrt` are a Call's, and no options.
        describe, reference: As in an Operator, for each pass. One reference may serve both.
        keyed: From the public function's keywords to the options. They are part of a cache key, so
            values that compare equal must mean the same call, as 2 and 2.0 do not.
        results: From the options and the arguments' Specs to the results' Specs, for a valid call
            with channels first. Only PyTorch's front needs it. Every result has a batch axis,
            except that y may be one number for the whole batch.
        saved: Names further results, such as a statistic. They have no gradient, and the backward
            operator takes them last.
        adjoint: In place of a backward operator, gives the options that make `forward` its adjoint.
        second: The rule that `transforms.Caller.second` describes. Forward mode needs it too.
        for_any_batch: From the options and y's shape to options that do not name the batch size.
    """

    name: str
    arguments: tuple[Argument, ...]
    options: type[Any]
    describe: tuple[Callable[..., Any], ...]
    reference: tuple[Callable[..., None], ...]
    backends: Planners
    order: BackendOrder | None = None
    keyed: Any = None
    results: Any = None
    saved: tuple[str, ...] = ()
    adjoint: Callable[[Any], Any] | None = None
    second: Callable[..., tuple[Array | None, ...]] | None = None
    for_any_batch: Callable[[Any, Shape], Any] | None = None
    samples: Sequence[Sample] = ()

    @cached_property
    def have_gradients(self) -> list[bool]:
        return [argument.has_gradient for argument in self.arguments]

    @cached_property
    def forward(self) -> Operator:
        passes = self.describe[0], self.reference[0], self.backends, self.order
        return Operator(self.name, self.arguments, self.options, *passes, saved=self.saved)

    @cached_property
    def backward(self) -> Operator:
        arguments = [own._replace(may_be_shape=own.has_gradient) for own in self.arguments]
        return replace(
            self.forward,
            name=f"{self.name}_backward",
            arguments=(DY, *arguments, *map(Argument, self.saved)),
            describe=self.describe[1],
            reference=self.reference[-1],
            gradients=tuple(own for own in self.arguments if own.has_gradient),
            saved=(),
        )
