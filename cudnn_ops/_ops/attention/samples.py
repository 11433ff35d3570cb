"""Small calls, which between them take each backend and route."""

from ..._core.function import Sample

_ATOMIC = Sample(
    lambda n, w: {
        "dy": (n, w, 8),
        "value": (n, 10, 2, 4),
        "locations": (n, w, 2, 2, 3, 2),
        "weights": (n, w, 2, 2, 3),
    },
    {"shapes": ((2, 3), (2, 2))},
    adjusted={"locations": lambda noise: 0.5 + 0.6 * noise},
)
SAMPLES = [
    _ATOMIC,
    _ATOMIC._replace(label="sorted", keywords={**_ATOMIC.keywords, "deterministic": True}),
]
