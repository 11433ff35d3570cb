"""What every launch of one call shares, as points.cuh has it, and the call's parts."""

from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from ...._core.device import AMPERE
from ...._core.layout import MAX_ALIGNMENT, DType, Layout, Shape
from ...._core.program import Buffer, Program
from ...._planning.copy import aligned
from ...._planning.launches import divisor, even_share, index_type, sum_type, template
from ..problem import Deformation

MAX_PART_BYTES = 220 * 2**20  # with cuBLAS's workspace and small weights, that makes 256 MiB
MAX_PART_ROWS = 2**30  # well within cuBLAS's limit


class Part(NamedTuple):
    """Consecutive outputs: whole images, or some of one."""

    first: int
    images: int
    pixels: int  # of each

    @property
    def rows(self) -> int:
        return self.images * self.pixels


def parts_of(problem: Deformation, row_bytes: int) -> list[Part]:
    """The first is the largest."""
    batch, _, *size = problem.y.layout.shape
    most = min(max(MAX_PART_BYTES // row_bytes, 1), MAX_PART_ROWS)
    pixels = prod(size)
    if most >= pixels:
        step = even_share(batch, most // pixels)
        return [Part(n * pixels, min(step, batch - n), pixels) for n in range(0, batch, step)]
    step = even_share(pixels, most)
    starts = range(0, pixels, step)
    return [Part(n * pixels + i, 1, min(step, pixels - i)) for n in range(batch) for i in starts]


def grouped(array: Buffer, axis: int, groups: int) -> Buffer:
    """A view with that axis as two: the groups, and what each has."""
    shape, strides = list(array.layout.shape), list(array.layout.strides)
    size = shape[axis] // groups
    shape[axis : axis + 1], strides[axis:axis] = (groups, size), [size * strides[axis]]
    return array._replace(layout=array.layout._replace(shape=tuple(shape), strides=tuple(strides)))


def by_pixels(image: Layout, dtype: DType) -> Layout:
    """For a `grouped` image: as (images, groups, pixels, channels of a group)."""
    return Layout.dense(image.shape, dtype, (0, 1, *range(3, image.ndim), 2))


class Layer(NamedTuple):
    problem: Deformation
    column_type: DType
    index_type: DType
    inputs: tuple[Buffer, Buffer | None]  # the offsets and the mask

    @classmethod
    def prepared(cls, program: Program, problem: Deformation) -> "Layer":
        """Adds the steps that make its inputs."""
        x, y = problem.x.layout, problem.y.layout
        lacks_product = x.type_name == "bfloat16" and program.device.capability < AMPERE
        inputs = aligned(program, problem.offset), problem.mask and aligned(program, problem.mask)
        # A tap that is outside may lie a few slices away, and a tile past the last line.
        reaches = [axis.coarse * axis.stride + axis.span + axis.low for axis in problem.axes]
        row = problem.elements * x.shape[1]
        largest = max(16 * x.size, 32 * y.size // y.shape[1], MAX_PART_BYTES, 32 * row, *reaches)
        index = index_type([own.layout for own in inputs if own], largest=largest)
        column_type = np.dtype(np.float32) if lacks_product else x.dtype
        return cls(problem, column_type, np.dtype(index), inputs)

    @property
    def real(self) -> DType:
        return sum_type(self.column_type)

    @property
    def rank(self) -> int:
        return len(self.problem.axes)

    @property
    def row_length(self) -> int:
        """Of the columns."""
        return self.problem.elements * self.problem.x.layout.shape[1]

    @property
    def types(self) -> str:
        problem = self.problem
        x, offset, mask = (
            own.layout.dtype for own in (problem.x, problem.offset, problem.mask or problem.offset)
        )
        positions = problem.position_type, self.index_type, self.rank
        return template("Deformable", x, self.column_type, offset, mask, *positions)

    @property
    def bundle(self) -> int:
        """The most channels that lie within one group of either kind."""
        return gcd(self.problem.group_channels, self.problem.w.layout.shape[1])

    def bundled(self, w: Buffer) -> Buffer:
        """A view as (weight groups, output channels of one, bundles, *kernel, channels of one)."""
        by_bundles = grouped(w, 1, w.layout.shape[1] // self.bundle)
        view = grouped(by_bundles, 0, self.problem.weight_groups).layout
        return Buffer(w.slot, view.transpose((0, 1, 2, *range(4, view.ndim), 3)))

    @property
    def pack(self) -> int:
        """The channels in one access."""
        return gcd(MAX_ALIGNMENT // self.column_type.itemsize, self.bundle)

    def params(self, part: Part) -> tuple[Any, ...]:
        """The params of a Layer in points.cuh."""
        problem, (_, channels, *size) = self.problem, self.problem.x.layout.shape
        counts = prod(size), channels, problem.group_channels
        groups = [*map(divisor, (problem.elements, problem.offset_groups, self.bundle))]
        axes = [self._axis(a, size) for a in range(self.rank)]
        return part.first, part.rows, counts, groups, axes, [*map(self.strides, self.inputs)]

    def strides(self, image: Buffer | None) -> Shape:
        return image.layout.steps if image else (0,) * (2 + self.rank)

    def _axis(self, a: int, size: list[int]) -> tuple[Any, ...]:
        axis, position = self.problem.axes[a], self.problem.position_type.type
        steps = axis.stride, axis.dilation, axis.low, prod(size[a + 1 :])
        pixels = axis.fine, 1, position(axis.fine - 1), position(0)
        return divisor(axis.coarse), divisor(axis.kernel), steps, pixels
