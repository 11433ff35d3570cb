"""Plans space_to_depth and depth_to_space."""

from ..._core.device import Device
from ..._core.program import Program
from ..._planning.copy import copy
from .problem import Shuffle


def plan(problem: Shuffle, device: Device) -> Program:
    program = Program(device)
    if problem.target.layout.size:
        copy(program, problem.source, problem.target)
    return program
