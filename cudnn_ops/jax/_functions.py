"""The public functions. Each has the signature of the array function of its name, less `out`."""

from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from .._arrays.arguments import as_matrix
from .._core.function import Function
from .._core.operator import Argument
from .._core.transforms import Caller
from .._ops.affine_grid.api import AFFINE_GRID
from .._ops.attention.api import ATTENTION, split_shapes
from .._ops.convolution.api import CONV, TRANSPOSE, Padding, PerAxis
from .._ops.deformable.api import DEFORM
from .._ops.nearest.api import NEAREST
from .._ops.resize.api import RESIZE
from .._ops.sampling.api import SAMPLE, TRANSFORM
from .._ops.segmentation.api import ARGMAX, LABELS, LOSS
from .._ops.segmentation.problem import integer_type
from .._ops.shuffle.api import TO_DEPTH, TO_SPACE
from ._primitives import JAX

__all__ = [
    "affine_grid",
    "conv",
    "conv_transpose",
    "deform_conv",
    "deformable_attention",
    "depth_to_space",
    "grid_sample",
    "resize",
    "resize_argmax",
    "resize_cross_entropy",
    "resize_labels",
    "resize_nearest",
    "space_to_depth",
    "spatial_transformer",
]

_PLAIN_TYPES = frozenset((bool, int, float, str, type(None)))  # `isinstance` is slow for JAX's


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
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
) -> jax.Array:
    """Samples images or volumes at the given coordinates, as `cudnn_ops.grid_sample` does.

    ``x`` is ``(N, C, *spatial)`` and ``grid`` is ``(N, *points, d)``. Gives ``(N, C, *points)``.

    >>> x, centre = jnp.array([[[[0.0, 10.0], [20.0, 30.0]]]]), jnp.zeros((1, 1, 2))
    >>> jax.grad(lambda grid: grid_sample(x, grid).sum())(centre).tolist()
    [[[10.0, 20.0]]]
    """
    return _apply(SAMPLE, **locals())


def spatial_transformer(
    x: ArrayLike,
    theta: ArrayLike | Sequence[Any],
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
) -> jax.Array:
    """Warps images or volumes by a matrix, as `cudnn_ops.spatial_transformer` does.

    ``x`` is ``(N, C, *spatial)`` and ``theta`` is ``(N, d, d + 1)``. Gives ``(N, C, *size)``.

    >>> spatial_transformer(jnp.array([[[[1.0, 2.0]]]]), [[-1, 0, 0], [0, 1, 0]]).tolist()
    [[[[2.0, 1.0]]]]
    """
    return _apply(TRANSFORM, **locals())


