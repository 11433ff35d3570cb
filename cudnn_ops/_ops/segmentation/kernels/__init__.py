"""Plans the kernels in native/segmentation."""
