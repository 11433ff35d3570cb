"""From positions along one axis, in pixels, to the taps that they read and their weights."""

from typing import NamedTuple

import numpy as np

from ...._core.filters import FILTERS
from ...._core.layout import Array
from ..problem import Sampling

FAR_OUTSIDE = 3  # pixels past an edge centre, from where no tap is inside


class Tap(NamedTuple):
    index: Array  # always a valid index
    inside: Array
    filled: Array  # outside, and reading the fill; a tap past a clamped edge reads 0
    weight: Array
    slope: Array  # d(weight) / d(position)
    curvature: Array  # d(slope) / d(position), where the position is not clamped


class AxisTaps(NamedTuple):
    taps: list[Tap]
    undefined: Array
    clamped: Array


def find_taps(position: Array, size: int, mode: str, padding: str, align_corners: bool) -> AxisTaps:
    """As in PyTorch, border and reflection move the position, but each tap of a wide filter."""
    is_wide, periodic = FILTERS[mode].is_wide, padding in ("reflection", "wrap")
    period = size if padding == "wrap" else max(2 * (size - align_corners), 1)
    undefined = ~np.isfinite(position) if periodic else np.isnan(position)
    position = np.where(undefined, 0 if periodic else -FAR_OUTSIDE, position)
    gain = np.ones(len(position))
    moves_position = padding in ("border", "reflection") and not is_wide
    if moves_position:
        if padding == "reflection":
            position, gain = _reflect(position, period, 0.0 if align_corners else -0.5)
        gain[(position <= 0) | (position >= size - 1)] = 0
        position = np.clip(position, 0, size - 1)
    elif not periodic:
        position = np.clip(position, -FAR_OUTSIDE, size - 1 + FAR_OUTSIDE)

    whole = FILTERS[mode].whole_part(position)
    fraction = position.astype(np.float64) - whole
    first = (np.fmod(whole, period) if periodic else whole).astype(np.intp) - FILTERS[mode].before
    taps = []
    for k, (weight, slope, curvature) in enumerate(FILTERS[mode].weights(fraction)):
        index = first + k
        if padding == "wrap":
            index %= period
        elif padding == "reflection" and not moves_position:
            index %= period
            index = np.where(index < size, index, period - index - (not align_corners))
        valid = np.clip(index, 0, size - 1)
        inside = (valid == index) | (padding == "border" and not moves_position)
        filled = ~inside & (padding == "zeros")
        taps.append(Tap(valid, inside, filled, weight, slope * gain, curvature))
    one_pixel = (taps[0].index == taps[-1].index) & (is_wide and padding == "border")
    return AxisTaps(taps, undefined, (gain == 0) | one_pixel)


def follow_pytorch(found: AxisTaps, position: Array, problem: Sampling, axis: int) -> AxisTaps:
    """`found`, with non-finite positions as in PyTorch's CUDA kernel. taps.cuh says how that is."""
    is_reflected = problem.padding[axis] == "reflection"
    if not problem.has_wide_filter:
        is_one_pixel = is_reflected and problem.align_corners and problem.pixels[axis] == 1
        dropped = found.undefined & (problem.backward and not is_one_pixel)
        taps = [tap._replace(inside=tap.inside & ~dropped) for tap in found.taps]
        return found._replace(taps=taps, undefined=np.zeros_like(dropped))
    undefined = ~np.isfinite(position)
    taps = [
        tap._replace(
            index=np.where(undefined & is_reflected, 0, tap.index),
            weight=np.where(undefined, np.nan, tap.weight),
        )
        for tap in found.taps
    ]
    return found._replace(taps=taps, undefined=undefined)


def _reflect(position: Array, period: int, mirror: float) -> tuple[Array, Array]:
    distance = position - mirror
    phase = np.fmod(np.abs(distance), period)
    returning = 2 * phase >= period
    gain = np.where((distance < 0) != returning, -1.0, 1.0)
    return np.where(returning, period - phase, phase) + mirror, gain
