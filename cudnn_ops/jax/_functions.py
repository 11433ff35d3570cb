"""The public functions. Each has the signature of the array function of its name, less `out`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .._arrays.arguments import as_matrix
from .._core.checks import as_shape, integers
from .._core.operator import Operator
from .._ops.affine_grid import api as affine
from .._ops.attention import api as attention
from .._ops.convolution import api as convolution
from .._ops.nearest import api as nearest
from .._ops.nearest.rules import size_and_scale
from .._ops.resize import api as filtered
from .._ops.sampling import api as sampling
from .._ops.shuffle import api as shuffle
from ._rules import Attention, Convolution, Function, Linear, Sampler, Shuffle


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
    others = (mode, padding_mode, align_corners, coords, indexing, channels_last, deterministic)
    options = sampling.keyed_options(None, *_static(fill, others))
    return _apply(Sampler(sampling.SAMPLE, sampling.SAMPLE_BACKWARD, backend, options), x, grid)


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
    others = (mode, padding_mode, align_corners, coords, indexing, channels_last, deterministic)
    operators = sampling.TRANSFORM, sampling.TRANSFORM_BACKWARD
    given = sampling.keyed_options(*_static(size, fill, others))
    image, matrix = _array("x", x), _matrix(theta)
    # For vmap, the matrix gets a batch axis, and the size names none.
    points = Sampler(*operators, backend, given).call(image, matrix).problem.points
    function = Sampler(*operators, backend, (points, *given[1:]))
    return _apply(function, image, matrix[None] if matrix.ndim == 2 else matrix)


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
    operators, matrix = (affine.FORWARD, affine.BACKWARD), _matrix(theta)
    size, *flags = _static(size, align_corners, deterministic)
    # For vmap, the size names no batch.
    size = Linear(*operators, backend, (as_shape("size", size), *flags)).call(matrix).problem.size
    return _apply(Linear(*operators, backend, (size, *flags)), matrix)


def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: convolution.PerAxis = 1,
    padding: convolution.Padding = 0,
    output_padding: convolution.PerAxis = 0,
    output_size: Sequence[int] | None = None,
    dilation: convolution.PerAxis = 1,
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
    geometry = _static(stride, padding, output_padding, output_size, dilation, groups)
    flags = _static(allow_tf32, channels_last, deterministic)
    operators = convolution.TRANSPOSE, convolution.TRANSPOSE_BACKWARD
    options = (*convolution.keyed_geometry(*geometry), *flags)
    return _apply(Convolution(*operators, backend, options), x, w, bias)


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
    options = (block, order, channels_last, deterministic)
    return _shuffled(shuffle.TO_DEPTH, shuffle.TO_SPACE, backend, x, options)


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
    options = (block, order, channels_last, deterministic)
    return _shuffled(shuffle.TO_SPACE, shuffle.TO_DEPTH, backend, x, options)


def _shuffled(
    operator: Operator, inverse: Operator, backend: str, x: ArrayLike, options: tuple[Any, ...]
) -> jax.Array:
    block, *others = _static(*options)
    return _apply(Shuffle(operator, inverse, backend, (integers("block", block), *others)), x)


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
    sizes = size_and_scale(*_static(size, scale))
    options = (
        _static(channels_last, deterministic) + sizes + _static(mode, align_corners, antialias)
    )
    return _apply(Linear(filtered.FORWARD, filtered.BACKWARD, backend, options), x)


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
    options = (*_static(channels_last, deterministic), *size_and_scale(*_static(size, scale)), rule)
    return _apply(Linear(nearest.FORWARD, nearest.BACKWARD, backend, options), x)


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
    counts, strict = _static(points, deterministic)
    table, options = attention.split_options(shapes, counts, strict, None)
    function = Attention(attention.FORWARD, attention.BACKWARD, backend, options)
    return _apply(function, value, table, locations, weights)


def _apply(function: Function, *operands: Any) -> jax.Array:
    arrays = [
        None if own is None and argument.may_be_none else _array(argument.name, own)
        for argument, own in zip(function.operator.arguments, operands, strict=True)
    ]
    result: jax.Array = function.forward(*arrays)
    return result


def _array(name: str, value: Any) -> jax.Array:
    if isinstance(value, np.ndarray) or hasattr(value, "__jax_array__"):
        value = jnp.asarray(value)
    if not isinstance(value, jax.Array):
        raise TypeError(f"{name} must be a JAX or NumPy array, got {type(value).__name__}")
    if not isinstance(value.dtype, np.dtype) or jax.dtypes.itemsize_bits(value.dtype) % 8:
        raise TypeError(f"{name} must be numbers of one or more whole bytes, got {value.dtype}")
    return value


def _matrix(theta: Any) -> jax.Array:
    """Lists and integers count as JAX's default float type. A list may hold traced numbers."""
    if isinstance(theta, list | tuple):
        has_arrays = any(isinstance(entry, jax.Array) for entry in jax.tree.leaves(theta))
        theta = jnp.asarray(theta) if has_arrays else as_matrix("theta", theta)
    matrix = _array("theta", theta)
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

    return tuple(map(plain, options))
