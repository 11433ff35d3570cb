"""A pass's arrays as bands.cuh sees them: layers of rows of pixels."""

from math import gcd
from typing import NamedTuple

from ...._core.layout import Layout, Shape, has_channels_innermost
from ..weights import AxisFilter
from .passes import Direction, Pass


class Axis(NamedTuple):
    direction: Direction  # the identity, on an axis that is copied
    source_step: int
    target_step: int

    @property
    def size(self) -> int:
        return self.direction.targets

    @property
    def is_filtered(self) -> bool:
        return not self.direction.filter.is_identity


class Side(NamedTuple):
    """The source or the target."""

    layout: Layout
    steps: Shape  # in the order of Geometry's axes
    pixels: int
    channels: int

    @property
    def itemsize(self) -> int:
        return self.layout.dtype.itemsize

    @property
    def channel_pack(self) -> int:
        """The most channels of a pixel that one access can take."""
        *outer, channel = self.steps
        return self._pack(self.channels, outer) if channel == 1 else 1

    @property
    def row_pack(self) -> int:
        """The most elements of a row that one access can take, whatever their pixels."""
        *outer, pixel, channel = self.steps
        is_dense = (self.channels == 1 or channel == 1) and pixel == self.channels
        return self._pack(self.pixels * self.channels, outer) if is_dense else self.channel_pack

    def _pack(self, run: int, outer_steps: list[int]) -> int:
        return gcd(self.layout.alignment // self.itemsize, run, *outer_steps)


class Geometry(NamedTuple):
    images: Axis
    planes: Axis
    slices: Axis
    rows: Axis
    pixels: Axis
    channels: Axis
    source: Side
    target: Side

    @classmethod
    def of(cls, work: Pass) -> "Geometry":
        axes = _axes(work)
        (*_, pixels, channels), source_steps, target_steps = zip(*axes, strict=True)
        source = Side(work.source.layout, source_steps, pixels.sources, channels.sources)
        target = Side(work.target.layout, target_steps, pixels.targets, channels.targets)
        return cls(*axes, source, target)

    @property
    def layers(self) -> int:
        return self.images.size * self.planes.size * self.slices.size

    @property
    def width(self) -> int:
        """The elements in a row of the target."""
        return self.pixels.size * self.channels.size

    @property
    def scatters(self) -> bool:
        """Whether a target row has more taps than a thread can hold."""
        return self.rows.direction.taps > self.rows.direction.filter.weighting.support


def _axes(work: Pass) -> tuple[Axis, Axis, Axis, Axis, Axis, Axis]:
    source, target = work.source.layout, work.target.layout

    def copied(size: int) -> Direction:
        return Direction(AxisFilter("", size, size, work.weighting), False)

    directions = [work.filtered.get(a) or copied(n) for a, n in enumerate(target.shape)]
    images, planes, *spatial, pixels = map(Axis, directions, source.steps, target.steps)
    single = channels = Axis(copied(1), 0, 0)
    if has_channels_innermost(source if source.size > target.size else target):
        planes, channels = single, planes
    elif not pixels.is_filtered:  # then a row is one pixel, whose elements load together
        pixels, channels = single, pixels
    if not spatial:  # the rows of a signal are its planes or its batch, and are only copied
        planes, rows = sorted((images, planes), key=lambda axis: axis.size)
        images, spatial = single, [rows]
    slices, rows = [single, *spatial][-2:]
    return images, planes, slices, rows, pixels, channels
