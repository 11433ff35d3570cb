"""The ctypes layer over cuDNN, its scoped descriptors, and the choice of its engines."""
