"""Images, audio and graphs as a folder of their original files, with an index."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.export.tables import gathered, write_rows
from tfwire.files import Location, PathArg, StorageOptions, locate, output_folder
from tfwire.files.workers import map_all
from tfwire.names import unused_name
from tfwire.wire.spans import Spans

if TYPE_CHECKING:
    from tfwire.protos import GraphDef

INDEX = "index.csv"
# Rows of the index are gathered up to this size, since writing a batch of CSV costs much the same whatever its length.
_INDEX_BYTES = 1 << 20
# The content type comes from the log, so it never chooses a suffix beyond these.
_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/bmp": "bmp", "audio/wav": "wav"}
_OURS = re.compile(rf"{re.escape(INDEX)}|[^/]+/graph\.pb|[^/]+/[^/]+/\d+_step-?\d+\.\w+")
# Windows takes these names for devices. The empty name is among them, as no folder can have it.
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|", re.IGNORECASE)


class FolderNames:
    """A different, harmless folder name for each name, also where the file system ignores case."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._taken = Counter[str]()

    def __call__(self, parent: str, name: str) -> str:
        if (parent, name) not in self._names:
            plain = re.sub(r"[^\w=+-]+", "_", unicodedata.normalize("NFKC", name))[:60].strip("_").lstrip("=+-")
            path = parent + plain + ("_" if _RESERVED.fullmatch(plain) else "")
            self._taken[path.casefold()] += 1
            nth = self._taken[path.casefold()]
            self._names[parent, name] = f"{path}~{nth}/" if nth > 1 else f"{path}/"
        return self._names[parent, name]


def _files(column: pa.Array) -> list[memoryview]:
    """Each row's bytes, without a copy."""
    encoded = pa.types.is_dictionary(column.type)
    data, offsets = arrow.to_offsets(arrow.cast(column.dictionary if encoded else column, pa.large_binary()))
    rows = arrow.to_numpy(column.indices) if encoded else np.arange(len(column))
    return list(Spans(data, offsets[rows], offsets[1:][rows]))


class _Paths:
    """Numbers the files of each run and tag, and makes their folder."""

    def __init__(self, root: Location) -> None:
        self._root, self._folders = root, FolderNames()
        self._series: dict[tuple[str, str], tuple[str, Iterator[int]]] = {}

    def __call__(self, run: str, tag: str, content_type: str, step: int) -> str:
        if (run, tag) not in self._series:
            self._series[run, tag] = (folder := self._folders(self._folders("", run), tag)), count()
            (self._root / folder).makedirs()
        folder, numbers = self._series[run, tag]
        return f"{folder}{next(numbers):06}_step{step}.{_SUFFIXES.get(content_type, 'bin')}"


def _index_schema(rows: pa.Schema) -> pa.Schema:
    # Only a hyperparameter can have taken the name.
    other = unused_name("path", "hparams/", [*rows.names, "path"])
    fields = [field.with_name(other) if field.name == "path" else field for field in rows if field.name != "data"]
    return pa.schema([*fields, ("path", pa.string())])


def write_files(root: Location, files: list[tuple[str, memoryview]]) -> None:
    """Write new files by their paths below `root`, on every core."""

    def store(some: list[tuple[str, memoryview]]) -> None:
        for path, data in some:
            (root / path).write(data)

    map_all(store, [files[first :: root.concurrency] for first in range(root.concurrency)], root.concurrency)


def _stored(reader: pa.RecordBatchReader, schema: pa.Schema, folder: Location) -> Iterator[pa.RecordBatch]:
    """Write the files of each batch, and give its rows of the index."""
    path_of = _Paths(folder)
    for batch in reader:
        # Arrow lists a dictionary array many times slower than plain strings.
        names = (arrow.cast(batch[name], pa.string()).to_pylist() for name in ("run", "tag", "content_type"))
        paths = list(map(path_of, *names, arrow.to_numpy(batch["step"]).tolist(), strict=True))
        # The next batch is not decoded meanwhile. That would keep the GIL from the writers, who need it often.
        write_files(folder, list(zip(paths, _files(batch["data"]), strict=True)))
        yield pa.RecordBatch.from_arrays([*batch.drop_columns("data").columns, arrow.strings(paths)], schema=schema)


def write_media(
    rows: pa.Table | pa.RecordBatchReader,
    output: PathArg,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> int:
    """Write rows of images or audio as RUN/TAG/NUMBER_stepSTEP.SUFFIX, and their other columns as index.csv.

    Returns the number of files.
    """
    reader, target = rows.to_reader() if isinstance(rows, pa.Table) else rows, locate(output, storage_options)
    schema = _index_schema(reader.schema)
    with (
        output_folder(target, overwrite, _OURS.fullmatch) as folder,
        target.guard(),
        (folder / INDEX).stream("wb") as index,
    ):
        groups = gathered(_stored(reader, schema, folder), _INDEX_BYTES)
        batches = (batch for group in groups for batch in group.combine_chunks().to_batches())
        return write_rows(pa.RecordBatchReader.from_batches(schema, batches), index)


def write_graphs(
    graphs: Mapping[str, GraphDef], output: PathArg, *, overwrite: bool = False, storage_options: StorageOptions = None
) -> int:
    """Write each run's graph as RUN/graph.pb, with an index.csv. Returns the number of files."""
    target, folders = locate(output, storage_options), FolderNames()
    paths = [folders("", run) + "graph.pb" for run in graphs]
    with (
        output_folder(target, overwrite, _OURS.fullmatch) as folder,
        target.guard(),
        (folder / INDEX).stream("wb") as index,
    ):
        for path, graph in zip(paths, graphs.values(), strict=True):
            (folder / path).parent.makedirs()
            (folder / path).write(memoryview(graph.SerializeToString()))
        write_rows(pa.table({"run": arrow.strings(list(graphs)), "path": arrow.strings(paths)}), index)
    return len(paths)
