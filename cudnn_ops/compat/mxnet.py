"""MXNet's operators. Its samplers are linear, with zero padding and aligned corners.

Its grids are ``(N, 2, H, W)``, x first. Those returned here may be transposed views.
"""

from collections.abc import Sequence
from typing import Any, Unpack

from .._arrays.arguments import as_array, as_matrix, is_shape, shape_of
from .._core import checks
from .._core.layout import Array, Layout, Shape
from .._ops.affine_grid import api as affine_grid
from .._ops.sampling import api as sampling
from .._ops.sampling.problem import broadcast_batch
from . import _flow_grid
from ._common import SAMPLER, BackwardKeywords, ForwardKeywords

__all__ = [
    "bilinear_sampler",
    "bilinear_sampler_backward",
    "grid_generator",
    "grid_generator_backward",
    "spatial_transformer",
    "spatial_transformer_backward",
]

_PAIRS_LAST, _PAIRS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def spatial_transformer(
    x: Array, loc: Array, target_shape: Sequence[int], **keywords: Unpack[ForwardKeywords]
) -> Array:
    """``SpatialTransformer``: warps ``(N, C, H, W)`` images by ``loc``, which is ``(N, 6)``.

    The result is ``(N, C, *target_shape)``.

    >>> import numpy as np
    >>> spatial_transformer(np.array([[[[1.0, 3.0]]]]), [[1, 0, 0, 0, 1, 0]], (1, 3)).tolist()
    [[[[1.0, 2.0, 3.0]]]]
    """
    theta, size = _theta("loc", loc), _size(target_shape)
    _check_image(x, "loc", len(theta))
    return sampling.spatial_transformer(x, theta, size, **SAMPLER, **keywords)


def spatial_transformer_backward(
    dy: Array,
    x: Array,
    loc: Array,
    target_shape: Sequence[int],
    **keywords: Unpack[BackwardKeywords],
) -> sampling.Gradients:
    """The gradients ``(dx, dloc)`` of `spatial_transformer`: ``(N, C, H, W)`` and ``(N, 6)``.

    ``dy`` is ``(N, C, *target_shape)``. In ``wrt``, "loc" and "theta" mean the same.

    >>> import numpy as np
    >>> dy, x = np.ones((1, 1, 1, 1)), np.array([[[[0.0, 10.0], [0.0, 10.0]]]])
    >>> spatial_transformer_backward(dy, x, [[1, 0, 0, 0, 1, 0]], (1, 1), wrt="loc")[1].tolist()
    [[0.0, 0.0, 5.0, 0.0, 0.0, 0.0]]
    """
    if (wrt := keywords.get("wrt")) is not None:
        names = sorted(checks.wanted_gradients(wrt, ("x", "loc", "theta")))
        keywords["wrt"] = tuple("theta" if name == "loc" else name for name in names)
    theta, size = _theta("loc", loc), _size(target_shape)
    _check_image(x, "loc", len(theta))
    dx, dtheta = sampling.spatial_transformer_backward(dy, x, theta, size, **SAMPLER, **keywords)
    return dx, None if dtheta is None else dtheta.reshape(len(dtheta), 6)


def bilinear_sampler(x: Array, grid: Array, **keywords: Unpack[ForwardKeywords]) -> Array:
    """``BilinearSampler``: samples ``(N, C, H, W)`` images at a ``(N, 2, H_out, W_out)`` grid.

    The result is ``(N, C, H_out, W_out)``.

    >>> import numpy as np
    >>> bilinear_sampler(np.array([[[[1.0, 3.0]]]]), np.zeros((1, 2, 1, 1))).tolist()
    [[[[2.0]]]]
    """
    grid = _grid("grid", grid).transpose(_PAIRS_LAST)
    _check_image(x, "grid", len(grid))
    return sampling.grid_sample(x, grid, **SAMPLER, **keywords)


def bilinear_sampler_backward(
    dy: Array, x: Array, grid: Array, **keywords: Unpack[BackwardKeywords]
) -> sampling.Gradients:
    """The gradients ``(dx, dgrid)`` of `bilinear_sampler`, in the shapes of ``x`` and ``grid``.

    ``dy`` is ``(N, C, H_out, W_out)``.

    >>> import numpy as np
    >>> x, centre = np.array([[[[1.0, 3.0]]]]), np.zeros((1, 2, 1, 1))
    >>> dx, dgrid = bilinear_sampler_backward(np.ones((1, 1, 1, 1)), x, centre)
    >>> dx.tolist(), dgrid[:, 0].tolist()
    ([[[[0.5, 0.5]]]], [[[1.0]]])
    """
    grid = _grid("grid", grid).transpose(_PAIRS_LAST)
    _check_image(x, "grid", len(grid))
    dx, dgrid = sampling.grid_sample_backward(dy, x, grid, **SAMPLER, **keywords)
    return dx, None if dgrid is None else dgrid.transpose(_PAIRS_FIRST)


