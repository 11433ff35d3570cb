"""cuDNN's graph API: backend descriptors, heuristics and execution plans."""

import functools
import struct
from collections.abc import Iterator, Sequence
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any

from .._core.layout import Layout
from .declarations import CONSTANTS
from .descriptors import DATA_TYPES, Resource
from .library import library

HEURISTICS = ("CUDNN_HEUR_MODE_A", "CUDNN_HEUR_MODE_FALLBACK")
# Configurations to ask a heuristic for. Each takes time, and as a rule one of the first will do.
FIRST_CONFIGS, MAX_CONFIGS = 2, 32
MAX_NOTES = 32
NOTE_NAMES = {
    kind: {
        code: name.removeprefix(f"CUDNN_{kind}_")
        for name, code in CONSTANTS.items()
        if name.startswith(f"CUDNN_{kind}_")
    }
    for kind in ("NUMERICAL_NOTE", "BEHAVIOR_NOTE")
}

# How to pass each type of attribute. The rest are enumerations.
_C_TYPES: dict[str, Any] = {"INT64": c_int64, "FLOAT": c_float, "DOUBLE": c_double}
_RESOURCE_TYPES = ("HANDLE", "BACKEND_DESCRIPTOR")
_C_TYPES |= dict.fromkeys(_RESOURCE_TYPES, c_void_p)


class Descriptor(Resource):
    """A backend descriptor. It keeps alive the descriptors that it was given."""

    def __init__(self, kind: str) -> None:
        self._parts: list[Resource] = []
        create = ("cudnnBackendCreateDescriptor", CONSTANTS[f"CUDNN_BACKEND_{kind}_DESCRIPTOR"])
        super().__init__(create, "cudnnBackendDestroyDescriptor")

    @classmethod
    def finalized(
        cls, kind: str, prefix: str = "", /, **attributes: tuple[str, Any]
    ) -> "Descriptor":
        """Each attribute is its type's name, and a value or a sequence of them."""
        descriptor = cls(kind)
        for name, (type_name, given) in attributes.items():
            values = given if isinstance(given, list | tuple) else [given]
            if type_name in _RESOURCE_TYPES:
                descriptor._parts += values
            array = _array(type_name, values)
            codes = _codes(f"{prefix or kind}_{name}", type_name)
            descriptor._set("cudnnBackendSetAttribute", *codes, len(array), array)
        descriptor._set("cudnnBackendFinalize")
        return descriptor

    def get(self, attribute: str, type_name: str, into: Sequence[Any]) -> list[Any]:
        """At most as many values as `into` has. For descriptors, it is the ones to fill."""
        array, count = _array(type_name, into), c_int64()
        codes = _codes(attribute, type_name)
        into_array = len(array), byref(count), array
        library().call("cudnnBackendGetAttribute", self.pointer, *codes, *into_array)
        values = into if type_name == "BACKEND_DESCRIPTOR" else array
        return list(values[: count.value])


@functools.cache
def _codes(attribute: str, type_name: str) -> tuple[int, int]:
    return CONSTANTS[f"CUDNN_ATTR_{attribute}"], CONSTANTS[f"CUDNN_TYPE_{type_name}"]


def _array(type_name: str, values: Sequence[Any]) -> Any:
    raw = [value.pointer for value in values] if type_name in _RESOURCE_TYPES else values
    return (_C_TYPES.get(type_name, c_int) * len(raw))(*raw)


def tensor(layout: Layout, unique_id: int) -> Descriptor:
    """`unique_id` counts from 1, in the order in which a variant pack gets the addresses."""
    return Descriptor.finalized(
        "TENSOR",
        DATA_TYPE=("DATA_TYPE", DATA_TYPES[layout.type_name]),
        DIMENSIONS=("INT64", layout.shape),
        STRIDES=("INT64", [stride // layout.dtype.itemsize for stride in layout.strides]),
        UNIQUE_ID=("INT64", unique_id),
        BYTE_ALIGNMENT=("INT64", layout.alignment),
    )


def suggested_configs(graph: Descriptor, mode: str) -> Iterator[Descriptor]:
    """Engine configurations from one of the HEURISTICS, the likely fastest first."""
    heuristics = Descriptor.finalized(
        "ENGINEHEUR",
        OPERATION_GRAPH=("BACKEND_DESCRIPTOR", graph),
        MODE=("HEUR_MODE", CONSTANTS[mode]),
    )
    with heuristics:
        for seen, count in ((0, FIRST_CONFIGS), (FIRST_CONFIGS, MAX_CONFIGS)):
            configs = [Descriptor("ENGINECFG") for _ in range(count)]
            yield from heuristics.get("ENGINEHEUR_RESULTS", "BACKEND_DESCRIPTOR", configs)[seen:]


def engine_of(config: Descriptor) -> tuple[int, set[str]]:
    """Its index, and its numerical and behavioural notes as far as CONSTANTS names them."""
    found = set()
    with Descriptor("ENGINE") as engine:
        config.get("ENGINECFG_ENGINE", "BACKEND_DESCRIPTOR", [engine])
        (index,) = engine.get("ENGINE_GLOBAL_INDEX", "INT64", [0])
        for kind, names in NOTE_NAMES.items():
            codes = engine.get(f"ENGINE_{kind}", kind, [0] * MAX_NOTES)
            found |= {names[code] for code in codes if code in names}
    return index, found


def execution_plan(config: Descriptor, handle: Resource) -> tuple[Descriptor, int]:
    """The plan, and the bytes of workspace that it needs."""
    plan = Descriptor.finalized(
        "EXECUTION_PLAN",
        HANDLE=("HANDLE", handle),
        ENGINE_CONFIG=("BACKEND_DESCRIPTOR", config),
    )
    return plan, plan.get("EXECUTION_PLAN_WORKSPACE_SIZE", "INT64", [0])[0]


class VariantPack(Resource):
    """The addresses for one run of a plan. A call may make one, so it takes the shortest way."""

    _CREATE = ("cudnnBackendCreateDescriptor", CONSTANTS["CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR"])
    _IDS = _codes("VARIANT_PACK_UNIQUE_IDS", "INT64")
    _TENSORS = _codes("VARIANT_PACK_DATA_POINTERS", "VOID_PTR")
    _WORKSPACE = _codes("VARIANT_PACK_WORKSPACE", "VOID_PTR")

    def __init__(self, tensors: Sequence[int], workspace: int) -> None:
        super().__init__(self._CREATE, "cudnnBackendDestroyDescriptor")
        call, own, count = library().call, self._pointer, len(tensors)
        ids, addresses = _unique_ids(count), struct.pack(f"{count}P", *tensors)
        call("cudnnBackendSetAttribute", own, *self._IDS, count, ids)
        call("cudnnBackendSetAttribute", own, *self._TENSORS, count, addresses)
        call("cudnnBackendSetAttribute", own, *self._WORKSPACE, 1, struct.pack("P", workspace))
        call("cudnnBackendFinalize", own)


@functools.cache
def _unique_ids(count: int) -> bytes:
    return struct.pack(f"{count}q", *range(1, count + 1))
