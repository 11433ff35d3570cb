"""A correlation along one axis, with SciPy's modes: the filters of `ndimage`."""
