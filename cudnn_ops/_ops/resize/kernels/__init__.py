"""Plans a filtered resize or its gradient, as one pass where it can and else axis by axis."""

from ...._core.device import Device
from ...._core.headroom import MAY_OVERFLOW
from ...._core.layout import Layout
from ...._core.program import Program
from ...._planning.complex_images import real_images
from ...._planning.copy import aligned, copy, written_aligned
from ...._planning.launches import WARP
from ..problem import Problem
from ..weights import Weighting
from .bands import add_bands
from .elements import add_elements, add_pixels
from .passes import Direction, Pass

SMALL_CALL_TAPS = 3 * 2**18  # in all, up to which tables cost more than they save
MAX_SMALL_CALL_TAPS = 32  # of one element
SEARCH_TAPS = {False: 1, True: 3}  # what finding an axis's taps costs, by whether it is transposed
MAX_THREAD_TAPS = 64  # that one thread finds and sums by itself
AXIS_HEADROOM = 2  # the magnitudes of an output's weights add up to 1.6 at most


def plan(problem: Problem, device: Device) -> Program:
    program, backward = Program(device), problem.backward
    source, target = (problem.y, problem.x) if backward else (problem.x, problem.y)
    if problem.y.layout.size == 0:
        return program.zero([target] if backward else [])
    rules = enumerate(problem.rules, start=2)
    filtered = {axis: Direction(own, backward) for axis, own in rules if not own.is_identity}
    if not filtered:
        copy(program, source, target)
        return program
    with real_images(program, source, target) as (source, target):
        source = aligned(program, source)
        with written_aligned(program, target) as written:
            weighting = problem.rules[0].weighting
            room = AXIS_HEADROOM if _may_overflow(written.layout, weighting) else 1
            work = Pass(source, written, weighting, filtered, room, room ** len(filtered))
            _add_pass(program, work)
    return program


def _may_overflow(image: Layout, weighting: Weighting) -> bool:
    """bfloat16 ends so far short of float32 that only a filter with negative weights gets there."""
    if image.type_name == "bfloat16":
        return weighting.support > 2
    return image.type_name in MAY_OVERFLOW


def _add_pass(program: Program, work: Pass) -> None:
    has_few_taps = work.taps <= MAX_THREAD_TAPS
    if has_few_taps and add_pixels(program, work):
        return
    if not _is_small(work) and add_bands(program, work):
        return
    if has_few_taps or len(work.filtered) == 1:
        add_elements(program, work, lanes=1 if has_few_taps else WARP)
    else:
        for part in _split(program, work):
            _add_pass(program, part)


def _is_small(work: Pass) -> bool:
    cost = work.taps + sum(SEARCH_TAPS[axis.transposed] for axis in work.filtered.values())
    return work.taps <= MAX_SMALL_CALL_TAPS and cost * work.target.layout.size <= SMALL_CALL_TAPS


def _split(program: Program, work: Pass) -> tuple[Pass, Pass]:
    """The axis that shrinks most goes first, into scratch that holds unrounded sums."""
    source, others = work.source.layout, dict(work.filtered)
    axis = min(others, key=lambda axis: others[axis].targets / others[axis].sources)
    first = others.pop(axis)
    shape = (*source.shape[:axis], first.targets, *source.shape[axis + 1 :])
    sums = program.allocate(Layout.dense(shape, work.sum_type, source.order))
    return (
        work._replace(target=sums, filtered={axis: first}, headroom=1),
        work._replace(source=sums, filtered=others),
    )
