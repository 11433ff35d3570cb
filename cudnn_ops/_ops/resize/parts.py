"""Turns any resize of a complex image into one of a real image."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..._core.parts import is_complex
from ..._core.program import Buffer, Program
from ..._planning.parts import parts_as_channels


@contextmanager
def real_images(
    program: Program, source: Buffer, target: Buffer
) -> Iterator[tuple[Buffer, Buffer]]:
    """Real images stay as they are."""
    if not is_complex(source.layout.dtype):
        yield source, target
        return
    with parts_as_channels(program, [source], [target], shares_positions=True) as (read, written):
        assert read and written
        yield read, written