def grid_generator(
    data: Array,
    transform_type: str,
    target_shape: Sequence[int] | None = None,
    *,
    backend: str = "auto",
    deterministic: bool = False,
    out: Array | None = None,
) -> Array:
    """``GridGenerator``: makes the ``(N, 2, H, W)`` grid that `bilinear_sampler` takes.

    With ``"affine"``, ``data`` is ``(N, 6)`` and ``target_shape`` is ``(H, W)``. With ``"warp"``
    it is a flow in pixels, ``(N, 2, H, W)``, and as in MXNet ``target_shape`` is ignored.

    >>> grid_generator([[1, 0, 0, 0, 1, 0]], "affine", (1, 3))[0, 0].tolist()
    [[-1.0, 0.0, 1.0]]
    """
    if checks.choice("transform_type", transform_type, ("affine", "warp")) == "warp":
        return _flow_grid.forward(_grid("data", data), backend, deterministic, out)
    theta, size = _theta("data", data), _size(target_shape)
    target = None
    if out is not None:
        target = as_array("out", out, writable=True)
        checks.require_like("out", Layout.of(target), (len(theta), 2, *size), theta.dtype)
        target = target.transpose(_PAIRS_LAST)
    grid = affine_grid.affine_grid(
        theta, size, align_corners=True, backend=backend, deterministic=deterministic, out=target
    )
    return grid.transpose(_PAIRS_FIRST) if out is None else out


def grid_generator_backward(
    dy: Array,
    data: Array,
    transform_type: str,
    target_shape: Sequence[int] | None = None,
    *,
    backend: str = "auto",
    deterministic: bool = False,
) -> Array:
    """The gradient of `grid_generator`'s ``data``, whose shape may stand in for it.

    ``dy`` is ``(N, 2, H, W)``. The result is too under ``"warp"``, and else ``(N, 6)``.

    >>> import numpy as np
    >>> grid_generator_backward(np.ones((1, 2, 2, 2)), (1, 6), "affine", (2, 2)).tolist()
    [[0.0, 0.0, 4.0, 0.0, 0.0, 4.0]]
    """
    dy = _grid("dy", dy)
    if checks.choice("transform_type", transform_type, ("affine", "warp")) == "warp":
        flow = tuple(data) if is_shape(data) else _grid("data", data)
        return _flow_grid.backward(dy, flow, backend, deterministic)
    theta = _theta_shape("data", tuple(data)) if is_shape(data) else _theta("data", data)
    size = _size(target_shape)
    batch = theta[0] if isinstance(theta, tuple) else len(theta)
    checks.require_like("dy", Layout.of(dy), (batch, 2, *size), dy.dtype)
    options: Any = {"align_corners": True, "backend": backend, "deterministic": deterministic}
    dtheta = affine_grid.affine_grid_backward(dy.transpose(_PAIRS_LAST), theta, size, **options)
    return dtheta.reshape(batch, 6)


def _check_image(x: Array, other: str, batch: int) -> None:
    """The operators would check this too, but in terms of arguments that were never passed."""
    shape = shape_of("x", x)
    if len(shape) != 4:
        raise ValueError(f"x must have 4 axes, got shape {shape}")
    broadcast_batch(shape[0], other, batch)


def _theta_shape(name: str, shape: Shape) -> Shape:
    if shape[1:] != (6,):
        raise ValueError(f"{name} must have shape (N, 6), got {shape}")
    return (shape[0], 2, 3)


def _theta(name: str, loc: Array) -> Array:
    loc = as_matrix(name, loc)
    checks.require_float(name, Layout.of(loc))
    return loc.reshape(_theta_shape(name, loc.shape))


def _size(target_shape: object) -> Shape:
    size = checks.as_shape("target_shape", target_shape)
    if len(size) != 2:
        raise ValueError(f"target_shape must be (H, W), got {size}")
    return size


def _grid(name: str, grid: Array) -> Array:
    grid = as_array(name, grid)
    checks.require_float(name, Layout.of(grid))
    if grid.ndim != 4 or grid.shape[1] != 2:
        raise ValueError(f"{name} must have shape (N, 2, H, W), got {grid.shape}")
    return grid
