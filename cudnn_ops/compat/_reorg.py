"""Paddle's and Darknet's shuffles, which read a channels-first buffer with other shapes."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import call
from .._core import checks
from .._core.device import Device
from .._core.function import Function
from .._core.images import IMAGE, ImageAxes
from .._core.layout import Array, Layout, Shape
from .._core.operator import Call
from .._core.program import Buffer, Program
from .._ops.shuffle import problem as shuffle
from .._ops.shuffle import reference
from .._ops.shuffle.api import TO_DEPTH
from .._planning.copy import copy, read_as, written_as


class _Options(NamedTuple):
    block: int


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
        passes = (self._describe_forward, self._describe_backward), (_compute,), {"native": _plan}
        self._function = Function(name, (IMAGE,), _Options, *passes)

    def forward(self, x: Array, block: int, backend: str, deterministic: bool, out: Array) -> Array:
        options = (checks.integers(self._block_name, block),)
        return call(self._function.forward, (x,), options, backend, deterministic, out)

    def backward(self, dy: Array, x: Array, block: int, backend: str, deterministic: bool) -> Array:
        options = (checks.integers(self._block_name, block),)
        return call(self._function.backward, (dy, x), options, backend, deterministic)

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

    def _describe_forward(self, call: Call, x: Layout, out: Layout | None) -> _Problem:
        slots, block = call.slots, call.options.block
        axes = ImageAxes(channels_last=False)
        y = axes.target(axes.result(self._output_shape(x, block), x.dtype, like=x), out)
        views = _views(x, block, self._to_depth)
        return _Problem(Buffer(slots["x"], x), Buffer(slots["y"], y), views)

    def _describe_backward(self, call: Call, dy: Layout, x: checks.Operand) -> _Problem:
        slots, block = call.slots, call.options.block
        image = checks.stand_in("x", x, dy.dtype)
        checks.require_like("dy", dy, self._output_shape(image, block), image.dtype)
        dx = ImageAxes(channels_last=False).gradient(x, dy)
        views = _views(image, block, not self._to_depth)
        return _Problem(Buffer(slots["dy"], dy), Buffer(slots["dx"], dx), views)


def _views(x: Layout, block: int, to_depth: bool) -> shuffle.Shuffle:
    batch, channels, height, width = x.shape
    shape = (batch, channels // block**2, height * block, width * block) if to_depth else x.shape
    shuffled = Call(TO_DEPTH.forward, (to_depth, block, "DCR", False))
    views: shuffle.Shuffle = shuffled.problem([Layout.dense(shape, x.dtype)])
    return views


PADDLE = Reorg("space_to_depth", "blocksize", to_depth=False)
DARKNET = Reorg("reorg", "stride", to_depth=True)
