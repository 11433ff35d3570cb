"""The switch's hook for grid_sample."""

from functools import partial

import torch
from torch import Tensor

from .. import _sampling_ops
from .._arguments import looks_channels_last
from .._symbolic import is_known, typical_sizes
from . import offers
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Hook, Offer, elements

SPARSE_READS = 4  # pixels for each point
SAMPLERS = {
    "bilinear": Rate(7, 38, Compiled.ALWAYS, forward_step=0.2, backward_step=0.7),
    "nearest": Rate(4, 8, Compiled.IN_TRAINING, forward_step=0.15, backward_step=0.3),
    "bicubic": Rate(40, 180, Compiled.ALWAYS, forward_step=2.5, backward_step=10),
}
# The points of a 2-D warp lie close together, and so do PyTorch's atomic sums.
BILINEAR_WARP = SAMPLERS["bilinear"]._replace(forward=5, backward=20)
MIN_WARP_SIDE = 16
CUDNN_OPTIONS = "bilinear", "zeros", True
_LEAST_SAMPLED = [SAMPLERS[mode].least() for mode in _sampling_ops.PYTORCH_MODES]


def is_small_sampler(
    slowness: float, x: Tensor, grid: Tensor, mode: int, padding: int, align: bool
) -> bool:
    (values, planes), channels = _LEAST_SAMPLED[mode], x.size(1) * slowness
    return channels < planes and channels * grid.numel() < 2 * values


def sampler(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Offer | str:
    modes, paddings = _sampling_ops.PYTORCH_MODES, _sampling_ops.PYTORCH_PADDINGS
    if mode not in range(len(modes)) or padding not in range(len(paddings)):
        return BAD_ARGUMENTS
    if x.dim() not in (4, 5) or grid.dim() != x.dim() or offers.has_zero(x.shape[2:]):
        return BAD_ARGUMENTS
    if x.dim() == 5 and modes[mode] == "bicubic":
        return "only recent releases of PyTorch sample a volume by the cubic filter"
    if not is_known(x.shape[0] == grid.shape[0]):  # we would broadcast
        return BAD_ARGUMENTS
    if x.dtype not in FLOATS or grid.dtype != x.dtype:
        return OTHER_TYPE
    own = modes[mode], paddings[padding], align_corners, _sampling_ops.AS_IN_PYTORCH
    options = None, *own, "xy", "0", offers.PLANAR, *COMMON
    values = elements(x.shape[1:2]) * elements(grid.shape[:-1])
    # We sum a half-precision gradient in float32, which takes two more passes over the whole image.
    is_sparse = (
        x.dtype in offers.HALVES and x.requires_grad and elements(x.shape) > SPARSE_READS * values
    )
    rate = None if is_sparse else _rate(x, grid, modes[mode])
    run = partial(offers.run_op, _sampling_ops.BY_GRID, options)
    if not (x.is_contiguous() and grid.is_contiguous()):
        run = partial(offers.with_gradients_in, offers.PLANAR, run)
    # cuDNN's sampler has no loop over the planes.
    is_cudnns = x.dim() == 4 and own[:3] == CUDNN_OPTIONS and x.dtype != torch.bfloat16
    return Offer(run, Work(rate, values, 0 if is_cudnns else elements(x.shape[1:2])))


def _rate(x: Tensor, grid: Tensor, mode: str) -> Rate:
    is_warp = min(typical_sizes(grid.shape[1:-1])) >= MIN_WARP_SIDE
    if x.dim() == 4:
        return BILINEAR_WARP if is_warp and mode == "bilinear" else SAMPLERS[mode]
    # PyTorch reads the planes of a volume at scattered points as fast as we do, or faster.
    is_matched = not is_warp and not looks_channels_last(x)
    return SAMPLERS[mode]._replace(forward=0) if is_matched else SAMPLERS[mode]


HOOKS = (
    Hook(
        "grid_sample",
        sampler,
        tensors=2,
        operator="grid_sampler.default",
        is_small=is_small_sampler,
    ),
)
