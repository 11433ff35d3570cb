"""Launches the depthwise kernels that take any layer, with a thread for each result."""

from math import prod

from ....._core.program import Program
from ....._planning.channels import MAX_TERMS, MIN_TERMS, sum_channels
from ....._planning.launches import MAX_INT32_OFFSET, ceil_div, divisor, kernel
from .volume import Volume

FILE = "convolution/depthwise_direct.cu"
MAX_PARTIAL_SUMS = 2**24


def add(program: Program, volume: Volume) -> None:
    task, weight = volume.task, volume.weight
    channel_pairs = prod(weight.shape[:2])
    pixels, parts, sums = volume.coarse.size // volume.coarse.shape[1], 1, None
    if task.kind == "correlate":
        to_fill_the_gpu = ceil_div(2 * volume.device.busy_threads, weight.size)
        to_keep_digits = min(ceil_div(pixels, MAX_TERMS), MAX_PARTIAL_SUMS // weight.size)
        parts = max(min(to_fill_the_gpu, pixels // MIN_TERMS), to_keep_digits, 1)
        sums = volume.partial_sums(program, parts)
        channels, extent, threads = channel_pairs, weight.shape[2:], sums.layout.size
        index = "int64" if threads >= MAX_INT32_OFFSET else volume.index_name
        own = kernel(FILE, weight.dtype, index, name="correlate_direct")
    else:
        target = volume.fine if task.kind == "expand" else volume.coarse
        channels, extent, threads = target.shape[1], target.shape[2:], target.size
        expands = task.kind == "expand"
        own = kernel(FILE, weight.dtype, volume.index_name, expands, name="convolve_direct")
    fastest = 1 if volume.interleaved else -1
    counts = (
        *(channel_pairs // volume.fine.shape[1], weight.shape[1]),
        *(channels, 1)[::fastest],
        *extent,
        *volume.coarse.shape[2:],
        *(1, parts)[::fastest],
    )
    volume.launch(program, own, threads, sums, map(divisor, counts), pixels)
    if sums:
        sum_channels(program, sums, task.weight)
