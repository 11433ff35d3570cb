"""Gives complex (N, C, *spatial) images to kernels that know only real ones."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from .._core.complex_numbers import PARTS, is_complex, part_type
from .._core.layout import Layout, channels_last_order
from .._core.program import NULL, Buffer, Program
from .copy import copied, written_through
from .copy_launch import copy_launch

Images = Sequence[Buffer | None]  # None is absent, and one in slot NULL is only a shape


@contextmanager
def parts_as_channels(
    program: Program, read: Images, written: Images, shares_positions: bool
) -> Iterator[Images]:
    """Gives the images, those read first, as real ones with a channel for each part.

    That is a view where an image has one channel, or its channels side by side. It is one for
    planes too, as a batch of images with one channel, if the whole batch `shares_positions`.
    Anything else goes through a channels-last copy.
    """
    stored = [image.layout for image in (*read, *written) if image and image.slot != NULL]
    if shares_positions and all(own.merge(0, 2) and not _is_interleaved(own) for own in stored):
        read, written = ([i and _planes_as_batch(i) for i in own] for own in (read, written))
    with ExitStack() as finish:
        images = [image and _read_interleaved(program, image) for image in read]
        for image in written:
            scratch = _interleaved_copy(image.layout) if image else None
            images.append(image and finish.enter_context(written_through(program, image, scratch)))
        yield [image and _as_channels(image) for image in images]


@contextmanager
def real_images(
    program: Program, source: Buffer, target: Buffer
) -> Iterator[tuple[Buffer, Buffer]]:
    """`parts_as_channels` for a resize, which treats all planes alike. Real images pass through."""
    if not is_complex(source.layout.dtype):
        yield source, target
        return
    with parts_as_channels(program, [source], [target], shares_positions=True) as (read, written):
        assert read and written
        yield read, written


@contextmanager
def one_part(program: Program, read: Images, written: Images, part: int) -> Iterator[Images]:
    """Gives scratch that stands for that part of each image, those read first."""
    scratch = [image and _scratch_for_part(program, image) for image in (*read, *written)]
    for image, own in zip(read, scratch, strict=False):
        if image and own and image.slot != NULL:
            start = part * own.layout.dtype.itemsize
            program.steps.append(copy_launch(_real_part(image), own, (start, 0)))
    yield scratch
    for image, own in zip(written, scratch[len(read) :], strict=True):
        if image and own:
            start = part * own.layout.dtype.itemsize
            program.steps.append(copy_launch(own, _real_part(image), (0, start)))


def _is_interleaved(image: Layout) -> bool:
    return image.shape[1] == 1 or image.strides[1] == image.dtype.itemsize


def _interleaved_copy(image: Layout) -> Layout | None:
    """None if the image needs no copy."""
    return None if _is_interleaved(image) else image.packed(channels_last_order(image.ndim))


def _read_interleaved(program: Program, image: Buffer) -> Buffer:
    layout = _interleaved_copy(image.layout)
    if layout is None:
        return image
    return Buffer(NULL, layout) if image.slot == NULL else copied(program, image, layout)


def _planes_as_batch(image: Buffer) -> Buffer:
    planes = (image.layout.packed() if image.slot == NULL else image.layout).merge(0, 2)
    assert planes
    return Buffer(image.slot, planes.insert_axis(1))


def _as_channels(image: Buffer) -> Buffer:
    (batch, channels, *size), (step, _, *steps), dtype, alignment = _real_part(image).layout
    shape, strides = (batch, PARTS * channels, *size), (step, dtype.itemsize, *steps)
    return Buffer(image.slot, Layout(shape, strides, dtype, alignment))


def _real_part(image: Buffer) -> Buffer:
    return Buffer(image.slot, image.layout._replace(dtype=part_type(image.layout.dtype)))


def _scratch_for_part(program: Program, image: Buffer) -> Buffer:
    layout = _real_part(image).layout.packed()
    return Buffer(NULL, layout) if image.slot == NULL else program.allocate(layout)
