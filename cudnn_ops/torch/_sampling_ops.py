"""The samplers' operators, and their first and second derivatives."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from torch import Tensor

from .._arrays import Operator
from .._core import checks
from .._core.layout import Shape
from .._ops.sampling import api as sampling
from .._ops.sampling.problem import Options as ProblemOptions
from .._ops.sampling.second_api import SECOND
from ..errors import UnsupportedError
from ._autograd import Gradient, Options, Tensors, add
from ._matrix import Positions
from ._op import Op, Signature
from ._request import Request, describe
from ._symbolic import constant, is_known, require, typical

_OPTIONS = (
    "SymInt[]? size, str mode, str padding_mode, bool align_corners, str coords, str indexing, "
    "str fill, bool innermost, bool deterministic, str backend"
)
_BACKWARD_OPTIONS = f"bool[] wanted, {_OPTIONS}"


class _Named(NamedTuple):
    size: Shape | None
    mode: str
    padding_mode: str  # one mode, or each axis's followed by a comma
    align_corners: bool
    coords: str
    indexing: str
    fill: str
    innermost: bool
    deterministic: bool
    backend: str

    def lowered(self, strict: bool, wrt: tuple[str, ...] | None = None) -> ProblemOptions:
        padding, is_whole = self.padding_mode, self.fill.lstrip("-").isdigit()
        checks.flag("channels_last", self.innermost)
        return ProblemOptions(
            self.size,
            self.mode,
            padding.split(",")[:-1] if padding.endswith(",") else padding,
            self.align_corners,
            self.coords,
            self.indexing,
            checks.exact_key("fill", int(self.fill) if is_whole else float(self.fill)),
            False,
            checks.flag("deterministic", self.deterministic) or strict,
            wrt,
        )


def _lower_gradients(
    operator: Operator, names: Sequence[str], strict: bool, *arguments: Any
) -> Request:
    count = len(operator.arguments)
    wanted, named = arguments[count], _Named(*arguments[count + 1 :])
    options = named.lowered(strict, tuple(compress(names, wanted)))
    return Request(operator, named.backend, arguments[:count], options, wanted=wanted)


def _broadcast(images: int, sources: int) -> int:
    """The batch. Where the number of images depends on data, they are not broadcast."""
    if is_known(images == 1):
        return sources
    if not is_known(images != 1) and not is_known(sources == 1):
        require(images == sources, lambda: "the batch sizes must be equal")
    return images


class _Sampler:
    """The forward and backward operators for one source of positions."""

    def __init__(self, forward: Operator, backward: Operator) -> None:
        self._operator, self._is_matrix = forward, forward.arguments[1] == "theta"
        self.forward = Op(
            Signature(forward.name, forward.arguments, _OPTIONS),
            self._lower,
            self._shape,
            Gradient(self._gradient),
        )
        self.backward = Op(
            Signature(backward.name, backward.arguments, _BACKWARD_OPTIONS),
            partial(_lower_gradients, backward, forward.arguments),
            forward.arguments,
            Gradient(self._second_gradient),
        )

    def _lower(self, strict: bool, x: Tensor, source: Tensor, *options: Any) -> Request:
        named = _Named(*options)
        lowered = named.lowered(strict)
        return Request(self._operator, named.backend, (x, source), lowered, named.innermost)

    def _shape(self, x: Tensor, source: Tensor, size: Shape | None, *options: Any) -> Shape:
        batch = _broadcast(x.shape[0], source.shape[0]) if source.dim() > 2 else x.shape[0]
        points = (size or x.shape)[2 - x.dim() :] if self._is_matrix else source.shape[1:-1]
        return (batch, x.shape[1], *points)

    def _gradient(
        self, needs: Shape, options: Options, x: Tensor, source: Tensor, dy: Tensor
    ) -> Tensors:
        gradients: Tensors = self.backward((dy, x, source), (needs, *options))
        return gradients

    def _second_gradient(
        self,
        needs: Shape,
        options: Options,
        dy: Tensor,
        x: Tensor,
        source: Tensor,
        vx: Tensor | None,
        vsource: Tensor | None,
    ) -> Tensors:
        """The gradients of <dx, vx> + <dsource, vsource>."""
        named = _Named(*options[1:])
        ddy = dx = dsource = None
        if vsource is not None:
            native = named._replace(backend="auto") if named.backend == "cudnn" else named
            second = self._second_by_matrix if self._is_matrix else _second_by_grid
            ddy, dx, dsource = second(needs, native, dy, x, source, vsource)
        if vx is not None:  # <dx, vx> is <dy, the samples of vx>, where the fill is a constant
            unfilled = named._replace(fill="0")
            if needs[0]:
                ddy = add(ddy, self.forward((vx, source), unfilled))
            if needs[2]:
                by_source = self.backward((dy, vx, source), ((False, True), *unfilled))[1]
                dsource = add(dsource, by_source)
        return ddy, dx, dsource

    def _second_by_matrix(
        self, needs: Shape, named: _Named, dy: Tensor, x: Tensor, theta: Tensor, vtheta: Tensor
    ) -> Tensors:
        """By way of the grid of pixel positions that the matrix stands for."""
        for size in (*x.shape[2:], *dy.shape[2:]):  # the positions are for these sizes alone
            constant(size)
        _, problem, _ = describe(self._lower(False, typical(x), typical(theta), *named), (0, 0))
        positions = Positions(problem, theta, vtheta)
        in_pixels = named._replace(size=None, coords="pixel", indexing="ij")
        grid = positions.grid
        ddy, dx, dgrid = _second_by_grid(needs, in_pixels, dy, x, grid, positions.direction)
        if dgrid is None:
            return ddy, dx, None
        slopes = None
        if problem.is_perspective:
            slopes = BY_GRID.backward((dy, x, grid), ((False, True), *in_pixels))[1]
        return ddy, dx, positions.gradient(dgrid, slopes)


def _second_by_grid(needs: Shape, named: _Named, *tensors: Tensor) -> Tensors:
    gradients: Tensors = _second(tensors, (needs, *named))
    return gradients


def _third_gradient(*arguments: Any) -> Tensors:
    raise UnsupportedError("the samplers have first and second derivatives, but no third")


BY_GRID = _Sampler(sampling.SAMPLE, sampling.SAMPLE_BACKWARD)
BY_MATRIX = _Sampler(sampling.TRANSFORM, sampling.TRANSFORM_BACKWARD)
_second = Op(
    Signature(SECOND.name, SECOND.arguments, _BACKWARD_OPTIONS),
    partial(_lower_gradients, SECOND, SECOND.arguments[:3]),
    SECOND.arguments[:3],
    Gradient(_third_gradient),
)
