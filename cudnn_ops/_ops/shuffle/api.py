"""space_to_depth and depth_to_space."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._arrays import call
from ..._core.checks import integers
from ..._core.function import Function, Sample
from ..._core.images import IMAGE
from ..._core.layout import Array
from ..._core.transforms import linear
from . import kernels as native
from . import problem as problems
from . import reference, samples


def _keyed(to_depth: bool, block: Any, order: Any, channels_last: Any) -> tuple[Any, ...]:
    return to_depth, integers("block", block), order, channels_last


def _function(name: str, to_depth: bool, calls: Sequence[Sample]) -> Function:
    return Function(
        name,
        (IMAGE,),
        problems.Options,
        describe=(problems.describe,),
        reference=(reference.compute,),
        backends={"native": native.plan},
        keyed=partial(_keyed, to_depth),
        results=problems.results,
        adjoint=problems.inverse,
        second=linear,
        samples=calls,
    )


TO_DEPTH = _function("space_to_depth", True, samples.TO_DEPTH)
TO_SPACE = _function("depth_to_space", False, samples.TO_SPACE)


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
    options = _keyed(True, block, order, channels_last)
    return call(TO_DEPTH.forward, (x,), options, backend, deterministic, out)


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
    options = _keyed(False, block, order, channels_last)
    return call(TO_SPACE.forward, (x,), options, backend, deterministic, out)
