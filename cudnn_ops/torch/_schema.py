"""An operator's schema for torch.library, derived from its function's record.

A schema has the tensors, then the *values*: for a backward operator which gradients are wanted or
the shape of the only one, then the options, `deterministic` and `backend`. Saved programs name all
of that, so neither these rules nor a released function's options may change.
"""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, get_type_hints

from torch import Tensor

from .._core import checks
from .._core.function import Function
from .._core.layout import Shape
from .._core.operator import Call, Operator
from .._core.transforms import Caller, Operands
from ._autograd import Options
from ._private import determinism, determinism_and_tf32
from ._request import Request

Settings = tuple[bool, ...]  # what `determinism` or `determinism_and_tf32` gives

WANTED, SHAPE = "bool[] wanted", "SymInt[] shape"
# Images come with their channels first, so this option only sets the result's order in memory.
RENAMED = {"channels_last": "innermost"}
TYPES: dict[Any, str] = {
    **{bool: "bool", bool | None: "bool?", int: "SymInt", float: "float"},
    **{str: "str", str | None: "str?", checks.Words: "str", tuple[float, ...] | None: "float[]?"},
    **dict.fromkeys((Shape, checks.Pairs), "SymInt[]"),
    **dict.fromkeys((Shape | None, checks.Pairs | None), "SymInt[]?"),
}


class Conventions(NamedTuple):
    """Where a function on tensors departs from the one on arrays, as a rule to match PyTorch."""

    name: str = ""  # of the schema, if that is not the function's
    # From the options and the tensors to whether the result is channels-last unasked.
    is_innermost: Callable[..., bool] = lambda *_: False
    amended: Callable[[Call, Tensor], Call] = lambda call, first: call
    follows_cudnn: Callable[[Any], bool] = lambda options: True  # in its flag `deterministic`
    tf32_of: str = "conv"  # the operation whose setting is the default of `allow_tf32`
    autocast: Callable[[Tensor], Tensor] | None = None  # for a device on which autocast is on
    # Checkpointing can recompute with either operator only if both save tensors in one order.
    saves_reversed: bool = False
    # Whether it works under Inductor with a tangent for only some tensors, as PyTorch's own does.
    takes_partial_tangents: bool = False


class Schema:
    def __init__(self, function: Function, operator: Operator, conventions: Conventions) -> None:
        self.function, self.operator, self.conventions = function, operator, conventions
        self.name = operator.name.replace(function.name, conventions.name or function.name)
        self.qualified_name = f"cudnn_ops::{self.name}"
        # An argument that no gradient reads is a shape to the backward operator.
        reads = zip(operator.arguments, operator.reads(operator.names[1:]), strict=True)
        self.is_tensor = [is_read or not own.may_be_shape for own, is_read in reads]
        self.gaps = [slot for slot, is_tensor in enumerate(self.is_tensor) if not is_tensor]
        has_shape = any(operator.arguments[slot].shape_from_dy is None for slot in self.gaps)
        self.leading = WANTED if len(operator.gradients) > 1 else SHAPE if has_shape else ""
        self._gradients = [own.name for own in operator.gradients]
        hints, left_out = get_type_hints(operator.options), operator.options._field_defaults
        self._kinds = {name: kind for name, kind in hints.items() if name not in left_out}
        # These are read as the operator runs, so a compiled graph follows them too.
        with_tf32 = partial(determinism_and_tf32, conventions.tf32_of)
        self.settings: Callable[[], Settings] = (
            with_tf32 if "allow_tf32" in self._kinds else determinism
        )

    @property
    def saving(self) -> tuple[list[bool], int, bool]:
        """The last fields of its Gradient."""
        operator, tensors = self.operator, compress(self.operator.arguments, self.is_tensor)
        reads = operator.reads([own.name for own in tensors if own.has_gradient])
        is_kept = [*compress(reads, self.is_tensor), *[True] * len(operator.saved)]
        is_reversed = self.conventions.saves_reversed and not operator.gradients
        return is_kept, -1 if is_reversed else 1, bool(operator.saved)

    def __str__(self) -> str:
        arrays = compress(self.operator.arguments, self.is_tensor)
        tensors = [f"Tensor{'?' * own.may_be_none} {own.name}" for own in arrays]
        options = [f"{TYPES[kind]} {RENAMED.get(name, name)}" for name, kind in self._kinds.items()]
        values = filter(None, [self.leading, *options, "bool deterministic", "str backend"])
        results = ["Tensor"] * (len(self.operator.slots) - len(self.is_tensor))
        return f"({', '.join([*tensors, *values])}) -> ({', '.join(results)})"

    def parse(self, tensors: Operands, values: Any) -> tuple[Call, list[Any]]:
        """The call, with its options still as the schema spells them, and its operands."""
        operator, operands, leading = self.operator, list(tensors), values[0]
        for slot in self.gaps:
            implied = operator.arguments[slot].shape_from_dy
            operands.insert(slot, implied(_shape(tensors[0])) if implied else tuple(leading))
        *options, deterministic, backend = values[bool(self.leading) :]
        wrt = tuple(compress(self._gradients, leading if self.leading == WANTED else [True]))
        return Call(operator, operator.options(*options), backend, deterministic, wrt), operands

    def spell(self, call: Call | Caller, operands: Operands) -> tuple[tuple[Any, ...], Options]:
        """The inverse of `parse`."""
        values = (*call.options[: len(self._kinds)], call.deterministic, call.backend)
        if self.leading == WANTED:
            values = (tuple([name in call.wrt for name in self._gradients]), *values)
        elif self.leading:
            values = (_shape(operands[self.gaps[0]]), *values)
        return tuple(compress(operands, self.is_tensor)), values

    def request(self, tensors: Operands, values: Options, settings: Settings = ()) -> Request:
        """The default is the present settings."""
        (operator, given, backend, deterministic, wrt), operands = self.parse(tensors, values)
        is_strict, is_cudnn_strict, *tf32 = settings or self.settings()
        is_strict |= is_cudnn_strict and self.conventions.follows_cudnn(given)
        options = {name: _decoded(kind, getattr(given, name)) for name, kind in self._kinds.items()}
        if tf32 and given.allow_tf32 is None:
            options["allow_tf32"] = tf32[0]
        innermost = not operator.gradients and self.conventions.is_innermost(given, *tensors)
        if "channels_last" in options:
            is_unset = given.channels_last is None and self._kinds["channels_last"] is not bool
            innermost |= not is_unset and checks.flag("channels_last", given.channels_last)
            options["channels_last"] = False
        deterministic = checks.flag("deterministic", deterministic) or is_strict
        call = Call(operator, operator.options(**options), backend, deterministic, wrt)
        return Request(
            self.function, self.conventions.amended(call, tensors[0]), operands, innermost
        )


def _shape(operand: Any) -> Shape:
    return tuple(getattr(operand, "shape", operand))


def _decoded(kind: Any, value: Any) -> Any:
    """Pairs come as one flat list, and several words as one string with a comma after each."""
    if value is not None and kind in (checks.Pairs, checks.Pairs | None):
        return tuple(zip(value[::2], value[1::2], strict=True))
    return tuple(value.split(",")[:-1]) if kind == checks.Words and value.endswith(",") else value
