"""A data set as an Arrow table, or as a stream of batches."""

from collections.abc import Generator
from contextlib import closing
from itertools import chain, islice

import pyarrow as pa

from tfwire.arrays.streams import Stream
from tfwire.datasets.decode import Decoded, Feature
from tfwire.datasets.find import DataPath, list_shards
from tfwire.datasets.shards import ShardPart
from tfwire.datasets.source import SchemaError, Source, origins_of
from tfwire.datasets.types import SchemaArg
from tfwire.files import StorageOptions
from tfwire.names import NameFilter, Names
from tfwire.records.damage import DamageLog


def read_examples(
    path: DataPath,
    *,
    columns: Names = None,
    schema: SchemaArg = None,
    split: str | None = None,
    salvage: bool = False,
    storage_options: StorageOptions = None,
) -> pa.Table:
    """Read TFRecord files of Example or SequenceExample messages, with a row for each record.

    Args:
        path: A file, a folder, a glob, `name@N` or a list of these. The files may be GZIP or ZLIB.
        columns: The features to read, by name or glob.
        schema: The features to read with their types, as an Arrow schema or as in `{"label": "int64", "box":
            ("float32", [4])}`. Without it, each feature is a list, or has the type that a TFDS folder gives it.
        split: Which records of a folder to read, such as "train".
        salvage: Read on past damage and missing shards, and warn of them. Otherwise they raise.
    """
    source = Source(list_shards(path, split, storage_options), columns, schema, salvage)
    seen: dict[Feature, str] = {}
    parts = []
    with closing(source.parts()) as read:
        for part in read:
            source.note_features(seen, part)
            parts.append((part.content, origins_of(part)))
    if parts:
        source.require_names(seen)
    types = source.schema(seen)
    return pa.Table.from_batches([source.batch(decoded, types, origins) for decoded, origins in parts], types)


def _has_chosen(source: Source, seen: dict[Feature, str]) -> bool:
    known = [name for name, feature in source.by_column(seen).items() if feature.kind] + source.declared_names
    return all(any(map(NameFilter(pattern), known)) for pattern in source.columns.patterns)


def _look_ahead(source: Source, seen: dict[Feature, str]) -> None:
    """Find the kind of each column that was asked for, however late it first appears."""
    with closing(source.parts(DamageLog())) as parts:
        for part in parts:
            source.note_features(seen, part)
            if _has_chosen(source, seen):
                return
    source.require_names(seen)


def _refuse_new(source: Source, seen: dict[Feature, str], schema: pa.Schema) -> None:
    """A stream's schema is fixed, so a feature that it lacks would be lost."""
    for field in source.schema(seen):
        if field not in schema:
            where = seen[source.by_column(seen)[field.name]]
            raise SchemaError(
                f"{where}: feature {field.name!r} is not in the first records, which gave this stream its schema; "
                "use read_examples, name it in columns=, or give a schema that has it"
            )


def stream(source: Source, schema: pa.Schema | None = None, damage: DamageLog | None = None) -> Stream:
    """`schema` is one that is known to have a column for every feature."""
    seen: dict[Feature, str] = {}
    parts, first = source.parts(damage), list[ShardPart[Decoded]]()
    if may_miss := schema is None and source.given is None:
        for part in islice(parts, 1):
            first.append(part)
            source.note_features(seen, part)
            if not _has_chosen(source, seen):
                _look_ahead(source, seen)
    types = source.schema(seen) if schema is None else schema

    def batches() -> Generator[pa.RecordBatch]:
        with closing(parts):
            for part in chain((first.pop() for _ in range(len(first))), parts):
                if may_miss and not part.content.columns.keys() <= seen.keys():
                    source.note_features(seen, part)
                    _refuse_new(source, seen, types)
                yield source.batch(part.content, types, origins_of(part))

    return Stream(types, batches())


def scan_examples(
    path: DataPath,
    *,
    columns: Names = None,
    schema: SchemaArg = None,
    split: str | None = None,
    salvage: bool = False,
    storage_options: StorageOptions = None,
) -> pa.RecordBatchReader:
    """As `read_examples`, as a stream of batches in bounded memory.

    Without `schema`, the first records decide the columns, and a feature that only later ones have raises.
    """
    return stream(Source(list_shards(path, split, storage_options), columns, schema, salvage))
