"""grid_sample, spatial_transformer and their gradients."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from ..._arrays import call
from ..._core.checks import as_shape, exact_key
from ..._core.images import IMAGE, image_order
from ..._core.layout import Array
from ..._core.operator import Argument, Operator
from ..affine_grid.api import THETA
from . import cudnn, reference, second_problem
from . import kernels as native
from . import problem as problems
from .kernels import second as second_kernels
from .reference import second as second_reference

Gradients = tuple[Array | None, Array | None]


def _operators(name: str, source: Argument) -> tuple[Operator, Operator]:
    describe = partial(problems.forward, source.name)
    backends = {"native": native.plan, "cudnn": cudnn.plan}
    forward = Operator(name, (IMAGE, source), describe, reference.forward, backends)
    return forward, forward.backward(partial(problems.backward, source.name), reference.backward)


_GRID = Argument("grid", gradient_order=problems.grid_gradient_order)
SAMPLE, SAMPLE_BACKWARD = _operators("grid_sample", _GRID)
TRANSFORM, TRANSFORM_BACKWARD = _operators("spatial_transformer", THETA)

# The second derivative, which only the frameworks' fronts use.
_DIFFERENTIATED = (Argument("dy", gradient_order=image_order), IMAGE, _GRID)
SECOND = Operator(
    "grid_sample_second",
    (*_DIFFERENTIATED, Argument("direction")),
    second_problem.describe,
    second_reference.compute,
    {"native": second_kernels.plan},
    gradients=_DIFFERENTIATED,
)


def keyed_options(size: Any, fill: Any, others: tuple[Any, ...]) -> tuple[Any, ...]:
    """The fields of problems.Options, in a form that is safe as a cache key."""
    held = fill if type(fill) is int else exact_key("fill", fill)
    return (None if size is None else as_shape("size", size), held) + others  # noqa: RUF005


def grid_sample(
    x: Array,
    grid: Array,
    *,
    mode: str = "linear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool = False,
    coords: str = "normalized",
    indexing: str = "xy",
    fill: complex = 0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Samples images or volumes at the given coordinates.

    Args:
        x: ``(N, C, H, W)`` or ``(N, C, D, H, W)``, real or complex.
        grid: ``(N, *points, d)``, with ``d`` 2 or 3. A batch of 1 here or in ``x`` broadcasts.
        mode: ``"nearest"``, ``"linear"``, ``"cubic"``, or ``"bspline"``, which takes ``x`` as the
            coefficients of a cubic B-spline and so smooths an image that is not prefiltered.
        padding_mode: ``"zeros"``, ``"border"``, ``"reflection"`` or ``"wrap"``, or one per axis.
        align_corners: Whether -1 and 1 are the edge pixels' centres, not their outer edges.
        coords: ``"normalized"`` (-1 to 1), ``"pixel"``, or ``"flow"`` (pixels added to each
            output position).
        indexing: ``"xy"`` orders a coordinate (x, y[, z]), ``"ij"`` as the array's axes.
        fill: What a tap outside reads under ``"zeros"``. It may be complex if ``x`` is.
        channels_last: Images are ``(N, *spatial, C)``.
        backend: ``"auto"``, ``"native"`` or ``"cudnn"``.
        deterministic: Give the same bits on every run.
        out: An array to write the result into.

    Returns:
        ``(N, C, *points)`` in ``x``'s type, on ``x``'s device.

    >>> import numpy as np
    >>> x = np.array([[[[0.0, 10.0], [20.0, 30.0]]]])
    >>> grid_sample(x, np.array([[[0.0, 0.0], [1.0, -1.0]]]), align_corners=True).tolist()
    [[[15.0, 10.0]]]
    """
    others = (mode, padding_mode, align_corners, coords, indexing, channels_last, deterministic)
    options = keyed_options(None, fill, others)
    return call(SAMPLE, backend, (x, grid), out, options)


