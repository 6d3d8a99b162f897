"""Tables and dicts as TFRecord shards that TensorFlow reads."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.datasets.encode import encode_records, is_feature_list, leaves
from tfwire.datasets.probe import WINDOW_BITS
from tfwire.datasets.types import ELEMENTS, is_list, kind_of, shape_of, type_name, type_of
from tfwire.errors import OutputExistsError, UsageError
from tfwire.files import Location, PathArg, StorageOptions, locate, output_file, refuse_existing
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.wire.spans import Spans

_ENCODE_BYTES = 4 << 20
_MOST_DICTS = 4096
_MOST_SHARDS = 99_999
_SUFFIXES = {".gz": "gzip", ".gzip": "gzip", ".zlib": "zlib", ".zz": "zlib"}


def _tensors(values: np.ndarray[Any, Any]) -> pa.Array:
    """An array with a row for each record."""
    if values.dtype.kind not in "biuf":
        return pa.array(values.reshape(len(values), -1).tolist() if values.ndim > 1 else values.tolist())
    flat = arrow.from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False).reshape(-1))
    return flat if values.ndim == 1 else arrow.lists(flat, np.full(len(values), values[:1].size))


def _array(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return values
        if hasattr(values, "iloc"):
            # In a pandas column of floats, NaN stays a value. In any other it stands for a missing one.
            if values.dtype != object:
                return pa.array(values, from_pandas=values.dtype.kind != "f" or not isinstance(values.dtype, np.dtype))
            values = values.where(values.notna(), None).tolist()
        if isinstance(values, str | bytes):
            raise TypeError("a dict of columns needs a list for each; for one record, pass a list of one dict")
        if hasattr(values, "__array__") and (values := np.asarray(values)).dtype != object:
            return _tensors(values)
        # A tensor is stored flat, as TensorFlow does it.
        return pa.array([np.ravel(item) if getattr(item, "ndim", 0) else _scalar(item) for item in values])
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise UsageError(f"write_examples(): column {name!r} cannot be a feature: {error}") from None


def _scalar(item: Any) -> Any:
    return item.item() if hasattr(item, "ndim") else item


def _table(columns: Iterable[tuple[Any, Any]]) -> pa.Table:
    pairs = [(str(name), _array(name, values)) for name, values in columns]
    if len({len(values) for _, values in pairs}) > 1:
        lengths = ", ".join(f"{name} {len(values):,}" for name, values in pairs)
        raise UsageError(f"write_examples(): the columns differ in length: {lengths}")
    return pa.Table.from_arrays([values for _, values in pairs], [name for name, _ in pairs])


def _dict_table(rows: list[Mapping[str, Any]]) -> pa.Table:
    if not all(isinstance(row, Mapping) for row in rows):
        raise UsageError("write_examples(): rows must be a table, a dict of columns, or dicts that each hold a record")
    names = dict.fromkeys(chain.from_iterable(rows)) or [""]
    return _table((name, [row.get(name) for row in rows]) for name in names)


def _streamed(rows: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    """Batches as they are, and dicts in groups that are sized by those before."""
    held, enough = [], 16
    for row in chain(rows, [None]):
        if isinstance(row, Mapping) or not (row is None or isinstance(row, pa.RecordBatch | pa.Table)):
            held.append(row)
            if len(held) < enough:
                continue
        if held:
            table, held = _dict_table(held), []
            enough = min(_MOST_DICTS, 1 + len(table) * _ENCODE_BYTES // max(1, table.nbytes))
            yield from table.to_batches()
        if isinstance(row, pa.RecordBatch | pa.Table):
            yield from row.to_batches() if isinstance(row, pa.Table) else [row]


def _batches(rows: Any) -> tuple[Iterable[pa.RecordBatch], int | None]:
    """The rows in Arrow, and their number unless they are a stream."""
    if hasattr(rows, "iloc"):
        rows = rows.reset_index() if any(rows.index.names) else rows
    if hasattr(rows, "iloc") or isinstance(rows, Mapping):
        rows = _table(rows.items())
    elif isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        rows = _dict_table(list(rows))
    elif isinstance(rows, pa.RecordBatch):
        rows = pa.Table.from_batches([rows])
    elif hasattr(rows, "__arrow_c_stream__") and not isinstance(rows, pa.Table | pa.RecordBatchReader):
        rows = pa.table(rows) if hasattr(rows, "__len__") else pa.RecordBatchReader.from_stream(rows)
    return (rows.to_batches(), len(rows)) if isinstance(rows, pa.Table) else (_streamed(rows), None)


def _as_before(field: pa.Field, column: pa.Array, before: dict[str, pa.Field]) -> tuple[pa.Field, pa.Array]:
    """Each group of dicts has its types inferred by itself, but a feature must be of one kind throughout."""
    kind = kind_of(shape_of(field.type)[1])
    earlier = before.setdefault(field.name, field) if kind else before.get(field.name, field)
    earlier_kind = kind_of(shape_of(earlier.type)[1])
    if kind is None and is_list(field.type) and is_list(earlier.type):
        # The group has only empty lists.
        field = earlier.with_type(type_of([None] * (1 + is_feature_list(earlier)), ELEMENTS[earlier_kind]))
        return field, arrow.cast(column, field.type)
    if kind and (kind, is_feature_list(field)) != (earlier_kind, is_feature_list(earlier)):
        raise UsageError(
            f"write_examples(): {field.name!r} is {type_name(earlier.type)} in the first rows and "
            f"{type_name(field.type)} in later ones; give it one type throughout"
        )
    return field, column


def _slices(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[list[tuple[pa.Field, pa.Array]], int]]:
    """Columns of a size that is good to encode, and their length."""
    before: dict[str, pa.Field] = {}
    for batch in batches:
        columns = [_as_before(field, column, before) for field, column in leaves(batch)]
        if len({field.name for field, _ in columns}) < len(columns):
            raise UsageError("write_examples(): two columns have the same name")
        step = max(1, len(batch) * _ENCODE_BYTES // max(1, sum(column.nbytes for _, column in columns)))
        for start in range(0, len(batch), step):
            yield [(field, column[start : start + step]) for field, column in columns], min(step, len(batch) - start)


class _Shards:
    """The files being written. None appears under its name before all are whole."""

    def __init__(self, targets: list[Location], compression: str | None, overwrite: bool, stack: ExitStack) -> None:
        self._targets, self._compression, self._overwrite, self._stack = targets, compression, overwrite, stack
        self._open: dict[int, tuple[BinaryIO, Any]] = {}
        self._finished = 0

    def write(self, number: int, data: bytes | memoryview) -> None:
        if number not in self._open:
            compressor = None
            if self._compression:
                from zlib_ng import zlib_ng

                compressor = zlib_ng.compressobj(wbits=WINDOW_BITS[self._compression])
            self._open[number] = (
                self._stack.enter_context(output_file(self._targets[number], self._overwrite)),
                compressor,
            )
        file, compressor = self._open[number]
        file.write(compressor.compress(data) if compressor else data)

    def finish_before(self, stop: int) -> None:
        for number in range(self._finished, stop):
            self.write(number, b"")
            file, compressor = self._open.pop(number)
            file.write(compressor.flush() if compressor else b"")
            file.close()
        self._finished = max(self._finished, stop)


def _portions(records: Spans, done: int, total: int | None, shards: int) -> Iterator[tuple[int, memoryview]]:
    """Which of the records that follow the first `done` go to which shard."""
    turns = np.arange(shards + 1)
    if total is None:
        # Each shard gets as many as if the records were dealt out one by one.
        bounds = arrow.offsets_of((done + len(records) - 1 - turns[:-1]) // shards - (done - 1 - turns[:-1]) // shards)
    else:
        bounds = (turns * total // shards - done).clip(0, len(records))
    for number, (start, stop) in enumerate(pairwise(bounds.tolist())):
        if start < stop:
            yield number, records.buffer.data[records.starts[start] : records.ends[stop - 1]]


def _targets(output: Location, shards: int, overwrite: bool) -> list[Location]:
    if not 1 <= shards <= _MOST_SHARDS:
        raise UsageError(f"write_examples(): shards must be from 1 to {_MOST_SHARDS:,}, not {shards}")
    targets = [output + f"-{number:05}-of-{shards:05}" for number in range(shards)] if shards > 1 else [output]
    same_name, names = re.compile(rf"{re.escape(output.name)}(-\d+-of-\d+)?"), {target.name for target in targets}
    for entry in output.parent.listdir() if output.parent.find() else ():
        if entry.location.name in names:
            refuse_existing(entry.location, overwrite)
        elif same_name.fullmatch(entry.location.name) and not entry.is_dir:
            raise OutputExistsError(
                f"{entry.location}: has the same name with another number of shards, and would be read along with "
                "the new files; remove the old ones, or choose another output"
            )
    return targets


def write_examples(
    rows: Any,
    output: PathArg,
    *,
    shards: int = 1,
    compression: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Write a record for each row, and return the paths of the files.

    Args:
        rows: An Arrow table or stream, a pandas frame, a dict of columns, or dicts that each hold one record. A null
            is left out of its record. A list of lists whose lengths vary is a feature list of a SequenceExample.
        output: The file. Several shards add -00000-of-0000N to its name, and are read as "OUTPUT@N".
        compression: "gzip" or "zlib". Without it, a name that ends in .gz or .zlib decides.
    """
    target = locate(output, storage_options)
    compression = compression.lower() if compression else _SUFFIXES.get("." + target.name.rpartition(".")[2])
    if compression and compression not in WINDOW_BITS:
        raise UsageError(f"write_examples(): compression must be 'gzip', 'zlib' or None, not {compression!r}")
    targets, done = _targets(target, shards, overwrite), 0
    batches, total = _batches(rows)
    with ExitStack() as stack:
        files = _Shards(targets, compression, overwrite, stack)
        for records in ordered_map(lambda task: encode_records(*task), _slices(batches), THREADS):
            for number, data in _portions(records, done, total, shards):
                files.finish_before(0 if total is None else number)
                files.write(number, data)
            done += len(records)
        files.finish_before(shards)
    return list(map(str, targets))
