"""Two JAX primitives serve every operator: one for a call, and one for its tangents.

JAX finds a gradient by transposing the tangents' computation. Because all of a call's tangents are
one primitive, its transpose is one call of the backward operator, for just the gradients in use.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval, xla

from .._core.differentiation import Gradients
from .._core.layout import Array, Layout
from ..errors import UnsupportedError
from . import _batching, _lowering, _sharding
from ._call import Call, Operands, is_array, present, spread

# Takes the arrays among the operator's arguments, and gives the results that are wanted.
call_p = Primitive("cudnn_ops")
# Takes the arguments that are `read`, and then the tangents of those that are `varied`.
tangent_p = Primitive("cudnn_ops_tangent")


def bind(call: Call, operands: Operands) -> Gradients:
    """Runs the call's operator on these operands. A result that is not wanted is None."""
    call = call.with_operands(operands)
    places = call.results
    return spread(call_p.bind(*_sharding.alike(filter(is_array, operands)), call=call), places)


def _result_types(*arguments: Any, call: Call, **masks: Any) -> list[Any]:
    return [_sharding.type_beside(arguments[0], result) for result in present(call.results)]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    results = call_p.bind(*arrays, call=call)
    places = [isinstance(own, Layout) for own in call.arguments]
    moves = spread(map(_unless_zero, tangents), places)
    varied = tuple([move is not None for move in moves])
    if not any(varied) or not jnp.issubdtype(results[0].dtype, jnp.inexact):
        return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    read = _read(call, varied)
    kept = compress(call.operands(arrays), read)
    return results, tangent_p.bind(*kept, *present(moves), call=call, read=read, varied=varied)


def _read(call: Call, varied: Sequence[bool]) -> tuple[bool, ...]:
    named = zip(call.operator.names, call.arguments, strict=True)
    return tuple([isinstance(a, Layout) and call.rules.is_read(call, n, varied) for n, a in named])


def _unless_zero(tangent: Any) -> Array | None:
    return None if isinstance(tangent, ad.Zero) else tangent


def _primals(call: Call, kept: Sequence[Array], read: Sequence[bool]) -> list[Any]:
    """The call's operands, with a shape in place of each array that is not read."""
    given = zip(spread(kept, read), call.arguments, strict=True)
    return [getattr(own, "shape", own) if array is None else array for array, own in given]


def _tangents(*arrays: Array, call: Call, read: Sequence[bool], varied: Sequence[bool]) -> Any:
    primals, moves = _primals(call, arrays, read), spread(arrays[sum(read) :], varied)
    tangents = zip(call.rules.push_forward(call, primals, moves), call.results, strict=True)
    return [
        _sharding.zeros_beside(arrays[0], result.shape, result.dtype)
        if tangent is None
        else tangent
        for tangent, result in tangents
        if result
    ]


def _cotangents(
    upstream: Sequence[Any], call: Call, needs: Sequence[bool], primals: Operands
) -> list[Array | None]:
    """Those of the arguments in `needs`. JAX's cotangents are the conjugates of PyTorch's."""
    given = spread(map(_conjugate, map(_unless_zero, upstream)), call.results)
    if not present(given):
        return [None] * sum(needs)
    gradients = call.rules.pull_back(call, needs, primals, given)
    return list(map(_conjugate, compress(gradients, needs)))


def _conjugate(array: Array | None) -> Array | None:
    return jnp.conj(array) if array is not None and jnp.iscomplexobj(array) else array


def _transposed_tangents(
    upstream: Sequence[Any], *arrays: Any, call: Call, read: Sequence[bool], varied: Sequence[bool]
) -> list[Array | None]:
    unknown = list(map(ad.is_undefined_primal, arrays))
    needs = [bool(need) for need in spread(unknown[sum(read) :], varied)]
    return list(spread(_cotangents(upstream, call, needs, _primals(call, arrays, read)), unknown))


def _transposed_call(upstream: Sequence[Any], *arrays: Any, call: Call) -> list[Array | None]:
    """For a call that is linear in the unknown arrays: their gradients do not read them."""
    operands = call.operands(arrays)
    needs = list(map(ad.is_undefined_primal, operands))
    read = _read(call, needs)
    for name, is_unknown, is_read in zip(call.operator.names, needs, read, strict=True):
        if is_unknown and is_read:
            raise UnsupportedError(f"{call} has no transpose by {name}; use jax.vjp")
    cotangents = _cotangents(
        upstream, call, needs, _primals(call, [*compress(operands, read)], read)
    )
    return list(spread(cotangents, map(ad.is_undefined_primal, arrays)))


def _batched_call(arrays: Sequence[Array], axes: Sequence[int | None], *, call: Call) -> Any:
    results = _batching.mapped(call, bind, arrays, axes)
    return results, [0] * len(results)


def _batched_tangents(arrays: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    results = jax.vmap(partial(_tangents, **params), tuple(axes))(*arrays)
    return results, [0] * len(results)


def _jvp_of_tangents(arrays: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    moves = list(map(_unless_zero, tangents))
    varied = [move is not None for move in moves]

    def of_varied(*own: Array) -> Any:
        given = zip(spread(own, varied), arrays, strict=True)
        return _tangents(*[fixed if new is None else new for new, fixed in given], **params)

    return jax.jvp(of_varied, [*compress(arrays, varied)], present(moves))


def _pruned_call(used: Sequence[bool], *others: Any) -> tuple[list[bool], Any]:
    """Without the gradients that a program drops, since XLA can only drop a whole call."""
    equation = others[-1]  # from JAX 0.12 on, it follows a list of the inputs that are live
    if any(used) and not all(used):
        call = equation.params["call"]
        params = {"call": call.with_only(spread(used, call.results))}
        equation = equation.replace(outvars=[*compress(equation.outvars, used)], params=params)
    return [any(used)] * len(equation.invars), equation if any(used) else None


def _register(
    primitive: Primitive, run: Callable[..., Any], jvp: Any, transpose: Any, batched: Any
) -> None:
    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(_result_types)
    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = batched


_register(call_p, partial(xla.apply_primitive, call_p), _jvp, _transposed_call, _batched_call)
partial_eval.dce_rules[call_p] = _pruned_call
mlir.register_lowering(call_p, mlir.lower_fun(_lowering.on_cpu), platform="cpu")
mlir.register_lowering(call_p, mlir.lower_fun(_lowering.on_gpu), platform="cuda")
_register(tangent_p, _tangents, _jvp_of_tangents, _transposed_tangents, _batched_tangents)
mlir.register_lowering(tangent_p, mlir.lower_fun(_tangents))
