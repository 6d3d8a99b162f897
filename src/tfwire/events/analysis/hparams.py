"""Hyperparameters as tables: every recorded set, and the set that belongs to each run."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.arrays.streams import Stream
from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.events.analysis.columns import as_table
from tfwire.events.analysis.groups import value_text
from tfwire.events.analysis.hparam_sources import FILE_NAMES, TEXT_TAGS, Hparams, HparamSets, parse_logged
from tfwire.events.analysis.parts import HparamsByFolder
from tfwire.events.decode.parsing import parse_values
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader
from tfwire.names import Names, unused_name

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.decode.batch import Batch
    from tfwire.events.runs import EventFile, Listing, Logs
    from tfwire.files import Location, StorageOptions

HPARAM_KINDS = (Kind.HPARAMS, Kind.TEXT)


def column_name(name: str, taken: Collection[str]) -> str:
    """A hyperparameter's column, which must not have the name of one of the table's own."""
    return unused_name(name, "hparams/", taken)


def hparam_column(values: Sequence[Any]) -> pa.Array:
    """Boolean, integer or float where all values are, and text otherwise."""

    def kind(value: Any) -> type:
        if isinstance(value, float):
            return int if value.is_integer() and abs(value) <= 2**53 else float
        return object if type(value) is int and abs(value) >= 2**63 else type(value)

    kinds = set(map(kind, values)) - {type(None)}
    # torch logs a boolean as a number, so one name can have both.
    types = {pa.string(): (str,), pa.bool_(): (bool,), pa.int64(): (bool, int), pa.float64(): (bool, int, float)}
    for type_, allowed in types.items():
        if kinds.issubset(allowed):
            return arrow.from_python(values, type_)
    return arrow.strings([None if value is None else value_text(value) for value in values])


def hparams_table(sets: Mapping[str, Sequence[Hparams]]) -> pa.Table:
    rows = [own for run in sets.values() for own in run]
    columns = {"run": arrow.encode(arrow.strings([name for name, run in sets.items() for _ in run]))}
    for name in sorted(set[str]().union(*rows)):
        columns[column_name(name, columns)] = hparam_column([own.get(name) for own in rows])
    return pa.table(columns)


def sets_of_table(hparams: Any) -> dict[str, list[Hparams]]:
    """The reverse of `hparams_table`."""
    if not hasattr(hparams, "columns") or "run" not in (table := as_table(hparams, "")).column_names:
        raise UsageError("hparams must be a table with a column 'run', as from read_hparams(path)")
    sets = defaultdict(list)
    for row in table.to_pylist():
        sets[row.pop("run")].append({name: value for name, value in row.items() if value is not None})
    return sets


def folder_name(run: str) -> str:
    """As tables have it, where the bytes of an undecodable name are spelled out."""
    return run.encode(errors="backslashreplace").decode()


def folders_of(files: Iterable[EventFile]) -> dict[str, Location]:
    return {folder_name(run): file.location.parent for run, file in {file.run: file for file in files}.items()}


def input_files(listing: Listing, target: Location) -> list[Location]:
    """The files that reading these logs opens and that writing to `target` could replace."""
    folders = folders_of(listing.files).values() if target.exists() else ()
    return [*(file.location for file in listing.files), *(own / name for own in folders for name in FILE_NAMES)]


def logged_sets(batch: Batch) -> list[tuple[int, str, Hparams]]:
    """The number of the file, the source and the set, for each set in a batch that has `HPARAM_KINDS`."""
    points = batch.points
    wanted, texts = points.kind == Kind.HPARAMS, np.flatnonzero(points.kind == Kind.TEXT)
    wanted[texts] = [batch.tags[tag] in TEXT_TAGS for tag in points.tag[texts].tolist()]
    if not wanted.any():
        return []
    batch, found = parse_values(batch.select(wanted), parse_logged)
    return [(file, source, own) for file, (source, own) in zip(batch.points.file.tolist(), found, strict=True)]


class HparamCollector(HparamSets):
    """The hyperparameters of one read: those beside the reader's files, and those in its batches."""

    def __init__(self, reader: LogReader) -> None:
        super().__init__()
        self._folders = [folder_name(file.run) for file in reader.event_files]
        for problem in self.add_files(folders_of(reader.event_files)):
            if reader.damage.strict:
                raise TfwireError(problem)
            warnings.warn(f"{problem}; its hyperparameters are left out", TfwireWarning, stacklevel=3)

    def add_batch(self, batch: Batch) -> None:
        for file, source, hparams in logged_sets(batch):
            self.add(self._folders[file], source, hparams)


def read_hparams(
    path: Logs,
    *,
    runs: Names = None,
    strict: bool = False,
    executor: Executor | None = None,
    storage_options: StorageOptions = None,
) -> pa.Table:
    """A row for each recorded set of hyperparameters: the run, then a column for each name.

    They come from TensorBoard's plugin, the JSON that transformers logs as text, and a `hparams.yaml` or `params.json`
    beside the event files. A column is boolean, integer or float where all its values are, and text otherwise.
    """
    reader = LogReader(path, HPARAM_KINDS, runs=runs, strict=strict, executor=executor, storage_options=storage_options)
    collector = HparamCollector(reader)
    for batch in reader.batches():
        collector.add_batch(batch)
    reader.finish()
    return hparams_table(collector.by_folder())


def _columns_for(
    runs: pa.Array, types: Mapping[str, pa.DataType], find: Callable[[str], Hparams]
) -> Iterator[pa.Array]:
    # A batch's dictionary may name every run of the table, so only those that the batch has are looked up.
    encoded = arrow.encode(runs)
    used, place = np.unique(arrow.to_numpy(encoded.indices), return_inverse=True)
    found = list(map(find, arrow.take(arrow.cast(encoded.dictionary, pa.string()), used).to_pylist()))
    for name, type_ in types.items():
        column = arrow.from_python([own.get(name) for own in found], type_)
        yield arrow.take(arrow.encode(column) if type_ == pa.string() else column, place)


def join_hparams(rows: Any, hparams: Any) -> Any:
    """Add the hyperparameters of each row's run to a table or a stream. A run with conflicting sets gets none."""
    rows = rows if isinstance(rows, pa.RecordBatchReader) else as_table(rows, "join_hparams")
    find = HparamsByFolder(sets_of_table(hparams))
    hparams, schema = as_table(hparams, "join_hparams"), rows.schema
    types = {name: hparam_column(hparams[name].to_pylist()).type for name in hparams.column_names if name != "run"}
    for name, column in zip(types, _columns_for(arrow.strings([]), types, find), strict=True):
        schema = schema.append(pa.field(column_name(name, schema.names), column.type))

    def joined(batches: Iterable[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        try:
            for batch in batches:
                added = _columns_for(batch["run"], types, find)
                yield pa.RecordBatch.from_arrays([*batch.columns, *added], schema=schema)
        finally:
            if isinstance(rows, pa.RecordBatchReader):
                rows.close()
        for note in find.notes():
            warnings.warn(note, TfwireWarning, stacklevel=2)

    if isinstance(rows, pa.Table):
        return pa.Table.from_batches(joined(rows.to_batches()), schema).unify_dictionaries()
    return Stream(schema, joined(rows))
