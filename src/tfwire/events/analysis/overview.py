"""What some logs hold, series by series."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import group_rows, places_within
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.keys import GRAPH_KEYS, TENSOR
from tfwire.events.kinds import Kind
from tfwire.events.points import Points, whole_runs
from tfwire.events.reader import LogReader, Options, takes_options

if TYPE_CHECKING:
    from tfwire.events.runs import Logs

TREND_POINTS = 16
type Floats = NDArray[np.float64]


@dataclass
class Overview:
    """`series` has a row for each run, tag and kind, with count, bytes, first_step and last_step.

    For scalars it also has last, min and max, which skip NaN, and trend: the means of up to 16 equal parts. Where a
    series has a NaN or an infinity, nonfinite_step and nonfinite_value are those of the first.
    """

    where: str
    runs: list[str]
    files: int
    bytes: int
    graphs: int
    graph_bytes: int
    series: pa.Table

    def to_dict(self) -> dict[str, Any]:
        return {"type": "logs", **vars(self), "series": self.series.to_pylist()}


def _measures(batch: Batch) -> Floats:
    """Two rows: the bytes that each value takes in its file, and how many images or clips it holds, or else 1."""
    parsed, kind = batch.parsed, batch.points.kind
    # The values of a record share the bytes that the record takes beyond them.
    record, sizes = parsed.columns.record, parsed.values.messages.sizes
    extra = parsed.records.spans.sizes - np.bincount(record, sizes, parsed.events.count)
    measures = np.ones((2, len(batch)))
    measures[0] = (sizes + np.true_divide(extra.take(record), np.bincount(record).take(record)))[batch.rows]
    if kind.any():
        listed, tensor = parsed.elements[batch.rows], parsed.values.last(TENSOR).present[batch.rows]
        media = [tensor & (kind == Kind.IMAGES), tensor & (kind == Kind.AUDIO)]
        measures[1] = np.select(media, [listed - 2, listed / 2], 1)
    return measures


def _measured_runs(reader: LogReader, totals: Counter[str]) -> Iterator[tuple[Points, Floats]]:
    """The points of whole runs, with their `_measures`. Graphs are counted in `totals`."""
    waiting = [np.empty((2, 0))]

    def measured() -> Iterator[Points]:
        for batch in reader.batches():
            for key in GRAPH_KEYS:
                graphs = batch.parsed.events.every(key)[1]
                totals.update(graphs=len(graphs), graph_bytes=int(graphs.sizes.sum()))
            waiting.append(_measures(batch))
            yield batch.points

    for points in map(Points.join, whole_runs(measured())):
        measures = np.concatenate(waiting, axis=1)
        waiting[:] = [measures[:, len(points.run) :].copy()]
        yield points, measures[:, : len(points.run)]


def _trends(values: Floats, sizes: Index, valid: Flags) -> pa.Array:
    parts = np.minimum(sizes, TREND_POINTS)
    within = places_within(parts) * sizes.repeat(parts) // parts.repeat(parts)
    starts = arrow.offsets_of(sizes)[:-1].repeat(parts) + within
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    return arrow.lists(arrow.from_numpy(means[valid.repeat(parts)]), parts * valid, valid)


def _series_table(reader: LogReader, points: Points, measures: Floats) -> pa.Table:
    order, sizes = group_rows(points.series_by_kind)
    bounds = arrow.offsets_of(sizes)
    starts, last = bounds[:-1], points.select(order[bounds[1:] - 1])
    steps, values, scalar = points.step.take(order), points.scalar.take(order), last.kind == Kind.SCALARS
    stored, counts = (np.add.reduceat(row.take(order), starts).round().astype(np.int64) for row in measures)
    nonfinite = np.append(np.flatnonzero(~np.isfinite(values)), len(values))
    nonfinite = nonfinite[np.searchsorted(nonfinite, starts)]
    broken = scalar & (nonfinite < bounds[1:])
    keys = next(reader.key_columns([last]))
    return pa.table(
        {
            "run": arrow.decode(keys["run"]),
            "tag": arrow.decode(keys["tag"]),
            "kind": arrow.take(arrow.strings(list(map(str, Kind))), last.kind),
            "count": arrow.from_numpy(counts),
            "bytes": arrow.from_numpy(stored),
            "first_step": arrow.from_numpy(np.minimum.reduceat(steps, starts)),
            "last_step": arrow.from_numpy(np.maximum.reduceat(steps, starts)),
            "last": arrow.from_numpy(last.scalar, scalar),
            "min": arrow.from_numpy(np.fmin.reduceat(values, starts), scalar),
            "max": arrow.from_numpy(np.fmax.reduceat(values, starts), scalar),
            "trend": _trends(values, sizes, scalar),
            "nonfinite_step": arrow.from_numpy(steps[nonfinite * broken], broken),
            "nonfinite_value": arrow.from_numpy(values[nonfinite * broken], broken),
        }
    )


@takes_options
def summarize_logs(path: Logs, **options: Unpack[Options]) -> Overview:
    """Count and measure every series, holding one run at a time. Takes the options of `read_scalars`."""
    reader, totals = LogReader(path, list(Kind), **options), Counter[str]()
    with np.errstate(invalid="ignore", over="ignore"):
        tables = [_series_table(reader, *runs) for runs in _measured_runs(reader, totals)]
        series = pa.concat_tables(tables or [_series_table(reader, Points.empty(), np.empty((2, 0)))])
    reader.finish()
    files = reader.event_files
    size, series = sum(file.size for file in files), arrow.sorted_by(series, "run", "tag")
    return Overview(reader.where, list(reader.runs), len(files), size, totals["graphs"], totals["graph_bytes"], series)
