"""resize_nearest and its gradient."""

from collections.abc import Sequence
from functools import partial

from ..._arrays import call
from ..._core.images import IMAGE
from ..._core.layout import Array
from ..._core.operator import Operator
from . import kernels as native
from . import problem as problems
from . import reference
from .rules import AxisRule, exact_rules, size_and_scale


def operators(name: str, rules: problems.Rules[AxisRule]) -> tuple[Operator, Operator]:
    """A resize and its gradient. Their options are channels_last, deterministic and the rules'."""
    describe, backends = partial(problems.forward, rules), {"native": native.plan}
    forward = Operator(name, (IMAGE,), describe, reference.compute, backends)
    return forward, forward.backward(partial(problems.backward, rules), reference.compute)


FORWARD, BACKWARD = operators("resize_nearest", exact_rules)


def resize_nearest(
    x: Array,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    rule: str = "floor",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Nearest-neighbour resize over one to three spatial axes, in exact arithmetic.

    Args:
        x: ``(N, C, *spatial)``, of any fixed-size type.
        size: The output's spatial sizes: one integer, or one per axis.
        scale: In place of ``size``: one number, or one per axis. It counts as the simplest fraction
            that it rounds from (1.2 is 6/5), and gives ``floor(in * scale)``.
        rule: Output ``i`` reads ``floor(i / scale)`` under ``"floor"``, and
            ``floor((i + 1/2) / scale)`` under ``"center"``.
        channels_last, backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, C, *size)`` in ``x``'s type.

    >>> import numpy as np
    >>> resize_nearest(np.array([[[1, 2, 3]]]), scale=1.5).tolist()
    [[[1, 1, 2, 3]]]
    """
    options = (channels_last, deterministic, *size_and_scale(size, scale), rule)
    return call(FORWARD, backend, (x,), out, options)


def resize_nearest_backward(
    dy: Array,
    x: Array,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    rule: str = "floor",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Array:
    """The gradient of ``x``: the exact adjoint of `resize_nearest`, and always deterministic.

    ``dy`` is ``(N, C, *size)``. The result has the shape of ``x``, which may stand in for it.

    >>> import numpy as np
    >>> resize_nearest_backward(np.ones((1, 1, 4)), (1, 1, 3), scale=1.5).tolist()
    [[[2.0, 1.0, 1.0]]]
    """
    options = (channels_last, deterministic, *size_and_scale(size, scale), rule)
    return call(BACKWARD, backend, (dy, x), None, options)
