"""The kernels find a nearest resize's indices themselves. These must be the reference's."""

import math
from collections import namedtuple
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from backends import Gpu
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cudnn_ops._arrays import call
from cudnn_ops._ops.nearest import rules as resize_rules
from cudnn_ops._ops.nearest.api import function
from cudnn_ops._ops.nearest.kernels.index_maps import reader_line, source_line
from cudnn_ops._ops.nearest.rules import AxisRule, ExactMap, Float32Map

Options = namedtuple("Options", "size map channels_last")
MAPPED = function("mapped", Options, lambda inputs, own: [AxisRule("size", own.size, own.map)])
FORWARD, BACKWARD = MAPPED.forward, MAPPED.backward


def mapped(operator, *arrays, options, backend="auto"):
    return call(operator, arrays, (*options, False), backend)


@given(
    simple=st.fractions(Fraction(1, 300), 300, max_denominator=300),
    nudge=st.sampled_from([0, Fraction(1, 10**30), -Fraction(1, 10**30), Fraction(1, 70001)]),
    centred=st.booleans(),
)
@settings(max_examples=500)
def test_a_line_rounds_as_the_fraction_does(simple, nudge, centred):
    """With digits of 8 bits, up to the largest index that they allow."""
    scale, half, indices = simple + nudge, Fraction(centred, 2), range(127)
    for line, exact in (
        (source_line, lambda i: math.floor((i + half) / scale)),
        (reader_line, lambda i: math.ceil(i * scale - half)),
    ):
        slope, offset = line(ExactMap(scale, centred), 127, 8)
        assert [(i * slope + offset) >> 16 for i in indices] == list(map(exact, indices))


def maps(inputs, scale):
    size, step = math.floor(inputs * scale), np.float32(1 / scale)
    yield size, Float32Map(np.float32(scale), divides=True)
    for centred in (False, True):
        yield size, ExactMap(Fraction(scale), centred)
        yield size, Float32Map(step, centred)
    yield size + 7, Float32Map(step)  # which runs past the input's end


def assert_maps_agree(place, inputs, scale):
    x = np.arange(inputs, dtype=np.int32)[None, None]
    for options in maps(inputs, scale):
        size, sources = options
        want = np.minimum(sources(np.arange(size)), inputs - 1).astype(np.int64)
        assert_array_equal(place(partial(mapped, FORWARD), x, options=options).ravel(), want)
        dy = (np.arange(size) % 7 + 1.0)[None, None]
        dx = place(partial(mapped, BACKWARD), dy, x.shape, options=options)
        assert_array_equal(dx.ravel(), np.bincount(want, dy.ravel(), inputs))


@pytest.mark.parametrize("scale", [0.003, 0.7, 1.2, Fraction(6, 5), 3, 25, np.nextafter(2, 0)])
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_every_kind_of_map(anywhere, monkeypatch, scale, index):
    if index == "int64":
        monkeypatch.setattr("cudnn_ops._planning.launches.MAX_INT32_OFFSET", 0)
    assert_maps_agree(anywhere.call, 1000 + (index == "int64"), scale)


@pytest.mark.parametrize(("inputs", "scale"), [(2**20, 0.99), (2**20 + 1, 0.99), (7, 149796.3)])
def test_either_side_of_the_longest_short_axis(anywhere, inputs, scale):
    assert_maps_agree(anywhere.call, inputs, Fraction(str(scale)))


@pytest.mark.gpu
@pytest.mark.unsanitized
@pytest.mark.parametrize("scale", [Fraction(9, 13), 3, Fraction(2**25 + 1, 2**24)])
def test_sizes_past_the_whole_numbers_of_float32(scale):
    assert_maps_agree(Gpu("native").call, 2**24 + 2**20, scale)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("size", [2**31 - 2**17, 2**31 - 1])
def test_the_longest_axes(cupy, size):
    x = cupy.arange(1000003, dtype=np.int32).astype(np.uint8)[None, None]
    y = mapped(FORWARD, x, options=(size, ExactMap(Fraction(size, x.size), True)))
    starts = (2 * np.arange(1, x.size) * size - x.size - 1) // (2 * x.size) + 1
    assert (y[0, 0, starts] == x[0, 0, 1:]).all() and (y[0, 0, starts - 1] == x[0, 0, :-1]).all()


@pytest.mark.parametrize("times", [1, 2, 3, 5, 6, 7, 8, 11, 25, 41, 300])
def test_a_float32_map_is_taken_for_a_whole_factor_only_where_it_is_one(times):
    step, taken = np.float32(1 / times), 0
    for sources in (
        Float32Map(step),
        Float32Map(step, True),
        Float32Map(np.float32(times), False, True),
    ):
        for limit in (resize_rules.ROUNDED_FACTOR_OUTPUTS, resize_rules.EXACT_FACTOR_OUTPUTS):
            inputs = limit // times
            if sources.only_repeats(inputs, inputs * times):
                outputs, taken = np.arange(inputs * times), taken + 1
                assert np.array_equal(sources(outputs), outputs // times)
    assert taken >= 2
