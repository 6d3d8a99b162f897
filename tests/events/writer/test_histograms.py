import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tfwire import TfwireWarning
from tfwire.events.writer.histograms import DEFAULT_EDGES, histogram_value


def check(values, bins="tensorflow"):
    histogram = histogram_value("h", values, bins, None, None).histo
    exact = values.astype(np.float64).ravel()
    counts, edges = np.histogram(exact, DEFAULT_EDGES if bins == "tensorflow" else bins)
    first, last = np.flatnonzero(counts)[[0, -1]]
    assert histogram.bucket == [0, *counts[first : last + 1]]
    assert histogram.bucket_limit == list(edges[first : last + 2])
    assert (histogram.min, histogram.max, histogram.num) == (exact.min(), exact.max(), len(exact))
    assert histogram.sum == pytest.approx(math.fsum(exact), abs=np.abs(exact).sum() * 1e-12)
    assert histogram.sum_squares == pytest.approx(math.fsum(exact**2), 1e-12)


@given(arrays(np.float32, st.integers(1, 50), elements=st.floats(-(2**60), 2**60, width=32)))
def test_counts_are_numpys(values):
    check(values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_and_beside_every_edge(dtype):
    inner = DEFAULT_EDGES[1:-1].astype(dtype)
    check(np.concatenate([inner, np.nextafter(inner, np.inf), np.nextafter(inner, -np.inf)]))


@pytest.mark.parametrize("bins", ["tensorflow", "auto", 7, [-1, 0, 2, 50]])
@pytest.mark.parametrize("dtype", [bool, "u1", "i8", "f2", ">f4", "f8", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_dtypes_and_bins(dtype, bins):
    check((np.random.default_rng(0).random((30, 20)) * 60).astype(dtype).T[::2], bins)


def test_many_blocks_leave_the_input_as_it_was():
    values = np.random.default_rng(0).standard_normal(700_001, np.float32)
    copy = values.copy()
    check(values)
    assert np.array_equal(values, copy)


@pytest.mark.parametrize("bins", ["tensorflow", 3, "auto"])
def test_nan_and_infinity_are_left_out_with_a_warning(writer, logged, bins):
    with pytest.warns(TfwireWarning, match="'h': NaN") as warnings:
        writer.add_histogram("h", [np.nan] * 140_000 + [-np.inf, 1, 2, np.inf], bins=bins)
    assert warnings[0].filename == __file__
    histogram = logged()[0].histo
    assert (histogram.min, histogram.max, histogram.num, histogram.sum, sum(histogram.bucket)) == (1, 2, 2, 3, 2)


def test_values_beyond_the_default_edges_are_counted(writer, logged):
    writer.add_histogram("h", [-1e30, 1, 1e25, 1e30])
    histogram = logged()[0].histo
    assert (histogram.bucket[:2], histogram.bucket[-1], sum(histogram.bucket)) == ([0, 1], 2, 4)
    assert (histogram.bucket_limit[0], histogram.bucket_limit[-1]) == (-1e30, 1e30)


def test_default_bins_can_be_replaced(writer, logged):
    assert len(writer.default_bins) == 1549
    writer.default_bins = [0, 5, 10]
    writer.add_histogram("h", [1, 2, 7])
    assert logged()[0].histo.bucket == [0, 2, 1]
