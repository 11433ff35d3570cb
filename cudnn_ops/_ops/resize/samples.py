"""Small calls, which between them take each backend and route."""

from ..._core.function import Sample

SAMPLES = [
    Sample(
        lambda n, w: {"dy": (n, 3, 2, 3 * w), "x": (n, 3, 4, 2 * w)},
        {"scale": (0.5, 1.5), "antialias": True},
    )
]
