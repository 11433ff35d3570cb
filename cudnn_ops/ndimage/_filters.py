"""The public functions that filter."""

from collections.abc import Sequence
from typing import Any

from .._core.layout import Array
from . import _passes, _placing
from ._adopting import adopted, returned
from ._filtering import Filtering


def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """The weighted sum of each pixel's neighbours along one axis.

    Args:
        input: ``(*shape)``, of any rank, and of a bool, integer, float or complex type. The result
            has that shape too.
        weights: One or more, on the host or the GPU. Complex ones are conjugated.
        output: The result's type, or an array to write it into. The default is the input's type.
            An integer result loses its fraction.
        mode: How the image goes on past its edges: ``"reflect"``, ``"mirror"``, ``"nearest"``,
            ``"wrap"`` or ``"constant"``.
        cval: The value outside, in the last mode.
        origin: Output ``i`` has its own pixel under weight ``len(weights) // 2 + origin``.

    >>> correlate1d([2, 8, 0, 4], [1, 3]).tolist()
    [8, 26, 8, 12]
    """
    with adopted(output, input=input) as (image, target):
        weights = _passes.as_weights(weights, image, cval)
        passes = _passes.weighted(image.ndim, weights, axis, mode, origin, is_flipped=False)
        job = Filtering.of(image, target, passes, cval)
        return returned(output, _placing.run(job, image, target))


def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Convolves an image with the given weights along one axis.

    It is `correlate1d` of ``(*shape)``, with the weights reversed and not conjugated.

    >>> convolve1d([2, 8, 0, 4], [1, 3]).tolist()
    [14, 24, 4, 16]
    """
    with adopted(output, input=input) as (image, target):
        weights = _passes.as_weights(weights, image, cval)
        passes = _passes.weighted(image.ndim, weights, axis, mode, origin, is_flipped=True)
        job = Filtering.of(image, target, passes, cval)
        return returned(output, _placing.run(job, image, target))


def gaussian_filter1d(
    input: Array,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """Smooths an image with a Gaussian, or with its derivative, along one axis.

    It is `gaussian_filter` for one axis of ``(*shape)``.

    >>> gaussian_filter1d([0.0, 0.0, 1.0, 0.0, 0.0], 1, radius=1).round(3).tolist()
    [0.0, 0.274, 0.452, 0.274, 0.0]
    """
    with adopted(output, input=input) as (image, target):
        passes = _passes.gaussian_along(image.ndim, sigma, axis, order, mode, truncate, radius)
        job = Filtering.of(image, target, passes, cval)
        return returned(output, _placing.run(job, image, target))


def gaussian_filter(
    input: Array,
    sigma: float | Sequence[float],
    order: int | Sequence[int] = 0,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: Sequence[int] | None = None,
) -> Array:
    """Smooths an image with a Gaussian, or with its derivatives, one axis after another.

    Args:
        input: ``(*shape)``, as for `correlate1d`.
        sigma: The standard deviation, in pixels. An axis with 0 is left alone.
        order: Of the derivative.
        output, mode, cval: As for `correlate1d`. The result has its type after each axis.
        truncate: The filter reaches that many standard deviations to each side.
        radius: In place of ``truncate``, how many pixels it reaches.
        axes: Those to filter. The default is all. ``sigma``, ``order``, ``mode`` and ``radius``
            are each one value, or one for each of them.

    >>> gaussian_filter([[0.0, 0.0], [8.0, 8.0]], (1, 0), mode="wrap").round(1).tolist()
    [[3.9, 3.9], [4.1, 4.1]]
    """
    with adopted(output, input=input) as (image, target):
        passes = _passes.gaussian(image.ndim, sigma, order, mode, truncate, radius, axes)
        job = Filtering.of(image, target, passes, cval)
        return returned(output, _placing.run(job, image, target))


def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """The mean of ``size`` neighbours along one axis of ``(*shape)``. See `correlate1d`.

    >>> uniform_filter1d([0, 0, 255, 0, 0], 2).tolist()
    [0, 0, 127, 127, 0]
    """
    with adopted(output, input=input) as (image, target):
        passes = _passes.box_along(image.ndim, size, axis, mode, origin)
        job = Filtering.of(image, target, passes, cval)
        return returned(output, _placing.run(job, image, target))


def uniform_filter(
    input: Array,
    size: int | Sequence[int] = 3,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: Sequence[int] | None = None,
) -> Array:
    """The mean over a box around each pixel of ``(*shape)``, one axis after another.

    ``size``, ``mode`` and ``origin`` are each one value, or one for each of ``axes``. See
    `correlate1d` and `gaussian_filter`.

    >>> uniform_filter([[9.0, 0.0], [0.0, 0.0]], mode="constant").tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """
    with adopted(output, input=input) as (image, target):
        passes = _passes.box(image.ndim, size, mode, origin, axes)
        job = Filtering.of(image, target, passes, cval)
        return returned(output, _placing.run(job, image, target))
