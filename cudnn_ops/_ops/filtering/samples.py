"""Small calls, which between them take each kind of filter along and across the lines."""

from typing import Any

from ..._core.function import Sample


def _of_stack(name: str, **keywords: Any) -> Sample:
    return Sample(lambda n, w: {"input": (n, 5, 4 * w)}, keywords, function=f"ndimage.{name}")


SAMPLES = [
    _of_stack("gaussian_filter", sigma=(0, 1, 2)),
    _of_stack("gaussian_filter1d", sigma=1.5, order=1, output="float64"),
    _of_stack("uniform_filter", size=(2, 3, 17), mode="constant"),
    _of_stack("uniform_filter1d", size=4, axis=1, origin=1),
    _of_stack("correlate1d", weights=[1, 2, -4], mode="nearest"),
    _of_stack("convolve1d", weights=[1, 3], axis=0, mode="wrap"),
]
