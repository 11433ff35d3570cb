"""Plans affine_grid and its gradient on cuDNN's grid generator."""

from ..._core.device import Device
from ..._core.layout import Layout
from ..._core.program import Buffer, Program
from ..._cudnn.descriptors import SpatialTransformerDescriptor
from ..._cudnn.steps import CudnnCall
from ..._planning.copy import read_as, written_as
from . import cudnn_limits as limits
from .problem import AffineGrid


def plan(problem: AffineGrid, device: Device) -> Program | str:
    theta, grid = problem.theta, problem.grid
    reason = (
        limits.common_reason(len(problem.size), problem.align_corners, theta.layout.dtype)
        or limits.generator_reason(grid.layout.shape[0], problem.size)
        or limits.size_reason(grid.layout.shape[0], grid.layout.size)
    )
    if problem.backward and problem.deterministic:
        reason = reason or limits.NOT_DETERMINISTIC
    if reason:
        return reason
    program = Program(device)
    if grid.layout.size == 0:
        return program.zero([theta] if problem.backward else [])
    (add_backward if problem.backward else add_forward)(program, theta, grid)
    return program


def _packed(buffer: Buffer) -> Layout:
    return Layout.dense(buffer.layout.shape, limits.working_type(buffer.layout.dtype))


def _add_call(program: Program, name: str, source: Buffer, target: Buffer, grid: Layout) -> None:
    batch, height, width, _ = grid.shape
    descriptor = SpatialTransformerDescriptor((batch, 1, height, width), grid.dtype)
    source = read_as(program, source, _packed(source))
    with written_as(program, target, _packed(target)) as packed_target:
        program.steps.append(CudnnCall(name, descriptor, source, packed_target))


def add_forward(program: Program, theta: Buffer, grid: Buffer) -> None:
    _add_call(program, "cudnnSpatialTfGridGeneratorForward", theta, grid, _packed(grid))


def add_backward(program: Program, dtheta: Buffer, dgrid: Buffer) -> None:
    _add_call(program, "cudnnSpatialTfGridGeneratorBackward", dgrid, dtheta, _packed(dgrid))
