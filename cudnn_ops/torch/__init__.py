"""A drop-in for the spatial operators of `torch.nn.functional`. Nothing else imports PyTorch."""

from . import __main__, _version  # noqa: F401 (first: the launcher, and a check for PyTorch)
from ._affine_grid import affine_grid
from ._attention import deformable_attention
from ._convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from ._deformable import deform_conv2d, deform_conv3d
from ._fuse import fuse_attention
from ._resize import interpolate
from ._sampling import grid_sample, spatial_transformer
from ._segmentation import resize_argmax, resize_cross_entropy, resize_labels
from ._shuffle import depth_to_space, pixel_shuffle, pixel_unshuffle, space_to_depth
from ._switch import disable, enable, report

__all__ = [
    "affine_grid",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "deform_conv2d",
    "deform_conv3d",
    "deformable_attention",
    "depth_to_space",
    "disable",
    "enable",
    "fuse_attention",
    "grid_sample",
    "interpolate",
    "pixel_shuffle",
    "pixel_unshuffle",
    "report",
    "resize_argmax",
    "resize_cross_entropy",
    "resize_labels",
    "space_to_depth",
    "spatial_transformer",
]
