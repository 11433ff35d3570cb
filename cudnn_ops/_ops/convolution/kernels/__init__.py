"""Plans convolutions on this package's kernels."""
