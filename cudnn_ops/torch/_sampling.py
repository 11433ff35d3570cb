"""grid_sample and spatial_transformer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays.arguments import as_matrix
from .._core.checks import exact_key
from ._arguments import channels_first, require_tensor, sizes, text
from ._sampling_ops import BY_GRID, BY_MATRIX
from ._symbolic import constant


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool | None = None,
    *,
    coords: str = "normalized",
    indexing: str = "xy",
    fill: complex = 0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> Tensor:
    """Samples images or volumes at the given coordinates.

    Args:
        input: ``(N, C, H, W)`` or ``(N, C, D, H, W)``.
        grid: ``(N, *points, d)``, of any float type. A batch of 1 here or in ``input`` broadcasts.
        align_corners: Whether -1 and 1 are the edge pixels' centres. None is False.

    The other arguments are those of `cudnn_ops.grid_sample`.

    Returns:
        ``(N, C, *points)`` in ``input``'s type, contiguous as PyTorch's is.

    >>> x = torch.tensor([[[[0.0, 10.0], [20.0, 30.0]]]])
    >>> grid_sample(x, torch.tensor([[[[0.0, 0.0], [1.0, -1.0]]]]), align_corners=True).tolist()
    [[[[15.0, 10.0]]]]
    """
    require_tensor("input", input)
    require_tensor("grid", grid)
    options = _options(None, mode, padding_mode, align_corners, coords, indexing, fill)
    options += (channels_last, deterministic, backend)
    x = channels_first("input", input) if channels_last else input
    y: Tensor = BY_GRID((x, grid), options)
    return y.movedim(1, -1) if channels_last else y


def spatial_transformer(
    x: Tensor,
    theta: Tensor,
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
) -> Tensor:
    """Warps images or volumes by a matrix: `affine_grid` then `grid_sample`, with no grid stored.

    Args:
        x: ``(N, C, H, W)`` or ``(N, C, D, H, W)``.
        theta: ``(N, d, d + 1)``, or ``(N, d + 1, d + 1)`` for a perspective transform, or one such
            matrix. A NumPy array or nested lists are copied to ``x``'s device.
        size: The output's spatial shape, or ``(N, C, *spatial)``. The default is the input's.

    The keywords are those of `cudnn_ops.spatial_transformer`.

    Returns:
        ``(N, C, *size)`` in ``x``'s type, contiguous as `grid_sample`'s is.

    >>> mirror = torch.tensor([[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0]])
    >>> spatial_transformer(torch.tensor([[[[1.0, 2.0, 3.0]]]]), mirror).tolist()
    [[[[3.0, 2.0, 1.0]]]]
    """
    require_tensor("x", x)
    if isinstance(theta, (list, tuple, np.ndarray)):
        theta = torch.tensor(as_matrix("theta", theta).copy(), device=x.device)
    require_tensor("theta", theta)
    options = _options(size, mode, padding_mode, align_corners, coords, indexing, fill)
    options += (channels_last, deterministic, backend)
    y: Tensor = BY_MATRIX((channels_first("x", x) if channels_last else x, theta), options)
    return y.movedim(1, -1) if channels_last else y


def _options(
    size: Any,
    mode: Any,
    padding_mode: Any,
    align_corners: Any,
    coords: Any,
    indexing: Any,
    fill: Any,
) -> tuple[Any, ...]:
    return (
        None if size is None else sizes("size", size),
        mode,
        padding_mode if type(padding_mode) is str else _joined(padding_mode),
        False if align_corners is None else align_corners,
        coords,
        indexing,
        "0" if type(fill) is int and fill == 0 else _spelled(fill),
    )


def _joined(modes: Any) -> Any:
    if isinstance(modes, str):
        return text(modes)
    if not isinstance(modes, (tuple, list)) or not all(isinstance(m, str) for m in modes):
        raise TypeError(f"padding_mode must be a string, or one per axis; got {modes!r}")
    return "".join([f"{text(mode)}," for mode in modes])


def _spelled(fill: Any) -> str:
    """As text, since numbers make poor cache keys: 0.0 == -0.0, and NaN != NaN."""
    if type(fill) in (int, float) or isinstance(fill, (torch.SymInt, torch.SymFloat)):
        return f"{constant(fill)}"
    return f"{fill if type(fill) is complex else exact_key('fill', fill)}"
