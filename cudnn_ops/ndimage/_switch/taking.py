"""Runs a call that is worth it. Whatever goes wrong, the original can still make the call."""

from time import perf_counter
from typing import Any

from ..._runtime import guest, libraries, loader
from ..._switching.reports import TAKEN
from ...errors import SetupError
from .. import _placing
from .._placing import Place
from . import offers
from .router import Library, Router
from .work import Arguments


def take(router: Router, given: Arguments, expected: float) -> tuple[str, Any]:
    """Gives TAKEN and the result, or else the reason for leaving the call."""
    library = router.library
    try:
        offer = offers.of_scipy if library.is_on_host else offers.of_cupy
        arguments = offer(router.function, router.original, given)
        if isinstance(arguments, str):
            return arguments, None
        if not library.is_on_host:
            return TAKEN, _on_cupy(router, arguments)
        return TAKEN, _on_numpy(router, arguments, expected)
    except _placing.OutputSpoiled:
        raise
    except Exception as error:
        return _reason(library, error), None


def _reason(library: Library, error: Exception) -> str:
    if isinstance(error, SetupError):
        return library.give_up(error)
    if isinstance(error, guest.Unavailable):
        library.lasting_reason = None if str(error) == guest.NO_ROOM else str(error)
        return str(error)
    is_gpus = isinstance(error, MemoryError) and type(error).__module__.startswith("cupy")
    return guest.NO_ROOM if is_gpus else f"it raised {type(error).__name__} here"


def _on_numpy(router: Router, arguments: Arguments, expected: float) -> Any:
    account, place = router.library.account, Place.GPU
    try:
        with account.starting():
            guest.start()
    except (SetupError, guest.Unavailable):
        if not router.always:
            raise
        place = Place.REFERENCE
    token, spared = _placing.place.set(place), 0.0
    start, kernels = perf_counter(), loader.compiled.cache_info().currsize
    try:
        result = offers.OURS[router.function](**arguments)
        spared = account.scaled(expected)
        return result
    finally:
        _placing.place.reset(token)
        # Compiling happens once, so it says nothing about later calls.
        if kernels == loader.compiled.cache_info().currsize and not router.always:
            account.note_gain(spared - (perf_counter() - start))


def _on_cupy(router: Router, arguments: Arguments) -> Any:
    if not router.library.account.has_started:
        with router.library.account.starting():
            libraries.require_compiler(arguments["input"].device.id)
    ours, output = offers.OURS[router.function], arguments["output"]
    if not offers.is_in_place(arguments):
        return ours(**arguments)
    output[...] = ours(**arguments | {"output": output.dtype})  # so an error leaves it as it was
    return output
