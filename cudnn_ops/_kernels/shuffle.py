"""Plans space_to_depth and depth_to_space."""

from .._problems.shuffle import Shuffle
from .._program import Program
from .copy import copy


def plan(problem: Shuffle) -> Program:
    program = Program(2)
    if problem.target.layout.size:
        copy(program, problem.source, problem.target)
    return program
