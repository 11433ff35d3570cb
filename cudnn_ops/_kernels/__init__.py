"""The native backend: planners that turn a problem into launches of the kernels in native/."""
