"""For each of PyTorch's operators, how to get its result here, or else why that cannot be done.

These take the operator's arguments, and never raise. They turn away what PyTorch refuses and we
accept, so that PyTorch raises its own error. What we refuse too is found as the call is planned.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.device import AMPERE
from ..._core.layout import Shape
from .. import _affine_grid, _autograd, _private, _resize_ops, _sampling_ops, _shuffle
from .._arguments import looks_channels_last
from .._autograd import Options, Tensors
from .._convolution import geometry_of
from .._convolution_ops import TRANSPOSE, result_shape
from .._op import Op, is_autocast
from .._resize import scaled
from .._resize_rules import kernel_for
from .._symbolic import is_known, typical_sizes
from . import gains
from .gains import Work

BAD_ARGUMENTS = "PyTorch is to say what is wrong with the arguments"
OTHER_TYPE = "the type is not one that both PyTorch and this package have kernels for"
EMPTY = "a tensor is empty"

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)
COMMON = (False, "auto")  # every operator's last options: `deterministic` and `backend`
PLANAR = False  # for `innermost`, which then follows the input

NO_OPERATOR = ""
# The resizes whose gradient is channels-last if dy is.
FOLLOWING_DY = (
    "upsample_nearest2d",
    "_upsample_nearest_exact2d",
    "upsample_bilinear2d",
    "_upsample_bilinear2d_aa",
    "upsample_trilinear3d",
)
MAX_THIN_CHANNELS = 4
MAX_DENSE_TAPS = 32  # larger kernels gain little, and their first call compiles an engine
MIN_DIVERTED_CHANNELS = 16  # with fewer, the diverted resize gives a contiguous result on a GPU
# Of an axis's two sizes. Past it, PyTorch's pooling on a GPU overflows, and reads out of bounds.
MAX_POOLED_PRODUCT = 2**31 - 1
SPARSE_READS = 4  # pixels for each point


class Offer(NamedTuple):
    run: Callable[..., Tensor]  # takes the call's tensors
    work: Work


def _call(op: Op, options: Options, *tensors: Tensor) -> Tensor:
    result: Tensor = op(tensors, options)
    return result


def _with_gradients_in(innermost: bool, run: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Ours follow the layout of the tensors or of dy, where some of PyTorch's do not."""
    result = run(*tensors)
    if result.grad_fn:
        result.grad_fn.register_hook(partial(_all_laid_out, innermost))
    return result


def _all_laid_out(innermost: bool, gradients: Tensors, upstream: Tensors) -> Tensors:
    return tuple([g if g is None else _laid_out(innermost, g) for g in gradients])


def _laid_out(innermost: bool, image: Tensor) -> Tensor:
    """By a shuffle by 1, which is several times faster than `contiguous`."""
    if (image.movedim(1, -1) if innermost else image).is_contiguous():
        return image
    options = True, (1,) * (image.dim() - 2), "DCR", innermost, *COMMON
    return _call(_shuffle.rearrange, options, image)


def _size(shape: Sequence[int]) -> int:
    return math.prod(typical_sizes(shape))


def _has_zero(shape: Sequence[int]) -> bool:
    return any(is_known(size <= 0) for size in shape)


