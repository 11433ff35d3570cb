"""space_to_depth and depth_to_space."""

from collections.abc import Sequence
from functools import partial

from ..._arrays import call
from ..._core.checks import integers
from ..._core.images import IMAGE
from ..._core.layout import Array
from ..._core.operator import Operator
from . import kernels as native
from . import problem as problems
from . import reference

_BACKENDS = {"native": native.plan}
TO_DEPTH, TO_SPACE = (
    Operator(name, (IMAGE,), partial(problems.describe, to_depth), reference.compute, _BACKENDS)
    for name, to_depth in (("space_to_depth", True), ("depth_to_space", False))
)


def space_to_depth(
    x: Array,
    block: int | Sequence[int],
    *,
    order: str = "DCR",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Moves each block of pixels into channels. The inverse and the gradient of `depth_to_space`.

    Args:
        x: ``(N, C, *spatial)`` with one to three spatial axes, of any fixed-size type.
        block: One integer, or one per axis. It must divide the spatial sizes.
        order: ``"DCR"`` has the offset in the block outermost in the channel index (TensorFlow,
            ONNX), and ``"CRD"`` the channel (PyTorch's pixel shuffle).
        channels_last, backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, C * prod(block), *(spatial // block))``.

    >>> import numpy as np
    >>> space_to_depth(np.array([[[1, 2], [3, 4]]]), 2).ravel().tolist()
    [1, 3, 2, 4]
    """
    options = (integers("block", block), order, channels_last, deterministic)
    return call(TO_DEPTH, backend, (x,), out, options)


def depth_to_space(
    x: Array,
    block: int | Sequence[int],
    *,
    order: str = "DCR",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Moves channels into blocks of pixels. The inverse and the gradient of `space_to_depth`.

    ``(N, C, *spatial)`` becomes ``(N, C / prod(block), *(spatial * block))``.

    >>> import numpy as np
    >>> depth_to_space(np.array([[[1], [2], [3], [4]]]), 2, order="CRD").tolist()
    [[[1, 2], [3, 4]]]
    """
    options = (integers("block", block), order, channels_last, deterministic)
    return call(TO_SPACE, backend, (x,), out, options)
