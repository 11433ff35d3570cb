"""Paddle's and Darknet's shuffles, which read a channels-first buffer with other shapes."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Operator, call
from .._core import checks
from .._core.images import ImageAxes
from .._core.layout import Array, Layout, Shape
from .._core.program import Buffer, Program
from .._ops.shuffle import problem as shuffle
from .._ops.shuffle import reference
from .._planning.copy import copy, read_as, written_as


class _Problem(NamedTuple):
    """`views` shuffles between channels-first copies of the two arrays."""

    source: Buffer
    target: Buffer
    views: shuffle.Shuffle

    @property
    def results(self) -> tuple[Layout]:
        return (self.target.layout,)


def _channels_first(buffer: Buffer) -> Layout:
    return Layout.dense(buffer.layout.shape, buffer.layout.dtype)._replace(alignment=1)


def _compute(problem: _Problem, source: Array, *others: Array) -> None:
    target = np.empty(others[-1].shape, source.dtype)
    reference.compute(problem.views, np.ascontiguousarray(source), target)
    others[-1][...] = target


def _plan(problem: _Problem) -> Program:
    program = Program(problem.target.slot + 1)
    if problem.target.layout.size:
        source = read_as(program, problem.source, _channels_first(problem.source))
        with written_as(program, problem.target, _channels_first(problem.target)) as target:
            pairs = ((source, problem.views.source), (target, problem.views.target))
            copy(
                program,
                *(
                    Buffer(own.slot, view.layout._replace(alignment=own.layout.alignment))
                    for own, view in pairs
                ),
            )
    return program


class Reorg:
    def __init__(self, name: str, block_name: str, to_depth: bool) -> None:
        self._block_name, self._to_depth = block_name, to_depth
        rest = (_compute, {"native": _plan})
        self._forward = Operator(name, ("x",), self._describe_forward, *rest)
        self._backward = Operator(f"{name}_backward", ("dy", "x"), self._describe_backward, *rest)

    def forward(self, x: Array, block: int, backend: str, deterministic: bool, out: Array) -> Array:
        return call(
            self._forward,
            backend,
            (x,),
            out,
            (checks.integers(self._block_name, block), deterministic),
        )

    def backward(self, dy: Array, x: Array, block: int, backend: str, deterministic: bool) -> Array:
        return call(
            self._backward,
            backend,
            (dy, x),
            None,
            (checks.integers(self._block_name, block), deterministic),
        )

    def _output_shape(self, x: Layout, block: Any) -> Shape:
        if x.ndim != 4:
            raise ValueError(f"x must have shape (N, C, H, W), got {x.shape}")
        batch, channels, height, width = x.shape
        if (
            not isinstance(block, int)
            or not 1 <= block <= checks.MAX_STEP
            or channels % block**2
            or height % block
            or width % block
        ):
            raise ValueError(
                f"{self._block_name} must be a positive integer that divides H and W, and whose "
                f"square divides C; got {block!r} for an x of shape {x.shape}"
            )
        return batch, channels * block**2, height // block, width // block

    def _describe_forward(
        self, x: Layout, out: Layout | None, block: Any, deterministic: Any
    ) -> _Problem:
        axes = ImageAxes(channels_last=False)
        y = axes.target(axes.result(self._output_shape(x, block), x.dtype, like=x), out)
        return _Problem(Buffer(0, x), Buffer(1, y), _views(x, block, self._to_depth, deterministic))

    def _describe_backward(
        self, dy: Layout, x: checks.Operand, block: Any, deterministic: Any
    ) -> _Problem:
        image = checks.stand_in("x", x, dy.dtype)
        checks.require_like("dy", dy, self._output_shape(image, block), image.dtype)
        dx = ImageAxes(channels_last=False).gradient(x, dy)
        return _Problem(
            Buffer(0, dy), Buffer(2, dx), _views(image, block, not self._to_depth, deterministic)
        )


def _views(x: Layout, block: int, to_depth: bool, deterministic: Any) -> shuffle.Shuffle:
    batch, channels, height, width = x.shape
    shape = (batch, channels // block**2, height * block, width * block) if to_depth else x.shape
    return shuffle.describe(
        to_depth, Layout.dense(shape, x.dtype), None, block, "DCR", False, deterministic
    )


PADDLE = Reorg("space_to_depth", "blocksize", to_depth=False)
DARKNET = Reorg("reorg", "stride", to_depth=True)
