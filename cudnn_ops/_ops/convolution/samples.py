"""Small calls, which between them take each backend and route."""

from collections.abc import Callable

from ..._core.function import Sample
from ..._core.layout import Shape

_BOTH = ("native", "cudnn")


def _layer(weight: Shape, outputs: int, stride: Shape) -> Callable[[int, int], dict[str, Shape]]:
    """Of four input channels, with a result that is `stride` times as large."""

    def shapes(n: int, w: int) -> dict[str, Shape]:
        dy = n, outputs, 3 * stride[0], 4 * w * stride[1]
        return {"dy": dy, "x": (n, 4, 3, 4 * w), "w": weight, "bias": (outputs,)}

    return shapes


_DOUBLED = {"stride": 2, "padding": 1}
TRANSPOSED = [
    Sample(_layer((4, 1, 4, 4), 4, (2, 2)), _DOUBLED | {"groups": 4}, "depthwise", _BOTH),
    Sample(_layer((4, 3, 3, 3), 3, (2, 2)), {"stride": 2, "padding": "same"}, "dense", ("cudnn",)),
    Sample(_layer((4, 2, 1, 2), 2, (1, 2)), {"stride": (1, 2)}, "patches", dtype="float16"),
    Sample(
        lambda n, w: {"x": (n, 4, 3, w), "w": (4, 3, 4, 4), "bias": (3,)}, _DOUBLED, "overlap-add"
    ),
]
PLAIN = [Sample(_layer((4, 1, 3, 3), 4, (1, 1)), {"padding": 1, "groups": 4}, backends=_BOTH)]
