"""Histograms of both encodings as columns of edges and counts."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import arrow
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.keys import TENSOR
from tfwire.events.decode.layouts import CONTENT as TENSOR_CONTENT
from tfwire.events.decode.layouts import DTYPE
from tfwire.events.decode.parsing import Content, scan_in_usual_form
from tfwire.protos import DT_DOUBLE, HistogramProto, Summary
from tfwire.wire import build
from tfwire.wire.scan import Fields, key_of
from tfwire.wire.spans import Spans

type Floats = NDArray[np.float64]
_HISTO = key_of(Summary.Value, "histo")
_LIMITS, _BUCKETS = key_of(HistogramProto, "bucket_limit"), key_of(HistogramProto, "bucket")
# Our columns, and the fields that they come from.
_STATISTICS = {"min": "min", "max": "max", "count": "num", "sum": "sum", "sum_squares": "sum_squares"}
_DOUBLE = 8


def _is_usual(values: Fields, elements: Floats) -> NDArray[np.bool_]:
    """Which values are raw float64 tensors, or old-style histograms with a limit for each bucket."""
    tensors, histograms = values.child(TENSOR), values.child(_HISTO)
    raw = (tensors.last(DTYPE).varint() == DT_DOUBLE) & (tensors.last(TENSOR_CONTENT).sizes == elements * _DOUBLE)
    usual: NDArray[np.bool_] = raw | values.last(_HISTO).present
    totals = []
    for rows, spans in map(histograms.numbers, (_LIMITS, _BUCKETS)):
        usual[rows[spans.sizes % _DOUBLE > 0]] = False
        totals.append(np.bincount(rows, spans.sizes, values.count))
    usual[totals[0] != totals[1]] = False
    return usual


def _listed(histograms: Fields, key: int) -> Spans:
    """Each histogram's list as one span. Only a list that is stored in several parts has to be copied for that."""
    rows, spans = histograms.numbers(key)
    if len(rows) == histograms.count and np.all(rows[1:] > rows[:-1]):
        return spans
    data, offsets = arrow.to_offsets(build.by_row(rows, spans.to_arrow(), histograms.count))
    return Spans.of(data.data).cut(offsets[:-1], offsets[1:])


def _legacy(histograms: Fields, lowest: Floats, highest: Floats) -> tuple[pa.Array, pa.Array]:
    """Old-style edges and counts as TensorBoard shows them: no empty outer buckets, and min and max as outer edges."""
    limits, buckets = _listed(histograms, _LIMITS), _listed(histograms, _BUCKETS)
    counts = buckets.to_arrow()
    data, offsets = arrow.to_offsets(counts)
    # The byte offsets of the buckets that are not empty, with one added at each end so that every search finds one.
    filled = np.concatenate([[-1], np.flatnonzero(data.view("<f8") != 0) * _DOUBLE, [len(data)]])
    found = np.searchsorted(filled, offsets)
    used = found[1:] > found[:-1]
    start, stop = (filled[found[:-1]] - offsets[:-1]) * used, (filled[found[1:] - 1] + _DOUBLE - offsets[:-1]) * used
    if not np.array_equal(stop - start, buckets.sizes):
        counts = buckets.cut(buckets.starts + start, buckets.starts + stop).to_arrow()

    limits = limits.cut(limits.starts + start, limits.starts + stop)
    lefts = build.by_row(np.flatnonzero(used), build.fixed(np.fmin(lowest, limits.fixed("<f8"))[used]), len(used))
    edges = build.concat(lefts, limits.to_arrow())
    data, offsets = arrow.to_offsets(edges)
    flat, last = data.view("<f8"), offsets[1:][used] // _DOUBLE - 1
    if len(flat):
        flat[last] = np.where(highest[used] >= flat[last - 1], highest[used], flat[last])
    return edges, counts


def _from_tensors(content: Spans) -> tuple[pa.Array, pa.Array, Floats]:
    """Edges, counts and totals from rows of (left, right, count). A gap between buckets becomes an empty bucket."""
    data, offsets = arrow.to_offsets(content.to_arrow())
    (lefts, rights, counts), bounds = data.view("<f8").reshape(-1, 3).T, offsets // (3 * _DOUBLE)
    sizes, closes = np.diff(bounds), np.zeros(len(lefts), bool)
    closes[bounds[1:][sizes > 0] - 1] = True
    gaps = np.flatnonzero((rights[:-1] != lefts[1:]) & ~closes[:-1])
    gaps = gaps[~np.isclose(rights[gaps], lefts[gaps + 1], atol=0, equal_nan=True)]
    closes[gaps] = True
    totals = np.zeros(len(sizes))
    totals[sizes > 0] = np.add.reduceat(counts, bounds[:-1][sizes > 0])
    bounds = bounds + np.searchsorted(gaps, bounds)
    edges = np.insert(lefts, np.flatnonzero(closes) + 1, rights[closes])
    return (
        arrow.from_offsets(edges, (bounds + arrow.offsets_of(sizes > 0)) * _DOUBLE),
        arrow.from_offsets(np.insert(counts, gaps + 1, 0), bounds * _DOUBLE),
        totals,
    )


def _as_lists(encodings: Any) -> pa.Array:
    data, offsets = arrow.to_offsets(build.concat(*encodings) if encodings[1:] else encodings[0])
    return arrow.lists(arrow.from_numpy(data.view("<f8")), np.diff(offsets) // _DOUBLE)


def _columns(chosen: Batch) -> tuple[Batch, list[pa.Array]]:
    batch, values = scan_in_usual_form(chosen, "float64", _is_usual)
    histograms, legacy = values.child(_HISTO), values.last(_HISTO).present
    numbers = {name: histograms.last(key_of(HistogramProto, field)).fixed("<f8") for name, field in _STATISTICS.items()}
    encodings = [_legacy(histograms, numbers["min"], numbers["max"])] if legacy.any() else []
    if not (encodings and legacy.all()):
        edges, counts, totals = _from_tensors(values.child(TENSOR).last(TENSOR_CONTENT))
        encodings.append((edges, counts))
        numbers["count"] += totals
    statistics = [arrow.from_numpy(column, None if name == "count" else legacy) for name, column in numbers.items()]
    return batch, [*map(_as_lists, zip(*encodings, strict=True)), *statistics]


CONTENT = Content(
    _columns, dict.fromkeys(["edges", "counts"], pa.list_(pa.float64())) | dict.fromkeys(_STATISTICS, pa.float64())
)
