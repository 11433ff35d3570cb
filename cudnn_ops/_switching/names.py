"""The functions that each switch can take, for those who must not import its library to ask."""

OF_NDIMAGE = (
    "map_coordinates",
    "affine_transform",
    "shift",
    "zoom",
    "rotate",
    "spline_filter",
    "spline_filter1d",
    "gaussian_filter",
    "gaussian_filter1d",
    "uniform_filter",
    "uniform_filter1d",
    "correlate1d",
    "convolve1d",
)
OF_PYTORCH = (
    "grid_sample",
    "affine_grid",
    "interpolate",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "depthwise_conv",
    "pixel_shuffle",
    "pixel_unshuffle",
    "deform_conv2d",
    "deformable_attention",
)
