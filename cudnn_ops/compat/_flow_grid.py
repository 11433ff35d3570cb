"""MXNet's grid from a pixel flow: (flow + position) / ((size - 1) / 2) - 1, and its gradient.

Both are (N, 2, H, W), x first. MXNet divides by zero on an axis of size 1; here it gives 0.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Operator, call
from .._core import checks
from .._core.coordinates import centre, position_type
from .._core.layout import Array, DType, Layout
from .._core.program import Buffer, Kernel, Program
from .._planning.copy import aligned, written_aligned
from .._planning.launches import index_type, launch, template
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


def _describe_forward(data: Layout, out: Layout | None, deterministic: object) -> FlowGrid:
    checks.flag("deterministic", deterministic)
    if out is not None:
        checks.require_like("out", out, data.shape, data.dtype)
    return FlowGrid(Buffer(0, data), Buffer(1, out or Layout.dense(data.shape, data.dtype)), False)


def _describe_backward(dy: Layout, data: checks.Operand, deterministic: object) -> FlowGrid:
    checks.flag("deterministic", deterministic)
    like = checks.stand_in("data", data, dy.dtype)
    checks.require_like("dy", dy, like.shape, like.dtype)
    return FlowGrid(Buffer(0, dy), Buffer(2, Layout.dense(dy.shape, dy.dtype)), True)


def _reference(problem: FlowGrid, *arrays: Array) -> None:
    source, target = arrays[0], arrays[-1]
    height, width = source.shape[2:]
    for component, at in enumerate((np.arange(width), np.arange(height)[:, None])):
        middle = centre(len(at))
        offset = (0 * at if problem.backward else at - middle).astype(problem.position_type)
        target[:, component] = (source[:, component] + offset) / middle if middle else 0


def _plan(problem: FlowGrid) -> Program:
    program = Program(problem.target.slot + 1)
    if problem.source.layout.size == 0:
        return program
    source = aligned(program, problem.source)
    batch, _, *size = source.layout.shape
    tiling = tile(batch, tuple(size), points=POINTS, may_be_flat=True)
    with written_aligned(program, problem.target) as target:
        types = (
            source.layout.dtype.name,
            problem.position_type.name,
            index_type([source.layout, target.layout]),
        )
        kernel = Kernel(
            "compat/flow_grid.cu", template("flow_grid", *types, POINTS, problem.backward)
        )
        centres = np.array(list(map(centre, size)), problem.position_type)
        words = (tiling.words(), source.layout.steps, target.layout.steps, centres)
        program.steps.append(launch(kernel, tiling.blocks, tiling.block, (source, target), words))
    return program


_BACKENDS = {"native": _plan}
_FORWARD = Operator("grid_generator", ("data",), _describe_forward, _reference, _BACKENDS)
_BACKWARD = Operator(
    "grid_generator_backward", ("dy", "data"), _describe_backward, _reference, _BACKENDS
)


def forward(flow: Array, backend: str, deterministic: bool, out: Array | None) -> Array:
    return call(_FORWARD, backend, (flow,), out, (deterministic,))


def backward(dy: Array, flow: Array, backend: str, deterministic: bool) -> Array:
    return call(_BACKWARD, backend, (dy, flow), None, (deterministic,))
