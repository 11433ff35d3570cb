"""space_to_depth and depth_to_space."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._core.layout import Array
from .problem import Shuffle


def compute(problem: Shuffle, x: Array, y: Array) -> None:
    if y.size:
        bits = np.dtype(f"V{x.itemsize}")
        source, target = problem.source.layout, problem.target.layout
        view = as_strided(y.view(bits), target.shape, target.strides)
        view[...] = as_strided(x.view(bits), source.shape, source.strides)
