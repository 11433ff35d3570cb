"""Plans deformable attention and its gradients."""

from ...._core.device import Device
from ...._core.program import Buffer, Program
from ...._planning.copy import written_as
from ..problem import Attention
from .attend import add_attend, add_point_gradients
from .call import PreparedCall, dense
from .dvalue import add_dvalue


def plan(problem: Attention, device: Device) -> Program:
    program, y = Program(device), problem.y
    if not (problem.value.layout.size and problem.weights.layout.size):
        return program.zero(problem.gradients) if problem.gradients else _clear(program, y)
    if not problem.gradients:
        call = PreparedCall.prepared(program, problem)
        with written_as(program, y, y.layout.packed()) as written:
            add_attend(program, call, written)
    elif any(problem.gradients):
        call, (dvalue, *of_points) = PreparedCall.prepared(program, problem), problem.gradients
        dy = dense(program, y)
        if any(of_points):
            add_point_gradients(program, call, dy, *of_points)
        if dvalue:
            add_dvalue(program, call, dy, dvalue)
    return program


def _clear(program: Program, y: Buffer) -> Program:
    if y.layout.size:
        with written_as(program, y, y.layout.packed()) as written:
            program.zero([written])
    return program
