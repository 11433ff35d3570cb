"""Plans attend.cu. The names in brackets are rows of the benchmark."""

from math import gcd
from typing import NamedTuple

from ...._core.program import Buffer, Program
from ...._planning.launches import MAX_THREADS, kernel, launch, next_power_of_two, template
from .call import PreparedCall, dense, pack_of

LANES = 4
LINE_BYTES = 128  # of the L1 cache, which a block's heads should fill [encoder, bfloat16]
MAX_BLOCK_HEADS = 2


class _Block(NamedTuple):
    threads: int
    resident: int


def add_attend(program: Program, call: PreparedCall, y: Buffer) -> None:
    # With two packs to a lane, the L1 cache bounds the time, and a larger tile misses it less
    # [encoder, float32].
    _add(program, call, "attend", _Block(threads=2 * MAX_THREADS, resident=2), (y, None, None))


def add_point_gradients(
    program: Program, call: PreparedCall, dy: Buffer, *gradients: Buffer | None
) -> None:
    # With two packs to a lane, this kernel needs more registers.
    _add(program, call, "point_gradients", _Block(MAX_THREADS, resident=3), (dy, *gradients))


def _add(
    program: Program,
    call: PreparedCall,
    name: str,
    of_two_packs: _Block,
    others: tuple[Buffer | None, ...],
) -> None:
    value = call.problem.value
    heads, channels = value.layout.shape[2:]
    pack, items = pack_of(value.layout)
    lanes = min(next_power_of_two(channels // pack), LANES)
    if channels != lanes * pack * items:
        items = 1
    is_one_chunk = channels == lanes * pack * items
    if call.is_wide or not is_one_chunk:
        block = _Block(MAX_THREADS, resident=2)
    else:
        block = of_two_packs if items > 1 else _Block(MAX_THREADS, resident=4)
    is_narrow = channels * value.layout.dtype.itemsize < LINE_BYTES
    block_heads = gcd(heads, MAX_BLOCK_HEADS) if is_narrow else 1
    team = template("Team", lanes, pack, items, is_one_chunk, block_heads, *block)
    blocks, params = call.query_blocks(block.threads // lanes // block_heads, block_heads)
    own = kernel("attention/attend.cu", call.types, team, name=name)
    buffers = *call.inputs, dense(program, value), *others
    program.steps.append(launch(own, blocks, (block.threads, 1, 1), buffers, params))
