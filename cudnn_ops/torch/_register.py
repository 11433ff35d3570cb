"""Makes a function's record into operators of torch.library, with derivatives and vmap."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from .._core.folding import Fold
from .._core.function import Function
from .._core.operator import Operator
from .._core.transforms import (
    Caller,
    Framework,
    Needs,
    Operands,
    replaced,
    require_gradients,
    spread,
)
from . import _autograd, _private
from ._autograd import Options, Tensors
from ._op import Op
from ._request import check_traced, describe, fake_results, result_specs
from ._schema import WANTED, Conventions, Schema
from ._symbolic import constant, is_known, typical, typical_sizes

TAGS = torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides

_library: Any = torch.library.Library("cudnn_ops", "DEF")  # type: ignore[no-untyped-call]
_registered: dict[Operator, "Registered"] = {}


def register(function: Function, conventions: Conventions) -> "Registered":
    """Gives the forward operator."""
    backward = Schema(function, function.backward, conventions) if function.describe[1:] else None
    forward = Schema(function, function.forward, conventions)
    return Registered(forward, Registered(backward) if backward else None)


class Registered(Op):
    def __init__(self, schema: Schema, backward: "Registered | None" = None) -> None:
        name, count = schema.qualified_name, sum(schema.is_tensor)
        torch.library.define(name, str(schema), lib=_library, tags=TAGS)
        self._backward = backward or self
        formula = self.pull_back if schema.operator.gradients else self._first_gradients
        super().__init__(schema, _autograd.Gradient(formula, self._push_forward, *schema.saving))
        _registered[schema.operator] = self

        def kernel(run: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *given: run(*_autograd.split(given, count))

        torch.library.register_kernel(name, ("cpu", "cuda"), kernel(self.run), lib=_library)
        torch.library.register_fake(name, kernel(self._fake), lib=_library)
        torch.library.register_vmap(name, self._mapped, lib=_library)
        differentiated = _autograd.kernel(
            schema.name,
            self.dispatched,
            count,
            self.gradient,
            schema.conventions.takes_partial_tangents,
        )
        _library.impl(schema.name, differentiated, "Autograd", with_keyset=True)
        for key in ("AutocastCPU", "AutocastCUDA") if self.autocast else ():
            _library.impl(schema.name, kernel(self._under_autocast), key)

    def results(self, tensors: Tensors, values: Options) -> Tensors:
        results = self(tensors, values)
        return (results,) if isinstance(results, Tensor) else tuple(results)

    def _fake(self, tensors: Tensors, values: Options) -> Any:
        results = fake_results(check_traced(self.schema.request(tensors, values)))
        return results[0] if len(results) == 1 else results

    def _under_autocast(self, tensors: Tensors, values: Options) -> Any:
        tensors = self.converted(tensors)
        with _private.below_autocast():
            return self.dispatched(*tensors, *values)

    def _first_gradients(self, needs: Needs, values: Options, kept: Tensors, dy: Tensors) -> Any:
        """`pull_back` for a forward operator, less the microseconds that it spends on schemas."""
        function, backward = self.schema.function, self._backward
        places, leading = function.have_gradients, backward.schema.leading
        if leading == WANTED:
            if all(places):
                return backward((dy[0], *kept), (needs, *values))
            gradients = backward((dy[0], *kept), (tuple(compress(needs, places)), *values))
            return spread(gradients, places)
        if function.adjoint:
            return (self(dy, function.adjoint(function.options(*values[:-2])) + values[-2:]),)
        if backward.schema.gaps:  # so it is linear, and has kept only a shape
            return (backward(dy, kept + values if leading else values),)
        require_gradients(function, needs)  # which vmap hides from the forward call
        return spread([backward((dy[0], *kept), values)], places)

    def pull_back(self, needs: Needs, values: Options, kept: Tensors, upstream: Tensors) -> Tensors:
        (caller, operands), places = self._caller(kept, values), self.schema.is_tensor
        return tuple(compress(caller.pull_back(spread(needs, places), operands, upstream), places))

    def _push_forward(self, values: Options, kept: Tensors, moves: Tensors, y: Tensor) -> Tensors:
        caller, operands = self._caller(self.gradient.tensors(kept), values)
        return caller.push_forward(operands, spread(moves, self.schema.is_tensor), y)

    def _caller(self, tensors: Operands, values: Options) -> tuple[Caller, list[Any]]:
        call, operands = self.schema.parse(tensors, values)
        return Caller(TORCH, self.schema.function, *call), operands

    def _mapped(self, info: Any, axes: Sequence[Any], *given: Any) -> Any:
        """One call, or else one for each item. PyTorch's own loop needs constant sizes."""
        tensors, values = _autograd.split(given, sum(self.schema.is_tensor))
        count, is_mapped = info.batch_size, [axis is not None for axis in axes[: len(tensors)]]
        moved = [given[i].movedim(axes[i], 0) for i in compress(range(len(tensors)), is_mapped)]

        def items(index: int) -> Tensors:
            """An empty axis gives zeros, from which the results still get their shapes."""
            own = [t[index] if count else t.sum(0, dtype=t.dtype) for t in moved]
            return replaced(tensors, own, is_mapped)

        first, places = items(0), self.schema.is_tensor
        specs = result_specs(check_traced(self.schema.request(first, values)))
        caller, operands = self._caller(first, values)
        fold = Fold(caller, operands, specs, spread(is_mapped, places), count)
        if fold.is_worthwhile():
            results = fold.run(replaced(operands, replaced(tensors, moved, is_mapped), places))
        else:
            each = zip(*[self.results(items(i), values) for i in range(count or 1)], strict=True)
            results = tuple([None if r[0] is None else torch.stack(r)[:count] for r in each])
        stacked = tuple([None if result is None else 0 for result in results])
        return (results[0], 0) if len(results) == 1 else (results, stacked)


def _run(caller: Caller, operands: Operands) -> Tensors:
    op = _registered[caller.operator]
    return op.results(*op.schema.spell(caller, operands))


def _problem(caller: Caller, operands: Operands) -> Any:
    """A traced program is then valid for these spatial sizes alone."""
    schema = _registered[caller.operator].schema
    tensors, values = schema.spell(caller, operands)
    for size in [size for t in tensors for size in t.shape[2:]]:
        constant(size)
    return describe(schema.request(list(map(typical, tensors)), values), [0] * len(operands))[1]


TORCH = Framework(
    module=torch,
    run=_run,
    problem=_problem,
    arange=lambda count, like: torch.arange(count, dtype=like.dtype, device=like.device),
    astype=lambda tensor, dtype: tensor.to(getattr(torch, str(dtype).removeprefix("torch."))),
    broadcast_to=lambda tensor, shape: tensor.expand(shape),
    multiply_add=torch.addcmul,
    has_channels_first=True,
    is_known=is_known,
    typical=typical_sizes,
)
