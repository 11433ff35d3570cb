"""Adapts each family of operators, with its derivative rules, to the primitives.

Forward mode needs no rules of its own. The backward operator is linear in dy, so its gradient by dy
is the forward operator's tangent. Its own tangent is a product with a Hessian, which is symmetric.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from .._core.differentiation import ArrayLibrary, Gradients, add
from .._core.layout import Array
from .._core.operator import Operator
from .._ops.convolution import derivatives as convolution
from .._ops.convolution import problem as convolution_problem
from .._ops.sampling import api as samplers
from .._ops.sampling import derivatives as sampling
from .._ops.sampling import problem as sampling_problem
from ..errors import UnsupportedError
from . import _primitives, _sharding
from ._call import Call, Operands, is_array, layouts, present

Wanted = Sequence[int]

JAX = ArrayLibrary(
    arange=lambda count, like: jnp.arange(count, dtype=like.dtype),
    astype=lambda array, dtype: array.astype(jax.dtypes.canonicalize_dtype(dtype)),
    astype_of=lambda array, like: array.astype(like.dtype),
    broadcast_to=jnp.broadcast_to,
    multiply_add=lambda a, b, c: a + b * c,
    stack=jnp.stack,
    concatenate=jnp.concatenate,
    where=jnp.where,
)


@dataclass(frozen=True)
class Function(ABC):
    """An operator and its backward one, with one call's options. It is a _call.Rules."""

    operator: Operator
    adjoint: Operator
    backend: str
    options: tuple[Any, ...]

    # Arguments whose own gradients do not depend on them.
    linear: ClassVar[tuple[str, ...]] = ()
    shared: ClassVar[tuple[str, ...]] = ()

    def call(self, *operands: Any) -> Call:
        return Call(self.operator, self.backend, self.options, layouts(operands), self)

    def forward(self, *operands: Any) -> Any:
        return self._bind(self.operator, self.options, operands)[0]

    def backward(self, wanted: Wanted, dy: Array, *operands: Any) -> Gradients:
        """A gradient or None for each operand."""
        names = self.operator.names
        wrt = tuple(compress(names, wanted))
        needed = [
            own.shape if is_array(own) and not self._is_needed(name, wrt) else own
            for name, own in zip(names, operands, strict=True)
        ]
        results = self._bind(self.adjoint, self._with_wrt(wrt), (dy, *needed))
        by_name = {own.name: r for own, r in zip(self.adjoint.gradients, results, strict=True)}
        return tuple(map(by_name.get, names))

    @abstractmethod
    def second_gradients(self, needs: Wanted, arrays: Operands, upstream: Gradients) -> Gradients:
        """The gradients of <backward's results, upstream>, by dy and by each operand."""

    def _with_wrt(self, wrt: tuple[str, ...]) -> tuple[Any, ...]:
        return (*self.options, wrt)

    def _bind(self, operator: Operator, options: tuple[Any, ...], operands: Operands) -> Gradients:
        return _primitives.bind(Call(operator, self.backend, options, (), self), operands)

    def _is_needed(self, name: str, wrt: Sequence[str]) -> bool:
        return name not in self.linear or any(other != name for other in wrt)

    def pull_back(
        self, call: Call, needs: Sequence[bool], arrays: Operands, upstream: Gradients
    ) -> Gradients:
        if call.operator is self.operator:
            return self.backward(needs, upstream[0], *arrays)
        return self._second_gradients(call, needs, arrays, upstream)

    def push_forward(self, call: Call, arrays: Operands, tangents: Gradients) -> Gradients:
        if call.operator is self.operator:
            only_dy = (True, *[False] * len(arrays))
            dy = call.results[0]
            assert dy
            return self._second_gradients(call, only_dy, (dy.shape, *arrays), tangents)[:1]
        (_, *operands), (dy_move, *moves) = arrays, tangents
        wanted = [result is not None for result in call.results]
        by_dy: Gradients = (None,) * len(wanted)
        by_operands = by_dy
        if present(moves):
            by_operands = self._second_gradients(call, (False, *wanted), arrays, tuple(moves))[1:]
        if dy_move is not None:
            by_dy = self.backward(wanted, dy_move, *operands)
        return tuple(map(add, by_dy, by_operands))

    def _second_gradients(
        self, call: Call, needs: Wanted, operands: Operands, upstream: Gradients
    ) -> Gradients:
        """The shared rules take arrays. Where a shape stands in, any values do: jit drops them."""
        like = present(upstream)[0]
        dtype = present(call.arguments)[0].dtype  # an image's, like all that a shape stands in for
        arrays = [
            _sharding.zeros_beside(like, own, dtype) if isinstance(own, tuple) else own
            for own in operands
        ]
        with jax.numpy_rank_promotion("allow"):
            gradients = self.second_gradients(needs, arrays, upstream)
        return (*gradients, *[None] * (len(operands) - len(gradients)))

    def is_read(self, call: Call, name: str, needs: Sequence[bool]) -> bool:
        varied = list(compress(call.operator.names, needs))
        return varied != ["dy"] if name == "dy" else self._is_needed(name, varied)

    def is_shared(self, name: str) -> bool:
        return name in self.shared

    def may_broadcast(self, call: Call, name: str) -> bool:
        return False


