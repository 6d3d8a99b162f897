"""Every scalar of a log directory as one table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader, Options, Rows, Selection

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import Logs
    from tfwire.events.steps import Steps
    from tfwire.files import StorageOptions
    from tfwire.names import Names

FIELDS = [("value", pa.float64())]


def scalar_table(selection: Selection, batches: Sequence[Rows], schema: pa.Schema) -> pa.Table:
    batches = [rows for rows in batches if len(rows.run)]
    parts = zip(selection.key_columns(batches), batches, strict=True)
    return pa.Table.from_batches(
        [pa.RecordBatch.from_pydict({**keys, "value": arrow.from_numpy(rows.scalar)}, schema) for keys, rows in parts],
        schema,
    )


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
        latest: Leave out the points that a restart superseded, as TensorBoard does.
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
    table = scalar_table(reader, list(reader.rows()), reader.schema(FIELDS))
    reader.finish()
    return table


def scan_scalars(path: Logs, **options: Unpack[Options]) -> pa.RecordBatchReader:
    """The rows of `read_scalars` as a stream, in bounded memory. With `latest`, it holds one run at a time."""
    reader = LogReader(path, [Kind.SCALARS], **options)
    return reader.stream(FIELDS, scalar_batches(reader))


def scalar_batches(reader: LogReader) -> Iterator[pa.RecordBatch]:
    for rows in reader.rows():
        yield from scalar_table(reader, [rows], reader.schema(FIELDS)).to_batches()