def affine_grid(
    theta: ArrayLike | Sequence[Any],
    size: Sequence[int],
    *,
    align_corners: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """The normalised sampling grid of affine matrices, as `cudnn_ops.affine_grid` gives it.

    ``theta`` is ``(N, d, d + 1)``. Gives ``(N, *size, d)``.

    >>> affine_grid([[[1, 0, 0], [0, 1, 0]]], (1, 2), align_corners=True)[0, 0].tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """
    return _apply(AFFINE_GRID, **locals())


def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    dilation: PerAxis = 1,
    groups: int = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Transposed convolution, as `cudnn_ops.conv_transpose` does it.

    ``x`` is ``(N, C_in, *spatial)`` and ``w`` is ``(C_in, C_out / groups, *kernel)``. Gives
    ``(N, C_out, *out)``.

    >>> conv_transpose(jnp.array([[[1.0, 2.0]]]), jnp.ones((1, 1, 3)), stride=2).tolist()
    [[[1.0, 1.0, 3.0, 2.0, 2.0]]]
    """
    return _apply(TRANSPOSE, **locals())


def conv(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Cross-correlation, as `cudnn_ops.conv` does it.

    ``x`` is ``(N, C_in, *spatial)`` and ``w`` is ``(C_out, C_in / groups, *kernel)``.

    >>> conv(jnp.array([[[1.0, 2.0, 4.0]]]), jnp.array([[[-1.0, 1.0]]])).tolist()
    [[[1.0, 2.0]]]
    """
    return _apply(CONV, **locals())


def space_to_depth(
    x: ArrayLike,
    block: int | Sequence[int],
    *,
    order: str = "DCR",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Moves each block of pixels into channels, as `cudnn_ops.space_to_depth` does.

    ``(N, C, *spatial)`` becomes ``(N, C * prod(block), *(spatial // block))``.

    >>> space_to_depth(jnp.array([[[1, 2], [3, 4]]]), 2).ravel().tolist()
    [1, 3, 2, 4]
    """
    return _apply(TO_DEPTH, **locals())


def depth_to_space(
    x: ArrayLike,
    block: int | Sequence[int],
    *,
    order: str = "DCR",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Moves channels into blocks of pixels, as `cudnn_ops.depth_to_space` does.

    ``(N, C, *spatial)`` becomes ``(N, C / prod(block), *(spatial * block))``.

    >>> depth_to_space(jnp.array([[[1], [2], [3], [4]]]), 2, order="CRD").tolist()
    [[[1, 2], [3, 4]]]
    """
    return _apply(TO_SPACE, **locals())


def resize(
    x: ArrayLike,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "linear",
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Resizes with a linear, cubic, Lanczos or area filter, as `cudnn_ops.resize` does.

    ``(N, C, *spatial)`` becomes ``(N, C, *size)``.

    >>> resize(jnp.array([[[0.0, 8.0]]]), scale=2).tolist()
    [[[0.0, 2.0, 6.0, 8.0]]]
    """
    return _apply(RESIZE, **locals())


def resize_nearest(
    x: ArrayLike,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    rule: str = "floor",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Nearest-neighbour resize, as `cudnn_ops.resize_nearest` does it.

    ``(N, C, *spatial)`` becomes ``(N, C, *size)``.

    >>> resize_nearest(jnp.array([[[1, 2, 3]]]), scale=1.5).tolist()
    [[[1, 1, 2, 3]]]
    """
    return _apply(NEAREST, **locals())


def resize_cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    align_corners: bool = False,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """The cross-entropy of resized logits, as `cudnn_ops.resize_cross_entropy` finds it.

    ``logits`` is ``(N, C, *spatial)``, and ``target`` is ``(N, *size)``.

    >>> resize_cross_entropy(jnp.array([[[1000.0], [-1000.0]]]), jnp.array([[0, 1]])).item()
    1000.0
    """
    return _apply(LOSS, **locals())


def resize_argmax(
    scores: ArrayLike,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    align_corners: bool = False,
    dtype: DTypeLike = "int64",
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """The best class at each pixel of resized scores, as `cudnn_ops.resize_argmax` finds it.

    ``(N, C, *spatial)`` becomes ``(N, *size)``. Unless JAX has 64-bit types on, int64 means int32.

    >>> resize_argmax(jnp.array([[[4.0, 0.0], [0.0, 1.0], [2.5, 1.0]]]), 4).tolist()
    [[0, 0, 2, 1]]
    """
    dtype = jax.dtypes.canonicalize_dtype(integer_type(dtype))
    return _apply(ARGMAX, **locals())


def resize_labels(
    labels: ArrayLike,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    align_corners: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Resizes a label map with smooth borders, as `cudnn_ops.resize_labels` does.

    ``(N, *spatial)`` becomes ``(N, *size)``.

    >>> resize_labels(jnp.array([[1, 9]]), 4).tolist()
    [[1, 1, 9, 9]]
    """
    return _apply(LABELS, **locals())


def deform_conv(
    x: ArrayLike,
    offset: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    allow_tf32: bool = False,
    channels_last: bool = False,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Deformable convolution over two or three axes, as `cudnn_ops.deform_conv` does it.

    ``x`` is ``(N, C_in, *spatial)``, ``offset`` is ``(N, G * K * d, *out)`` and ``mask`` is
    ``(N, G * K, *out)``, for ``G`` offset groups, ``K`` kernel elements and ``d`` axes.

    >>> x, offset = jnp.array([[[[0.0, 8.0, 4.0]]]]), jnp.zeros((1, 2, 1, 3)).at[:, 1].set(0.25)
    >>> deform_conv(x, offset, jnp.ones((1, 1, 1, 1))).tolist()
    [[[[2.0, 7.0, 3.0]]]]
    """
    return _apply(DEFORM, **locals())


def deformable_attention(
    value: ArrayLike,
    shapes: Sequence[Sequence[int]] | ArrayLike,
    locations: ArrayLike,
    weights: ArrayLike,
    *,
    points: Sequence[int] | None = None,
    backend: str = "auto",
    deterministic: bool = False,
) -> jax.Array:
    """Multi-scale deformable attention, as `cudnn_ops.deformable_attention` does it.

    ``value`` is ``(N, S, heads, D)``, ``locations`` is ``(N, Q, heads, L, P, 2)`` and ``weights``
    is ``(N, Q, heads, L, P)``. ``shapes`` may be traced. Gives ``(N, Q, heads * D)``.

    >>> value, centre = jnp.arange(4.0).reshape(1, 4, 1, 1), jnp.full((1, 1, 1, 1, 1, 2), 0.5)
    >>> deformable_attention(value, [(2, 2)], centre, jnp.ones((1, 1, 1, 1, 1))).tolist()
    [[[1.5]]]
    """
    if not isinstance(shapes, jax.Array):
        is_traced = any(isinstance(n, jax.core.Tracer) for n in jax.tree.leaves(shapes))
        shapes = jnp.asarray(shapes) if is_traced else _static(shapes)[0]
    table, sizes = split_shapes(shapes)
    arrays = {"value": value, "shapes": table, "locations": locations, "weights": weights}
    return _apply(ATTENTION, backend, deterministic, sizes=sizes, points=points, **arrays)


def _apply(function: Function, /, backend: str, deterministic: bool, **given: Any) -> jax.Array:
    """Takes the function's arrays, and the keywords of its `keyed`."""
    operands = [_operand(own, given.pop(own.name)) for own in function.arguments]
    deterministic, *values = _static(deterministic, *given.values())
    options = function.options(*function.keyed(**dict(zip(given, values, strict=True))))
    caller = Caller(JAX, function, function.forward, options, backend, deterministic)
    return cast(jax.Array, caller.run(*operands)[0])


def _operand(argument: Argument, value: Any) -> jax.Array | None:
    if value is None and argument.may_be_none:
        return None
    return (_matrix if argument.may_be_on_host else _array)(argument.name, value)


def _array(name: str, value: Any) -> jax.Array:
    if isinstance(value, np.ndarray) or hasattr(value, "__jax_array__"):
        value = jnp.asarray(value)
    if not isinstance(value, jax.Array):
        raise TypeError(f"{name} must be a JAX or NumPy array, got {type(value).__name__}")
    if not isinstance(value.dtype, np.dtype) or jax.dtypes.itemsize_bits(value.dtype) % 8:
        raise TypeError(f"{name} must be numbers of one or more whole bytes, got {value.dtype}")
    return value


def _matrix(name: str, value: Any) -> jax.Array:
    """Lists and integers count as JAX's default float type. A list may hold traced numbers."""
    if isinstance(value, list | tuple):
        has_arrays = any(isinstance(entry, jax.Array) for entry in jax.tree.leaves(value))
        value = jnp.asarray(value) if has_arrays else as_matrix(name, value)
    matrix = _array(name, value)
    return matrix.astype(float) if jnp.issubdtype(matrix.dtype, jnp.integer) else matrix


def _static(*options: Any) -> tuple[Any, ...]:
    """The options with tuples for lists, and NumPy's values for JAX's. A traced one raises."""

    def plain(option: Any) -> Any:
        if isinstance(option, jax.core.Tracer):
            raise TypeError(
                f"an option such as size, scale or fill is a traced {jax.typeof(option)}. Options "
                "must be constants: close over them, or name them in jax.jit's static_argnames"
            )
        if isinstance(option, jax.Array):
            return np.asarray(option)[()]
        return _static(*option) if isinstance(option, list | tuple) else option

    return tuple([own if type(own) in _PLAIN_TYPES else plain(own) for own in options])
