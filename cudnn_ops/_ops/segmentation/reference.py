"""The three functions in float64, a few outputs at a time."""

import itertools
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from ..._core.chunks import OutputPoints, add_rows, output_chunks
from ..._core.images import channels_last_view
from ..._core.layout import Array, Shape
from ..._planning.launches import sum_type
from ..resize.weights import AxisFilter
from .problem import Labelling, Loss

TIE = 2.0**-20  # sums of weights this close are a tie, which rounding must not decide


class Tap(NamedTuple):
    """One of the taps of each of some outputs."""

    pixels: OutputPoints
    weights: Array

    def weighted(self, values: Array) -> Array:
        """For (outputs, C). A weight of zero skips its values, which may be infinite."""
        return np.where(self.weights[:, None] != 0, self.weights[:, None] * values, 0)


def _chunks(
    shape: Shape, filters: list[AxisFilter], classes: int = 1
) -> Iterator[tuple[OutputPoints, list[Tap]]]:
    """Some outputs, and their taps."""
    tables = list(map(_axis_taps, filters)) if prod(shape) else []
    for points in output_chunks(shape, classes):
        axes = zip(tables, points[1:], strict=True)
        sides = [[(own[0][k, at], own[1][k, at]) for k in range(2)] for own, at in axes]
        corners = [zip(*corner, strict=True) for corner in itertools.product(*sides)]
        yield points, [Tap((points[0], *pixels), prod(weights)) for pixels, weights in corners]


def _axis_taps(own: AxisFilter) -> tuple[Array, Array]:
    """The pixels and the weights, as (2, outputs)."""
    outputs, inputs, found = own.entries()
    sides = (np.diff(outputs, prepend=-1) == 0).astype(int)
    pixels, weights = np.zeros((2, own.size), int), np.zeros((2, own.size))
    pixels[sides, outputs], weights[sides, outputs] = inputs, found
    return pixels, weights


def _interpolated(scores: Array, taps: list[Tap]) -> Array:
    return sum(tap.weighted(scores[tap.pixels].astype(np.float64)) for tap in taps)


def argmax(problem: Labelling, given: Array, y: Array) -> None:
    scores = channels_last_view(given, problem.channels_last)
    for points, taps in _chunks(y.shape, problem.filters, scores.shape[-1]):
        y[points] = _interpolated(scores, taps).astype(sum_type(scores.dtype)).argmax(1)


def labels(problem: Labelling, x: Array, y: Array) -> None:
    for points, taps in _chunks(y.shape, problem.filters):
        read, weights = np.stack([x[t.pixels] for t in taps]), np.stack([t.weights for t in taps])
        best, most = read[0], np.zeros(read.shape[1])
        for label in np.sort(read, axis=0):
            total = ((read == label) * weights).sum(0)
            wins = total > most + TIE
            best, most = np.where(wins, label, best), np.where(wins, total, most)
        y[points] = best


class Pixels(NamedTuple):
    """Some outputs of the loss. The arrays are (outputs, C), or (outputs, 1)."""

    points: OutputPoints
    taps: list[Tap]
    counts: Array  # whether it is not ignored
    shares: Array  # of each class's -log softmax in the loss
    greatest: Array
    lowered: Array  # the scores, less the greatest
    sums: Array  # of the exponentials of those


def _pixels(problem: Loss, given: Array, target: Array, weights: Array) -> Iterator[Pixels]:
    options, classes = problem.options, len(weights)
    logits, smoothing = channels_last_view(given, options.channels_last), options.label_smoothing
    for points, taps in _chunks(target.shape, problem.filters, classes):
        scores, own = _interpolated(logits, taps), target[points][:, None]
        shares = weights * ((1 - smoothing) * (own == np.arange(classes)) + smoothing / classes)
        greatest = scores.max(1, keepdims=True)
        lowered, counts = scores - greatest, own != options.ignore_index
        sums = np.exp(lowered).sum(1, keepdims=True)
        yield Pixels(points, taps, counts, shares, greatest, lowered, sums)


def _weights(problem: Loss, target: Array, weight: Array | None) -> tuple[Array, np.float64]:
    """The classes' weights, and their total over the labels. Raises for a stray label."""
    classes, ignored = problem.logits.layout.shape[1], problem.options.ignore_index
    weights = np.ones(classes) if weight is None else weight.astype(np.float64)
    counted = target[target != ignored]
    if len(strays := counted[(counted < 0) | (counted >= classes)]):
        raise ValueError(
            f"target must consist of classes from 0 to {classes - 1}, and ignore_index={ignored}; "
            f"got {strays[0]}"
        )
    return weights, weights[counted].sum()


def loss(
    problem: Loss, logits: Array, target: Array, weight: Array, y: Array, *saved: Array
) -> None:
    (weights, total), reduction = _weights(problem, target, weight), problem.options.reduction
    summed = np.float64(0)
    for own in _pixels(problem, logits, target, weights):
        terms = np.where(own.shares != 0, own.shares * (np.log(own.sums) - own.lowered), 0)
        losses = np.where(own.counts, terms, 0).sum(1)
        summed += losses.sum()
        if reduction == "none":
            y[own.points] = losses
        if saved:
            factors = np.where(own.counts, own.shares.sum(1, keepdims=True) / own.sums, 0)
            saved[0][own.points] = np.hstack([own.greatest, factors])
    if reduction != "none":
        y[...] = summed / total if reduction == "mean" else summed
    if saved:
        saved[1][...] = 0 if reduction == "none" else total


def loss_backward(
    problem: Loss, dy: Array, logits: Array, target: Array, weight: Array, *others: Array
) -> None:
    """It finds the statistics again, in float64."""
    weights, total = _weights(problem, target, weight)
    divisor = total if problem.options.reduction == "mean" else 1
    upstream = np.broadcast_to(dy.astype(np.float64) / divisor, target.shape)
    dlogits = channels_last_view(others[-1], problem.options.channels_last)
    sums = np.zeros((prod(dlogits.shape[:-1]), len(weights)))
    for own in _pixels(problem, logits, target, weights):
        slopes = np.exp(own.lowered) / own.sums * own.shares.sum(1, keepdims=True) - own.shares
        slopes = np.where(own.counts, slopes * upstream[own.points][:, None], 0)
        for tap in own.taps:
            rows = np.ravel_multi_index(tap.pixels, dlogits.shape[:-1])
            add_rows(sums, rows, tap.weighted(slopes))
    dlogits[...] = sums.reshape(dlogits.shape)
