"""Two JAX primitives serve every operator: one for a call, and one for its tangents.

JAX finds a gradient by transposing the tangents' computation. Because all of a call's tangents are
one primitive, its transpose is one call of the backward operator, for just the gradients in use.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, zip_longest
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval, xla

from .._core.layout import Array, Layout
from .._core.transforms import Caller, Framework, Gradients, Operands, present, replaced, spread
from ..errors import UnsupportedError
from . import _batching, _lowering, _sharding
from ._call import TypedCall, is_array

# Takes the arrays among the operator's arguments, and gives the results that are wanted.
call_p = Primitive("cudnn_ops")
# Takes the arguments and saved results that it reads, then the tangents of those that are `varied`.
tangent_p = Primitive("cudnn_ops_tangent")


def _bind(caller: Caller, operands: Operands) -> Gradients:
    """A result that is not wanted is None. An array that is not read goes as a shape, if it may."""
    if (operator := caller.operator).gradients:
        reads = operator.reads(caller.wrt)
        unread = [a.may_be_shape and not r for a, r in zip(operator.arguments, reads, strict=True)]
        operands = [getattr(a, "shape", a) if unread[i] else a for i, a in enumerate(operands)]
    call = TypedCall.of(caller, operands)
    places = call.results
    return spread(call_p.bind(*_sharding.alike(filter(is_array, operands)), call=call), places)


JAX = Framework(
    module=jnp,
    run=_bind,
    problem=lambda caller, operands: TypedCall.of(caller, operands).problem,
    arange=lambda count, like: jnp.arange(count, dtype=like.dtype),
    astype=lambda array, dtype: array.astype(jax.dtypes.canonicalize_dtype(dtype)),
    broadcast_to=jnp.broadcast_to,
    multiply_add=lambda a, b, c: a + b * c,
)


def _result_types(*arguments: Any, call: TypedCall, **masks: Any) -> list[Any]:
    return [_sharding.type_beside(arguments[0], result) for result in present(call.results)]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, call: TypedCall) -> tuple[Any, Any]:
    results = call_p.bind(*arrays, call=call)
    places = [isinstance(own, Layout) for own in call.arguments]
    moves = spread(map(_unless_zero, tangents), places)
    varied = tuple([move is not None for move in moves])
    if not any(varied) or not jnp.issubdtype(results[0].dtype, jnp.inexact):
        return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    kept = compress([*call.operands(arrays), *results[1:]], _read(call, varied))
    return results, tangent_p.bind(*kept, *present(moves), call=call, varied=varied)


def _read(call: TypedCall, varied: Sequence[bool]) -> tuple[bool, ...]:
    reads = call.operator.reads([*compress(call.operator.names, varied)])
    arrays = [isinstance(own, Layout) and reads[i] for i, own in enumerate(call.arguments)]
    return *arrays, *[True] * len(call.operator.saved)


def _unless_zero(tangent: Any) -> Array | None:
    return None if isinstance(tangent, ad.Zero) else tangent


def _primals(call: TypedCall, kept: Sequence[Array], read: Sequence[bool]) -> list[Any]:
    """The call's operands and saved results, with a shape in place of an array that is not read."""
    given = zip_longest(spread(kept, read), call.arguments)
    return [getattr(own, "shape", own) if array is None else array for array, own in given]


def _filled(call: TypedCall, primals: Operands, like: Array) -> list[Any]:
    """The rules of second derivatives take arrays. For a shape, any values do: jit drops them."""
    dtype = present(call.arguments)[0].dtype  # an image's, like all that a shape stands in for
    return [_sharding.zeros_beside(like, a, dtype) if isinstance(a, tuple) else a for a in primals]


