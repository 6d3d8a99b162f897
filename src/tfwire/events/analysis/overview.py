"""What some logs hold, series by series."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.arrays.grouping import group_rows, places_within
from tfwire.events.decode.values import GRAPH_KEYS, TENSOR
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader, Options, Rows, joined, whole_runs

if TYPE_CHECKING:
    from tfwire.events.runs import Logs

TREND_POINTS = 16


@dataclass
class Overview:
    """`series` has a row for each run, tag and kind, with count, bytes, first_step and last_step.

    For scalars it also has last, min and max, which skip NaN, and trend: the means of up to 16 equal parts.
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


def _measured(reader: LogReader, totals: Counter[str]) -> Iterator[Rows]:
    """Rows that let go of their chunk. Their wall_time becomes their bytes and, but for scalars, scalar their count."""
    for rows in reader.rows(with_source=True):
        assert rows.origin is not None
        source = rows.source
        for key in GRAPH_KEYS:
            graphs = source.events.every(key)[1]
            totals.update(graphs=len(graphs), graph_bytes=int(graphs.sizes.sum()))
        # Values share what their record takes beyond them.
        record, sizes = source.record, source.values.messages.sizes
        extra = source.records.spans.sizes - np.bincount(record, sizes, source.events.count)
        shares = sizes + np.true_divide(extra.take(record), np.bincount(record).take(record))
        scalar = rows.scalar
        if rows.kind.any():
            listed = source.elements[rows.origin]
            tensor = source.values.last(TENSOR).present[rows.origin]
            counts = np.select(
                [tensor & (rows.kind == Kind.IMAGES), tensor & (rows.kind == Kind.AUDIO)], [listed - 2, listed / 2], 1
            )
            scalar = np.where(rows.kind == Kind.SCALARS, scalar, counts)
        yield rows._replace(wall_time=shares[rows.origin], scalar=scalar, origin=None, chunk=None)


def _trends(values: Any, sizes: Any, valid: Any) -> pa.Array:
    parts = np.minimum(sizes, TREND_POINTS)
    starts = arrow.offsets_of(sizes)[:-1].repeat(parts) + places_within(parts) * sizes.repeat(parts) // parts.repeat(
        parts
    )
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    return arrow.lists(arrow.from_numpy(means[valid.repeat(parts)]), parts * valid, valid)


def _series_table(reader: LogReader, rows: Rows) -> pa.Table:
    series: Any = rows.run.astype(np.int64) * len(reader.tags.names) + rows.tag
    order, sizes = group_rows(series * len(Kind) + rows.kind)
    bounds = arrow.offsets_of(sizes)
    starts, last = bounds[:-1], rows.select(order[bounds[1:] - 1])
    steps, values, scalar = rows.step.take(order), rows.scalar.take(order), last.kind == Kind.SCALARS
    keys = next(reader.key_columns([last]))
    return pa.table(
        {
            "run": arrow.decode(keys["run"]),
            "tag": arrow.decode(keys["tag"]),
            "kind": arrow.take(arrow.strings(list(map(str, Kind))), last.kind),
            "count": arrow.from_numpy(np.where(scalar, sizes, np.add.reduceat(values, starts)).astype(np.int64)),
            "bytes": arrow.from_numpy(np.add.reduceat(rows.wall_time.take(order), starts).round().astype(np.int64)),
            "first_step": arrow.from_numpy(np.minimum.reduceat(steps, starts)),
            "last_step": arrow.from_numpy(np.maximum.reduceat(steps, starts)),
            "last": arrow.from_numpy(last.scalar, scalar),
            "min": arrow.from_numpy(np.fmin.reduceat(values, starts), scalar),
            "max": arrow.from_numpy(np.fmax.reduceat(values, starts), scalar),
            "trend": _trends(values, sizes, scalar),
        }
    )


def summarize_logs(path: Logs, **options: Unpack[Options]) -> Overview:
    """Count and measure every series, holding one run at a time. Takes the options of `read_scalars`."""
    reader, totals = LogReader(path, list(Kind), **options), Counter[str]()
    with np.errstate(invalid="ignore", over="ignore"):
        tables = [_series_table(reader, joined(group)) for group in whole_runs(_measured(reader, totals))]
        series = pa.concat_tables(tables or [_series_table(reader, Rows.empty())])
    reader.finish()
    files = reader.event_files
    size, series = sum(file.size for file in files), arrow.sorted_by(series, "run", "tag")
    return Overview(reader.where, list(reader.runs), len(files), size, totals["graphs"], totals["graph_bytes"], series)
