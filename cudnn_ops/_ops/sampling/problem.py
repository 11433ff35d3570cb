"""grid_sample, spatial_transformer and their gradients: one record for all four."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.complex_numbers import part_type
from ..._core.coordinates import centre, half_extent, position_type
from ..._core.filters import FILTERS, MODES
from ..._core.function import Spec
from ..._core.images import ImageAxes, require_pixels
from ..._core.layout import DType, Layout, Shape, channels_first_order, type_name
from ..._core.operator import Call
from ..._core.program import NULL, Buffer

PADDINGS = ("zeros", "border", "reflection", "wrap")


class Options(NamedTuple):
    size: Shape | None
    mode: str
    padding_mode: checks.Words
    align_corners: bool
    coords: str
    indexing: str
    fill: str  # from checks.exact_key
    channels_last: bool
    like_pytorch: bool = False  # a normalised grid follows the rules of PyTorch's CUDA kernel


def keyed(
    mode: Any,
    padding_mode: Any,
    align_corners: Any,
    coords: Any,
    indexing: Any,
    fill: Any,
    channels_last: Any,
    size: Any = None,
) -> tuple[Any, ...]:
    size = None if size is None else checks.as_shape("size", size)
    fill = fill if type(fill) is int else checks.exact_key("fill", fill)
    return size, mode, padding_mode, align_corners, coords, indexing, fill, channels_last


@dataclass(frozen=True)
class Sampling:
    """Images are (N, C, *spatial) here, and a matrix has its batch axis."""

    x: Buffer  # in slot NULL when only its shape was given
    source: Buffer  # the grid or theta
    y: Buffer  # dy, going backward
    is_matrix: bool
    mode: str
    padding: tuple[str, ...]
    align_corners: bool
    coords: str
    indexing: str
    fill: np.generic
    channels_last: bool
    deterministic: bool
    like_pytorch: bool
    results: tuple[Layout | None, ...]  # with the caller's axes
    backward: bool = False
    dx: Buffer | None = None
    dsource: Buffer | None = None

    @property
    def rank(self) -> int:
        return self.x.layout.ndim - 2

    @property
    def taps(self) -> int:
        """The pixels that one point reads."""
        return int(FILTERS[self.mode].support ** self.rank)

    @property
    def has_wide_filter(self) -> bool:
        return FILTERS[self.mode].is_wide

    @property
    def batch(self) -> int:
        return self.y.layout.shape[0]

    @property
    def channels(self) -> int:
        return self.y.layout.shape[1]

    @property
    def pixels(self) -> Shape:
        return self.x.layout.shape[2:]

    @property
    def points(self) -> Shape:
        return self.y.layout.shape[2:]

    @property
    def is_perspective(self) -> bool:
        return self.is_matrix and self.source.layout.shape[1] > self.rank

    @property
    def position_type(self) -> DType:
        sizes = self.pixels + (self.points if self.is_matrix or self.coords == "flow" else ())
        return position_type((part_type(self.x.layout.dtype), self.source.layout.dtype), sizes)

    @property
    def components(self) -> list[int]:
        """For each spatial axis, its place in a coordinate."""
        axes = list(range(self.rank))
        return axes if self.indexing == "ij" else axes[::-1]

    def grid_scaling(self) -> tuple[float, list[float], float]:
        """(shift, scale per axis, origin): position = (coordinate + shift) * scale + origin."""
        if self.coords != "normalized":
            return 0.0, [1.0] * self.rank, 0.0
        scales = [half_extent(size, self.align_corners) for size in self.pixels]
        return 1.0, scales, 0.0 if self.align_corners else -0.5

    def matrix_scaling(self) -> tuple[list[list[float]], list[float], list[float]]:
        """(ratio, centre, origin), in array order, which put the matrix in terms of pixels.

        position = (theta * ratio) @ (output - centre, 1) + origin. A perspective matrix divides
        by its last row before the origin is added.
        """
        rows, columns = self.source.layout.shape[1:]
        if self.coords != "normalized":
            return [[1.0] * columns] * rows, [0.0] * self.rank, [0.0] * self.rank
        inputs = [*(half_extent(size, self.align_corners) for size in self.pixels), 1.0]
        outputs = [*(half_extent(size, self.align_corners) or 1.0 for size in self.points), 1.0]
        ratio = [[row / column for column in outputs] for row in inputs[:rows]]
        return ratio, list(map(centre, self.points)), list(map(centre, self.pixels))


def forward(call: Call, x: Layout, source: Layout, out: Layout | None) -> Sampling:
    problem = _describe(call, x, source)
    y = ImageAxes(problem.channels_last).target(problem.y.layout, out)
    return replace(problem, y=Buffer(call.slots["y"], y))


def backward(call: Call, dy: Layout, x: checks.Operand, source: checks.Operand) -> Sampling:
    slots, wanted, source_name = call.slots, call.wrt, _source_name(call)
    source = checks.require_values(source_name, source, "for any gradient")
    x_slot = slots["x"] if isinstance(x, Layout) else NULL
    image = checks.stand_in("x", x, dy.dtype)
    checks.require_gradient_type(x, dy)
    problem = _describe(call, image, source)
    if source_name in wanted and problem.mode != "nearest":
        checks.require_values("x", x, f'for the gradient of {source_name} (wrt="x" needs none)')
    axes = ImageAxes(problem.channels_last)
    upstream, dx = axes.matched("dy", dy, problem.y.layout), axes.gradient(x, dy)
    order = None if problem.is_matrix else grid_gradient_order(source, problem.batch)
    dsource = Layout.dense(problem.source.layout.shape, source.dtype, order)
    return replace(
        problem,
        backward=True,
        y=Buffer(slots["dy"], upstream),
        x=problem.x._replace(slot=x_slot),
        dx=Buffer(slots["dx"], dx) if "x" in wanted else None,
        dsource=Buffer(slots[f"d{source_name}"], dsource) if source_name in wanted else None,
        results=(
            axes.outward(dx) if "x" in wanted else None,
            source.packed(order) if source_name in wanted else None,
        ),
    )


def results_by_grid(options: Options, x: Spec, grid: Spec) -> tuple[Spec]:
    return (Spec((*x.shape[:2], *grid.shape[1:-1]), x.dtype),)


def results_by_matrix(options: Options, x: Spec, theta: Spec) -> tuple[Spec]:
    return (Spec((*x.shape[:2], *(options.size or x.shape)[2 - len(x.shape) :]), x.dtype),)


def grid_gradient_order(grid: Layout, batch: int) -> Shape | None:
    """A view of (N, d, *points) planes, as a network makes them, has its gradient in planes too."""
    *points, (_, component) = zip(grid.shape[1:], map(abs, grid.strides[1:]), strict=True)
    strides = [stride for size, stride in points if size > 1]
    is_planar = strides and all(component > stride for stride in strides)
    return channels_first_order(grid.ndim) if is_planar and grid.shape[0] == batch else None


def _source_name(call: Call) -> str:
    return "theta" if "theta" in call.slots else "grid"


def _describe(call: Call, x: Layout, source: Layout) -> Sampling:
    """The forward problem with a fresh result, which has no slot yet."""
    slots, options, source_name = call.slots, call.options, _source_name(call)
    is_matrix = source_name == "theta"
    axes = ImageAxes(checks.flag("channels_last", options.channels_last))
    if x.ndim not in (4, 5):
        expected = f"{axes.describe('H, W')} or {axes.describe('D, H, W')}"
        raise ValueError(f"x must have shape {expected}, got {x.shape}")
    mode = MODES[checks.choice("mode", options.mode, MODES)]
    _check_image_type(x.dtype, mode)
    checks.require_float(source_name, source)
    all_coords = ("normalized", "pixel") if is_matrix else ("normalized", "pixel", "flow")
    coords = checks.choice("coords", options.coords, all_coords)

    image, rank = axes.inward(x), x.ndim - 2
    if is_matrix:
        source = _batched_matrix(source, rank)
    else:
        _check_grid(source.shape, rank, coords)
    leading = (broadcast_batch(image.shape[0], source_name, source.shape[0]), image.shape[1])
    points = _output_size(options.size, leading, image, axes) if is_matrix else source.shape[1:-1]
    shape = checks.addressable("size" if is_matrix else "grid", leading + points, x.dtype)
    y = axes.result(shape, x.dtype, like=image)
    require_pixels(x, y)
    return Sampling(
        x=Buffer(slots["x"], image),
        source=Buffer(slots[source_name], source),
        y=Buffer(NULL, y),
        is_matrix=is_matrix,
        mode=mode,
        padding=_padding(options.padding_mode, rank),
        align_corners=checks.flag("align_corners", options.align_corners),
        coords=coords,
        indexing=checks.choice("indexing", options.indexing, ("xy", "ij")),
        fill=checks.scalar("fill", options.fill, x.dtype),
        channels_last=axes.channels_last,
        deterministic=call.deterministic,
        like_pytorch=options.like_pytorch,
        results=(axes.outward(y),),
    )


def _check_image_type(dtype: DType, mode: str) -> None:
    if type_name(dtype) in checks.INTERPOLATED_TYPES:
        return
    if mode != "nearest" or dtype.kind not in "biu":
        raise TypeError(
            f"x must be one of {', '.join(checks.INTERPOLATED_TYPES)}, or with "
            f"mode='nearest' any integer type or bool; got {dtype} with mode={mode!r}"
        )


def _check_grid(shape: Shape, rank: int, coords: str) -> None:
    if len(shape) < 3 or shape[-1] != rank:
        raise ValueError(f"grid must have shape (N, *points, {rank}) for a {rank}-D x, got {shape}")
    if coords == "flow" and len(shape) != rank + 2:
        raise ValueError(f"grid must have {rank} point axes with coords='flow', got shape {shape}")


def _batched_matrix(theta: Layout, rank: int) -> Layout:
    affine, perspective = (rank, rank + 1), (rank + 1, rank + 1)
    if theta.ndim not in (2, 3) or theta.shape[-2:] not in (affine, perspective):
        raise ValueError(
            f"theta must be a {affine} or {perspective} matrix for a {rank}-D x, "
            f"or a batch of them; got shape {theta.shape}"
        )
    return theta if theta.ndim == 3 else theta.insert_axis(0)


def broadcast_batch(images: int, source_name: str, sources: int) -> int:
    if images != sources and 1 not in (images, sources):
        raise ValueError(f"{source_name} must have x's batch size {images}, or 1; got {sources}")
    return sources if images == 1 else images


def _output_size(size: Shape | None, leading: Shape, image: Layout, axes: ImageAxes) -> Shape:
    rank = image.ndim - 2
    if size is None:
        return image.shape[2:]
    if len(size) == rank or (not axes.channels_last and size[:-rank] == leading):
        return size[-rank:]
    long_form = "" if axes.channels_last else f", or {leading} followed by them"
    raise ValueError(f"size must be {rank} spatial sizes{long_form}; got {size}")


def _padding(given: object, rank: int) -> tuple[str, ...]:
    modes = given if isinstance(given, tuple | list) else (given,) * rank
    if len(modes) != rank:
        raise ValueError(f"padding_mode must be one mode or {rank}, one per axis; got {given!r}")
    return tuple(checks.choice("padding_mode", mode, PADDINGS) for mode in modes)
