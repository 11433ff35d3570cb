"""grid_sample, spatial_transformer and their gradients. Sums are float64."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from ...._core.checks import is_float
from ...._core.chunks import OutputPoints, add_rows, output_chunks, own_batch
from ...._core.complex_numbers import PARTS, is_complex, part_of
from ...._core.headroom import without_overflow
from ...._core.images import channels_last_view
from ...._core.layout import Array
from ..problem import Sampling
from .coordinates import Grid, Matrix
from .taps import Tap, find_taps, follow_pytorch

Corner = tuple[Tap, ...]  # one tap of each axis


class Points:
    """A chunk of output points, placed in the image. Images are (N, *spatial, C) here."""

    def __init__(self, problem: Sampling, source: Grid | Matrix, outputs: OutputPoints) -> None:
        self.problem, self.outputs = problem, outputs
        position = source.locate(outputs)
        self.axes = [
            find_taps(position[:, a], size, problem.mode, problem.padding[a], problem.align_corners)
            for a, size in enumerate(problem.pixels)
        ]
        if problem.like_pytorch:
            found = enumerate(self.axes)
            self.axes = [follow_pytorch(taps, position[:, a], problem, a) for a, taps in found]
        self.undefined = np.any([axis.undefined for axis in self.axes], axis=0)
        # Where every tap reads the fill, the value is the fill and has no slope.
        reached = [np.any([tap.inside for tap in axis.taps], axis=0) for axis in self.axes]
        self.outside = ~np.all(reached, axis=0)

    def corners(self) -> Iterator[Corner]:
        return itertools.product(*(axis.taps for axis in self.axes))

    def index(self, image: Array, corner: Corner) -> tuple[Array, ...]:
        return (own_batch(image, self.outputs[0]), *(tap.index for tap in corner))

    def read(self, x: Array, corner: Corner) -> Array:
        pixels = x[self.index(x, corner)]
        pixels[~_inside(corner)] = 0
        pixels[reduce(np.logical_or, (tap.filled for tap in corner))] = self.problem.fill
        return pixels

    def _weighted_sum(self, x: Array, scale: float) -> Array:
        return sum(scale * _weight(c) * self.read(x, c).astype(np.float64) for c in self.corners())

    def sample(self, x: Array) -> Array:
        values: Array
        if self.problem.mode == "nearest":
            values = self.read(x, next(self.corners()))
        else:
            values = without_overflow(partial(self._weighted_sum, x), x.dtype)
            if not is_float(x.dtype):
                values = np.clip(np.rint(values), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        values[self.outside] = self.problem.fill
        values[self.undefined] = np.nan if is_float(x.dtype) else self.problem.fill
        return values

    def add(self, dx: Array, corner: Corner, values: Array) -> None:
        """The adjoint of `read`."""
        live = _inside(corner) & (~self.undefined | self.problem.like_pytorch)
        rows: Array = np.ravel_multi_index(self.index(dx, corner), dx.shape[:-1])
        add_rows(dx.reshape(-1, dx.shape[-1]), rows[live], values[live])

    def scatter(self, dy: Array, dx: Array) -> None:
        for corner in self.corners():
            self.add(dx, corner, _weight(corner) * dy)

    def differentiate(self, dy: Array, x: Array | None) -> Array:
        """The gradient of each position."""
        dposition = np.zeros((len(dy), len(self.axes)))
        if self.problem.mode != "nearest":
            dots = np.array([(self.read(x, c).astype(float) * dy).sum(1) for c in self.corners()])
            dots = dots.reshape(*(len(axis.taps) for axis in self.axes), -1)
            for a, own in enumerate(self.axes):
                part: Array = dots
                for axis in self.axes:
                    factors = (tap.slope if axis is own else tap.weight for tap in axis.taps)
                    part = sum(factor * row for factor, row in zip(factors, part, strict=True))
                dposition[:, a] = np.where(own.clamped | self.outside, 0, part)
        dposition[self.undefined] = np.nan
        return dposition


def _inside(corner: Corner) -> Array:
    return reduce(np.logical_and, (tap.inside for tap in corner))


def _weight(corner: Corner) -> Array:
    return reduce(np.multiply, (tap.weight for tap in corner))[:, None]


def point_chunks(problem: Sampling, source: Grid | Matrix) -> Iterator[Points]:
    for outputs in output_chunks((problem.batch, *problem.points), problem.channels):
        yield Points(problem, source, outputs)


def each_part(
    problem: Sampling, images: Sequence[Array | None], dsource: Array | None = None
) -> Iterator[tuple[Sampling, list[Array], Array | None]]:
    """The problem, images and `dsource` of each part of a complex call. It adds up the last."""
    shares = None if dsource is None else np.zeros((PARTS, *dsource.shape))
    for part in range(PARTS):
        real = replace(problem, fill=part_of(problem.fill, part))
        yield real, [part_of(i, part) for i in images], None if shares is None else shares[part]
    if dsource is not None and shares is not None:
        dsource[...] = shares.sum(axis=0)


def forward(problem: Sampling, x: Array, coordinates: Array, y: Array) -> None:
    if is_complex(y.dtype):
        for real, (own_x, own_y), _ in each_part(problem, (x, y)):
            forward(real, own_x, coordinates, own_y)
        return
    if y.size == 0:
        return
    x, y = (channels_last_view(image, problem.channels_last) for image in (x, y))
    source = (Matrix if problem.is_matrix else Grid)(problem, coordinates, None)
    for points in point_chunks(problem, source):
        y[points.outputs] = points.sample(x)


def backward(
    problem: Sampling,
    dy: Array,
    x: Array | None,
    coordinates: Array,
    dx: Array | None,
    dcoordinates: Array | None,
) -> None:
    if is_complex(dy.dtype):
        for real, (own_dy, own_x, own_dx), share in each_part(problem, (dy, x, dx), dcoordinates):
            backward(real, own_dy, own_x, coordinates, own_dx, share)
        return
    if dy.size == 0:
        for gradient in (dx, dcoordinates):
            if gradient is not None:
                gradient[...] = 0
        return
    dy, x, dx = (channels_last_view(image, problem.channels_last) for image in (dy, x, dx))
    source = (Matrix if problem.is_matrix else Grid)(problem, coordinates, dcoordinates)
    # Twice the width of dx is accurate enough, and keeps the memory within three times its size.
    wider = np.float32 if dy.itemsize == 2 else np.float64
    sums = None if dx is None else np.zeros(dx.shape, wider)
    for points in point_chunks(problem, source):
        upstream = dy[points.outputs].astype(np.float64)
        if sums is not None:
            points.scatter(upstream, sums)
        if dcoordinates is not None:
            source.add_gradient(points.outputs, points.differentiate(upstream, x))
    source.finish_gradient()
    if dx is not None:
        dx[...] = sums
