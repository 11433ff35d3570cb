"""resize and its gradient."""

from collections.abc import Sequence
from functools import partial

from ..._arrays import call
from ..._core.images import IMAGE
from ..._core.layout import Array
from ..._core.operator import Operator
from ..nearest import problem as resizes
from ..nearest.rules import size_and_scale
from . import kernels as native
from . import problem as problems
from . import reference


def operators(name: str, rules: problems.Rules) -> tuple[Operator, Operator]:
    """A resize and its gradient. Their options are channels_last, deterministic and the rules'."""
    describe, backends = partial(problems.forward, rules), {"native": native.plan}
    forward = Operator(name, (IMAGE,), describe, reference.compute, backends)
    return forward, forward.backward(partial(resizes.backward, rules), reference.compute)


FORWARD, BACKWARD = operators("resize", problems.exact_filters)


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
    rules = (*size_and_scale(size, scale), mode, align_corners, antialias)
    return call(FORWARD, backend, (x,), out, (channels_last, deterministic, *rules))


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
    rules = (*size_and_scale(size, scale), mode, align_corners, antialias)
    return call(BACKWARD, backend, (dy, x), None, (channels_last, deterministic, *rules))
