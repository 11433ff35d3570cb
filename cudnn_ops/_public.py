"""The public names of the package, which imports them on first use."""

from . import compat, ndimage
from ._ops.affine_grid.api import affine_grid, affine_grid_backward
from ._ops.attention.api import deformable_attention, deformable_attention_backward
from ._ops.convolution.api import conv, conv_backward, conv_transpose, conv_transpose_backward
from ._ops.deformable.api import deform_conv, deform_conv_backward
from ._ops.nearest.api import resize_nearest, resize_nearest_backward
from ._ops.resize.api import resize, resize_backward
from ._ops.sampling.api import (
    grid_sample,
    grid_sample_backward,
    spatial_transformer,
    spatial_transformer_backward,
)
from ._ops.segmentation.api import (
    resize_argmax,
    resize_cross_entropy,
    resize_cross_entropy_backward,
    resize_labels,
)
from ._ops.shuffle.api import depth_to_space, space_to_depth
from .errors import CudnnError, SetupError, UnsupportedError

__all__ = [
    "CudnnError",
    "SetupError",
    "UnsupportedError",
    "affine_grid",
    "affine_grid_backward",
    "compat",
    "conv",
    "conv_backward",
    "conv_transpose",
    "conv_transpose_backward",
    "deform_conv",
    "deform_conv_backward",
    "deformable_attention",
    "deformable_attention_backward",
    "depth_to_space",
    "grid_sample",
    "grid_sample_backward",
    "ndimage",
    "resize",
    "resize_argmax",
    "resize_backward",
    "resize_cross_entropy",
    "resize_cross_entropy_backward",
    "resize_labels",
    "resize_nearest",
    "resize_nearest_backward",
    "space_to_depth",
    "spatial_transformer",
    "spatial_transformer_backward",
]