def grid_sample_backward(
    dy: Array,
    x: Array,
    grid: Array,
    *,
    mode: str = "linear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool = False,
    coords: str = "normalized",
    indexing: str = "xy",
    fill: complex = 0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    wrt: str | Collection[str] | None = None,
) -> Gradients:
    """The gradients ``(dx, dgrid)``, given ``dy``, that of `grid_sample`'s result.

    ``dy`` is ``(N, C, *points)``, and each gradient has its argument's shape. For a complex image,
    ``dx`` is the adjoint and ``dgrid`` is ``Re(conj(dy) * slope)``, as in PyTorch.

    ``wrt`` names those to compute, ``"x"`` or ``"grid"``; the other is None. With ``wrt="x"``,
    the shape of ``x`` may stand in for it. The other arguments are `grid_sample`'s.

    >>> import numpy as np
    >>> dy, centre = np.array([[[4.0]]]), np.zeros((1, 1, 2))
    >>> grid_sample_backward(dy, (1, 1, 2, 2), centre, wrt="x")[0].tolist()
    [[[[1.0, 1.0], [1.0, 1.0]]]]
    """
    others = (mode, padding_mode, align_corners, coords, indexing, channels_last, deterministic)
    options = keyed_options(None, fill, (*others, wrt))
    gradients: Gradients = call(SAMPLE_BACKWARD, backend, (dy, x, grid), None, options)
    return gradients


def spatial_transformer(
    x: Array,
    theta: Array,
    size: Sequence[int] | None = None,
    *,
    mode: str = "linear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool = False,
    coords: str = "normalized",
    indexing: str = "xy",
    fill: complex = 0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """Warps images or volumes by a matrix: `affine_grid` then `grid_sample`, with no grid stored.

    Args:
        x: ``(N, C, H, W)`` or ``(N, C, D, H, W)``, real or complex.
        theta: ``(N, d, d + 1)``, or ``(N, d + 1, d + 1)`` for a perspective transform, or one such
            matrix. It maps output coordinates to input coordinates, and may be on the host.
        size: The output's spatial shape, or ``(N, C, *spatial)``. The default is the input's.

    The keywords are `grid_sample`'s, except that ``coords`` cannot be ``"flow"``.

    Returns:
        ``(N, C, *size)`` in ``x``'s type, on ``x``'s device.

    >>> import numpy as np
    >>> spatial_transformer(np.array([[[[1.0, 2.0, 3.0]]]]), [[-1, 0, 0], [0, 1, 0]]).tolist()
    [[[[3.0, 2.0, 1.0]]]]
    """
    others = (mode, padding_mode, align_corners, coords, indexing, channels_last, deterministic)
    options = keyed_options(size, fill, others)
    return call(TRANSFORM, backend, (x, theta), out, options)


def spatial_transformer_backward(
    dy: Array,
    x: Array,
    theta: Array,
    size: Sequence[int] | None = None,
    *,
    mode: str = "linear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool = False,
    coords: str = "normalized",
    indexing: str = "xy",
    fill: complex = 0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
    wrt: str | Collection[str] | None = None,
) -> Gradients:
    """The gradients ``(dx, dtheta)``, given ``dy``, that of `spatial_transformer`'s result.

    ``dy`` is ``(N, C, *size)``, and each gradient has its argument's shape. ``dtheta`` is real for
    a complex image too, as in `grid_sample_backward`.

    ``wrt`` names those to compute, ``"x"`` or ``"theta"``; the other is None. With ``wrt="x"``,
    the shape of ``x`` may stand in for it. The other arguments are `spatial_transformer`'s.

    >>> import numpy as np
    >>> x, dy = np.array([[[[0.0, 10.0], [0.0, 10.0]]]]), np.ones((1, 1, 1, 1))
    >>> spatial_transformer_backward(dy, x, np.eye(2, 3), (1, 1), wrt="theta")[1].tolist()
    [[0.0, 0.0, 10.0], [0.0, 0.0, 0.0]]
    """
    others = (mode, padding_mode, align_corners, coords, indexing, channels_last, deterministic)
    options = keyed_options(size, fill, (*others, wrt))
    gradients: Gradients = call(TRANSFORM_BACKWARD, backend, (dy, x, theta), None, options)
    return gradients
