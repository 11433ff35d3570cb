"""Paddle's and Darknet's shuffles, which read a channels-first buffer with other shapes."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import call
from .._core import checks
from .._core.device import Device
from .._core.images import IMAGE, ImageAxes
from .._core.layout import Array, Layout, Shape
from .._core.operator import Operator
from .._core.program import NULL, Buffer, Program, Slots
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
    return buffer.layout.packed()._replace(alignment=1)


def _compute(problem: _Problem, source: Array, *others: Array) -> None:
    target = np.empty(others[-1].shape, source.dtype)
    reference.compute(problem.views, np.ascontiguousarray(source), target)
    others[-1][...] = target


def _plan(problem: _Problem, device: Device) -> Program:
    program = Program(device)
    if problem.target.layout.size:
        source = read_as(program, problem.source, _channels_first(problem.source))
        with written_as(program, problem.target, _channels_first(problem.target)) as target:
            pairs = ((source, problem.views.source), (target, problem.views.target))
            views = [(b.slot, v.layout._replace(alignment=b.layout.alignment)) for b, v in pairs]
            copy(program, Buffer(*views[0]), Buffer(*views[1]))
    return program


class Reorg:
    def __init__(self, name: str, block_name: str, to_depth: bool) -> None:
        self._block_name, self._to_depth = block_name, to_depth
        backends = {"native": _plan}
        self._forward = Operator(name, (IMAGE,), self._describe_forward, _compute, backends)
        self._backward = self._forward.backward(self._describe_backward, _compute)

    def forward(self, x: Array, block: int, backend: str, deterministic: bool, out: Array) -> Array:
        options = (checks.integers(self._block_name, block), deterministic)
        return call(self._forward, backend, (x,), out, options)

    def backward(self, dy: Array, x: Array, block: int, backend: str, deterministic: bool) -> Array:
        options = (checks.integers(self._block_name, block), deterministic)
        return call(self._backward, backend, (dy, x), None, options)

    def _output_shape(self, x: Layout, block: Any) -> Shape:
        if x.ndim != 4:
            raise ValueError(f"x must have shape (N, C, H, W), got {x.shape}")
        batch, channels, height, width = x.shape
        is_valid = isinstance(block, int) and 1 <= block <= checks.MAX_STEP
        if not is_valid or channels % block**2 or height % block or width % block:
            raise ValueError(
                f"{self._block_name} must be a positive integer that divides H and W, and whose "
                f"square divides C; got {block!r} for an x of shape {x.shape}"
            )
        return batch, channels * block**2, height // block, width // block

    def _describe_forward(
        self, slots: Slots, x: Layout, out: Layout | None, block: Any, deterministic: Any
    ) -> _Problem:
        axes = ImageAxes(channels_last=False)
        y = axes.target(axes.result(self._output_shape(x, block), x.dtype, like=x), out)
        views = _views(x, block, self._to_depth, deterministic)
        return _Problem(Buffer(slots["x"], x), Buffer(slots["y"], y), views)

    def _describe_backward(
        self, slots: Slots, dy: Layout, x: checks.Operand, block: Any, deterministic: Any
    ) -> _Problem:
        image = checks.stand_in("x", x, dy.dtype)
        checks.require_like("dy", dy, self._output_shape(image, block), image.dtype)
        dx = ImageAxes(channels_last=False).gradient(x, dy)
        views = _views(image, block, not self._to_depth, deterministic)
        return _Problem(Buffer(slots["dy"], dy), Buffer(slots["dx"], dx), views)


def _views(x: Layout, block: int, to_depth: bool, deterministic: Any) -> shuffle.Shuffle:
    batch, channels, height, width = x.shape
    shape = (batch, channels // block**2, height * block, width * block) if to_depth else x.shape
    slots, options = {"x": NULL, "y": NULL}, shuffle.Options(block, "DCR", False, deterministic)
    return shuffle.describe(to_depth, slots, Layout.dense(shape, x.dtype), None, *options)


PADDLE = Reorg("space_to_depth", "blocksize", to_depth=False)
DARKNET = Reorg("reorg", "stride", to_depth=True)
