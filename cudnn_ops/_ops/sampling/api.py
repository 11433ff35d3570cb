"""grid_sample, spatial_transformer and their gradients."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._arrays import call
from ..._core.function import DY, Function
from ..._core.images import IMAGE, image_order
from ..._core.layout import Array
from ..._core.operator import Argument, Operator
from ..affine_grid.problem import for_any_batch
from . import cudnn, derivatives, reference, samples, second_problem
from . import kernels as native
from . import problem as problems
from .kernels import second as second_kernels
from .problem import keyed
from .reference import second as second_reference

Gradients = tuple[Array | None, Array | None]


_IMAGE = IMAGE._replace(may_broadcast=True)
_GRID = Argument("grid", gradient_order=problems.grid_gradient_order)
_DIFFERENTIATED = (DY._replace(gradient_order=image_order), _IMAGE, _GRID)

# The second derivative, which only the frameworks' fronts use.
SECOND = Operator(
    "grid_sample_second",
    (*_DIFFERENTIATED, Argument("direction", is_linear=True)),
    problems.Options,
    second_problem.describe,
    second_reference.compute,
    {"native": second_kernels.plan},
    gradients=_DIFFERENTIATED,
)
SAMPLE: Function = Function(
    "grid_sample",
    (_IMAGE, _GRID._replace(may_broadcast=True)),
    problems.Options,
    describe=(problems.forward, problems.backward),
    reference=(reference.forward, reference.backward),
    backends={"native": native.plan, "cudnn": cudnn.plan},
    keyed=keyed,
    results=problems.results_by_grid,
    second=lambda *given: derivatives.second(SAMPLE, SECOND, *given),
    samples=samples.BY_GRID,
)
TRANSFORM = replace(
    SAMPLE,
    name="spatial_transformer",
    arguments=(
        _IMAGE,
        Argument("theta", may_be_on_host=True, may_broadcast=True, unbatched_rank=2),
    ),
    results=problems.results_by_matrix,
    for_any_batch=for_any_batch,
    samples=samples.BY_MATRIX,
)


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
    options = keyed(mode, padding_mode, align_corners, coords, indexing, fill, channels_last)
    return call(SAMPLE.forward, (x, grid), options, backend, deterministic, out)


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
    options = keyed(mode, padding_mode, align_corners, coords, indexing, fill, channels_last)
    arrays = dy, x, grid
    results: Gradients = call(SAMPLE.backward, arrays, options, backend, deterministic, wrt=wrt)
    return results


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
    options = keyed(mode, padding_mode, align_corners, coords, indexing, fill, channels_last, size)
    return call(TRANSFORM.forward, (x, theta), options, backend, deterministic, out)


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
    options = keyed(mode, padding_mode, align_corners, coords, indexing, fill, channels_last, size)
    arrays = dy, x, theta
    results: Gradients = call(TRANSFORM.backward, arrays, options, backend, deterministic, wrt=wrt)
    return results
