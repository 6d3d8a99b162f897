"""Tables written as CSV, JSON Lines or Parquet, as their rows arrive."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from typing import BinaryIO

import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.errors import UsageError
from tfwire.export import cells
from tfwire.files import Location, PathArg, StorageOptions, growing_file, locate, output_file, refuse_existing
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.text import write_bytes

type TableOrStream = pa.Table | pa.RecordBatchReader
_FORMATS = {"csv": "csv", "parquet": "parquet", "pq": "parquet", "jsonl": "jsonl", "ndjson": "jsonl"}
TABLE_SUFFIXES = tuple(f".{suffix}" for suffix in _FORMATS)
_TEXT_BATCH_BYTES = 1 << 20
_ROW_GROUP_BYTES = 16 << 20


def table_format(output: Location) -> str:
    """The format that a file name asks for."""
    suffix = output.name.rpartition(".")[2].lower()
    if suffix not in _FORMATS:
        raise UsageError(f"{output}: the name must end in .csv, .parquet or .jsonl")
    return _FORMATS[suffix]


def _csv_lines(batch: pa.RecordBatch) -> pa.Array:
    return cells.join(cells.join(*map(cells.csv_cells, batch.columns), separator=","), "\n")


def _json_lines(batch: pa.RecordBatch) -> pa.Array:
    keys = [f"{',' if index else '{'}{cells.json_text(name)}:" for index, name in enumerate(batch.schema.names)]
    return cells.join(*chain.from_iterable(zip(keys, map(cells.json_values, batch.columns), strict=True)), "}\n")


def _slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows = max(1, len(batch) * _TEXT_BATCH_BYTES // max(batch.nbytes, 1), min(len(batch), batch.num_columns))
        yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _write_text(
    reader: pa.RecordBatchReader, file: BinaryIO, header: bytes, lines: Callable[[pa.RecordBatch], pa.Array]
) -> None:
    # The header waits for the first rows, so that a read that fails prints nothing.
    for texts in ordered_map(lines, _slices(reader), THREADS):
        write_bytes(file, header)
        write_bytes(file, arrow.to_offsets(texts)[0].data)
        header = b""
    write_bytes(file, header)


def gathered(batches: Iterable[pa.RecordBatch], enough: int) -> Iterator[pa.Table]:
    """Batches that follow each other as tables of about so many bytes."""
    group, size = [], 0
    for batch in chain(batches, [None]):
        if batch is not None:
            group.append(batch)
            size += batch.nbytes
        if group and (batch is None or size >= enough):
            yield pa.Table.from_batches(group).unify_dictionaries()
            group, size = [], 0


def _write_parquet(reader: pa.RecordBatchReader, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # Hashing numbers that hardly repeat would take most of the time.
    names = [field.name for field in reader.schema if pa.types.is_dictionary(field.type)]
    with pq.ParquetWriter(file, reader.schema, use_dictionary=names) as writer:
        for group in gathered(reader, _ROW_GROUP_BYTES):
            writer.write_table(group)


def write_rows(rows: TableOrStream, file: BinaryIO, format: str = "csv", header: bool = True) -> int:
    """Write to an open binary file as "csv", "jsonl" or "parquet". Returns the number of rows."""
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows.to_batches() if isinstance(rows, pa.Table) else rows:
            count += len(batch)
            yield batch

    reader = pa.RecordBatchReader.from_batches(rows.schema, counted())
    if format == "parquet":
        _write_parquet(reader, file)
    elif format == "jsonl":
        _write_text(reader, file, b"", _json_lines)
    else:
        names = ",".join(map(cells.csv_text, reader.schema.names)) + "\n"
        _write_text(reader, file, names.encode() if header else b"", _csv_lines)
    return count


def write_table(
    rows: TableOrStream,
    output: PathArg | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> int:
    """Write a table or a stream of batches to a file, in the format of its suffix, or as CSV to stdout.

    In CSV, text that a spreadsheet would take for a formula gets a leading apostrophe. Returns the number of rows.
    """
    if format is not None and format not in _FORMATS.values():
        raise UsageError(f"unknown format {format!r}; choose csv, jsonl or parquet")
    if output is None:
        sys.stdout.flush()
        return write_rows(rows, sys.stdout.buffer, format or "csv")
    target = locate(output, storage_options)
    format = format or table_format(target)
    with output_file(target, overwrite) as file:
        return write_rows(rows, file, format)


def append_tables(tables: Iterable[pa.Table], target: Location | None, format: str | None, overwrite: bool) -> int:
    """Write each table as soon as it comes, as CSV or JSON Lines, so that the output can be read while it grows."""
    format = format or (table_format(target) if target else "csv")
    if format == "parquet":
        raise UsageError("Parquet cannot be read until it is finished; write a growing table as .csv or .jsonl")
    if target:
        refuse_existing(target, overwrite)
    # The first table is awaited, so that logs which cannot be read do not cost the earlier output.
    tables, count = iter(tables), 0
    first = list(islice(tables, 1))
    with growing_file(target, overwrite) if target else nullcontext(sys.stdout.buffer) as file:
        for index, table in enumerate(chain(first, tables)):
            count += write_rows(table, file, format, header=not index)
            file.flush()
    return count
