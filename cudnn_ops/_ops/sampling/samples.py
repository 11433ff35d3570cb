"""Small calls, which between them take each backend and route."""

import numpy as np

from ..._core.function import Sample

_ALIGNED, _REPEATABLE, _BOTH = {"align_corners": True}, {"deterministic": True}, ("native", "cudnn")
_NEAR_IDENTITY = {"theta": lambda noise: np.eye(*noise.shape[-2:]) + 0.2 * noise}


def _images(n: int, w: int) -> dict[str, tuple[int, ...]]:
    return {"dy": (n, 3, 3, w), "x": (n, 3, 3, w)}


BY_GRID = [
    Sample(lambda n, w: _images(n, w) | {"grid": (n, 3, w, 2)}, _ALIGNED, backends=_BOTH),
    Sample(
        lambda n, w: _images(n, w) | {"x": (1, 3, 3, w), "grid": (n, 3, w, 2)},
        _REPEATABLE | {"fill": 2},
        "sorted",
    ),
]
_AFFINE = Sample(lambda n, w: _images(n, w) | {"theta": (n, 2, 3)}, adjusted=_NEAR_IDENTITY)
BY_MATRIX = [
    _AFFINE._replace(keywords=_ALIGNED, backends=_BOTH, dtype="float16"),
    _AFFINE._replace(keywords=_REPEATABLE, label="serial"),
]
