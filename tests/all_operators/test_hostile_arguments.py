"""Seeded nonsense in any argument gives a result or a clear error, and the next call works."""

import inspect
import traceback
from fractions import Fraction
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_close, bfloat16
from emulator import kernels_of

import cudnn_ops as ops
from cudnn_ops._diagnose.small_calls import CALLS

CALLS_PER_SEED = 250
# Sizes are small or beyond any memory, since what lies between is merely slow.
VALUES = [
    *(None, True, False, ..., object(), len, {}, {"x"}, b"x", "", "x", "same", "cubic", "wrap"),
    *("flow", "pixel", "ij", "CRD", "center", "nearest", "auto", "w"),
    *(0, 1, 2, 3, -1, 2**31 - 1, 2**31, 2**63, -(2**63), 10**30, 10**400),
    *(0.0, 0.5, 2.0, -0.0, 1e-30, 1e30, np.nan, np.inf, 1j, Fraction(3, 2)),
    *(np.int8(2), np.uint64(2**64 - 1), np.float16(2), bfloat16(2), np.True_, np.str_("xy")),
    *((), [], (0, 0), (1,), (2, 1), (1, 2, 3), (-1, 4), (2**45, 1), (2**31, 2**31), (1.5, 2)),
    *([[1, 0], [0, 2]], [[1, 0, 0], [0, 1]], [None, 1], ("x", "w"), range(1, 3), iter((1, 2))),
    *(np.array(2), np.array([1, 2]), np.array([[1.5]]), np.array([], int), np.array(["a"])),
]
TYPES = (np.float16, bfloat16, np.float64, np.int8, np.uint64, np.bool_, np.complex64)
REFUSALS = ValueError | TypeError | ops.UnsupportedError
AS_IN_SCIPY = RuntimeError | ArithmeticError


def spoiled(random, array):
    array = np.atleast_1d(array)
    axis = int(random.integers(array.ndim))
    changes = (
        lambda: array.astype(TYPES[random.integers(len(TYPES))]),
        lambda: array.take([], axis),
        lambda: array.take([0], axis),
        lambda: array.take(0, axis),
        lambda: np.expand_dims(array, axis),
        lambda: np.concatenate([array, array], axis),
        lambda: np.swapaxes(array, 0, axis),
        lambda: np.full_like(array, random.choice([np.nan, np.inf, -6e4])),
        lambda: np.array(array.flat[0]),
    )
    return np.asarray(changes[random.integers(len(changes))]())


def hostile_call(random, xp):
    call = CALLS[random.integers(len(CALLS))]
    function = attrgetter(call.path)(ops)
    parameters = inspect.signature(function).parameters
    arrays = dict(zip(call.shapes(), call.arrays(), strict=True))
    arguments = call.arguments(list(map(xp.asarray, arrays.values())))
    if "backend" in arguments and random.integers(2):
        arguments["backend"] = "auto"
    for name in random.choice(list(parameters), random.integers(1, 3)).tolist():
        if name in (*arrays, "out", "output") and random.integers(4):
            arguments[name] = xp.asarray(spoiled(random, arrays.get(name, call(call.arrays())[0])))
        else:
            usual = type(arguments.get(name, parameters[name].default))
            alike = [v for v in VALUES if type(v) is usual or (usual is int and type(v) is tuple)]
            choices = alike if alike and random.integers(4) else VALUES
            arguments[name] = choices[random.integers(len(choices))]
    return function, arguments


def is_clear(error):
    """Whether the package raised it on purpose."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    in_package = Path(ops.__file__).parent in Path(last.filename).parents
    return in_package and last.line.startswith("raise") and len(str(error)) > 20


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("seed", range(16))
def test_a_result_or_a_clear_error(xp, seed):
    random, results, faults = np.random.default_rng(seed), 0, []
    for _ in range(CALLS_PER_SEED):
        function, arguments = hostile_call(random, xp)
        try:
            function(**arguments)
            results += 1
            if xp is np:  # the native planners must take it or decline it too
                kernels_of(partial(function, **arguments))
        except MemoryError:
            pass
        except Exception as error:
            if "cudaErrorMemoryAllocation" in str(error):  # what CuPy raises without its pool
                continue
            is_scipys = function.__name__ in ops.ndimage.__all__ and isinstance(error, AS_IN_SCIPY)
            if not ((isinstance(error, REFUSALS) or is_scipys) and is_clear(error)):
                shown = {
                    k: (v.shape, v.dtype) if isinstance(v, xp.ndarray) else v
                    for k, v in arguments.items()
                }
                faults.append(f"{function.__name__}({shown}): {error!r}")
    assert not faults, "\n".join(faults)
    assert results > CALLS_PER_SEED // 20
    for call in CALLS:
        got = call(list(map(xp.asarray, call.arrays())))
        assert_close(tuple(r if xp is np else r.get() for r in got), call(call.arrays()))
