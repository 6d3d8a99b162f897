"""A data set as Parquet, JSON Lines or CSV, and its images or other bytes as files."""

import re
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import places_within
from tfwire.datasets.find import TFDS_FILES, DataPath, list_shards
from tfwire.datasets.probe import media_suffix
from tfwire.datasets.reader import stream
from tfwire.datasets.source import Source
from tfwire.datasets.survey import Survey
from tfwire.datasets.types import SchemaArg, is_list, kind_of, shape_of, type_of
from tfwire.errors import UsageError
from tfwire.export.media import FolderNames, write_files
from tfwire.export.tables import table_format, write_table
from tfwire.files import Location, PathArg, StorageOptions, locate, output_folder, refuse_existing, refuse_overlap
from tfwire.names import NameFilter, Names
from tfwire.records.damage import Damage, DamageLog
from tfwire.wire.spans import Spans

_RECORDS_IN_A_FOLDER = 1000
_OURS = re.compile(r"(index|part-\d+)\.(parquet|jsonl|csv)|[^/]+/\d+/\d+(_\d+)?\.\w+")


class _Plan(NamedTuple):
    """What every part of one export has in common."""

    # The types that the records are read with, and the folder for each column whose values become files.
    schema: pa.Schema
    folders: dict[str, str]
    format: str

    def stored_type(self, field: pa.Field) -> pa.DataType:
        shape, element = shape_of(field.type)
        if field.name in self.folders:
            return type_of([None] * len(shape), pa.string())
        if self.format == "parquet":
            return field.type
        return type_of([None] * len(shape), pa.float32() if element == pa.float16() else element)


def _into_files(column: pa.Array, records: Index, root: Location, folder: str, numbered: bool = False) -> pa.Array:
    """Write each value to a file that is named by its record, and give the paths in the shape of the column."""
    valid = arrow.is_valid(column)
    if is_list(column.type):
        lengths = arrow.to_numpy(arrow.call("list_value_length", column)) * valid
        paths = _into_files(arrow.call("list_flatten", column), records.repeat(lengths), root, folder, True)
        return arrow.lists(paths, lengths, valid)
    data, offsets = arrow.to_offsets(arrow.cast(column, pa.large_binary()))
    places = places_within(np.unique_counts(records).counts)[valid].tolist()
    otherwise, files = "txt" if column.type == pa.string() else "bin", []
    contents = Spans(data, offsets[:-1], offsets[1:])[valid]
    for record, place, content in zip(records[valid].tolist(), places, contents, strict=True):
        name = f"{record:09}" + f"_{place:04}" * numbered
        files.append(
            (f"{folder}{record // _RECORDS_IN_A_FOLDER:06}/{name}.{media_suffix(content) or otherwise}", content)
        )
    for parent in {path.rpartition("/")[0] for path, _ in files}:
        (root / parent).makedirs()
    write_files(root, files)
    return arrow.take(arrow.strings([path for path, _ in files]), arrow.from_numpy(valid.cumsum() - 1, valid))


def _write_part(
    plan: _Plan, source: Source, first: int, table: Location | None, overwrite: bool = True
) -> tuple[int, list[Damage]]:
    """The names are fixed and a table appears whole, so a task that runs twice leaves one copy."""
    stored, damage = pa.schema([field.with_type(plan.stored_type(field)) for field in plan.schema]), DamageLog()

    def converted(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        start = first
        for batch in rows:
            columns = dict(zip(stored.names, batch.columns, strict=True))
            for name, folder in plan.folders.items():
                assert table
                columns[name] = _into_files(columns[name], np.arange(start, start + len(batch)), table.parent, folder)
            start += len(batch)
            yield pa.RecordBatch.from_arrays(
                list(map(arrow.cast, columns.values(), stored.types, strict=True)), schema=stored
            )

    with closing(stream(source, plan.schema, damage)) as rows:
        reader = pa.RecordBatchReader.from_batches(stored, converted(rows))
        return write_table(reader, table, format=plan.format, overwrite=overwrite), damage.found


def _survey(source: Source) -> Survey:
    survey = Survey()
    # The second pass names the damage that `salvage` lets through.
    with closing(source.parts(DamageLog())) as parts:
        for part in parts:
            survey.add(source, part)
    return survey


def _file_folders(files: Names, schema: pa.Schema, where: str) -> dict[str, str]:
    chosen, folders = NameFilter(files or []), FolderNames()
    holding_bytes = [field.name for field in schema if kind_of(shape_of(field.type)[1]) == "bytes"]
    chosen.require_matches("feature of bytes", holding_bytes, where)
    return {name: folders("", name) for name in holding_bytes if chosen(name)}


def export_examples(
    path: DataPath,
    output: PathArg | None = None,
    *,
    format: str | None = None,
    columns: Names = None,
    schema: SchemaArg = None,
    split: str | None = None,
    files: Names = None,
    salvage: bool = False,
    executor: Executor | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> int:
    """Write a data set as a table with the tightest schema that fits all records. Returns the number of records.

    Args:
        output: A .parquet, .jsonl or .csv file. Without it, JSON Lines go to stdout.
        files: Features whose bytes become files. `output` is then a folder, with the table as its index.parquet.
        executor: Have its workers write a folder with a part-NNNNN.parquet for each shard.
        columns, schema, split, salvage: As in `read_examples`.
    """
    dataset = list_shards(path, split, storage_options)
    target, to_folder = None if output is None else locate(output, storage_options), bool(files or executor)
    if target is None and to_folder:
        raise UsageError("this writes a folder, so it needs -o FOLDER")
    format = format or ("parquet" if to_folder else table_format(target) if target else "jsonl")
    if target:
        described = [dataset.tfds / name for name in TFDS_FILES] if dataset.tfds else []
        refuse_overlap(target, [*(shard.location for shard in dataset.shards), *described])
        refuse_existing(target, overwrite or to_folder)

    source = Source(dataset, columns, schema, salvage)
    sources, run = (source.each_shard(), executor.map) if executor else ([source], map)
    surveys, whole = list(run(_survey, sources)), Survey()
    for survey in surveys:
        whole.merge(survey)
    types = whole.schema(source)
    if not types.names:
        raise UsageError(f"{source.path}: has no features to export")
    plan, damage = _Plan(types, _file_folders(files, types, source.path), format), DamageLog()

    if target and to_folder:
        firsts = accumulate((survey.records for survey in surveys), initial=0)
        with output_folder(target, overwrite, _OURS.fullmatch) as folder:
            names = [f"part-{number:05}" for number in range(len(sources))] if executor else ["index"]
            tables = [folder / f"{name}.{format}" for name in names]
            written = list(run(partial(_write_part, plan), sources, list(firsts)[:-1], tables))
    else:
        written = [_write_part(plan, source, 0, target, overwrite)]
    damage.extend([*source.missing, *(item for _, found in written for item in found)])
    damage.warn()
    return sum(count for count, _ in written)
