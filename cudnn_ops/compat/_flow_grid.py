"""MXNet's grid from a pixel flow: (flow + position) / ((size - 1) / 2) - 1, and its gradient.

Both are (N, 2, H, W), x first. MXNet divides by zero on an axis of size 1; here it gives 0.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import call
from .._core import checks
from .._core.coordinates import centre, position_type
from .._core.device import Device
from .._core.function import Function
from .._core.layout import Array, DType, Layout
from .._core.operator import Argument, Call
from .._core.program import Buffer, Program
from .._planning.copy import aligned, written_aligned
from .._planning.launches import index_type, kernel
from .._planning.tiling import tile

POINTS = 4  # per thread


class FlowGrid(NamedTuple):
    source: Buffer
    target: Buffer
    backward: bool

    @property
    def results(self) -> tuple[Layout]:
        return (self.target.layout,)

    @property
    def position_type(self) -> DType:
        return position_type((self.source.layout.dtype,), self.source.layout.shape[2:])


def _describe_forward(call: Call, data: Layout, out: Layout | None) -> FlowGrid:
    grid = checks.result_layout(data.packed(), out)
    return FlowGrid(Buffer(call.slots["data"], data), Buffer(call.slots["y"], grid), backward=False)


def _describe_backward(call: Call, dy: Layout, data: checks.Operand) -> FlowGrid:
    like = checks.stand_in("data", data, dy.dtype)
    checks.require_like("dy", dy, like.shape, like.dtype)
    gradient = Buffer(call.slots["ddata"], dy.packed())
    return FlowGrid(Buffer(call.slots["dy"], dy), gradient, backward=True)


def _reference(problem: FlowGrid, *arrays: Array) -> None:
    source, target = arrays[0], arrays[-1]
    height, width = source.shape[2:]
    for component, at in enumerate((np.arange(width), np.arange(height)[:, None])):
        middle = centre(len(at))
        offset = (0 * at if problem.backward else at - middle).astype(problem.position_type)
        target[:, component] = (source[:, component] + offset) / middle if middle else 0


def _plan(problem: FlowGrid, device: Device) -> Program:
    program = Program(device)
    if problem.source.layout.size == 0:
        return program
    source = aligned(program, problem.source)
    batch, _, *size = source.layout.shape
    tiling = tile(batch, tuple(size), points=POINTS, may_be_flat=True)
    with written_aligned(program, problem.target) as target:
        index = index_type([source.layout, target.layout])
        types = (source.layout.dtype.name, problem.position_type.name, index)
        own = kernel("compat/flow_grid.cu", *types, POINTS, problem.backward)
        centres = np.array(list(map(centre, size)), problem.position_type)
        params = (source.layout.steps, target.layout.steps, centres)
        program.steps.append(tiling.launch(own, (source, target), params))
    return program


_PASSES = (_describe_forward, _describe_backward), (_reference,), {"native": _plan}
_FLOW = Function("grid_generator", (Argument("data"),), tuple, *_PASSES)


def forward(flow: Array, backend: str, deterministic: bool, out: Array | None) -> Array:
    return call(_FLOW.forward, (flow,), (), backend, deterministic, out)


def backward(dy: Array, flow: Array, backend: str, deterministic: bool) -> Array:
    return call(_FLOW.backward, (dy, flow), (), backend, deterministic)
