"""What cuDNN's sampler and grid generator cannot do. Each function gives the reason, or None."""

import numpy as np

from ..._core.layout import DType, Shape
from ..._cudnn.library import library

SAMPLER_TYPES = ("float16", "float32", "float64")
MAX_ELEMENTS = 2**31 - 1
MAX_SMALL_BATCH = 65535
LARGE_BATCH_VERSION = 91900  # the oldest cuDNN that has been seen to sample a larger batch

NOT_DETERMINISTIC = "cuDNN's gradients are not deterministic"


def common_reason(rank: int, align_corners: bool, dtype: DType) -> str | None:
    if rank != 2:
        return "cuDNN samples in 2-D only"
    if not align_corners:
        return "cuDNN needs align_corners=True"
    if dtype.name not in SAMPLER_TYPES:
        return f"cuDNN takes {', '.join(SAMPLER_TYPES)}, not {dtype}"
    return None


def size_reason(batch: int, elements: int) -> str | None:
    if elements > MAX_ELEMENTS:
        return "cuDNN takes fewer than 2**31 elements per array"
    if batch > MAX_SMALL_BATCH and library().version < LARGE_BATCH_VERSION:
        return f"cuDNN before 9.19 takes batches up to {MAX_SMALL_BATCH}"
    return None


def generator_reason(batch: int, size: Shape) -> str | None:
    if batch > MAX_SMALL_BATCH:
        return f"cuDNN's grid generator takes batches up to {MAX_SMALL_BATCH}"
    if 1 in size:
        return "cuDNN's grid generator does not put an axis of size 1 at coordinate 0"
    return None


def working_type(dtype: DType) -> DType:
    """For gradients and generated grids, which cuDNN would round to float16 step by step."""
    return np.promote_types(dtype, np.float32)
