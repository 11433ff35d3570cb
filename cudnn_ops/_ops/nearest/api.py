"""resize_nearest and its gradient."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._arrays import call
from ..._core.function import Function
from ..._core.images import IMAGE
from ..._core.layout import Array
from ..._core.transforms import linear
from . import kernels as native
from . import problem as problems
from . import reference
from .rules import AxisRule, Options, exact_rules
from .samples import SAMPLES
from .scales import size_and_scale


def function(
    name: str, options: type[Any], rules: problems.Rules[AxisRule], **fields: Any
) -> Function:
    """A nearest resize by any rules."""
    describe = partial(problems.forward, rules), partial(problems.backward, rules)
    passes = describe, (reference.compute,), {"native": native.plan}
    return Function(name, (IMAGE,), options, *passes, second=linear, **fields)


def _keyed(size: Any, scale: Any, rule: Any, channels_last: Any) -> tuple[Any, ...]:
    return *size_and_scale(size, scale), rule, channels_last


NEAREST = function("resize_nearest", Options, exact_rules, keyed=_keyed, samples=SAMPLES)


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
    options = _keyed(size, scale, rule, channels_last)
    return call(NEAREST.forward, (x,), options, backend, deterministic, out)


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
    options = _keyed(size, scale, rule, channels_last)
    return call(NEAREST.backward, (dy, x), options, backend, deterministic)
