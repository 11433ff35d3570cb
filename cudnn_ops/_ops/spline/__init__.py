"""SciPy's spline interpolation, and its prefilter."""
