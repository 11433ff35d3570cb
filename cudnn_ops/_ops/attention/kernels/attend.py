"""Plans attend.cu. The names in brackets are rows of the benchmark."""

from math import gcd

import numpy as np

from ...._core.layout import MAX_ALIGNMENT
from ...._core.program import Buffer, Program
from ...._planning.launches import kernel, launch, next_power_of_two, template
from .call import Call, dense

LANES = 4
MAX_ITEMS = 2
THREADS = 512
RESIDENT_THREADS = 1024
HEADS = 1


def add_attend(
    program: Program,
    call: Call,
    name: str,
    y: Buffer,
    dlocations: Buffer | None = None,
    dweights: Buffer | None = None,
) -> None:
    value = call.problem.value
    heads, channels = value.layout.shape[2:]
    pack = gcd(channels, MAX_ALIGNMENT // value.layout.dtype.itemsize)
    packs = channels // pack
    lanes = min(next_power_of_two(packs), LANES)
    items = MAX_ITEMS if packs == MAX_ITEMS * lanes and pack <= 4 else 1
    block_heads = gcd(heads, HEADS)
    is_wide = "float64" in call.types or call.index_type == np.int64
    threads = THREADS // 2 if is_wide else THREADS
    resident = RESIDENT_THREADS // THREADS
    team = template(
        "Team", lanes, pack, items, packs == lanes * items, block_heads, threads, resident
    )
    blocks, params = call.query_blocks(threads // lanes // block_heads, block_heads)
    own = kernel("attention/attend.cu", call.types, team, name=name)
    buffers = *call.inputs, dense(program, value), y, dlocations, dweights
    program.steps.append(launch(own, blocks, (threads, 1, 1), buffers, params))
