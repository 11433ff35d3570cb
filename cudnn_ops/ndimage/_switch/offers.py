"""Whether our function gives the original's result.

An offer gives the arguments for our function, or the reason for leaving the call. It turns away
what the original refuses or reads in its own way. What we refuse is found as the call runs.
"""

import functools
import inspect
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from ..._arrays.arguments import in_memory
from ..._core.layout import DType
from ..._runtime import stack
from ..._switching.names import OF_NDIMAGE
from .. import _arguments, _filters, _interpolation, _results
from .router import UNUSUAL
from .work import Arguments

Function = Callable[..., Any]

OURS: dict[str, Function] = {n: (vars(_filters) | vars(_interpolation))[n] for n in OF_NDIMAGE}
TYPES = "?bBhHiIlLqQfdFD"  # that SciPy has
IMAGES = "input", "coordinates"
PLAIN = type(None), str, Number, type, np.dtype, np.generic, np.ndarray, range

OWN_OPTION = "it uses an option that only this library has"
OTHER_TYPE = "the type is not one that SciPy and this package both have"
OVERLAP = "output overlaps what is still to be read"


def of_scipy(function: str, original: Function, given: Arguments) -> Arguments | str:
    """It converts the images in `given` as SciPy would, so a lazy one is computed only once."""
    given |= {name: np.asarray(given[name]) for name in IMAGES if name in given}
    output = given["output"]
    own = given | {"output": np.asarray(output)} if isinstance(output, np.ndarray) else given
    return _shared(function, original, own, np.ndarray)


def of_cupy(function: str, original: Function, given: Arguments) -> Arguments | str:
    cupy = stack.cupy()
    arrays = [given[name] for name in (*IMAGES, "matrix", "weights") if name in given]
    arrays += [given["output"]] * _arguments.is_array(given["output"])
    current = cupy.cuda.runtime.getDevice()
    if not all(type(array) is cupy.ndarray and array.device.id == current for array in arrays):
        return UNUSUAL
    if stack.is_capturing():
        return "a CUDA graph is being captured"
    if "opencv" in str(given["mode"]):
        return OWN_OPTION
    if _departs_from_scipy(function, given):
        return "CuPy's result for such a call is not SciPy's"
    return _shared(function, original, given, cupy.ndarray)


def _departs_from_scipy(function: str, a: Arguments) -> bool:
    if function == "zoom":  # which ignores cval, and finds the result's shape in float64
        factors = a["zoom"] if np.iterable(a["zoom"]) else [a["zoom"]]
        is_narrow = any(getattr(factor, "itemsize", 8) < 8 for factor in factors)
        return bool(is_narrow or (a["cval"] != 0 and "constant" in a["mode"]))
    if function == "rotate":  # which also interpolates along the other axes
        return bool(a["input"].ndim > 2 and a["order"] > 1 and not a["prefilter"])
    if "spline" not in function and "prefilter" not in a and "grid-constant" in str(a["mode"]):
        return True  # its filters refuse that mode
    if function == "gaussian_filter" and np.any(a["order"]):  # which skips an axis of radius 0
        sigmas = np.atleast_1d(a["sigma"])
        is_skipped = (sigmas > 0) & (sigmas * a["truncate"] < 0.5)
        return a.get("radius") is not None or bool(is_skipped.any())
    return "weights" in a and not a["weights"].get().all()  # a NaN does not pass a zero weight


def _shared(function: str, original: Function, given: Arguments, array: type) -> Arguments | str:
    further = _further_options(function, original)
    if any(given[name] is not default for name, default in further.items()):
        return OWN_OPTION
    arguments = {name: value for name, value in given.items() if name not in further}
    if not all(_is_plain(value, array) for value in arguments.values()):
        return UNUSUAL
    typed = [arguments[name] for name in (*IMAGES, "output") if arguments.get(name) is not None]
    if any(_type_of(own).char not in TYPES for own in typed):
        return OTHER_TYPE
    is_mask = [_type_of(own).kind == "b" for own in typed]
    if "prefilter" not in arguments and is_mask[-1] and not is_mask[0]:
        return OTHER_TYPE  # between a filter's axes, SciPy keeps any byte in a bool
    return OVERLAP if _reads_what_it_writes(arguments) else arguments


def _type_of(given: Any) -> DType:
    own: DType = np.dtype(given.dtype if _arguments.is_array(given) else given)
    return own


@functools.lru_cache
def _further_options(function: str, original: Function) -> dict[str, Any]:
    """With their defaults."""
    ours, theirs = (inspect.signature(own).parameters for own in (OURS[function], original))
    return {name: parameter.default for name, parameter in theirs.items() if name not in ours}


def _is_plain(value: Any, array: type) -> bool:
    """An iterator, for one, is not: the original could not read it after us."""
    if isinstance(value, list | tuple):
        return all(_is_plain(item, array) for item in value)
    return isinstance(value, (*PLAIN, array))


def _overlaps_output(a: Arguments, name: str) -> bool:
    return name in a and _arguments.is_array(a["output"]) and _results.overlap(a["output"], a[name])


def is_in_place(a: Arguments) -> bool:
    return _overlaps_output(a, "input")


def _reads_what_it_writes(a: Arguments) -> bool:
    """Whether the original does. A filter and the prefilter read a line before they write it."""
    if _overlaps_output(a, "coordinates"):
        return True
    if not is_in_place(a):
        return False
    is_direct = "prefilter" in a and not (a["prefilter"] and a["order"] > 1)
    return is_direct or in_memory(a["output"]) != in_memory(a["input"])