class Linear(Function):
    """Of one array: the resizes and affine_grid."""

    linear = ("x", "theta")

    def _with_wrt(self, wrt: tuple[str, ...]) -> tuple[Any, ...]:
        return self.options

    def second_gradients(self, needs: Wanted, arrays: Operands, upstream: Gradients) -> Gradients:
        return (self.forward(*upstream) if needs[0] else None, None)


class Shuffle(Linear):
    """Its adjoint is its inverse, which is a function in its own right."""

    def backward(self, wanted: Wanted, dy: Array, *operands: Any) -> Gradients:
        return (replace(self, operator=self.adjoint, adjoint=self.operator).forward(dy),)


class Convolution(Function):
    shared = ("w", "bias")

    def _is_needed(self, name: str, wrt: Sequence[str]) -> bool:
        return name != "bias" and any(other not in (name, "bias") for other in wrt)

    def second_gradients(self, needs: Wanted, arrays: Operands, upstream: Gradients) -> Gradients:
        return convolution.second_gradients(
            JAX,
            lambda x, w: self.forward(x, w, None),
            lambda wanted, dy, x, w: self.backward(wanted, dy, x, w, None),
            needs,
            arrays[:3],
            upstream,
            channels_last=convolution_problem.Options(*self.options).channels_last,
        )


class Attention(Function):
    linear = ("value",)  # a shape in place of the weights would lose their type
    shared = ("shapes",)

    def _with_wrt(self, wrt: tuple[str, ...]) -> tuple[Any, ...]:
        return (*self.options[:-1], wrt)

    def second_gradients(self, needs: Wanted, arrays: Operands, upstream: Gradients) -> Gradients:
        raise UnsupportedError("deformable_attention has no second derivative")

    def push_forward(self, call: Call, arrays: Operands, tangents: Gradients) -> Gradients:
        raise UnsupportedError("deformable_attention has no forward mode; use reverse mode")


class Sampler(Function):
    """Also a derivatives.Sampler."""

    linear = ("x",)

    def second(self, wanted: Wanted, *arrays: Array) -> Gradients:
        wrt = tuple(compress(samplers.SECOND.names, wanted))
        own = self._beyond_cudnn()
        return own._bind(samplers.SECOND, own._with_wrt(wrt), arrays)

    def without_fill(self) -> "Sampler":
        return self._with_options(fill=0)

    def by_pixel_grid(self) -> "Sampler":
        own = self._beyond_cudnn()._with_options(size=None, coords="pixel", indexing="ij")
        return replace(own, operator=samplers.SAMPLE, adjoint=samplers.SAMPLE_BACKWARD)

    def matrix_problem(self, dy: Array, x: Array, source: Array) -> Any:
        return self.call(x, source).problem if self.operator is samplers.TRANSFORM else None

    def _with_options(self, **changes: Any) -> "Sampler":
        options = sampling_problem.Options(*self.options)._replace(**changes)
        return replace(self, options=options[: len(self.options)])

    def _beyond_cudnn(self) -> "Sampler":
        return replace(self, backend="auto") if self.backend == "cudnn" else self

    def second_gradients(self, needs: Wanted, arrays: Operands, upstream: Gradients) -> Gradients:
        return sampling.second_gradients(JAX, self, needs, arrays, upstream)

    def pull_back(
        self, call: Call, needs: Sequence[bool], arrays: Operands, upstream: Gradients
    ) -> Gradients:
        """The second derivative is linear in its direction, so it can be transposed by that."""
        if call.operator is not samplers.SECOND:
            return super().pull_back(call, needs, arrays, upstream)
        if any(needs[:-1]):
            raise self._beyond_second()
        wrt = self._with_wrt(("grid",))
        dgrid = Call(self.adjoint, self.backend, wrt, call.arguments[:-1], self)
        return None, None, None, self.push_forward(dgrid, arrays[:-1], upstream)[1]

    def push_forward(self, call: Call, arrays: Operands, tangents: Gradients) -> Gradients:
        if call.operator is samplers.SECOND:
            raise self._beyond_second()
        return super().push_forward(call, arrays, tangents)

    def _beyond_second(self) -> UnsupportedError:
        return UnsupportedError(
            "the samplers have no third derivative, and their second one needs reverse mode for "
            "the first, as in jax.hessian"
        )

    def is_read(self, call: Call, name: str, needs: Sequence[bool]) -> bool:
        if name == "direction":
            return any(needs[:-1])
        return call.operator is samplers.SECOND or super().is_read(call, name, needs)

    def may_broadcast(self, call: Call, name: str) -> bool:
        """The second derivative's grid must keep the shape of its direction."""
        return name == "x" or (name != "dy" and call.operator is not samplers.SECOND)
