"""Histograms in the layout of HistogramProto."""

import math
from functools import partial
from itertools import accumulate, repeat, takewhile
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.events.writer.arrays import to_reals
from tfwire.events.writer.values import tagged, to_float, warn
from tfwire.files.system import CORES
from tfwire.files.workers import map_all
from tfwire.protos import HistogramProto, Summary

_POSITIVE_EDGES = np.array(list(takewhile(lambda edge: edge < 1e20, accumulate(repeat(1.1), mul, initial=1e-12))))
# TensorFlow's buckets, each a tenth wider than the one before.
DEFAULT_EDGES = np.concatenate([-_POSITIVE_EDGES[::-1], [0], _POSITIVE_EDGES])
# Values are sorted and summed in blocks of this many, which fit in the processor's cache.
_BLOCK = 2**17
# Any further cores are left to the training.
_THREADS = min(CORES, 4)


def _edges(values: NDArray[Any], bins: Any) -> NDArray[np.float64]:
    if isinstance(bins, str | int | np.integer):
        finite = np.isfinite(values)
        values = values if finite.all() else values[finite]
        if not isinstance(bins, str) and len(values):
            values = np.array([values.min(), values.max()])
        return np.histogram_bin_edges(values.astype(np.float64), bins)
    edges = to_reals(bins).astype(np.float64)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[:-1] <= edges[1:]).all():
        raise ValueError("bins must be a count, the name of a NumPy rule, or two or more rising edges")
    return edges


class _Tally(NamedTuple):
    """The finite values of one block."""

    num: int
    min: float
    max: float
    sum: float
    sum_squares: float
    # How many lie before each edge.
    before: NDArray[np.intp]


def _tally_block(bounds: NDArray[np.float64], values: NDArray[Any]) -> _Tally | None:
    # Sorting the values and finding the edges among them is quicker than finding each value among the edges, since
    # NumPy's sort is vectorised. It is twice as fast on float32 as on float64.
    block = np.sort(values).astype(np.float64, copy=False)
    if not (math.isfinite(block[0]) and math.isfinite(block[-1])):
        block = block[np.isfinite(block)]
        if not len(block):
            return None
    # Unlike `dot`, `einsum` wakes no BLAS threads, which would go on spinning afterwards.
    total, squares = float(np.einsum("i->", block)), float(np.einsum("i,i", block, block))
    return _Tally(len(block), float(block[0]), float(block[-1]), total, squares, block.searchsorted(bounds))


def _tally(values: NDArray[Any], edges: NDArray[np.float64]) -> tuple[HistogramProto, NDArray[np.intp]]:
    """The statistics of the finite values, and how many of them lie before each edge."""
    # The last bucket includes its right edge.
    bounds = edges.copy()
    bounds[-1] = math.nextafter(edges[-1], math.inf)
    # Each block yields a count per edge, and together those must stay smaller than the input.
    size = max(_BLOCK, 8 * len(edges))
    blocks = [values[start : start + size] for start in range(0, len(values), size)]
    tallies = filter(None, map_all(partial(_tally_block, bounds), blocks, min(len(blocks) // 2, _THREADS)))
    if not (columns := list(zip(*tallies, strict=True))):
        raise ValueError(f"none of the {len(values)} values is finite" if len(values) else "there are no values")
    counts, lows, highs, totals, squares, before = columns
    histogram = HistogramProto(
        num=sum(counts), min=min(lows), max=max(highs), sum=sum(totals), sum_squares=sum(squares)
    )
    return histogram, sum(before[1:], before[0])


def histogram_value(tag: str, values: Any, bins: Any, max_bins: int | None, default_bins: Any) -> Summary.Value:
    """`default_bins`, unless None, replaces the default edges. Values beyond those get one more bucket at that end."""
    flat = to_reals(values).ravel("K")
    if flat.itemsize < 4:
        # NumPy sorts float32 faster than the narrower types.
        flat = flat.astype(np.float32)
    default = isinstance(bins, str) and bins == "tensorflow"
    chosen = default_bins if default else bins
    edges = DEFAULT_EDGES if chosen is None else _edges(flat, chosen)
    histogram, before = _tally(flat, edges)
    count = int(histogram.num)
    if count < len(flat):
        warn(tag, "NaN and infinite values are left out of the histogram")
    if default and before[0]:
        edges, before = np.insert(edges, 0, histogram.min), np.insert(before, 0, 0)
    if default and before[-1] < count:
        edges, before = np.append(edges, histogram.max), np.append(before, count)
    if max_bins is not None:
        if max_bins < 1:
            raise ValueError(f"max_bins must be at least 1, not {max_bins}")
        last = len(edges) - 1
        merged = np.append(np.arange(0, last, max(last // max_bins, 1)), last)
        edges, before = edges[merged], before[merged]
    counts = before[1:] - before[:-1]
    (filled,) = counts.nonzero()
    if not len(filled):
        raise ValueError(f"no value lies within the bins, which go from {edges[0]:g} to {edges[-1]:g}")
    # Only right edges are stored, so an empty bucket goes in front to record the first left edge.
    histogram.bucket_limit.extend(edges[filled[0] : filled[-1] + 2].tolist())
    histogram.bucket.extend([0, *counts[filled[0] : filled[-1] + 1].tolist()])
    return tagged(tag, histo=histogram)


def raw_histogram_value(tag: str, bucket_limits: Any, bucket_counts: Any, statistics: dict[str, Any]) -> Summary.Value:
    limits, counts = (
        given if isinstance(given, list) else to_reals(given).tolist() for given in (bucket_limits, bucket_counts)
    )
    if len(limits) != len(counts):
        raise ValueError(f"there are {len(limits)} bucket limits for {len(counts)} counts")
    numbers: dict[str, Any] = {name: to_float(value) for name, value in statistics.items()}
    return tagged(tag, histo=HistogramProto(bucket_limit=limits, bucket=counts, **numbers))
