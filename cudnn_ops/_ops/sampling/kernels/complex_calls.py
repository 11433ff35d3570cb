"""Turns a call on a complex image into calls on real ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...._core.complex_numbers import PARTS, is_complex, part_of
from ...._core.layout import Layout
from ...._core.program import NULL, Buffer, Program
from ...._planning.channels import sum_channels
from ...._planning.complex_images import Images, one_part, parts_as_channels
from ...._planning.copy_launch import copy_launch
from ..problem import Sampling

RealCall = tuple[Sampling, Buffer | None]  # with the second derivative's ddy


def real_calls(
    program: Program, problem: Sampling, ddy: Buffer | None = None
) -> Iterator[RealCall]:
    """The caller adds each one's steps before it takes the next. A real call stays as it is."""
    if not is_complex(problem.x.layout.dtype):
        yield problem, ddy
        return
    reads_x = not problem.backward or bool((ddy or problem.dsource) and problem.mode != "nearest")
    x = problem.x if reads_x else problem.x._replace(slot=NULL)
    dy, y = (problem.y, None) if problem.backward else (None, problem.y)
    read, written = (x, dy), (y, problem.dx, ddy)
    has_one_fill = problem.fill.real.tobytes() == problem.fill.imag.tobytes()
    if reads_x and "zeros" in problem.padding and not has_one_fill:
        yield from _part_by_part(program, problem, read, written)
        return
    # Planes as a batch take other routes, and a deterministic sum must not follow the strides.
    is_ordered = problem.backward and problem.deterministic
    shares_positions = problem.source.layout.shape[0] == 1 and not is_ordered
    with parts_as_channels(program, read, written, shares_positions) as images:
        yield _real_call(problem, images, problem.fill.real)


def _part_by_part(
    program: Program, problem: Sampling, read: Images, written: Images
) -> Iterator[RealCall]:
    """A kernel has one fill for all its channels. The source's gradient is the sum of two."""
    total, share, shares = problem.dsource, None, None
    if total:
        rows = Layout.dense((PARTS, total.layout.size), total.layout.dtype)
        share, shares = program.allocate(total.layout), program.allocate(rows)
    for part in range(PARTS):
        with one_part(program, read, written, part) as images:
            yield _real_call(replace(problem, dsource=share), images, part_of(problem.fill, part))
        if share and shares:
            start = part * share.layout.nbytes
            program.steps.append(copy_launch(share, share._replace(slot=shares.slot), (0, start)))
    if total and shares:
        sum_channels(program, shares, total)


def _real_call(problem: Sampling, images: Images, fill: np.generic) -> RealCall:
    x, dy, y, dx, ddy = images
    points = dy or y
    assert x and points
    return replace(problem, x=x, y=points, dx=dx, fill=fill), ddy
