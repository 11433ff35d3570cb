"""Plans the matrix products of one part after another, and the copies that they need."""

from math import prod

import numpy as np

from ...._core.layout import DType, Layout, channels_last_order
from ...._core.program import TRANSPOSED, Buffer, MatrixProduct, Program, transposed
from ...._planning.copy import read_as
from ...._planning.copy_launch import copy_launch
from ...._planning.products import product_steps
from .layer import Layer, Part

WORKSPACE_BYTES = 32 * 2**20  # with less, cuBLAS cannot split dw's long sums over the whole GPU
MIN_FLOAT32_ROWS = 128  # of weights; with fewer, cuBLAS is faster on their transpose
MIN_SPLIT_ROWS = 512  # of a part for each group, from where a product for each repays its launch


def _as_matrices(bundled: Buffer) -> Buffer:
    layout = bundled.layout
    shape = (*layout.shape[:2], prod(layout.shape[2:]))
    order = None if layout.is_dense() else TRANSPOSED
    return Buffer(bundled.slot, Layout.dense(shape, layout.dtype, order))


class Products:
    """Each is a batch of matrices, one for each weight group.

    `y`, or its gradient, is dense. Unless it is channels-last and of the columns' type, a part of
    it goes through scratch that is.
    """

    def __init__(self, program: Program, layer: Layer, y: Buffer, largest: Part) -> None:
        self._program, self._layer, self._y, dtype = program, layer, y, layer.column_type
        self._groups = layer.problem.weight_groups
        self.columns = program.allocate(Layout.dense((largest.rows, layer.row_length), dtype))
        self._workspace = program.allocate_bytes(WORKSPACE_BYTES)
        is_last = y.layout.is_dense(channels_last_order(y.layout.ndim))
        rows = Layout.dense((largest.rows, y.layout.shape[1]), dtype)
        self._staged = None if is_last and y.layout.dtype == dtype else program.allocate(rows)

    def weights(self, is_forward: bool) -> Buffer:
        """As (groups, output channels of one, their part of a row of the columns)."""
        w, dtype = self._layer.bundled(self._layer.problem.w), self._layer.column_type
        by_columns = is_forward and dtype == np.float32 and w.layout.shape[1] < MIN_FLOAT32_ROWS
        order = (0, *range(2, w.layout.ndim), 1) if by_columns else None
        return _as_matrices(read_as(self._program, w, Layout.dense(w.layout.shape, dtype, order)))

    def add_forward(self, part: Part, weights: Buffer) -> None:
        rows, start = self._rows(part)
        self._multiply(self._columns(part), transposed(weights), rows, (0, 0, start))
        if self._staged:
            (scratch, own), start = self._sides(part, self._staged)
            self._program.steps.append(copy_launch(scratch, own, (0, start)))

    def add_read(self, part: Part) -> None:
        """Stages the part of dy, if need be, for `add_dcolumns` and `add_dw`."""
        if self._staged:
            (scratch, own), start = self._sides(part, self._staged)
            self._program.steps.append(copy_launch(own, scratch, (start, 0)))

    def add_dcolumns(self, part: Part, weights: Buffer) -> None:
        rows, start = self._rows(part)
        self._multiply(rows, weights, self._columns(part), (start, 0, 0))

    def add_dw(self, part: Part, sums: Buffer) -> None:
        """`sums` is `bundled`, and dense. cuBLAS splits a long sum only in a batch of one."""
        rows, start = self._rows(part)
        operands, count = [transposed(rows), self._columns(part), _as_matrices(sums)], 1
        strides = [own.layout.strides[0] for own in operands]
        if part.rows >= self._groups * MIN_SPLIT_ROWS:
            operands, count = [own.cropped(0, 1) for own in operands], self._groups
        for group in range(count):
            starts = [group * stride for stride in strides]
            left, right, result = operands
            self._multiply(left, right, result, (start + starts[0], *starts[1:]), part.first > 0)

    def _multiply(
        self,
        left: Buffer,
        right: Buffer,
        result: Buffer,
        starts: tuple[int, ...],
        accumulates: bool = False,
    ) -> None:
        tf32 = self._layer.problem.allow_tf32 and self._layer.column_type == np.float32
        step = MatrixProduct(left, right, result, self._workspace, starts, tf32, accumulates)
        self._program.steps += product_steps(step)

    def _by_groups(self, slot: int, rows: int, length: int, dtype: DType) -> Buffer:
        layout = Layout.dense((self._groups, rows, length // self._groups), dtype, (1, 0, 2))
        return Buffer(slot, layout)

    def _columns(self, part: Part) -> Buffer:
        layer = self._layer
        return self._by_groups(self.columns.slot, part.rows, layer.row_length, layer.column_type)

    def _rows(self, part: Part) -> tuple[Buffer, int]:
        """The part of y, and where it starts in its buffer."""
        channels, dtype = self._y.layout.shape[1], self._layer.column_type
        start = 0 if self._staged else part.first * channels * dtype.itemsize
        return self._by_groups((self._staged or self._y).slot, part.rows, channels, dtype), start

    def _sides(self, part: Part, staged: Buffer) -> tuple[tuple[Buffer, Buffer], int]:
        """The part in scratch and in y, as (images, channels, pixels), and its start in y."""
        y = self._y.layout
        pixels, shape = prod(y.shape[2:]), (part.images, y.shape[1], part.pixels)
        whole = Layout.dense((*y.shape[:2], pixels), y.dtype, None if y.is_dense() else TRANSPOSED)
        start = part.first // pixels * whole.strides[0] + part.first % pixels * whole.strides[2]
        scratch = Buffer(staged.slot, Layout.dense(shape, staged.layout.dtype, TRANSPOSED))
        return (scratch, Buffer(self._y.slot, whole._replace(shape=shape))), start
