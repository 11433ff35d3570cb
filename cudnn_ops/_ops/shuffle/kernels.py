"""Plans space_to_depth and depth_to_space."""

from ..._core.program import Program
from ..._planning.copy import copy
from .problem import Shuffle


def plan(problem: Shuffle) -> Program:
    program = Program(2)
    if problem.target.layout.size:
        copy(program, problem.source, problem.target)
    return program
