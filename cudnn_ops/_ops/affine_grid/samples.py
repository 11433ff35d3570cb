"""Small calls, which between them take each backend and route."""

from ..._core.function import Sample

SAMPLES = [
    Sample(
        lambda n, w: {"dy": (n, 3, 5, 2), "theta": (n, 2, 3)},
        {"size": (3, 5), "align_corners": True},
        backends=("native", "cudnn"),
    )
]
