"""The cuDNN backend: a ctypes layer, and planners that decline what cuDNN cannot do."""
