"""From positions along one axis, in pixels, to the taps that they read and their weights."""

from typing import NamedTuple

import numpy as np

from ...._core.layout import Array

KEYS_A = -0.75
FAR_OUTSIDE = 3  # pixels past an edge centre, from where no tap is inside
FIRST_TAP = {"nearest": 0, "linear": 0, "cubic": -1}


class Tap(NamedTuple):
    index: Array  # always a valid index
    inside: Array
    filled: Array  # outside, and reading the fill; a tap past a clamped edge reads 0
    weight: Array
    slope: Array  # d(weight) / d(position)


class AxisTaps(NamedTuple):
    taps: list[Tap]
    undefined: Array
    clamped: Array
    fraction: Array  # of the way between the two middle taps


def find_taps(position: Array, size: int, mode: str, padding: str, align_corners: bool) -> AxisTaps:
    """As in PyTorch, border and reflection move the position, but each tap in cubic mode."""
    periodic = padding in ("reflection", "wrap")
    period = size if padding == "wrap" else max(2 * (size - align_corners), 1)
    undefined = ~np.isfinite(position) if periodic else np.isnan(position)
    position = np.where(undefined, 0, position)
    gain = np.ones(len(position))
    moves_position = padding in ("border", "reflection") and mode != "cubic"
    if moves_position:
        if padding == "reflection":
            position, gain = _reflect(position, period, 0.0 if align_corners else -0.5)
        gain[(position <= 0) | (position >= size - 1)] = 0
        position = np.clip(position, 0, size - 1)
    elif not periodic:
        position = np.clip(position, -FAR_OUTSIDE, size - 1 + FAR_OUTSIDE)

    whole = np.rint(position) if mode == "nearest" else np.floor(position)
    fraction = position.astype(np.float64) - whole
    first = (np.fmod(whole, period) if periodic else whole).astype(np.intp) + FIRST_TAP[mode]
    taps = []
    for k, (weight, slope) in enumerate(_weights(fraction, mode)):
        index = first + k
        if padding == "wrap":
            index %= period
        elif padding == "reflection" and not moves_position:
            index %= period
            index = np.where(index < size, index, period - index - (not align_corners))
        valid = np.clip(index, 0, size - 1)
        inside = (valid == index) | (padding == "border" and not moves_position)
        taps.append(Tap(valid, inside, ~inside & (padding == "zeros"), weight, slope * gain))
    one_pixel = (taps[0].index == taps[-1].index) & (mode == "cubic" and padding == "border")
    return AxisTaps(taps, undefined, (gain == 0) | one_pixel, fraction)


def _reflect(position: Array, period: int, mirror: float) -> tuple[Array, Array]:
    distance = position - mirror
    phase = np.fmod(np.abs(distance), period)
    returning = 2 * phase >= period
    gain = np.where((distance < 0) != returning, -1.0, 1.0)
    return np.where(returning, period - phase, phase) + mirror, gain


def _weights(t: Array, mode: str) -> list[tuple[Array, Array]]:
    """Each tap's weight and its derivative by the fraction `t`."""
    if mode == "nearest":
        return [(np.ones_like(t), 0.0)]
    if mode == "linear":
        return [(1 - t, -1.0), (t, 1.0)]
    a, u = KEYS_A, 1 - t
    return [
        (a * t * u * u, a * u * (1 - 3 * t)),
        (((a + 2) * t - (a + 3)) * t * t + 1, (3 * (a + 2) * t - 2 * (a + 3)) * t),
        (((a + 2) * u - (a + 3)) * u * u + 1, (2 * (a + 3) - 3 * (a + 2) * u) * u),
        (a * u * t * t, a * t * (3 * u - 1)),
    ]
