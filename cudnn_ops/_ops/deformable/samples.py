"""Small calls, which between them take each backend and route."""

from ..._core.function import Sample

_ATOMIC = Sample(
    lambda n, w: {
        "dy": (n, 6, 3, w),
        "x": (n, 8, 3, w + 1),
        "offset": (n, 24, 3, w),
        "w": (6, 4, 3, 2),
        "bias": (6,),
        "mask": (n, 12, 3, w),
    },
    {"padding": (1, 0)},
)
SAMPLES = [
    _ATOMIC,
    _ATOMIC._replace(label="sorted", keywords={**_ATOMIC.keywords, "deterministic": True}),
]
