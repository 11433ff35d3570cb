"""deformable_attention and its gradients."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..._arrays import call
from ..._core import checks
from ..._core.function import Function
from ..._core.layout import Array
from ..._core.operator import Argument
from . import kernels as native
from . import problem as problems
from . import reference
from .samples import SAMPLES

Gradients = tuple[Array | None, Array | None, Array | None]


def _keyed(sizes: Any, points: Any) -> tuple[Any, ...]:
    return sizes, None if points is None else checks.integers("points", _as_list(points))


ATTENTION = Function(
    "deformable_attention",
    (
        Argument("value", is_linear=True),
        Argument("shapes", may_be_none=True, has_gradient=False, is_shared=True),
        Argument("locations"),
        Argument("weights"),  # not as linear, since a shape in their place would lose their type
    ),
    problems.Options,
    describe=(problems.forward, problems.backward),
    reference=(reference.forward, reference.backward),
    backends={"native": native.plan},
    keyed=_keyed,
    results=problems.results,
    samples=SAMPLES,
)


def deformable_attention(
    value: Array,
    shapes: Sequence[Sequence[int]] | Array,
    locations: Array,
    weights: Array,
    *,
    points: Sequence[int] | None = None,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Multi-scale deformable attention: a weighted sum of linear samples, with zeros outside.

    Args:
        value: ``(N, S, heads, D)``: the levels' pixels, row by row, one level after another.
        shapes: ``(H, W)`` for each of the ``L`` levels. Their pixels add up to ``S``. An integer
            array on the GPU is read there, with no synchronisation.
        locations: ``(N, Q, heads, L, P, 2)``, x first. 0 and 1 are a level's outer edges.
        weights: ``(N, Q, heads, L, P)``, used as given.
        points: A count for each level. The axes ``L, P`` are then one axis of ``sum(points)``.
        backend, deterministic, out: As for `grid_sample`.

    Returns:
        ``(N, Q, heads * D)`` in ``value``'s type. The three arrays may each have any float type.

    >>> import numpy as np
    >>> value, centre = np.arange(4.0).reshape(1, 4, 1, 1), np.full((1, 1, 1, 1, 1, 2), 0.5)
    >>> deformable_attention(value, [(2, 2)], centre, np.ones((1, 1, 1, 1, 1))).tolist()
    [[[1.5]]]
    """
    on_gpu, sizes = split_shapes(shapes)
    arrays, options = (value, on_gpu, locations, weights), _keyed(sizes, points)
    return call(ATTENTION.forward, arrays, options, backend, deterministic, out)


def deformable_attention_backward(
    dy: Array,
    value: Array,
    shapes: Sequence[Sequence[int]] | Array,
    locations: Array,
    weights: Array,
    *,
    points: Sequence[int] | None = None,
    wrt: str | Collection[str] | None = None,
    backend: str = "auto",
    deterministic: bool = False,
) -> Gradients:
    """The gradients ``(dvalue, dlocations, dweights)`` of `deformable_attention`.

    ``dy`` is ``(N, Q, heads * D)``, and each gradient has its argument's shape and type. ``wrt``
    takes ``"value"``, ``"locations"`` and ``"weights"``; the other gradients are None. The shape of
    ``value`` or of ``weights`` may stand in for it where only its own gradient is wanted.

    >>> import numpy as np
    >>> centre, one = np.full((1, 1, 1, 1, 1, 2), 0.5), np.ones((1, 1, 1, 1, 1))
    >>> arguments = np.ones((1, 1, 1)), (1, 4, 1, 1), [(2, 2)], centre, one
    >>> deformable_attention_backward(*arguments, wrt="value")[0].ravel().tolist()
    [0.25, 0.25, 0.25, 0.25]
    """
    on_gpu, sizes = split_shapes(shapes)
    arrays, options = (dy, value, on_gpu, locations, weights), _keyed(sizes, points)
    results: Gradients = call(ATTENTION.backward, arrays, options, backend, deterministic, wrt=wrt)
    return results


def split_shapes(shapes: Any) -> tuple[Array, Any]:
    """Shapes on a GPU are an array, and those on the host the option `sizes`."""
    shapes = _as_list(shapes)
    if hasattr(shapes, "shape") or hasattr(shapes, "__cuda_array_interface__"):
        return shapes, None
    return None, checks.integers("shapes", shapes)


def _as_list(given: Any) -> Any:
    """A NumPy array or a CPU tensor. Anything else stays as it is."""
    is_on_host = isinstance(given, np.ndarray | np.generic) or getattr(given, "is_cpu", False)
    return given.tolist() if is_on_host else given
