"""Small calls, which between them take each backend and route."""

from typing import Any

from ..._core.function import Sample


def _of_stack(name: str, **keywords: Any) -> Sample:
    return Sample(lambda n, w: {"input": (n, 5, w)}, keywords, function=f"ndimage.{name}")


SAMPLES = {
    "spline_filter": [_of_stack("spline_filter"), _of_stack("spline_filter1d", output="float32")],
    "map_coordinates": [
        _of_stack("map_coordinates", mode="mirror")._replace(
            shapes=lambda n, w: {"input": (n, 5, w), "coordinates": (3, n, w)},
            adjusted={"coordinates": lambda noise: 2 + 3 * noise},
        )
    ],
    "affine_transform": [
        _of_stack("affine_transform", matrix=[[1, 0, 0], [0, 0.9, 0.2], [0, -0.1, 1.1]], order=1),
        _of_stack("rotate", angle=20, axes=(1, 2), mode="nearest"),
    ],
    "zoom": [_of_stack("zoom", zoom=(1, 1.5, 2)), _of_stack("shift", shift=(0, 0.5, -1.25))],
}