def sampler(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Offer | str:
    modes, paddings = _sampling_ops.PYTORCH_MODES, _sampling_ops.PYTORCH_PADDINGS
    if mode not in range(len(modes)) or padding not in range(len(paddings)):
        return BAD_ARGUMENTS
    if x.dim() not in (4, 5) or grid.dim() != x.dim() or _has_zero(x.shape[2:]):
        return BAD_ARGUMENTS
    if x.dim() == 5 and modes[mode] == "bicubic":
        return "only recent releases of PyTorch sample a volume by the cubic filter"
    if not is_known(x.shape[0] == grid.shape[0]):  # we would broadcast
        return BAD_ARGUMENTS
    if x.dtype not in FLOATS or grid.dtype != x.dtype:
        return OTHER_TYPE
    own = modes[mode], paddings[padding], align_corners, _sampling_ops.AS_IN_PYTORCH
    options = None, *own, "xy", "0", PLANAR, *COMMON
    values = _size(x.shape[1:2]) * _size(grid.shape[:-1])
    # We sum a half-precision gradient in float32, which takes two more passes over the whole image.
    is_sparse = x.dtype in HALVES and x.requires_grad and _size(x.shape) > SPARSE_READS * values
    rate = None if is_sparse else gains.SAMPLERS[modes[mode]]
    run = partial(_call, _sampling_ops.BY_GRID.forward, options)
    if not (x.is_contiguous() and grid.is_contiguous()):
        run = partial(_with_gradients_in, PLANAR, run)
    return Offer(run, Work(rate, values, _size(x.shape[1:2])))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Offer | str:
    rank = len(size) - 2
    if rank not in (2, 3) or theta.dim() != 3 or _has_zero(size):
        return BAD_ARGUMENTS
    if not all(
        is_known(a == b) for a, b in zip(theta.shape, (size[0], rank, rank + 1), strict=True)
    ):
        return BAD_ARGUMENTS
    if theta.dtype not in FLOATS:
        return OTHER_TYPE
    if not (theta.requires_grad and torch.is_grad_enabled()) or _private.is_transformed():
        return "only its gradient runs here, since the grid's last bits decide ties"
    run = partial(_pytorchs_grid, (tuple(size), align_corners, *COMMON))
    return Offer(run, Work(gains.AFFINE_GRID, _size((size[0], *size[2:], rank)), planes=1))


def _generate(tensors: tuple[Tensor], options: Options) -> Tensor:
    """PyTorch's own grid, whose rounding is that of whichever matrix product its BLAS chooses."""
    with _private.FRONT.below_autograd():  # and so below our hook
        grid = torch.affine_grid_generator(*tensors, *options[:2])
    own: Tensor = _private.reshaped_in_place(grid, grid.shape)  # a view could not be changed
    return own


_with_our_gradient = _autograd.eager("affine_grid", _generate, _affine_grid.GRADIENT)


def _pytorchs_grid(options: Options, theta: Tensor) -> Tensor:
    grid: Tensor = _with_our_gradient(theta, options)
    return grid


class Resize(NamedTuple):
    operator: str  # in aten
    rank: int
    mode: str
    antialias: bool = False

    @property
    def rate(self) -> gains.Rate:
        return (gains.ANTIALIASED if self.antialias else gains.RESIZES)[self.mode]


def nearest(kind: Resize, x: Tensor, size: Any, scales: Any) -> Offer | str:
    geometry = _resized(kind, x, size, scales)
    if isinstance(geometry, str):
        return geometry
    if x.dtype not in (*FLOATS, torch.uint8):
        return OTHER_TYPE
    options = *geometry, kind.mode == "nearest-exact", kernel_for(x), PLANAR, *COMMON
    return _resize(kind, _resize_ops.nearest, options, x)


def filtered(kind: Resize, x: Tensor, size: Any, align_corners: Any, scales: Any) -> Offer | str:
    geometry = _resized(kind, x, size, scales)
    if isinstance(geometry, str):
        return geometry
    if x.dtype not in _filtered_types(kind, x.is_cuda):
        return OTHER_TYPE
    if kind.mode == "lanczos" and align_corners:
        return BAD_ARGUMENTS
    options = *geometry, kind.mode, align_corners, kind.antialias, PLANAR, *COMMON
    return _resize(kind, _resize_ops.filtered, options, x)


def _filtered_types(kind: Resize, is_cuda: bool) -> tuple[torch.dtype, ...]:
    if is_cuda or kind.rank != 2 or kind.mode == "area":
        return FLOATS
    return (*(FLOATS[2:] if kind.antialias else FLOATS), torch.uint8)


def _area(rank: int, x: Tensor, size: Any) -> Offer | str:
    offer = filtered(Resize(f"adaptive_avg_pool{rank}d", rank, "area"), x, size, False, None)
    if isinstance(offer, str):
        return offer
    products = map(operator.mul, typical_sizes(x.shape[2:]), typical_sizes(size))
    overflows = max(products) > MAX_POOLED_PRODUCT
    return offer._replace(work=Work(gains.FAILING)) if overflows else offer


AREAS = {rank: partial(_area, rank) for rank in (1, 2, 3)}


def diverted(x: Tensor, size: Any, align_corners: Any, scales: Any) -> Offer | str:
    """The linear resize that PyTorch builds of indexing. It has no rule for autocast."""
    if x.dim() not in (4, 5) or type(align_corners) is not bool:
        return BAD_ARGUMENTS
    if not all(isinstance(scale, int | float) for scale in scales or ()):
        return "a scale is not a Python number, so its product may be rounded in another way"
    kind = Resize(NO_OPERATOR, x.dim() - 2, "bilinear" if x.dim() == 4 else "trilinear")
    offer = filtered(kind, x, size, align_corners, scales) if x.dtype in FLOATS else OTHER_TYPE
    if isinstance(offer, str):
        return offer
    if any(s != 1 and is_known(n * s // 1 == n) for n, s in zip(x.shape[2:], scales or ())):  # noqa: B905
        return "a scale keeps an axis's size, where PyTorch's kernel and its indexing disagree"
    if x.is_cuda and is_known(x.shape[1] < MIN_DIVERTED_CHANNELS):
        return offer._replace(run=partial(_made_contiguous, offer.run))
    return offer


def _made_contiguous(run: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    return run(*tensors).contiguous()


def _resized(kind: Resize, x: Tensor, size: Any, scales: Any) -> tuple[Shape, Any] | str:
    """The result's spatial sizes, and the scales."""
    if x.dim() != kind.rank + 2 or (size is None) == (scales is None):
        return BAD_ARGUMENTS
    if len(scales if size is None else size) != kind.rank:
        return BAD_ARGUMENTS
    if size is None:
        if not all(0 < scale < 2**63 / max(_size(x.shape[2:]), 1) for scale in scales):
            return BAD_ARGUMENTS
        size, scales = scaled(x.shape, scales, False)
    if _size(size) >= 2**63:
        return BAD_ARGUMENTS
    return EMPTY if _has_zero((*x.shape[1:], *size)) else (tuple(size), scales)


def _resize(kind: Resize, op: Op, options: Options, x: Tensor) -> Offer:
    run = partial(_call, op, options)
    if kind.operator != NO_OPERATOR and _private.has_autocast_rule(kind.operator, x.device.type):
        run = partial(_in_float32_under_autocast, op, options)
    if kind.operator not in FOLLOWING_DY:
        run = partial(_with_gradients_in, _pools_channels_last(kind, x, options[0]), run)
    planes = _size(x.shape[:2])
    values = max(_size(x.shape), planes * _size(options[0]))
    has_own_kernel = kind.mode == "bilinear" and looks_channels_last(x)  # which has no loop
    crowded = gains.CROWDED_IN_HALF_PRECISION if x.dtype in HALVES else gains.CROWDED
    crowding = 1 if "nearest" in kind.mode else max(values / max(_size(x.shape), 1) / crowded, 1)
    return Offer(run, Work(kind.rate, values, 0 if has_own_kernel else planes, crowding))


def _pools_channels_last(kind: Resize, x: Tensor, size: Shape) -> bool:
    """PyTorch pools a signal as an image of one row, and takes a plain mean for a single pixel."""
    if kind.mode != "area" or kind.rank == 3 or _size(size) == 1:
        return False
    return looks_channels_last(x.detach().unsqueeze(2) if kind.rank == 1 else x)


def _in_float32_under_autocast(op: Op, options: Options, x: Tensor) -> Tensor:
    return _call(op, options, x.float() if x.dtype in HALVES and is_autocast(x) else x)


def convolution(
    rank: int,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
    dilation: Sequence[int] = (1,),
) -> Offer | str:
    per_axis = stride, padding, output_padding, dilation
    if x.dim() not in (rank + 1, rank + 2) or w.dim() != rank + 2 or not is_known(groups > 0):
        return BAD_ARGUMENTS
    if any(len(own) not in (1, rank) or is_known(min(own) < 0) for own in per_axis):
        return BAD_ARGUMENTS
    if x.dtype not in FLOATS or any(t.dtype != x.dtype for t in (w, bias) if t is not None):
        return OTHER_TYPE
    if _has_zero((*x.shape, *w.shape)):
        return EMPTY
    if x.is_cuda and not _private.SWITCH.is_cudnn_enabled():
        return "torch.backends.cudnn.enabled is False"
    if x.is_cuda and x.dtype == torch.bfloat16 and groups != w.shape[0] and _is_before_ampere(x):
        return "cuDNN has no bfloat16 convolution on this GPU"  # and a backward pass cannot be left
    geometry = geometry_of(rank, stride, padding, output_padding, None, dilation, groups)
    steps, _, crops, extras, _, spacings, _ = geometry
    is_batched, innermost = x.dim() == rank + 2, False
    images = x.detach() if is_batched else x.detach().unsqueeze(0)
    shape = result_shape(images, w, bias, *geometry, None, PLANAR, *COMMON)
    if _has_zero(shape):
        return EMPTY
    is_plain = all(t.is_contiguous() and not looks_channels_last(t) for t in (images, w))
    if not is_plain or rank == 1:
        try:
            own = steps, crops[::2], spacings, True, extras, groups
            innermost = _private.convolves_channels_last(images, w.detach(), bias, own)
        except (RuntimeError, TypeError):
            return BAD_ARGUMENTS
    options = *geometry, None, innermost, *COMMON
    run = partial(_convolve, options, is_batched, not (is_plain or innermost))
    rate = _convolution_rate(typical_sizes((*w.shape, groups, *steps)), rank, bias is not None)
    return Offer(run, Work(rate, max(_size(x.shape), _size(shape))))


def _is_before_ampere(x: Tensor) -> bool:
    return 10 * torch.cuda.get_device_capability(x.device)[0] < AMPERE


def _convolution_rate(sizes: Shape, rank: int, has_bias: bool) -> gains.Rate | None:
    (inputs, outputs_per_group), kernel = sizes[:2], sizes[2 : 2 + rank]
    groups, steps = sizes[2 + rank], sizes[3 + rank :]
    if groups == inputs and outputs_per_group == 1:
        return gains.DEPTHWISE
    if groups == 1 and outputs_per_group <= MAX_THIN_CHANNELS:
        return gains.THIN
    if math.prod(kernel) > MAX_DENSE_TAPS:
        return None
    return gains.DENSE if has_bias or (groups == 1 and kernel == steps) else None


def _convolve(
    options: Options,
    is_batched: bool,
    is_copied: bool,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    x = x if is_batched else x.unsqueeze(0)
    if is_copied:  # as in PyTorch. The result and the gradients would follow them.
        x, w = (t.to(memory_format=torch.contiguous_format).contiguous() for t in (x, w))
    y: Tensor = TRANSPOSE((x, w, bias), options)
    return y if is_batched else y.squeeze(0)


def shuffle(to_depth: bool, x: Tensor, factor: int) -> Offer | str:
    if x.dim() < 3 or factor < 1:
        return BAD_ARGUMENTS
    if _has_zero(x.shape):
        return EMPTY
    if x.is_cpu and x.is_floating_point() and x.dtype not in FLOATS:
        return OTHER_TYPE
    run = partial(_shuffle.pixels, to_depth, factor, COMMON)
    return Offer(run, Work(gains.SHUFFLE, _size(x.shape)))
