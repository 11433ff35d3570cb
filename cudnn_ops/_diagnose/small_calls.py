"""Every operator's samples as calls of the public functions, in each pass and on each backend."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

import cudnn_ops as ops

from .._core.function import Sample
from .._core.layout import Array, Shape
from .._core.transforms import present
from .._ops import FUNCTIONS


class SmallCall(NamedTuple):
    path: str  # of the function, in the package
    sample: Sample
    backend: str

    @property
    def name(self) -> str:
        label = self.sample.label and f" ({self.sample.label})"
        return f"{self.path.rpartition('.')[2]}{label}, {self.backend}"

    def shapes(self, batch: int = 2, width: int = 8) -> dict[str, Shape]:
        shapes, takes_dy = self.sample.shapes(batch, width), self.path.endswith("_backward")
        return {name: shape for name, shape in shapes.items() if name != "dy" or takes_dy}

    def arrays(self, seed: int = 0, **sizes: int) -> list[Array]:
        random, adjusted = np.random.default_rng(seed), self.sample.adjusted
        noise = {name: random.uniform(-1, 1, shape) for name, shape in self.shapes(**sizes).items()}
        type_of = self.sample.type_of
        return [np.array(adjusted.get(k, np.positive)(a), type_of(k)) for k, a in noise.items()]

    def arguments(self, arrays: Sequence[Array]) -> dict[str, Any]:
        """NumPy arrays run on the reference, and `ndimage` has no choice of backend."""
        is_free = isinstance(arrays[0], np.ndarray) or self.path.startswith("ndimage.")
        named = dict(zip(self.shapes(), arrays, strict=True))
        return named | dict(self.sample.keywords) | ({} if is_free else {"backend": self.backend})

    def __call__(self, arrays: Sequence[Array], **keywords: Any) -> tuple[Array, ...]:
        """The results that are not None."""
        results = attrgetter(self.path)(ops)(**self.arguments(arrays) | keywords)
        return tuple(present(results)) if isinstance(results, tuple) else (results,)


CALLS = [
    SmallCall((sample.function or function.name) + suffix, sample, backend)
    for function in FUNCTIONS
    for sample in function.samples
    for suffix in (("", "_backward") if "dy" in sample.shapes(1, 1) else ("",))
    for backend in sample.backends
]
