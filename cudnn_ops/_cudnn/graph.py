"""cuDNN's graph API: backend descriptors, heuristics and execution plans."""

from collections.abc import Sequence
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any

from .._core.layout import Layout
from .declarations import CONSTANTS
from .descriptors import DATA_TYPES, Resource
from .library import library

HEURISTICS = ("CUDNN_HEUR_MODE_A", "CUDNN_HEUR_MODE_FALLBACK")
MAX_CONFIGS = 32  # to read from each of them

# How to pass each type of attribute. The rest are enumerations.
_C_TYPES: dict[str, Any] = {"INT64": c_int64, "FLOAT": c_float, "DOUBLE": c_double}
_C_TYPES |= dict.fromkeys(("HANDLE", "VOID_PTR", "BACKEND_DESCRIPTOR"), c_void_p)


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
            values = given if isinstance(given, Sequence) else [given]
            descriptor._parts += [value for value in values if isinstance(value, Resource)]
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
        return list(values)[: count.value]


def _codes(attribute: str, type_name: str) -> tuple[int, int]:
    return CONSTANTS[f"CUDNN_ATTR_{attribute}"], CONSTANTS[f"CUDNN_TYPE_{type_name}"]


def _array(type_name: str, values: Sequence[Any]) -> Any:
    raw = [value.pointer if isinstance(value, Resource) else value for value in values]
    return (_C_TYPES.get(type_name, c_int) * len(raw))(*raw)


def tensor(layout: Layout, unique_id: int) -> Descriptor:
    """`unique_id` counts from 1, in the order in which a variant pack gets the addresses."""
    return Descriptor.finalized(
        "TENSOR",
        DATA_TYPE=("DATA_TYPE", DATA_TYPES[layout.dtype.name]),
        DIMENSIONS=("INT64", layout.shape),
        STRIDES=("INT64", [stride // layout.dtype.itemsize for stride in layout.strides]),
        UNIQUE_ID=("INT64", unique_id),
        BYTE_ALIGNMENT=("INT64", layout.alignment),
    )


def suggested_configs(graph: Descriptor, mode: str) -> list[Descriptor]:
    """Engine configurations from one of the HEURISTICS, the likely fastest first."""
    heuristics = Descriptor.finalized(
        "ENGINEHEUR",
        OPERATION_GRAPH=("BACKEND_DESCRIPTOR", graph),
        MODE=("HEUR_MODE", CONSTANTS[mode]),
    )
    with heuristics:
        configs = [Descriptor("ENGINECFG") for _ in range(MAX_CONFIGS)]
        return heuristics.get("ENGINEHEUR_RESULTS", "BACKEND_DESCRIPTOR", configs)


def engine_of(config: Descriptor) -> tuple[int, set[str]]:
    """Its index, and its numerical and behavioural notes as far as CONSTANTS names them."""
    found = set()
    with Descriptor("ENGINE") as engine:
        config.get("ENGINECFG_ENGINE", "BACKEND_DESCRIPTOR", [engine])
        (index,) = engine.get("ENGINE_GLOBAL_INDEX", "INT64", [0])
        for kind in ("NUMERICAL_NOTE", "BEHAVIOR_NOTE"):
            codes, prefix = engine.get(f"ENGINE_{kind}", kind, [0] * 32), f"CUDNN_{kind}_"
            names = (name for name, code in CONSTANTS.items() if code in codes)
            found |= {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
    return index, found


def execution_plan(config: Descriptor, handle: Resource) -> tuple[Descriptor, int]:
    """The plan, and the bytes of workspace that it needs."""
    plan = Descriptor.finalized(
        "EXECUTION_PLAN",
        HANDLE=("HANDLE", handle),
        ENGINE_CONFIG=("BACKEND_DESCRIPTOR", config),
    )
    return plan, plan.get("EXECUTION_PLAN_WORKSPACE_SIZE", "INT64", [0])[0]


def variant_pack(tensors: Sequence[int], workspace: int) -> Descriptor:
    return Descriptor.finalized(
        "VARIANT_PACK",
        UNIQUE_IDS=("INT64", range(1, len(tensors) + 1)),
        DATA_POINTERS=("VOID_PTR", tensors),
        WORKSPACE=("VOID_PTR", workspace),
    )