def _tangents(*arrays: Array, call: TypedCall, varied: Sequence[bool]) -> Any:
    read = _read(call, varied)
    primals, moves = _primals(call, arrays, read), spread(arrays[sum(read) :], varied)

    def zeros(like: Any) -> Array:
        return _sharding.zeros_beside(arrays[0], like.shape, like.dtype)

    y = None if call.operator.gradients else zeros(call.results[0])
    with jax.numpy_rank_promotion("allow"):
        tangents = call.caller.push_forward(_filled(call, primals, arrays[0]), moves, y)
    return [zeros(own) if t is None else t for t, own in zip_longest(tangents, call.results) if own]


def _cotangents(
    upstream: Sequence[Any], call: TypedCall, needs: Sequence[bool], primals: Operands
) -> list[Array | None]:
    """Those of the arguments in `needs`. JAX's cotangents are the conjugates of PyTorch's."""
    given = spread(map(_conjugate, map(_unless_zero, upstream)), call.results)
    if not present(given):
        return [None] * sum(needs)
    if call.operator.gradients:
        primals = _filled(call, primals, present(given)[0])
    with jax.numpy_rank_promotion("allow"):
        gradients = call.caller.pull_back(needs, primals, given)
    return list(map(_conjugate, compress(gradients, needs)))


def _conjugate(array: Array | None) -> Array | None:
    return jnp.conj(array) if array is not None and jnp.iscomplexobj(array) else array


def _transposed_tangents(upstream: Any, *arrays: Any, call: TypedCall, varied: Any) -> list[Any]:
    unknown, read = list(map(ad.is_undefined_primal, arrays)), _read(call, varied)
    needs = [bool(need) for need in spread(unknown[sum(read) :], varied)]
    return list(spread(_cotangents(upstream, call, needs, _primals(call, arrays, read)), unknown))


def _transposed_call(upstream: Sequence[Any], *arrays: Any, call: TypedCall) -> list[Array | None]:
    """For a call that is linear in the unknown arrays: their gradients do not read them."""
    operands = call.operands(arrays)
    needs = list(map(ad.is_undefined_primal, operands))
    read = _read(call, needs)
    for name, is_unknown, is_read in zip(call.operator.names, needs, read, strict=False):
        if is_unknown and is_read:
            raise UnsupportedError(f"{call} has no transpose by {name}; use jax.vjp")
    primals = _primals(call, [*compress(operands, read)], read)
    cotangents = _cotangents(upstream, call, needs, primals)
    return list(spread(cotangents, map(ad.is_undefined_primal, arrays)))


def _batched_tangents(arrays: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    results = jax.vmap(partial(_tangents, **params), tuple(axes))(*arrays)
    return results, [0] * len(results)


def _jvp_of_tangents(arrays: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    moves = list(map(_unless_zero, tangents))
    varied = [move is not None for move in moves]

    def of_varied(*own: Array) -> Any:
        return _tangents(*replaced(arrays, own, varied), **params)

    return jax.jvp(of_varied, [*compress(arrays, varied)], present(moves))


def _pruned_call(used: Sequence[bool], *others: Any) -> tuple[list[bool], Any]:
    """Without the gradients that a program drops, since XLA can only drop a whole call."""
    equation = others[-1]  # from JAX 0.12 on, it follows a list of the inputs that are live
    call = equation.params["call"]
    if any(used) and not all(used) and call.operator.gradients:
        wanted = compress(call.operator.gradients, spread(used, call.results))
        caller = call.caller._replace(wrt=tuple([own.name for own in wanted]))
        params = {"call": TypedCall(caller, call.arguments)}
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


_register(call_p, partial(xla.apply_primitive, call_p), _jvp, _transposed_call, _batching.mapped)
partial_eval.dce_rules[call_p] = _pruned_call
mlir.register_lowering(call_p, mlir.lower_fun(_lowering.on_cpu), platform="cpu")
mlir.register_lowering(call_p, mlir.lower_fun(_lowering.on_gpu), platform="cuda")
_register(tangent_p, _tangents, _jvp_of_tangents, _transposed_tangents, _batched_tangents)
mlir.register_lowering(tangent_p, mlir.lower_fun(_tangents))
