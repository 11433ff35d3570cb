"""Plans the zeroed arrays that the sampler's atomics add to, and their way into the results."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ...._core.layout import DType, Layout, Shape, channels_last_order
from ...._core.program import Buffer, Program
from ...._planning.channels import MAX_TERMS, sum_channels
from ...._planning.copy import written_through
from ...._planning.launches import ceil_div, next_power_of_two, sum_type
from ..problem import Sampling

MAX_UNCOPIED_TAPS = 1024  # on the average pixel of dx. Fewer do not lose enough for more launches.


@contextmanager
def summed(
    program: Program, result: Buffer, dtype: DType, order: Shape | None, copies: int = 1
) -> Iterator[Buffer]:
    """Gives an array of `dtype`, or the first of several copies, whose sums end up in `result`."""
    layout = Layout.dense(result.layout.shape, dtype, order)
    fits = dtype == result.layout.dtype and result.layout.is_dense(order)
    with written_through(program, result, None if fits else layout) as total:
        rows = Layout.dense((copies, layout.size), dtype)
        sums = total if copies == 1 else program.allocate(rows)
        program.zero([sums])
        yield total._replace(slot=sums.slot)
        if copies > 1:
            sum_channels(program, sums, total)


def summed_image(
    program: Program, dx: Buffer, repack: bool, copies: int = 1
) -> AbstractContextManager[Buffer]:
    order = channels_last_order(dx.layout.ndim) if repack else dx.layout.order
    return summed(program, dx, sum_type(dx.layout.dtype), order, copies)


@contextmanager
def scattered_image(
    program: Program, problem: Sampling, repack: bool
) -> Iterator[tuple[Buffer | None, Shape]]:
    """For a dx that any block may add to. Gives its sums, and the params of copies.cuh."""
    if not problem.dx:
        yield None, (0, 0)
        return
    size = problem.dx.layout.size
    taps = ceil_div(problem.taps * problem.y.layout.size, size)
    copies = next_power_of_two(taps // MAX_TERMS) if taps > MAX_UNCOPIED_TAPS else 1
    with summed_image(program, problem.dx, repack, copies) as sums:
        yield sums, (copies - 1, size)
