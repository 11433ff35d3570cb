"""Darknet's operators."""

from .._core.layout import Array
from . import _reorg

__all__ = ["reorg", "reorg_backward"]


def reorg(
    x: Array,
    stride: int,
    *,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """YOLOv2's layer, whose permutation is the inverse of `paddle.space_to_depth`'s.

    It is a DCR space-to-depth of ``x``'s buffer read as ``(N, C / (b * b), H * b, W * b)``. The
    result is read as ``(N, C * b * b, H / b, W / b)``.

    >>> import numpy as np
    >>> reorg(np.arange(16).reshape(1, 4, 2, 2), 2).ravel()[:8].tolist()
    [0, 2, 8, 10, 1, 3, 9, 11]
    """
    return _reorg.DARKNET.forward(x, stride, backend, deterministic, out)


def reorg_backward(
    dy: Array, x: Array, stride: int, *, backend: str = "auto", deterministic: bool = False
) -> Array:
    """The gradient of `reorg`, which is its inverse. The shape of ``x`` may stand in.

    ``dy`` is ``(N, C * b * b, H / b, W / b)``, and the result is ``(N, C, H, W)``.

    >>> import numpy as np
    >>> x = np.arange(16.0).reshape(1, 4, 2, 2)
    >>> np.array_equal(reorg_backward(reorg(x, 2), x.shape, 2), x)
    True
    """
    return _reorg.DARKNET.backward(dy, x, stride, backend, deterministic)
