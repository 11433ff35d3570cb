"""Plans the prefilter, and an interpolation with the prefilter before it."""

from collections.abc import Callable
from dataclasses import replace

from ...._core.device import Device
from ...._core.layout import Layout
from ...._core.program import Program
from ...._planning.copy import aligned, written_aligned
from ..problem import Spline
from .prefilter import add_prefilter


def plan_prefilter(problem: Spline, device: Device) -> Program:
    program = Program(device)
    if problem.y.layout.size:
        x = aligned(program, problem.x)
        with written_aligned(program, problem.y) as y:
            add_prefilter(program, replace(problem, x=x), y)
    return program


def plan_interpolation(
    add: Callable[[Program, Spline], None], problem: Spline, device: Device
) -> Program:
    """`add` gets the problem with aligned arrays, and with the coefficients as its x."""
    program = Program(device)
    if not problem.y.layout.size:
        return program
    assert problem.positions
    x, positions = aligned(program, problem.x), aligned(program, problem.positions)
    if problem.prefilters:
        sizes = zip(x.layout.shape, problem.margins, strict=True)
        shape = tuple(size + 2 * margin for size, margin in sizes)
        coefficients = program.allocate(Layout.dense(shape, problem.sum_type, x.layout.order))
        add_prefilter(program, replace(problem, x=x), coefficients)
        x = coefficients
    with written_aligned(program, problem.y) as y:
        add(program, replace(problem, x=x, positions=positions, y=y))
    return program
