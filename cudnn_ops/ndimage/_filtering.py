"""Runs a filter's passes for the public functions, on NumPy or CuPy arrays."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import call, gpu
from .._arrays.arguments import in_native_order
from .._core.layout import Array, DType, Shape
from .._ops.filtering.api import CORRELATE
from .._ops.filtering.problem import Options
from . import _arguments, _results
from ._adopting import library_of
from ._passes import Pass


class Filtering(NamedTuple):
    """A call without its arrays. It can be sent to another process."""

    shape: Shape
    dtype: DType
    passes: list[Pass]
    cval: complex
    is_wide: bool = False  # whether sums are float64, whatever the types

    @classmethod
    def of(cls, image: Array, output: Any, passes: list[Pass], cval: Any) -> "Filtering":
        """It looks only at the image's shape and type."""
        is_complex = image.dtype.kind == "c"
        has_complex_weights = any(own.imaginary for own in passes)
        dtype = _arguments.result_type(output, image, image.shape, has_complex_weights)
        return cls(image.shape, dtype, passes, _arguments.number("cval", cval, is_complex))

    @property
    def axes(self) -> Shape:
        return tuple(own.axis for own in self.passes)

    def with_shape(self, shape: Shape) -> "Filtering":
        return self._replace(shape=shape)

    def uploaded(self) -> "Filtering":
        return self._replace(dtype=self.dtype.newbyteorder("="), is_wide=True)

    def run(self, image: Array, output: Any = None) -> Array:
        if not self.passes:
            return _results.copied(image, output, self.dtype)
        if self.passes[0].imaginary:
            return self._with_complex_weights(image, output)
        if self.dtype.kind != "c" and self.dtype.isnative and isinstance(output, type(image)):
            return self._run_on_reals(in_native_order(image), output, self.dtype, self.cval.real)
        return _results.into(output, image.shape, self.dtype, self._run_on_reals, self.cval, image)

    def _run_on_reals(self, x: Array, out: Array | None, dtype: DType, cval: float) -> Array:
        """The passes write the result and one other array in turn. `out` may overlap x."""
        xp, count = library_of(x), len(self.passes)
        is_copied = count % 2 == 1 and out is not None and _results.overlap(out, x)
        targets = [None, out] if is_copied or count % 2 == 0 else [out, None]
        rows = {id(own.weights): own.weights.values for own in self.passes}
        if xp is not np:  # they all go first, so that no copy stands between two kernels
            rows = {key: row if row is None else gpu.uploaded(row) for key, row in rows.items()}
        for turn, (axis, weights, before, mode, _) in enumerate(self.passes):
            options = Options(dtype, axis, weights.profile, before, mode, cval.hex(), self.is_wide)
            arrays = x, rows[id(weights)]
            x = targets[turn % 2] = call(CORRELATE.forward, arrays, options, out=targets[turn % 2])
        if out is not None and is_copied:
            out[...] = x
        return x if out is None else out

    def _with_complex_weights(self, image: Array, output: Any) -> Array:
        """The image's two parts are filtered by each part of the weights."""
        (own,) = self.passes
        assert own.imaginary
        native = self.dtype.newbyteorder("=")
        part_type = native if image.dtype.kind == "c" else np.finfo(native).dtype
        by_real, by_imaginary = (
            self._replace(dtype=part_type, passes=[Pass(own.axis, weights, *own[2:4])]).run(image)
            for weights in (own.weights, own.imaginary)
        )
        result = _results.given(output, image.shape, self.dtype, image)
        result.real[...] = by_real.real - by_imaginary.imag
        result.imag[...] = by_real.imag + by_imaginary.real
        return result
