"""Small calls, which between them take each backend and route."""

import numpy as np

from ..._core.function import Sample
from ..._core.layout import Array

CLASSES = 5


def _classes(noise: Array) -> Array:
    return np.floor((noise + 1) / 2 * CLASSES)


LOSSES = [
    Sample(
        lambda n, w: {"dy": (n, 7, 3 * w), "logits": (n, CLASSES, 3, w), "target": (n, 7, 3 * w)},
        {"reduction": "none", "ignore_index": 1},
        adjusted={"target": _classes},
        types={"target": "int32"},
    ),
    Sample(
        lambda n, w: {
            "dy": (),
            "logits": (n, CLASSES, 2, 3, w),
            "target": (n, 5, 2, 2 * w),
            "weight": (CLASSES,),
        },
        {"label_smoothing": 0.1},
        label="mean",
        adjusted={"target": _classes, "weight": np.exp},
        types={"target": "uint8"},
    ),
]
# Whole scores and these scales leave nothing to round, so that every backend finds the same ties.
ARGMAXES = [
    Sample(
        lambda n, w: {"scores": (n, CLASSES, 3, w)},
        {"scale": (4, 2), "dtype": "int32"},
        adjusted={"scores": _classes},
    )
]
LABELS = [
    Sample(
        lambda n, w: {"labels": (n, 3, w)},
        {"scale": (2.5, 2)},
        dtype="int16",
        adjusted={"labels": _classes},
    )
]
