"""The graph of one convolution, for cuDNN's graph API."""

from collections.abc import Sequence
from contextlib import ExitStack

from ..._core.layout import Layout
from ..._cudnn.declarations import CONSTANTS
from ..._cudnn.descriptors import DATA_TYPES, Resource
from ..._cudnn.graph import Descriptor, tensor
from .geometry import Axis

# Each task's operation, and cuDNN's names for its coarse, fine and weight tensors.
OPERATIONS = {
    "contract": ("FORWARD", "FORWARD", ("Y", "X", "W")),
    "expand": ("BACKWARD_DATA", "BWD_DATA", ("DY", "DX", "W")),
    "correlate": ("BACKWARD_FILTER", "BWD_FILTER", ("DY", "X", "DW")),
}


def convolution(
    kind: str, axes: Sequence[Axis], layouts: Sequence[Layout], handle: Resource | None
) -> Descriptor:
    """The graph of a task with equal padding on both sides. Layouts are coarse, fine and weight."""
    name, prefix, tensor_names = OPERATIONS[kind]
    wide = layouts[0].dtype.itemsize == 8
    scalar = "DOUBLE" if wide else "FLOAT"
    with ExitStack() as unwind:
        made = [unwind.enter_context(tensor(layout, i)) for i, layout in enumerate(layouts, 1)]
        tensors = {n: ("BACKEND_DESCRIPTOR", t) for n, t in zip(tensor_names, made, strict=True)}
        geometry = Descriptor.finalized(
            "CONVOLUTION",
            COMP_TYPE=("DATA_TYPE", DATA_TYPES["float64" if wide else "float32"]),
            CONV_MODE=("CONVOLUTION_MODE", CONSTANTS["CUDNN_CROSS_CORRELATION"]),
            SPATIAL_DIMS=("INT64", len(axes)),
            PRE_PADDINGS=("INT64", [axis.low for axis in axes]),
            POST_PADDINGS=("INT64", [axis.low for axis in axes]),
            DILATIONS=("INT64", [axis.dilation for axis in axes]),
            FILTER_STRIDES=("INT64", [axis.stride for axis in axes]),
        )
        operation = Descriptor.finalized(
            f"OPERATION_CONVOLUTION_{name}",
            f"OPERATION_CONVOLUTION_{prefix}",
            CONV_DESC=("BACKEND_DESCRIPTOR", unwind.enter_context(geometry)),
            ALPHA=(scalar, 1),
            BETA=(scalar, 0),
            **tensors,
        )
        attributes = {"OPS": ("BACKEND_DESCRIPTOR", unwind.enter_context(operation))}
        on_handle = {"HANDLE": ("HANDLE", handle)} if handle else {}
        graph = Descriptor.finalized("OPERATIONGRAPH", **attributes, **on_handle)
        unwind.pop_all()
    return graph
