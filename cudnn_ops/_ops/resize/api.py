"""resize and its gradient."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._arrays import call
from ..._core.function import Function
from ..._core.images import IMAGE
from ..._core.layout import Array
from ..._core.transforms import linear
from ..nearest import problem as resizes
from ..nearest.scales import size_and_scale
from . import kernels as native
from . import problem as problems
from . import reference
from .samples import SAMPLES


def function(name: str, options: type[Any], rules: problems.Rules, **fields: Any) -> Function:
    """A filtered resize by any rules."""
    describe = partial(problems.forward, rules), partial(resizes.backward, rules)
    passes = describe, (reference.compute,), {"native": native.plan}
    return Function(name, (IMAGE,), options, *passes, second=linear, **fields)


def _keyed(
    size: Any, scale: Any, mode: Any, align_corners: Any, antialias: Any, channels_last: Any
) -> tuple[Any, ...]:
    return *size_and_scale(size, scale), mode, align_corners, antialias, channels_last


RESIZE = function("resize", problems.Options, problems.exact_filters, keyed=_keyed, samples=SAMPLES)


def resize(
    x: Array,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "linear",
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Resizes one to three spatial axes with a linear, cubic, Lanczos or area filter.

    Args:
        x: ``(N, C, *spatial)``, of a float or complex type, or an 8- or 16-bit integer type.
        size, scale: Exactly one of them, as for `resize_nearest`.
        mode: ``"linear"``, ``"cubic"``, ``"lanczos"`` (always antialiased), or ``"area"``, which is
            the mean over an output's exact footprint.
        align_corners: Output ``i`` lies at ``i * (in - 1) / (out - 1)``, and not at
            ``(i + 1/2) / scale - 1/2``. Only for a linear or cubic filter without ``antialias``.
        antialias: Widens the filter on an axis that shrinks, as Pillow does.
        channels_last, backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, C, *size)`` in ``x``'s type. Integers are rounded once, to even, and saturated.

    >>> import numpy as np
    >>> resize(np.array([[[0.0, 8.0]]]), scale=2).tolist()
    [[[0.0, 2.0, 6.0, 8.0]]]
    """
    options = _keyed(size, scale, mode, align_corners, antialias, channels_last)
    return call(RESIZE.forward, (x,), options, backend, deterministic, out)


def resize_backward(
    dy: Array,
    x: Array,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "linear",
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Array:
    """The gradient of ``x``: the exact adjoint of `resize`, and always deterministic.

    ``dy`` is ``(N, C, *size)``. The result has the shape of ``x``, which may stand in for it.

    >>> import numpy as np
    >>> resize_backward(np.array([[[1.0, 10.0, 100.0, 1000.0]]]), (1, 1, 2), scale=2).tolist()
    [[[33.5, 1077.5]]]
    """
    options = _keyed(size, scale, mode, align_corners, antialias, channels_last)
    return call(RESIZE.backward, (dy, x), options, backend, deterministic)
