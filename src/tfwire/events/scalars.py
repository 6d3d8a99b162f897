"""Every scalar of a log directory as one table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.events.kinds import Kind
from tfwire.events.points import Points
from tfwire.events.reader import LogReader, Options, table_schema, takes_options
from tfwire.events.selection import Selection

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import EventFile, Logs
    from tfwire.events.steps import Steps
    from tfwire.files import StorageOptions
    from tfwire.names import Names

FIELDS = [("value", pa.float64())]


def scalar_table(selection: Selection, parts: Sequence[Points], files: Sequence[EventFile] = ()) -> pa.Table:
    """The table of some points of scalars. It has a file column if the scanned `files` are given."""
    parts, schema = [points for points in parts if len(points.run)], table_schema(FIELDS, bool(files))
    columns = zip(selection.key_columns(parts, files), parts, strict=True)
    batches = [{**keys, "value": arrow.from_numpy(points.scalar)} for keys, points in columns]
    return pa.Table.from_batches([pa.RecordBatch.from_pydict(batch, schema) for batch in batches], schema)


def read_scalars(
    path: Logs,
    *,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    latest: bool = False,
    strict: bool = False,
    with_file: bool = False,
    executor: Executor | None = None,
    storage_options: StorageOptions = None,
) -> pa.Table:
    """Every scalar as a table of run, tag, step, wall_time and value, ordered by run, then file, then as written.

    Args:
        path: A log directory, an event file or a list of either; local, or an fsspec URL.
        runs, tags: A name or glob, or a list of them. One that matches nothing raises.
        steps: (first, last), both included; None leaves an end open.
        latest: Leave out the points that a restart replaced, and identical repeats.
        strict: Raise DamagedFileError at damage, instead of warning and reading on.
        with_file: Add a `file` column, which tells restarts and ranks apart.
        executor: Decode on this instead of on a thread for each core.
        storage_options: Passed to fsspec.
    """
    reader = LogReader(
        path,
        [Kind.SCALARS],
        runs=runs,
        tags=tags,
        steps=steps,
        latest=latest,
        strict=strict,
        with_file=with_file,
        executor=executor,
        storage_options=storage_options,
    )
    table = scalar_table(reader, list(reader.points()), reader.named_files)
    reader.finish()
    return table


@takes_options
def scan_scalars(path: Logs, **options: Unpack[Options]) -> pa.RecordBatchReader:
    """The rows of `read_scalars` as a stream, in bounded memory. With `latest`, it holds one run at a time."""
    reader = LogReader(path, [Kind.SCALARS], **options)
    return reader.stream(FIELDS, scalar_batches(reader))


def scalar_batches(reader: LogReader) -> Iterator[pa.RecordBatch]:
    for points in reader.points():
        yield from scalar_table(reader, [points], reader.named_files).to_batches()
